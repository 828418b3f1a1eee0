"""A specification's priorities, checked as far as they can be before anything is predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genfair.auditing.case_mix import check_strata
from genfair.auditing.cohort import require_groups
from genfair.config.audit import AuditSettings
from genfair.config.specification import Priority, Specification
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Bools
from genfair.fairness.stability import Claim
from genfair.metrics.registry import load_metric
from genfair.metrics.scorer import Scorer
from genfair.perturbations import Perturbation
from genfair.robustness.decisions import spelling


class CheckedPriority(Priority):
    """A priority with its perturbations looked up and its metric's range. `origin` names it in a message."""

    origin: str
    perturbations: tuple[Perturbation, ...]

    @classmethod
    def of(cls, specification: Specification, priority: Priority) -> "CheckedPriority":
        origin, (low, high) = specification.where(priority), priority.range
        found = {one.label: one for one in (Perturbation.of(each, origin) for each in priority.perturbation)}
        if len({one.keeps_meaning for one in found.values()}) > 1:
            raise InputError(
                f"{origin}: other_patient and blank should change the output, and the rest should not. "
                "Give them priorities of their own."
            )
        if priority.needs_references and "range" not in priority.model_fields_set:
            try:
                low, high = load_metric(priority.metric).scale.range or priority.range
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None
        least, most = (low - high if priority.compares == "scores" else 0), high - low
        if not least < priority.threshold < most:
            raise InputError(
                f"{origin}: 'threshold' must lie strictly between {least:g} and {most:g}. Write 5% as 0.05."
            )
        values: dict[str, Any] = dict(priority, range=(low, high))
        return cls.model_construct(**values, origin=origin, perturbations=tuple(found.values()))

    @property
    def removes_input(self) -> bool:
        return any(not one.keeps_meaning for one in self.perturbations)

    @property
    def claim(self) -> Claim:
        # Mutual information is high where decisions agree, and every other measure is low.
        wants_more = self.removes_input != (self.measure == "mutual_information")
        return Claim(self.threshold, self.expect or ("above" if wants_more else "below"), self.confidence)

    def rows_in(self, table: Table) -> Bools:
        """The rows that `where` keeps."""
        kept = np.full(len(table), True)
        for column, values in self.where.items():
            cells = table.text(table.require(column, f"{self.origin} names it under 'where'."))
            kept &= np.isin(list(map(spelling, cells)), list(map(spelling, values)))
        return kept


def score_names(priorities: Sequence[Priority]) -> list[str]:
    return [name for priority in priorities if (name := priority.score_name)]


def checked_scorer(priorities: Sequence[Priority], cases: Table, audit: AuditSettings) -> Scorer:
    """Raise InputError now, and not after the predictions, if they could not be scored."""
    require_groups(audit)
    check_strata(cases, audit.adjust)
    scorer = Scorer([priority.metric for priority in priorities if priority.needs_references], audit)
    if scorer.metrics and (references := list(filter(None, cases.text("reference")))):
        scorer.check(references)
    return scorer
