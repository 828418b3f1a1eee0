"""Scores on the validation split, and the warning that they can give."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from genfair.progress import log
from genfair.training.checkpoints import Record

# Of the best quality so far. Less than this is usual between two validations.
_NOTABLE_FALL = 0.05


@dataclass(frozen=True)
class Validation:
    means: dict[str, float]
    """`quality`, and the scores that it is made of."""
    quality: dict[str, float]
    """By example, for whoever knows the groups."""


def warn_if_quality_falls(records: Sequence[Record]) -> None:
    """After a validation. A model can learn to order its candidates while its own outputs get worse."""
    earlier = {record["step"]: record["validation"] for record in records[:-1] if "validation" in record}
    if "validation_before" in records[0]:
        earlier[0] = records[0]["validation_before"]
    if not earlier:
        return
    step = max(earlier, key=lambda step: earlier[step]["quality"])
    best, now = earlier[step]["quality"], records[-1]["validation"]["quality"]
    ranking = [record["ranking"] for record in records[max(step - 1, 0) :]]
    third = max(len(ranking) // 3, 1)
    before, after = fmean(ranking[:third]), fmean(ranking[-third:])
    if now < (1 - _NOTABLE_FALL) * best and after < before:
        log.warning(
            "Validation quality fell from %.3f at step %d to %.3f, while the ranking loss improved from %.3f "
            "to %.3f. Lower objective.rank_weight or the learning rate, or set training.keep=best.",
            *(best, step, now, before, after),
        )
