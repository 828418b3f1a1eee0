"""Rare, extreme scores such as failures. A small group that holds none looks steadier than it is."""

import math

import numpy as np

from genfair.fairness.inputs import Floats, Ints

# The rule of three: n patients miss a kind with a share of 3 / n once in twenty samples.
MISSABLE_PATIENTS = 3
# Of ordinary skewed scores, the tail that 20 patients can miss holds up to 1.5 times the rest's variance.
ORDINARY_GROUP, ORDINARY_TAIL = 20, 1.5


def tail_variance(influence: Floats, group: Ints, kept: Ints, effective: Floats) -> Floats:
    """The variance that each kept group would get from a tail that it could have missed, beyond the ordinary.

    The tail is that of all kept groups' patients together. `influence` and `group` are by cell.
    """
    size = np.zeros(max(group.max(), kept.max()) + 1)
    size[kept] = effective
    deviations = (influence * size[group])[(size[group] > 0) & (influence != 0)]
    squares = np.concatenate([[0], np.cumsum(np.sort(deviations) ** 2)])
    count = len(deviations) * MISSABLE_PATIENTS / np.maximum(effective, ORDINARY_GROUP)
    places = np.arange(len(squares))
    low = np.interp(count, places, squares)
    high = squares[-1] - np.interp(places[-1] - count, places, squares)
    tail = np.maximum(low, high)
    return np.asarray(
        np.maximum(tail - ORDINARY_TAIL * (squares[-1] - tail), 0) / effective.sum() / effective
    )


def reach_with_missed(reach: Floats, step: Floats, alpha: float) -> Floats:
    """How far a score may be off, if its sample may also have missed patients who each move it by `step`.

    As in Wilson's interval, the variance is that at the bound, where such patients exist. With no reach
    of its own, the bound is the rule of three.
    """
    half = -math.log(alpha) * step / 2
    return np.asarray(half + np.hypot(half, reach))
