"""Randomness that follows from the run's seed and an example's id, and so needs no saved state."""

import hashlib
from collections.abc import Sequence


def derive_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(map(str, parts)).encode()).digest()[:8])


def shuffled(ids: Sequence[str], *parts: int | str) -> list[int]:
    """The positions of `ids` in a seeded order, which is the same however the rows were ordered."""
    return sorted(range(len(ids)), key=lambda position: derive_seed(*parts, ids[position]))
