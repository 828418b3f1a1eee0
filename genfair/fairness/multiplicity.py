"""Corrections for looking at many things at once."""

import math
from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
from scipy import special

from genfair.fairness.inputs import Floats

Key = TypeVar("Key", bound=Hashable)


def t_critical(dof: Floats, alpha: float, looks: int = 1) -> Floats:
    """Student's two-sided critical value, such that all `looks` intervals hold at once (Sidak)."""
    tail = -math.expm1(math.log1p(-alpha) / looks) / 2
    return -np.asarray(special.stdtrit(dof, tail), dtype=np.float64)


def t_tail(dof: Floats, statistics: Floats, looks: int) -> Floats:
    """The alpha at which `t_critical` equals each statistic."""
    single = 2 * special.stdtr(dof, -statistics)
    return np.asarray(-special.expm1(looks * special.log1p(-single)))


def holm(p_values: Mapping[Key, float | None]) -> dict[Key, float]:
    """Holm's corrected p for each test that could be made."""
    made = {key: p for key, p in p_values.items() if p is not None}
    corrected, running = {}, 0.0
    for rank, key in enumerate(sorted(made, key=made.__getitem__)):
        running = max(running, (len(made) - rank) * made[key])
        corrected[key] = min(running, 1.0)
    return corrected
