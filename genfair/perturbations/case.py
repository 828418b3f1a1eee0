"""What a perturbation works on: one case, and the pool of cases from which it may borrow."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from random import Random
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from pydantic import Field

from genfair.data.columns import required_texts
from genfair.data.groups import columns_of, group_rows
from genfair.data.images import IMAGE_THREADS, images_of, open_checked
from genfair.data.tables import Table

_THUMBNAIL = (128, 128)

Histogram = NDArray[np.float64]
Share = Annotated[float, Field(gt=0, le=1)]


class SkipError(Exception):
    """The perturbation does not suit this case. Skips are counted by this message, so it quotes no text."""


@dataclass(frozen=True)
class ImageEdit:
    """A change to be made to a case's images when they are loaded. Edits of one `key` are the same."""

    key: str
    change: Callable[[Image, Random], Image] = field(compare=False)

    def __call__(self, image: Image) -> Image:
        return self.change(image, Random(self.key))


@dataclass(frozen=True)
class Case:
    """One example. It holds only the inputs that the model reads."""

    row: int
    id: str
    source: str
    reference: str
    images: tuple[str, ...] = ()
    prompt: str | None = None
    edits: tuple[ImageEdit, ...] = ()
    pool: "CasePool" = field(kw_only=True, compare=False, repr=False)

    def rewritten(self, change: Callable[[str], str]) -> "Case":
        """The case with its source and its reference changed alike."""
        return replace(self, source=change(self.source), reference=change(self.reference))

    def stating(self, description: str) -> "Case":
        return replace(self, source=f"The patient is {description}. {self.source}")


class CasePool:
    """`reads` holds what the model takes, of `source` and `images`. `patients` has each row's patient.

    Rows of different `sets` never swap with each other.
    """

    def __init__(
        self,
        table: Table,
        reads: frozenset[str],
        prompt: str | None = None,
        patients: Sequence[object] | None = None,
        sets: Sequence[object] | None = None,
        seed: int = 0,
    ) -> None:
        self._table, self._seed = table, seed
        self._patients, self._sets = patients or range(len(table)), sets or [None] * len(table)
        self._sites: dict[tuple[str, ...], tuple[list[str], list[dict[str, Histogram]]]] = {}
        sources = required_texts(table, "source") if "source" in reads else [""] * len(table)
        images = images_of(table) if "images" in reads else [[]] * len(table)
        rows = zip(table.text("id"), sources, table.text("reference"), map(tuple, images), strict=True)
        self.cases = [Case(row, *cells, prompt, pool=self) for row, cells in enumerate(rows)]

    @cached_property
    def partners(self) -> dict[int, int]:
        """For each row, one of another patient. Patients swap in pairs, which are independent."""
        rows: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
        for case in sorted(self.cases, key=lambda case: case.id):
            rows[self._sets[case.row]][self._patients[case.row]].append(case.row)
        partners: dict[int, int] = {}
        for by_patient in rows.values():
            order = Random(f"{self._seed} couples").sample(list(by_patient.values()), len(by_patient))
            for first, second in zip(order[::2], order[1::2], strict=False):
                partners.update(zip(first, cycle(second)))
                partners.update(zip(second, cycle(first)))
        return partners

    @cached_property
    def thumbnails(self) -> dict[str, Image]:
        paths = list(dict.fromkeys(path for case in self.cases for path in case.images))
        return dict(zip(paths, IMAGE_THREADS.map(_thumbnail, paths), strict=True))

    def other_sites(self, case: Case, column: str, match: Sequence[str]) -> list[Histogram]:
        """Each other site's histogram, over its cases that equal this one in the columns of `match`."""
        for name in (name for spec in (column, *match) for name in columns_of(spec)):
            if not self._table.find(name):
                raise SkipError(f"the table has no column '{name}'")
        if (column, *match) not in self._sites:
            self._sites[column, *match] = self._site_histograms(column, match)
        sites, histograms = self._sites[column, *match]
        if not sites[case.row]:
            raise SkipError("the site is unknown")
        others = [counts for site, counts in sorted(histograms[case.row].items()) if site != sites[case.row]]
        if not others:
            raise SkipError("no other site has a case like it")
        return others

    def _site_histograms(
        self, column: str, match: Sequence[str]
    ) -> tuple[list[str], list[dict[str, Histogram]]]:
        sites, *matched = (group_rows(self._table, spec).by_row() for spec in (column, *match))
        strata = [tuple(labels[case.row] for labels in matched) for case in self.cases]
        found: dict[tuple[str, ...], dict[str, Histogram]] = defaultdict(dict)
        for case in sorted(self.cases, key=lambda case: case.id):
            site, stratum = sites[case.row], strata[case.row]
            for path in case.images if site and all(stratum) else ():
                counts = np.array(self.thumbnails[path].convert("L").histogram(), np.float64)
                found[stratum][site] = found[stratum].get(site, 0) + counts / counts.sum()
        return sites, [found[stratum] for stratum in strata]


def _thumbnail(path: str) -> Image:
    image = open_checked(path)
    image.thumbnail(_THUMBNAIL)
    return image
