"""The losses on candidates that `objective.loss` can name. Each is one differentiable function.

A loss takes `scores` and `quality`, both [examples, candidates], and returns a number for each example. A
quality of NaN marks padding, and each example has at least two different qualities. Any further argument
receives the `objective` key of the same name.
"""

from collections.abc import Callable
from pkgutil import resolve_name

from torch import Tensor

from genfair.errors import InputError, suggest

LOSSES = {
    "ranking": "genfair.training.losses.ranking:ranking_loss",
    "minimum_risk": "genfair.training.losses.minimum_risk:minimum_risk_loss",
}


def find_loss(name: str) -> Callable[..., Tensor]:
    if name not in LOSSES:
        raise InputError(f"'objective.loss' is '{name}', which is not a known loss. {suggest(name, LOSSES)}")
    loss: Callable[..., Tensor] = resolve_name(LOSSES[name])
    return loss
