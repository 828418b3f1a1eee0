"""What a data set's file is given, and what it provides."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Example = dict[str, Any]
Shares = tuple[float, ...]  # of train, validation and test

TASKS = ("summarization", "generation")
COHORTS = ("full", "paper")


@dataclass(frozen=True)
class Options:
    """The command's flags. One that was not given is None or empty."""

    seed: int = 0
    shares: Shares | None = None
    task: str | None = None
    cohort: str | None = None
    image_root: Path | None = None
    # The files that hold each split of a user's own table.
    train: Sequence[Path] = ()
    validation: Sequence[Path] = ()
    test: Sequence[Path] = ()
    # The rest name the columns of a user's own table.
    id: str | None = None
    source: str | None = None
    images: Sequence[str] = ()
    reference: str | None = None
    patient: str | None = None
    split: str | None = None
    by: Sequence[str] = ()

    @property
    def generation(self) -> bool:
        return self.task == "generation"


@dataclass(frozen=True)
class Extract:
    """A data set's examples, each with its split.

    They may be a stream, in which case `dropped` and `hashes` are complete once it ends.
    """

    examples: Iterable[Example]
    dropped: Counter[str]  # rows, by a reason that reads well after "with"
    hashes: dict[str, str]  # SHA-256, by file name
    by: Sequence[str]  # the groups whose sizes are shown
    notes: Sequence[str] = ()  # sentences on what was decided for the user


@dataclass(frozen=True)
class Dataset:
    extract: Callable[[Sequence[Path], Options], Extract]
    options: tuple[str, ...]  # those that apply, beside seed and shares
    credit: str | None


def one_line(text: str) -> str:
    return " ".join(text.split())
