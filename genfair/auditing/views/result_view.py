"""A result's JSON, with the words and the metrics that all of its tables and sentences share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from genfair.auditing.views.metrics import metric_names, recorded_metrics
from genfair.metrics import clinical
from genfair.metrics.labels import lead_metrics
from genfair.report.wording import join, paragraph, plural

Json = Mapping[str, Any]


class ResultView:
    def __init__(self, data: Json) -> None:
        self.data, self.settings, self.provenance = data, data["settings"], data["provenance"]
        self.metrics = recorded_metrics(self.settings, self.provenance)
        self.failed_gates = [failure["message"] for failure in data["failed_gates"]]

    @property
    def interval(self) -> str:
        return f"{100 * (1 - self.settings['alpha']):g}% interval"

    @property
    def unit(self) -> str:
        """What one resampled cluster is called."""
        if (column := self.settings["cluster"]) is None:
            return "row"
        is_patient = any(word in column.casefold() for word in ("patient", "subject"))
        return "patient" if is_patient else f"'{column}' value"

    @property
    def units(self) -> str:
        """As the title of a column of counts."""
        return f"{self.unit[0].upper()}{self.unit[1:]}s"

    @property
    def sample(self) -> str:
        column, examples = self.settings["cluster"], plural(self.data["rows"], "example")
        if column is None:
            return f"{examples}, each counted as a patient of its own"
        named = f" ({column})" if self.unit == "patient" else ""
        return f"{examples} from {plural(self.data['clusters'], self.unit)}{named}"

    @property
    def smallest_group(self) -> str:
        return plural(self.settings["min_group"], self.unit)

    @property
    def tests_made(self) -> int:
        """The number of tests that were corrected together."""
        attributes = self.data["attributes"].values()
        return sum(result["p"] is not None for each in attributes for result in each["metrics"].values())

    def labeler_note(self, *, always: bool = False) -> dict[str, str]:
        """For a document's `notes`: the protocol that every CheXpert figure must name, if there is any."""
        if not always and all(metric.family != clinical.FAMILY for metric in self.metrics.values()):
            return {}
        labeler = self.provenance["labeler"]
        state = "present" if labeler["uncertain"] == "positive" else "absent"
        note = f"findings were read by the program '{labeler['name']}', and uncertain ones count as {state}."
        return {clinical.FAMILY: f"{clinical.FAMILY} {note}"}

    def title(self, metric: str) -> str:
        return self.metrics[metric].title

    def names(self, metrics: Iterable[str]) -> str:
        return metric_names(metrics, self.metrics)

    def leads(self, metrics: Iterable[str] = ()) -> list[str]:
        """Of these metrics, or of all, one from each family. A user's own is in none, and comes first."""
        given = list(metrics or self.metrics)
        leads = lead_metrics(name for name in given if self.metrics[name].family)
        alone = [name for name in given if not self.metrics[name].family]
        return sorted(leads + alone, key=lambda name: not self.metrics[name].source)

    def margin(self, metrics: Iterable[str]) -> str:
        """As in "the margin of 0.02", or with each margin where these metrics have several."""
        by_margin: dict[float, list[str]] = {}
        for name in metrics:
            by_margin.setdefault(self.metrics[name].margin, []).append(name)
        if len(by_margin) == 1:
            return f"the margin of {next(iter(by_margin)):g}"
        margins = "; ".join(f"{margin:g} on {self.names(names)}" for margin, names in by_margin.items())
        return f"its metric's margin ({margins})"

    def assumption(self, metrics: Iterable[str]) -> str:
        """A user's own score may count errors, and a verdict on it would then be upside down."""
        own = [name for name in metrics if self.metrics[name].source or name in self.settings["score"]]
        if higher := [name for name in own if not self.metrics[name].lower_is_better and ":" not in name]:
            return f"This takes a higher {self.names(higher)} to be better. If not, give --lower-is-better."
        return ""

    def axes(self) -> Iterator[tuple[str, list[str]]]:
        """The metrics that can share a plot, after the ending that tells its title from the others'."""
        axes: dict[object, list[str]] = {}
        for name, metric in self.metrics.items():
            scale = (*metric.range, metric.margin, metric.lower_is_better) if metric.range else name
            axes.setdefault(scale, []).append(name)
        for names in axes.values():
            families = dict.fromkeys(self.metrics[name].family or self.metrics[name].label for name in names)
            yield (f": {join(families)}" if len(axes) > 1 else ""), names

    def left_out_note(self, attribute: Json, name: str = "") -> str:
        """Who is counted but not compared. Give the attribute's `name` where no heading does."""
        small = [label for label, group in attribute["groups"].items() if group["too_small"]]
        left_out = {label for result in attribute["metrics"].values() for label in result["left_out"]}
        clauses = []
        if small:
            clauses.append(f"{join(small)} (under {self.smallest_group})")
        if unscored := [label for label in attribute["groups"] if label in left_out and label not in small]:
            clauses.append(f"{join(unscored)} (on metrics for which they have too few scores)")
        if attribute["suppressed"]:
            clauses.append(f"{plural(attribute['suppressed'], 'group')} suppressed for privacy")
        by, unknown = f" by {name}" if name else "", attribute["unknown"]
        return paragraph(
            f"Not compared{by}: {'; '.join(clauses)}." if clauses else "",
            f"The tests{by} leave out {plural(unknown, 'example')} whose {name or 'group'} is unknown."
            if unknown
            else "",
        )
