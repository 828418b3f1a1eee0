"""Each row's kind of case, from what `--adjust` names: columns, and the findings or length of references."""

from collections.abc import Sequence

import numpy as np

from genfair.auditing.cohort import as_bits
from genfair.data.groups import group_rows
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness.inputs import Ints
from genfair.metrics.chexpert import IS_FINDING
from genfair.metrics.rouge import token_counts
from genfair.metrics.tools import Tools

_FROM_REFERENCES = ("findings", "length")


def strata_of(table: Table, tools: Tools) -> Ints | None:
    """The combination of all that `adjust` names, or -1 where any of it is unknown."""
    if not tools.settings.adjust:
        return None
    strata = np.zeros(len(table), np.intp)
    for name in tools.settings.adjust:
        levels = _reference_levels(table, name, tools) if name in _FROM_REFERENCES else _levels(table, name)
        combined = np.unique(strata * (levels.max() + 1) + levels, return_inverse=True)[1]
        strata = np.where((strata < 0) | (levels < 0), -1, combined)
    return strata


def check_strata(table: Table, adjust: Sequence[str]) -> None:
    """Raise InputError now if a column could not be adjusted for."""
    for name in adjust:
        if name not in _FROM_REFERENCES:
            _levels(table, name)


def _reference_levels(table: Table, name: str, tools: Tools) -> Ints:
    settings = tools.settings
    remedy = "--adjust findings and --adjust length read the references: name their column with --reference."
    column = "reference" if settings.text_metrics else settings.reference or "reference"
    references = table.text(table.require(column, remedy))
    if name == "findings":
        findings: Ints = tools.observations(references)[:, IS_FINDING].sum(axis=1)
        return np.minimum(findings, 2)
    lengths = token_counts(references)
    return np.searchsorted(np.quantile(lengths, [0.25, 0.5, 0.75], method="inverted_cdf"), lengths)


def _levels(table: Table, spec: str) -> Ints:
    """The strata of a column, or of its bands. Each combination of several values is a stratum."""
    try:
        members = group_rows(table, spec).members
    except InputError as error:
        raise InputError(str(error).replace("--by", "--adjust")) from None
    return np.where(members.any(axis=1), np.unique(as_bits(members), return_inverse=True)[1], -1)
