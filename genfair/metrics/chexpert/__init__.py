"""The 14 CheXpert observations, and the labelers that read them from a chest X-ray report."""

import numpy as np

from genfair.errors import InputError, suggest
from genfair.metrics.chexpert.labels import FIVE, OBSERVATIONS, Labeler, positives
from genfair.metrics.chexpert.user_labeler import UserLabeler
from genfair.metrics.user_code import UserFunction

__all__ = ["FIVE", "IS_FINDING", "LABELERS", "OBSERVATIONS", "Labeler", "load_labeler", "positives"]

LABELERS = ("rules", "chexbert")
IS_FINDING = np.array([name != "No Finding" for name in OBSERVATIONS])


def load_labeler(name: str, weights: str | None = None) -> Labeler:
    """A built-in labeler, or the user's. `weights` is a local chexbert.pth, in place of the hub's."""
    if name == "chexbert":
        from genfair.metrics.chexpert.chexbert import CheXbert

        return CheXbert(weights)
    if weights is not None:
        raise InputError("Only CheXbert takes weights. To use them, add --labeler chexbert.")
    if name == "rules":
        from genfair.metrics.chexpert.rules import RuleLabeler

        return RuleLabeler()
    if function := UserFunction.find(name, "labeler", "genfair.labelers"):
        return UserLabeler(function)
    raise InputError(
        f"There is no labeler '{name}'. {suggest(name, LABELERS)} Name your own as FILE.py:NAME."
    )
