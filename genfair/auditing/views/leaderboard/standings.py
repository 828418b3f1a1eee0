"""A leaderboard's JSON, by system."""

import math
from typing import Literal

from genfair.auditing.views.plain import has_findings
from genfair.auditing.views.result_view import Json, ResultView

Figure = Literal["overall", "worst_group", "mfd"]


class Standings(ResultView):
    def __init__(self, data: Json) -> None:
        super().__init__(data)
        self.systems: Json = data["systems"]
        self.entrants = [name for name, each in self.systems.items() if not each["is_constant"]]
        self.constant = next((name for name in self.systems if name not in self.entrants), None)
        attributes = self.systems[self.entrants[0]]["attributes"]
        self.attributes = [name for name, attribute in attributes.items() if attribute["groups"]]

    def rank(self, system: str, figure: Figure, metric: str, attribute: str | None = None) -> Json | None:
        ranks = self.systems[system]["ranks"]
        found: Json | None = (
            ranks["overall"][metric]
            if figure == "overall"
            else ranks["attributes"][attribute][metric][figure]
        )
        return found

    def in_order(self, figure: Figure, metric: str, attribute: str | None = None) -> list[str]:
        """The systems that have this metric, with the best first and the unranked last."""
        entered = [name for name, each in self.systems.items() if metric in each["overall"]]
        ranks = {name: self.rank(name, figure, metric, attribute) or {"rank": math.inf} for name in entered}
        return sorted(entered, key=lambda name: ranks[name]["rank"])

    def could_lead(self, figure: Figure, metric: str, attribute: str | None = None) -> list[str]:
        """Those that no system is shown to beat, with the best first."""
        return [
            name
            for name in self.in_order(figure, metric, attribute)
            if (rank := self.rank(name, figure, metric, attribute)) and rank["ci"][0] == 1
        ]

    def finding_counts(self) -> dict[str, Json]:
        """By system, with the fewest missed first. Empty where the result has none, or they mean little."""
        counts = {name: each["findings"] for name, each in self.systems.items() if each.get("findings")}
        if not has_findings(self) or not any(each["stated"] for each in counts.values()):
            return {}
        return dict(sorted(counts.items(), key=lambda item: item[1]["missed"]))

    def result(self, system: str, metric: str, attribute: str) -> Json:
        found: Json = self.systems[system]["attributes"][attribute]["metrics"][metric]
        return found

    def worst_score(self, system: str, metric: str, attribute: str) -> float | None:
        worst = self.result(system, metric, attribute)["worst_group"]
        groups = self.systems[system]["attributes"][attribute]["groups"]
        return None if worst is None else float(groups[worst]["scores"][metric])
