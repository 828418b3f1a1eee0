"""study.json, as its tables read it."""

from collections.abc import Iterator
from dataclasses import dataclass

from genfair.report.document import Cell
from genfair.report.wording import Json, join, lead_metrics, metric_name


@dataclass(frozen=True)
class Line:
    """An arm on the runs that it shares with the baseline, or the baseline on those same runs."""

    name: str
    label: Cell
    audit: Json
    comparison: Json | None = None
    baseline_audit: Json | None = None


class View:
    def __init__(self, data: Json) -> None:
        self.data, self.arms, primary = data, data["arms"], data["primary"]
        self.baseline, self.treated = primary["baseline"], primary["treated"]
        self.attribute, self.metric = primary["attribute"], primary["metric"]
        self.question = self.treated, self.attribute, self.metric
        self.metrics: list[str] = data["settings"]["metric"]
        self.leads = list(dict.fromkeys([self.metric, *lead_metrics(self.metrics)]))
        self.lines = list(self._lines())
        self.compared = {line.name: line.comparison for line in self.lines if line.comparison}

    def primary(self) -> Json | None:
        """The primary comparison as `genfair compare` writes it, once both arms have a run in common."""
        if self.treated not in self.compared:
            return None
        data, arm = self.data, self.arms[self.treated]
        primary = dict(data["primary"], split=data["split"])
        sides, warnings = primary.pop("made_by"), primary.pop("warnings")
        return {
            "format": data["format"],
            **self.compared[self.treated],
            "primary": primary,
            "seeds": dict.fromkeys(sides, len(arm["seeds"])),
            "constant_output": data["constant_output"] if arm["audit"]["rows"] == data["rows"] else {},
            "dropped": None,
            "failed_gates": [],
            "warnings": warnings,
            "settings": {**data["settings"], "common": False},
            "provenance": {**data["provenance"], **sides},
        }

    def extent(self, name: str) -> str:
        """The folds and seeds behind an arm's figures, unless they are all of the study's."""
        arm, wholes = self.arms[name], {"fold": self.data["folds"] or 1, "seed": len(self.data["seeds"])}
        return ", ".join(
            f"{noun}{'s' * (len(own) > 1)} {join(map(str, own))}"
            for noun, whole in wholes.items()
            if 0 < len(own := arm[f"{noun}s"]) < whole
        )

    def label(self, name: str) -> Cell:
        arm = self.arms[name]
        notes = [
            "exploratory" * arm["exploratory"],
            "unfinished" * (not arm["complete"]),
            "saw groups" * bool(arm["group_labels"]),
        ]
        return Cell(name, ", ".join(filter(None, notes)))

    def _lines(self) -> Iterator[Line]:
        """Arms of fewer runs have other examples, so each set of runs starts with its own baseline."""
        sets: dict[str, list[str]] = {}
        for name in dict.fromkeys([self.baseline, self.treated, *self.arms]):
            if self.arms[name]["audit"]:
                sets.setdefault(self.extent(name), []).append(name)
        for extent, names in sets.items():
            first = self.arms[names[0]]
            title = f"{self.baseline} ({extent})" if extent else self.baseline
            yield Line(self.baseline, Cell(title, "baseline"), first["baseline_audit"] or first["audit"])
            for name in names:
                if (arm := self.arms[name])["comparison"]:
                    yield Line(name, self.label(name), arm["audit"], arm["comparison"], arm["baseline_audit"])


def figures(result: Json, attribute: str, metric: str) -> Json:
    """One cell of an audit's or a comparison's table of attributes and metrics."""
    found: Json = result["attributes"][attribute]["metrics"][metric]
    return found


def measure_name(attribute: str, metric: str) -> str:
    return f"{metric_name(metric)} by {attribute}"
