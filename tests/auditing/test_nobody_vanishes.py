"""Rows that are not compared or not scored cannot hide behind "served alike"."""

import numpy as np
import pandas as pd
import pytest

import genfair
from tests.views.made_up import reports

GATES = {"by": "race", "score": "s", "fail_on": "not-equivalent", "floor": "s=0.7", "resamples": 200}


def cohort(*groups, seed=0):
    """Two large groups at 0.8, and then each of `groups`: a name, a size and a mean."""
    random, parts = np.random.default_rng(seed), [("A", 500, 0.8), ("B", 500, 0.8), *groups]
    rows = [(name, score) for name, size, mean in parts for score in random.normal(mean, 0.04, size)]
    return pd.DataFrame(rows, columns=["race", "s"]).rename_axis("patient_id").reset_index()


def shown(result, capsys):
    result.show()
    return " ".join(capsys.readouterr().out.split())


def audited(frame, **options):
    result = genfair.audit(frame, **GATES | options)
    return result, result.to_dict()["attributes"]["race"]


@pytest.mark.parametrize(("name", "size"), [("C", 15), ("C", 1), (None, 500)])
@pytest.mark.parametrize("sign", [1, -1])
def test_rows_that_are_left_out_and_plainly_worse_fail_both_gates(name, size, sign):
    frame = cohort((name, size, 0.2))
    options = {} if sign == 1 else {"lower_is_better": "s", "floor": "s=0.3"}
    result, race = audited(frame.assign(s=frame.s if sign == 1 else 1 - frame.s), **options)
    (spot,) = race["metrics"]["s"]["blind_spots"]
    assert (race["metrics"]["s"]["verdict"], spot["group"]) == ("inconclusive", name)
    assert spot["score"] == pytest.approx(0.5 - 0.3 * sign, abs=0.1)
    assert [failure["gate"] for failure in result.to_dict()["failed_gates"]] == ["not-equivalent", "floor"]
    assert "served alike" not in repr(result)


@pytest.mark.parametrize("mean", [0.8, 0.95])
def test_rows_that_are_left_out_and_no_worse_rarely_stand_in_the_way(mean):
    frames = (cohort(("C", 5, mean), ("D", 15, mean), (None, 100, mean), seed=seed) for seed in range(40))
    assert sum(bool(audited(frame)[0].failed_gates) for frame in frames) <= 2


def test_blanks_that_fall_on_one_group_are_counted_warned_of_and_fail_the_gate():
    frame = cohort()
    result, race = audited(frame.assign(s=frame.s.mask(frame.index < 190)))
    assert [group["scored"]["s"] for group in race["groups"].values()] == [310, 500]
    assert race["metrics"]["s"]["verdict"] == "inconclusive"
    for said in (result.warnings, result.failed_gates):
        assert "'A' has more rows without a score" in " ".join(said)
    assert "have a score on s: 310 in A" in result.to_markdown()
    evenly, race = audited(frame.assign(s=frame.s.mask(frame.index % 3 == 0)))
    assert (race["metrics"]["s"]["verdict"], evenly.failed_gates) == ("equivalent", [])


def test_a_verdict_on_a_supplied_score_states_its_direction(capsys):
    before = cohort(("C", 500, 0.4)).rename(columns={"patient_id": "id"})
    after = before.assign(s=before.s.mask(before.race == "C", before.s + 0.39))
    for options, verdict, is_said in (
        ({}, "fairer", True),
        ({"lower_is_better": "s"}, "levelled_down", False),
    ):
        comparison = genfair.compare(before, after, by="race", score="s", **options)
        assert comparison.to_frame().verdict.tolist() == [verdict]
        for result in (comparison, genfair.audit(before, by="race", score="s", **options)):
            assert ("takes a higher s to be better" in shown(result, capsys)) == is_said


@pytest.mark.parametrize("command", ["audit", "compare"])
def test_rows_without_a_reference_are_left_out_and_counted_by_group(command):
    frame = reports()
    blank = frame.index[frame.sex == frame.sex[0]][:2]

    def run(table):
        inputs = (
            [table] if command == "audit" else [table, table.assign(prediction=table.prediction + " Stable.")]
        )
        return getattr(genfair, command)(*inputs, by="sex", metric="rougeL", resamples=200)

    found = run(frame.assign(reference=frame.reference.mask(frame.index.isin(blank), " ")))
    assert found.to_dict()["attributes"] == run(frame.drop(blank)).to_dict()["attributes"]
    assert f"without a reference are left out (2 of 240; by sex: {frame.sex[0]} 2)." in " ".join(
        found.warnings
    )


@pytest.mark.parametrize("name", ["C", None])
def test_rows_that_are_left_out_and_have_no_score_fail_the_gate(name):
    result, race = audited(cohort((name, 15, np.nan)))
    assert [(spot["kind"], spot["group"]) for spot in race["metrics"]["s"]["blind_spots"]] == [
        ("blanks", name)
    ]
    assert "more rows without a score" in result.failed_gates[0]


def test_a_gap_does_not_hide_a_group_that_is_far_worse(capsys):
    result, race = audited(cohort(("C", 500, 0.78), ("D", 15, 0.2)))
    assert race["metrics"]["s"]["verdict"] == "gap"
    assert "is too small to compare, and scores 0." in shown(result, capsys)


@pytest.mark.parametrize(("mean", "fails"), [(0.2, True), (0.8, False)])
def test_a_shareable_result_fails_the_gates_that_the_full_one_fails_and_gives_no_figure(mean, fails):
    frame = cohort(("Inuit", 8, mean))
    for result in (audited(frame, shareable=True)[0], genfair.compare(frame, frame, **GATES, shareable=True)):
        assert ["on the full data" in each for each in result.failed_gates] == [True, True] * fails
        assert "Inuit" not in str(result.to_dict())


@pytest.mark.parametrize(
    ("name", "after", "verdict"),
    [("D", 0.8, "fairer"), ("D", 0.2, "narrowed"), (None, 0.2, "narrowed"), ("D", np.nan, "narrowed")],
)
def test_harm_to_rows_that_are_not_compared_rules_out_fairer(capsys, name, after, verdict):
    before, treated = (
        cohort(("C", 500, 0.4), (name, 15, 0.8)),
        cohort(("C", 500, 0.8), (name, 15, after), seed=1),
    )
    result = genfair.compare(before, treated, by="race", score="s")
    found = result.to_dict()["attributes"]["race"]["metrics"]["s"]
    assert (found["verdict"], len(found["blind_spots"])) == (verdict, verdict != "fairer")
    assert ("plainly got worse (-0." in shown(result, capsys)) == (after == 0.2)
