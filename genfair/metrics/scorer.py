"""The one way from texts to scores, for audits, studies, stress tests, validation and ranking."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from genfair.config.audit import AuditSettings
from genfair.errors import InputError
from genfair.fairness import Measure, Scale
from genfair.fairness.inputs import Floats
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.registry import load_metric
from genfair.metrics.tools import Tools

# The first trial is small, since a metric may be slow. The second is for one that scores few rows.
_TRIAL_SIZES = (4, 2000)


class Scorer:
    """Some metrics, with the labeler, directions and margins that `settings` give them."""

    def __init__(self, names: Iterable[str], settings: AuditSettings) -> None:
        self.tools = Tools(settings)
        self.metrics = {
            metric.name: replace(metric, scale=scale_of(metric, settings))
            for metric in map(load_metric, names)
        }

    def in_family(self, family: str) -> list[str]:
        return [name for name, metric in self.metrics.items() if metric.family == family]

    def statistics(
        self,
        predictions: Sequence[str],
        references: Sequence[str],
        *,
        corpus: Sequence[str] | None = None,
        only: Iterable[str] | None = None,
    ) -> dict[str, Floats]:
        """The statistics by row of all metrics, or of `only` some.

        Where the rows are a part of a data set, or repeat its examples, `corpus` gives all its references.
        """
        texts = Texts(predictions, references, references if corpus is None else corpus, self.tools)
        calls: dict[Any, list[str]] = {}
        for name in self.metrics if only is None else only:
            calls.setdefault(self.metrics[name].statistics, []).append(name)
        statistics: dict[str, Floats] = {}
        # Those that load a model come first, since they are the likeliest to fail.
        for call, names in sorted(calls.items(), key=lambda item: not self.identity(item[1][0])):
            statistics |= call(texts, names)
        return statistics

    def measures(self, statistics: Statistics) -> dict[str, Measure]:
        return {name: metric.measure(statistics) for name, metric in self.metrics.items()}

    def check(self, references: Sequence[str]) -> None:
        """Try each metric now, so that one that cannot run is refused before hours of other work."""
        unscored = list(self.metrics)
        for size in _TRIAL_SIZES if unscored else ():
            sample = list(references[:size])
            # As a model may write them: a perfect output, another patient's, and an empty one.
            outputs = [*sample, *sample[1:], sample[0], ""]
            found = self.statistics(outputs, [*sample, *sample, sample[0]], corpus=sample, only=unscored)
            unscored = [name for name in unscored if not self.metrics[name].measure(found).scored.any()]
        for name in unscored:
            raise no_scores(self.metrics[name])

    def identity(self, name: str) -> Any:
        """What a metric's scores depend on beside the texts."""
        return self.metrics[name].identity(self.tools)

    def describe(self) -> dict[str, Any]:
        return {name: describe(metric, self.identity(name)) for name, metric in self.metrics.items()}


def describe(metric: Metric, identity: Any = None) -> dict[str, Any]:
    """A metric as a result's provenance has it."""
    facts = {key: getattr(metric, key) for key in ("label", "family", "description", "source")}
    scale = asdict(metric.scale) | {"range": metric.scale.range and list(metric.scale.range)}
    return facts | scale | {"identity": identity}


def scale_of(metric: Metric, settings: AuditSettings) -> Scale:
    is_reversed = metric.name in settings.lower_is_better and not metric.scale.lower_is_better
    if is_reversed and metric.source in (None, metric.name):  # A built-in, or one of RadEval's.
        raise InputError(f"A higher {metric.label} is better. Take it out of --lower-is-better.")
    margin = settings.margin_for(metric.name) or metric.scale.margin
    return replace(metric.scale, lower_is_better=is_reversed or metric.scale.lower_is_better, margin=margin)


def no_scores(metric: Metric) -> InputError:
    return InputError(
        f"The metric '{metric.source or metric.name}' returned no numbers: every row is NaN or None. "
        "It must score some of them."
    )
