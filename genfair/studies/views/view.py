"""study.json, as its tables read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Cell
from genfair.report.wording import join


@dataclass(frozen=True)
class ArmResult:
    """An arm on the runs that it shares with the baseline, or the baseline on those same runs."""

    name: str
    label: Cell
    audit: Json
    comparison: Json | None = None
    baseline_audit: Json | None = None


class StudyView(ResultView):
    def __init__(self, data: Json) -> None:
        super().__init__(data)
        self.arms, primary = data["arms"], data["primary"]
        self.baseline, self.treated = primary["baseline"], primary["treated"]
        self.attribute, self.metric = primary["attribute"], primary["metric"]
        self.primary_test = self.treated, self.attribute, self.metric
        self.primary_measure = f"{self.metrics[self.metric].label} by {self.attribute}"
        self.headline_metrics = list(dict.fromkeys([self.metric, *self.leads()]))
        self.results = list(self._results())
        self.compared = {each.name: each.comparison for each in self.results if each.comparison}

    def primary(self) -> dict[str, Any] | None:
        """The primary comparison as `genfair compare` writes it, once both arms have a run in common."""
        if self.treated not in self.compared:
            return None
        data, arm = self.data, self.arms[self.treated]
        primary = dict(data["primary"], split=data["split"])
        sides, warnings = primary.pop("made_by"), primary.pop("warnings")
        missed_findings = primary.pop("missed_findings", None)
        return {
            "format": data["format"],
            **self.compared[self.treated],
            "primary": primary,
            "seeds": dict.fromkeys(sides, len(arm["seeds"])),
            "constant_output": data["constant_output"] if arm["audit"]["rows"] == data["rows"] else {},
            "missed_findings": missed_findings,
            "dropped": None,
            "failed_gates": [],
            "warnings": warnings,
            "settings": {**data["settings"], "common": False},
            "provenance": {**data["provenance"], **sides},
        }

    def extent(self, name: str) -> str:
        """The folds and seeds behind an arm's figures, unless they are all of the study's."""
        arm, parts = self.arms[name], []
        for noun, whole in (("fold", self.data["folds"] or 1), ("seed", len(self.data["seeds"]))):
            if 0 < len(own := arm[f"{noun}s"]) < whole:
                parts.append(f"{noun}{'s' if len(own) > 1 else ''} {join(map(str, own))}")
        return ", ".join(parts)

    def label(self, name: str) -> Cell:
        arm = self.arms[name]
        notes = {"exploratory": arm["exploratory"], "unfinished": not arm["complete"]}
        notes["used group labels"] = arm["group_labels"]
        return Cell(name, ", ".join(note for note, applies in notes.items() if applies))

    def _results(self) -> Iterator[ArmResult]:
        """Arms of fewer runs have other examples, so each set of runs starts with its own baseline."""
        sets: dict[str, list[str]] = {}
        for name in dict.fromkeys([self.baseline, self.treated, *self.arms]):
            if self.arms[name]["audit"]:
                sets.setdefault(self.extent(name), []).append(name)
        for extent, names in sets.items():
            first = self.arms[names[0]]
            title = f"{self.baseline} ({extent})" if extent else self.baseline
            yield ArmResult(self.baseline, Cell(title, "baseline"), first["baseline_audit"] or first["audit"])
            for name in names:
                arm, label = self.arms[name], self.label(name)
                if arm["comparison"]:
                    yield ArmResult(name, label, arm["audit"], arm["comparison"], arm["baseline_audit"])


def figures(result: Json, attribute: str, metric: str) -> Json:
    """One cell of an audit's or a comparison's table of attributes and metrics."""
    found: Json = result["attributes"][attribute]["metrics"][metric]
    return found
