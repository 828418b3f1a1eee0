"""Pairs of outputs, however they came about, and the count of all that could not be paired."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from genfair.auditing.cohort import Cohort
from genfair.data.tables import Table
from genfair.fairness.inputs import Bools
from genfair.robustness.plan import PriorityPlan

Omitted = Literal["skipped", "unchanged", "dropped", "unpaired"]


class VariantPair(NamedTuple):
    """`before` and `after` are rows of the outputs. `partner` is the case whose input was borrowed."""

    case: int
    variant: str
    before: int
    after: int
    curated: bool
    partner: int | None = None


class Omission(NamedTuple):
    curated: bool
    kind: Omitted
    reason: str


@dataclass
class Pairing:
    """All that one priority compares. `scope` marks the cases that it asks about."""

    plan: PriorityPlan
    scope: Bools
    pairs: list[VariantPair] = field(default_factory=list)
    omitted: Counter[Omission] = field(default_factory=Counter)

    def omit(self, curated: object, kind: Omitted, reason: str) -> None:
        self.omitted[Omission(bool(curated), kind, reason)] += 1


@dataclass(frozen=True)
class Experiment:
    """`cohort` has a row for each case, and `outputs` one for each side of any pair."""

    cohort: Cohort
    outputs: Table
    pairings: list[Pairing]
    provenance: dict[str, Any]
    warnings: list[str]
