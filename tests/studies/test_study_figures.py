"""A study's figures, each against an answer that is worked out apart from it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

import genfair
from genfair.auditing.results import Comparison
from genfair.files import read_json
from testbed.tiny import read_lines
from tests.studies.planted import BEST_RATE, STUDY, reports


def scores(out, arm, runs):
    return pd.concat(pd.read_csv(path, dtype={"id": str}) for path in out.glob(f"scores/{arm}/{runs}.csv"))


def f1_gap(rows):
    sums = rows.groupby("age")[["true_positives", "false_positives", "false_negatives"]].sum()
    f1 = 2 * sums.true_positives / (sums.sum(axis=1) + sums.true_positives)
    return f1["<65"] - f1["65+"]


def figures(result, arm, part, attribute="age", metric="chexpert_f1"):
    return result.to_dict()["arms"][arm][part]["attributes"][attribute]["metrics"][metric]


def test_a_planted_gap_and_its_cure_are_found_and_nothing_between_random_groups(full):
    verdicts = full[1].to_frame().set_index(["attribute", "metric", "arm"]).sort_index()
    by_age = verdicts.loc["age", "chexpert_f1"]
    assert (by_age.gap_verdict["ce"], by_age.verdict["selective"]) == ("gap", "fairer")
    assert set(by_age.verdict[["by_age", "gamma-1"]]) == {"inconclusive"}
    assert "gap" not in set(verdicts.loc["lot"].gap_verdict)
    assert set(verdicts.loc["lot"].verdict.dropna()) == {"inconclusive"}


def test_the_primary_comparison_is_that_of_compare_on_the_pooled_predictions(full):
    out, sides = full[0], {}
    for side, arm in (("baseline", "ce"), ("treated", "selective")):
        files = [out.glob(f"runs/{arm}/*-seed{seed}/predictions.jsonl") for seed in (0, 1)]
        sides[side] = [pd.DataFrame([row for file in own for row in read_lines(file)]) for own in files]
    expected = genfair.compare(**sides, **STUDY["audit"], adjust="length").to_dict()
    saved = Comparison.load(out)
    found = saved.to_dict()
    for result in (expected, found):
        for attribute in result["attributes"].values():
            for each in attribute["metrics"].values():
                del each["p_holm"]  # A study corrects over its other arms too.
    assert found.keys() - expected.keys() == {"primary"}
    for key in ("rows", "clusters", "overall", "attributes", "seeds", "constant_output", "settings"):
        assert found[key] == expected[key], key
    assert "| CheXpert F1 | fairer (primary, p" in saved.to_markdown()
    assert "| ROUGE-L | fairer (p (Holm)" in saved.to_markdown()


def test_the_score_files_alone_give_the_gaps_under_every_pairing(full):
    out, result = full
    by_seed = [scores(out, "ce", f"*-seed{seed}") for seed in (0, 1)]
    assert [sorted(rows.id) for rows in by_seed] == [[row["id"] for row in reports(200)]] * 2
    gap = np.mean([f1_gap(rows) for rows in by_seed])
    assert figures(result, "selective", "comparison")["mfd"]["baseline"] == pytest.approx(gap)
    groups = [[own.to_numpy() for _, own in rows.groupby("age").rougeL] for rows in by_seed]
    assert figures(result, "ce", "audit", metric="rougeL")["by_example"] == pytest.approx(
        {
            "mfd": np.mean([abs(a.mean() - b.mean()) for a, b in groups]),
            "wasserstein": np.mean([wasserstein_distance(a, b) for a, b in groups]),
            "random_pairing": np.mean([np.abs(a[:, None] - b).mean() for a, b in groups]),
        }
    )


def test_an_exploratory_arm_meets_the_baseline_on_its_own_run_alone(full):
    out, result = full
    mfd = figures(result, "gamma-0.75", "comparison")["mfd"]
    expected = [f1_gap(scores(out, arm, "fold0-seed0")) for arm in ("ce", "gamma-0.75")]
    assert [mfd["baseline"], mfd["treated"]] == pytest.approx(expected)
    assert [path.name for path in out.glob("runs/gamma-0.75/*")] == ["fold0-seed0"]
    arms = result.to_dict()["arms"]
    assert [name for name, arm in arms.items() if not arm["exploratory"]] == ["ce", "selective"]
    assert {name: arm["group_labels"] for name, arm in arms.items() if arm["group_labels"]} == {
        "by_age": "age:65"
    }


def test_the_primary_test_stands_alone_and_the_rest_share_one_correction(full):
    tests = full[1].to_frame().dropna(subset="p").set_index(["arm", "attribute", "metric"])
    primary = ("selective", "age", "chexpert_f1")
    assert tests.p_holm[primary] == tests.p[primary]
    rest = tests.drop(primary).sort_values("p")
    assert len(rest) == 5 * 2 * 2 - 1
    holm = np.minimum(np.maximum.accumulate(rest.p.to_numpy() * np.arange(len(rest), 0, -1)), 1)
    assert rest.p_holm.to_numpy() == pytest.approx(holm)


def test_every_arm_tries_the_whole_grid_and_only_its_best_sees_test_rows(study_file, stand_in, tmp_path):
    result = genfair.study(study_file(tune={"training.learning_rate": [0.001, BEST_RATE]}), tmp_path / "out")
    runs = [f"{arm}/fold{fold}-seed0" for fold in (0, 1) for arm in ("ce", "selective")]
    steps = [("0.001", "validation"), ("0.002", "validation"), ("0.002", "test")]
    assert stand_in.calls == [(f"{run}-{rate}", split) for run in runs for rate, split in steps]
    assert result.to_markdown().count("(chosen) |\n") == 4


def test_validation_only_predicts_no_test_row_and_freezes_nothing(study_file, stand_in, tmp_path):
    out = tmp_path / "out"
    result = genfair.study(study_file(folds=None), out, validation_only=True)
    assert {split for _, split in stand_in.calls} == {"validation"}
    assert {path.name for path in out.glob("[!.]*")} == {"runs", "validation"}
    predicted = read_lines(out / "runs/ce/seed0/validation.jsonl")
    assert result.to_dict()["rows"] == len(predicted)
    assert read_json(out / "validation/compare.json")["primary"]["split"] == "validation"
    audit = result.to_dict()["arms"]["ce"]["audit"]
    hits = [row["prediction"] == row["reference"] for row in predicted if int(row["age"]) == 70]
    assert audit["attributes"]["age"]["groups"]["65+"]["scores"]["chexpert_f1"] == pytest.approx(
        np.mean(hits)
    )


def test_nothing_outside_the_run_folders_holds_a_text(full):
    out = full[0]
    files = [path for path in out.rglob("*") if path.is_file() and not path.is_relative_to(out / "runs")]
    assert {"report.html", "fold0-seed0.csv", "study.json"} < {path.name for path in files}
    assert not [
        path for path in files if any(w in path.read_text() for w in ("confidential", "unmistakable"))
    ]
