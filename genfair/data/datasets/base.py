"""What a data set's file provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Extract:
    """The examples found in a data set's files, not yet split."""

    examples: pd.DataFrame
    dropped: dict[str, int]  # rows, by reason
    hashes: dict[str, str]  # SHA-256, by file name


@dataclass(frozen=True)
class Dataset:
    extract: Callable[[Sequence[Path]], Extract]
    shares: tuple[float, float, float]  # of train, validation and test
    by: tuple[str, ...]  # the groups whose sizes are shown
    credit: str
