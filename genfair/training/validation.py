"""Scores on the validation split, and the warning that they can give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from genfair.progress import log
from genfair.training.checkpoints import Record

# Of the best quality so far. Less than this is usual between two validations.
_NOTABLE_FALL = 0.05


@dataclass(frozen=True)
class Validation:
    means: Mapping[str, float | None]
    """`quality`, and the scores that it is made of. None is a metric that scored no row."""
    quality: dict[str, float | None]
    """By example, for whoever knows the groups."""


def warn_if_quality_falls(records: Sequence[Record]) -> None:
    """After a validation. A model can learn to order its candidates while its own outputs get worse."""
    validations = {0: records[0].get("validation_before")} | {
        each["step"]: each.get("validation") for each in records
    }
    quality = {
        step: each["quality"] for step, each in validations.items() if each and each["quality"] is not None
    }
    now = quality.pop(records[-1]["step"], None)
    if now is None or not quality:
        return
    step = max(quality, key=quality.__getitem__)
    best = quality[step]
    ranking = [record["ranking"] for record in records[max(step - 1, 0) :]]
    third = max(len(ranking) // 3, 1)
    before, after = fmean(ranking[:third]), fmean(ranking[-third:])
    if now < best - _NOTABLE_FALL * abs(best) and after < before:
        log.warning(
            "Validation quality fell from %.3f at step %d to %.3f, while the ranking loss improved from %.3f "
            "to %.3f. Lower objective.rank_weight or the learning rate, or set training.keep=best.",
            *(best, step, now, before, after),
        )
