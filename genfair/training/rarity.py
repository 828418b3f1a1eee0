"""How often to draw each example, from the findings in its reference and no group label."""

import numpy as np
from numpy.typing import NDArray

# An observation counts as at least this share of the commonest, so that a handful of reports cannot dominate.
_RAREST = 0.02


def rarity_weights(present: NDArray[np.bool_], power: float) -> NDArray[np.float64]:
    """Weights of mean 1. Each goes by the example's rarest observation, as its frequency to `-power`."""
    counts = present.sum(0)
    rarity = np.maximum(counts / max(counts.max(), 1), _RAREST) ** -power
    weights = np.maximum((present * rarity).max(1), 1)
    return np.asarray(weights / weights.mean())
