"""The 14 CheXpert observations: labelers that read them from a chest X-ray report, and their agreement."""

from genfair.errors import InputError, suggest
from genfair.metrics.chexpert.labels import FIVE, OBSERVATIONS, Labeler, example_f1, positives

__all__ = ["FIVE", "LABELERS", "OBSERVATIONS", "Labeler", "example_f1", "load_labeler", "positives"]

LABELERS = ("rules", "chexbert")


def load_labeler(name: str, weights: str | None = None) -> Labeler:
    """The labeler of this name. `weights` is a local chexbert.pth, in place of the hub's."""
    if name not in LABELERS:
        raise InputError(f"There is no labeler '{name}'. {suggest(name, LABELERS)}")
    if name == "chexbert":
        from genfair.metrics.chexpert.chexbert import CheXbert

        return CheXbert(weights)
    if weights is not None:
        raise InputError("The rule labeler takes no weights. To use them, add --labeler chexbert.")
    from genfair.metrics.chexpert.rules import RuleLabeler

    return RuleLabeler()
