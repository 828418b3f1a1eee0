"""Randomness that follows from the run's seed and an example's id, and so needs no saved state."""

import hashlib
from collections.abc import Sequence

import numpy as np


def derive_seed(*parts: int | str) -> int:
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8])


def shuffled(ids: Sequence[str], *parts: int | str) -> list[int]:
    """The positions of `ids` in a seeded order, which is the same however the rows were ordered."""
    return sorted(range(len(ids)), key=lambda position: derive_seed(*parts, ids[position]))


def systematic_sample(order: Sequence[int], weights: Sequence[float], *seed: int | str) -> list[int]:
    """Draw as many items from `order` as it has, in proportion to `weights`, whose mean is 1.

    Each item, and each run of items, is drawn as often as its weight says, rounded. The result is shuffled.
    """
    points = np.arange(len(order)) + derive_seed(*seed) / 2**64
    chosen = np.searchsorted(np.cumsum(weights)[:-1], points, side="right")
    return [order[chosen[place]] for place in shuffled(list(map(str, range(len(order)))), *seed)]
