"""First screens explain the terms that they use, and their advice fits the evidence."""

import re

import numpy as np
import pytest

import genfair
from tests.views.made_up import REPORTS, flat, rated, reports
from tests.views.test_first_screen import RATING, first_screen


def test_few_findings_are_counted_and_given_no_share():
    frame = reports(2).assign(reference=REPORTS[:4], prediction=[*REPORTS[:3], REPORTS[0]])
    text = first_screen(genfair.audit(frame, by="age:65"))
    assert "It misses 1 of the 2 findings. It invents 0" in text


@pytest.mark.parametrize("groups", ["AB", "ABC"])
def test_mfd_is_defined_only_where_it_is_used(groups):
    text = first_screen(genfair.audit(rated(dict.fromkeys(groups, 0.5)), **RATING))
    assert text.count("MFD") == (2 if len(groups) > 2 else 0)


def test_the_terminal_scores_each_group_on_findings_beside_f1(capsys):
    metrics = ["chexpert_findings_f1", "chexpert_f1"]
    result = genfair.audit(reports(), by="age:65", metric=metrics)
    result.show()
    text, scores = flat(capsys.readouterr().out), result.by_group.loc["age", "65+"]
    assert f"65+ 120 {scores['chexpert_f1']:.3f} {scores['chexpert_findings_f1']:.3f}" in text
    assert "served worse on CheXpert findings F1 and CheXpert F1." in text


def test_the_labeler_is_named_once_between_the_figure_and_the_text():
    for by in ([], ["sex"]):
        result = genfair.audit(reports(), by=by, uncertain="negative", resamples=200)
        figure = result._document().charts().get("summary")
        assert (first_screen(result) + (figure.note if figure else "")).count("count as absent") == 1


@pytest.mark.parametrize(("normal", "blames_normal_studies"), [((2, 8), True), ((5, 5), False)])
def test_a_gap_without_more_missed_findings_is_explained_by_what_is_so(normal, blames_normal_studies):
    """Every finding is missed. With as many normal studies, the old get findings invented in theirs."""
    frame = reports(400)
    is_old = frame.age > 65
    is_normal = frame.index // 4 % 10 < np.where(is_old, *normal)
    frame["reference"] = np.where(is_normal, REPORTS[0], REPORTS[2])
    frame["prediction"] = np.where(is_old & (not blames_normal_studies), REPORTS[3], REPORTS[0])
    text = first_screen(genfair.audit(frame, by="age:65", resamples=200))
    assert "though no larger share of its findings is missed (100%, against 100%)" in text
    assert ("and it has fewer (20%, against 80%)" in text) == blames_normal_studies
    assert ("counts more than missed findings" in text) != blames_normal_studies


@pytest.mark.parametrize("unknown", [10, 60])
def test_missing_groups_are_filled_in_before_more_patients_are_sought(unknown):
    frame = rated({"A": 0.5, "B": 0.5, None: 0.5}, [25, 25, unknown], noise=0.4)
    told, step = first_screen(genfair.audit(frame, **RATING)).split("What next?")
    assert f"leave out {unknown} examples whose site is unknown" in told
    assert ("Fill in the site" in step, "MORE" in step) == (unknown > 50, unknown < 50)
    assert ("for 'A' (now 25)" in step and "for 'B' (now 25)" in step) == (unknown < 50)


def test_a_loss_gets_its_own_interval():
    before, after = rated({"A": 0.5, "B": 0.7}, 600), rated({"A": 0.5, "B": 0.55}, 600, seed=1)
    text = first_screen(genfair.compare(before, after, **RATING))
    least, most = re.search(r"How sure is that\? 'B' lost between (\S+) and (\S+) ", text).groups()
    assert 0.1 < float(least) < 0.15 < float(most) < 0.2


@pytest.mark.parametrize("seeds", [1, 3])
def test_only_single_runs_are_said_not_to_judge_a_method(seeds):
    sides = ([rated({"A": 0.5, "B": 0.7}, seed=seed + side) for seed in range(seeds)] for side in (0, 3))
    assert ("Training varies by chance" in first_screen(genfair.compare(*sides, **RATING))) == (seeds == 1)


def test_a_rule_on_length_says_what_length_is():
    frame = reports(400)
    is_long = frame.index // 2 % 4 == 0
    frame = frame.assign(reference=np.where(is_long, REPORTS[1], REPORTS[2]), prediction=REPORTS[2])
    text = first_screen(genfair.audit(frame, discover="length", metric="rougeL", resamples=200))
    assert text.count("'length' counts the words in the reference") == 1


def test_one_side_is_not_held_to_a_constant_output_of_both():
    before, after = reports(), reports().assign(prediction="Nothing.")
    other = after.assign(id=after.id + "x", patient_id=after.patient_id + "x")
    options = {"by": "sex", "metric": "rougeL"}
    assert "fixed text" in first_screen(genfair.compare(before, after, **options))
    unpaired = genfair.compare(before, other, unpaired=True, **options)
    assert "fixed text" not in first_screen(unpaired)
    assert "scored on both sides together" in unpaired.to_markdown()
