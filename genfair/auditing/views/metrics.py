"""Metrics as a result recorded them. Views read each one's label, direction, range and margin from here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from genfair.metrics import clinical
from genfair.metrics.metric import Metric
from genfair.metrics.registry import BUILT_IN
from genfair.report.wording import join


@dataclass(frozen=True)
class RecordedMetric:
    """An entry of `provenance.metrics`. The defaults are those of a column of scores."""

    label: str
    margin: float
    family: str = ""
    description: str = "Computed elsewhere."
    source: str | None = "column"
    lower_is_better: bool = False
    range: list[float] | None = None
    identity: Any = None

    @property
    def sign(self) -> int:
        """The factor under which a higher score is a better one."""
        return -1 if self.lower_is_better else 1

    @property
    def title(self) -> str:
        """Its label, wherever its scores stand beside it."""
        return f"{self.label} (lower is better)" if self.lower_is_better else self.label


def recorded_metrics(settings: Mapping[str, Any], provenance: Mapping[str, Any]) -> dict[str, RecordedMetric]:
    """The first release recorded no metrics. It had built-ins and columns alone, with one margin."""
    metrics = {}
    for name in (*settings["metric"], *settings["score"]):
        if record := provenance.get("metrics", {}).get(name):
            known: dict[str, Any] = {field.name: record[field.name] for field in fields(RecordedMetric)}
        elif name in settings["score"]:
            known = {"label": name, "lower_is_better": name in settings.get("lower_is_better", ())}
        else:
            is_labelled = BUILT_IN[name].family == clinical.FAMILY
            identity = provenance.get("labeler" if is_labelled else f"{name}_model")
            known = {
                key: getattr(BUILT_IN[name], key) for key in ("label", "family", "description", "source")
            }
            known |= {"range": [0, 1], "identity": identity}
        known.setdefault("margin", settings.get("margin"))
        metrics[name] = RecordedMetric(**known)
    return metrics


def metric_names(names: Iterable[str], metrics: Mapping[str, Metric | RecordedMetric] = BUILT_IN) -> str:
    """As in "ROUGE-1, -2 and -L, and on CheXpert F1", with each family named once."""
    families: dict[str, list[str]] = {}
    for name in names:
        label, family = metrics[name].label, metrics[name].family
        labels = families.setdefault(family or f"{name} alone", [])
        short = label.removeprefix(family).strip()
        # "CheXpert findings F1 and F1" would read as a slip.
        labels.append(short if labels and not labels[-1].endswith(f" {short}") else label)
    phrases = list(map(join, families.values()))
    if len(phrases) > 1 and any(len(labels) > 1 for labels in families.values()):
        return f"{', on '.join(phrases[:-1])}, and on {phrases[-1]}"
    return join(phrases)
