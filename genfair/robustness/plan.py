"""A specification's priorities, checked as far as they can be without data or a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from genfair.config.specification import Priority, Specification
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Bools
from genfair.fairness.stability import Claim
from genfair.metrics.registry import load_metric
from genfair.perturbations import Perturbation
from genfair.robustness.cells import spelling


@dataclass(frozen=True)
class PriorityPlan:
    """One priority. `origin` names it in a message."""

    priority: Priority
    origin: str
    perturbations: tuple[Perturbation, ...]

    @classmethod
    def of(cls, specification: Specification, priority: Priority) -> Self:
        origin = specification.where(priority)
        found = {one.label: one for one in (Perturbation.of(each, origin) for each in priority.perturbation)}
        if len({one.keeps_meaning for one in found.values()}) > 1:
            raise InputError(
                f"{origin}: other_patient and blank should change the output, and the rest should not. "
                "Give them priorities of their own."
            )
        if priority.needs_references and "range" not in priority.model_fields_set:
            try:
                known = load_metric(priority.metric).scale.range
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None
            priority = priority.model_copy(update={"range": known or priority.range})
        most = priority.range[1] - priority.range[0]
        least = -most if priority.compares == "scores" else 0
        if not least < priority.threshold < most:
            raise InputError(
                f"{origin}: 'threshold' must lie strictly between {least:g} and {most:g}. Write 5% as 0.05."
            )
        return cls(priority, origin, tuple(found.values()))

    @property
    def removes_input(self) -> bool:
        return any(not one.keeps_meaning for one in self.perturbations)

    @property
    def claim(self) -> Claim:
        priority = self.priority
        # Mutual information is high where decisions agree, and every other measure is low.
        wants_more = self.removes_input != (priority.measure == "mutual_information")
        expect = priority.expect or ("above" if wants_more else "below")
        return Claim(priority.threshold, expect, priority.confidence)

    def within(self, table: Table) -> Bools:
        """The rows that `where` keeps."""
        kept = np.full(len(table), True)
        for column, values in self.priority.where.items():
            cells = table.text(table.require(column, f"{self.origin} names it under 'where'."))
            wanted = set(map(spelling, values))
            kept &= np.array([spelling(cell) in wanted for cell in cells], dtype=bool)
        return kept

    def scope(self, cases: Table) -> Bools:
        kept = self.within(cases)
        if not kept.any():
            raise InputError(f"{self.origin}: no case of {cases.name} meets 'where'. Check its values.")
        return kept


def score_names(tests: Sequence[PriorityPlan]) -> list[str]:
    return [name for test in tests if (name := test.priority.score_name)]
