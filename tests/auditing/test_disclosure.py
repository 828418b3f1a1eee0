"""Try to solve for a few patients from all that a shareable result publishes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import genfair
from genfair.auditing.cohort import Cohort
from genfair.auditing.sharing import SMALLEST_CELL, suppress
from genfair.config.audit import AuditSettings
from genfair.data.tables import read_table


def solvable_sets(cohort):
    """By brute force: the sets of atoms of under 11 patients, outside which some sum of cells is zero."""
    cells = [np.full(len(cohort.table), True)]
    for members in (each.members for each in cohort.groupings.values()):
        cells += [*members.T, members.sum(1) == 0, members.sum(1) > 1]
    patterns, atom = np.unique(np.column_stack(cells).astype(float), axis=0, return_inverse=True)
    patients = [set(cohort.clusters[atom.ravel() == index]) for index in range(len(patterns))]
    small = [index for index, own in enumerate(patients) if len(own) < SMALLEST_CELL]
    return [
        chosen
        for size in range(1, len(small) + 1)
        for chosen in combinations(small, size)
        if len(set().union(*(patients[index] for index in chosen))) < SMALLEST_CELL
        and np.linalg.matrix_rank(np.delete(patterns, chosen, axis=0)) < np.linalg.matrix_rank(patterns)
    ]


def test_no_small_set_can_be_solved_for_however_the_attributes_nest():
    at_risk = kept = 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        kinds = np.repeat(np.arange(10), random.choice([1, 2, 4, 9, 15, 30], 10))
        columns = {
            name: random.choice(["a", "b", "c", "", "a|b"], 10, p=[0.3, 0.3, 0.3, 0.05, 0.05])[kinds]
            for name in "xyz"
        }
        patients = np.arange(len(kinds)) if seed % 2 else random.integers(0, 2 * len(kinds), len(kinds))
        table = read_table(pd.DataFrame(columns | {"patient_id": patients}))
        cohort = Cohort.of(table, AuditSettings(by=["x", "y", "z"]))
        at_risk += bool(solvable_sets(cohort))
        try:
            safe = suppress(cohort, [table], []).cohort
        except genfair.InputError:
            continue
        assert solvable_sets(safe) == []
        kept += len(safe.table) / len(table)
    assert at_risk > 60
    assert kept > 0.7 * 120, "most rows should stay"


def test_a_region_less_its_one_large_site_is_not_published():
    # The two patients' sites are too small to be shown, and so look like the north's rows of unknown site.
    places = (
        [("A", "North")] * 30
        + [("", "North")] * 12
        + [("C", "South")] * 30
        + [("D", "South"), ("E", "South")]
    )
    frame = pd.DataFrame(places, columns=["site", "region"]).assign(s=np.linspace(0, 1, len(places)))
    first, second = (
        genfair.audit(each, by=["site", "region"], score="s", shareable=True).to_dict()
        for each in (frame, frame.assign(s=frame.s.mask(frame.site.isin(["D", "E"]), 0)))
    )
    assert (first, first["rows"]) == (second, 72)


@pytest.mark.parametrize("seed", range(3))
def test_attributes_that_merely_cross_lose_no_row(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            name: random.permutation(np.arange(300) % size)
            for name, size in zip("vwxyz", (2, 3, 5, 8, 12), strict=True)
        }
    )
    result = genfair.audit(frame.assign(s=0.5), by=list("vwxyz"), score="s", shareable=True, resamples=200)
    assert result.to_dict()["rows"] == 300
