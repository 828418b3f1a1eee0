"""A user's metric in an audit and a comparison, and what both take over from a run."""

import hashlib
import logging
import math
import random

import pandas as pd
import pytest
import yaml

import genfair
from genfair.files import read_json
from genfair.progress import log

SOURCE = """
from pathlib import Path
Path("imported").touch()

def extra_words(predictions, references):
    return [len(ours.split()) - len(theirs.split()) for ours, theirs in zip(predictions, references)]

def wet(texts):
    return [{"Edema": int("rash" in text)} for text in texts]
"""
OWN = "own.py:extra_words"


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE)


def notes(men=4, women=1):
    """Outputs that add this many words to the reference, or one more."""
    rng = random.Random(0)
    rows = [{"id": str(row), "sex": "MF"[row % 2], "reference": "itchy rash"} for row in range(200)]
    extra = [(men if row["sex"] == "M" else women) + rng.randint(0, 1) for row in rows]
    return pd.DataFrame(rows).assign(extra=extra, prediction=["itchy rash" + " x" * count for count in extra])


def run_folder(path, table, **audit):
    path.mkdir()
    table.to_json(path / "predictions.jsonl", orient="records", lines=True)
    (path / "recipe.yaml").write_text(yaml.safe_dump({"audit": {"by": ["sex"], **audit}}))
    return path


def test_a_metric_gives_the_figures_of_the_same_scores_in_a_column_and_its_hash(cli, tmp_path):
    notes().to_csv("notes.csv", index=False)
    assert cli("audit", "notes.csv", "--by", "sex", "--metric", OWN, "--out", "own").status == 0
    own, given = read_json(tmp_path / "own/audit.json"), genfair.audit(notes(), by="sex", score="extra")
    expected = given.to_dict()["attributes"]["sex"]["metrics"]["extra"]
    assert own["attributes"]["sex"]["metrics"] == {"extra_words": expected}
    assert pd.read_csv("own/scores.csv")["extra_words"].tolist() == notes()["extra"].tolist()
    described = own["provenance"]["metrics"]["extra_words"]
    assert described["source"] == OWN
    assert described["identity"] == {"sha256": hashlib.sha256(SOURCE.encode()).hexdigest()}


def test_each_metric_has_its_own_direction_margin_and_floor():
    result = genfair.audit(
        notes(),
        by="sex",
        metric=[OWN, "rougeL"],
        lower_is_better="extra_words",
        margin=["0.03", "extra_words=5"],
        floor={"extra_words": 3},
    )
    frame = result.to_frame().set_index("metric")
    assert frame["worst_group"].to_dict() == {"extra_words": "M", "rougeL": "M"}
    assert frame["within_margin"].to_dict() == {"extra_words": True, "rougeL": False}
    assert result.to_dict()["settings"]["margin"] == 0.03
    assert [failure.split(" scores ")[0] for failure in result.failed_gates] == ["extra_words by sex: M"]
    worst = genfair.audit(notes(), by="sex", metric=OWN, lower_is_better="extra_words").to_dict()[
        "worst_cases"
    ]
    assert {case["score"] for case in worst["cases"]} == {5}


def test_more_errors_for_the_better_served_is_levelling_down_and_fewer_for_the_worse_is_fairer():
    def verdict(treated):
        options = {"by": "sex", "metric": OWN, "lower_is_better": "extra_words", "margin": 1}
        return genfair.compare(notes(), treated, **options).to_frame()["verdict"].item()

    assert (verdict(notes(women=3)), verdict(notes(men=2))) == ("levelled_down", "fairer")


@pytest.mark.parametrize("flag", [["--lower-is-better", "extra_word"], ["--margin", "extra_word=1"]])
def test_a_misspelt_name_is_refused(cli, flag):
    notes().to_csv("notes.csv", index=False)
    outcome = cli("audit", "notes.csv", "--metric", OWN, *flag)
    assert outcome.status == 2
    assert "Did you mean 'extra_words'" in outcome.err


def test_nan_is_a_row_without_a_score_and_is_counted():
    def short(predictions, references):
        return [1 if len(text.split()) < 7 else math.nan for text in predictions]

    result = genfair.audit(notes(), metric=short)
    assert result.to_dict()["overall"] == {"short": 1}
    assert f"Rows with no 'short' are left out of it ({sum(notes().extra == 5)} of 200)." in result.warnings


def test_a_labeler_of_ones_own_gives_the_chexpert_figures_and_no_folder_is_shared(tmp_path):
    table = notes().assign(prediction=["rash", "none"] * 100)
    options = {"by": "sex", "metric": ["chexpert_recall", f"{tmp_path}/{OWN}"], "shareable": True}
    result = genfair.audit(table, labeler=f"{tmp_path}/own.py:wet", **options).to_dict()
    groups = result["attributes"]["sex"]["groups"]
    assert [groups[sex]["scores"]["chexpert_recall"] for sex in "MF"] == [1, 0]
    assert result["provenance"]["labeler"]["version"] == hashlib.sha256(SOURCE.encode()).hexdigest()
    assert tmp_path.name not in str(result)


def test_compare_takes_the_runs_metrics_and_labeler_settings(tmp_path):
    audit = {"metric": ["rouge2", "chexpert_recall"], "uncertain": "negative", "margin": {"rouge2": 0.3}}
    runs = [run_folder(tmp_path / name, notes(men), **audit) for name, men in (("ce", 4), ("new", 2))]
    result = genfair.compare(*runs).to_dict()
    assert list(result["overall"]) == audit["metric"]
    assert result["provenance"]["labeler"]["uncertain"] == "negative"
    assert [each["margin"] for each in result["provenance"]["metrics"].values()] == [0.3, 0.02]
    assert list(genfair.compare(*runs, metric="rougeL", by="sex").to_dict()["overall"]) == ["rougeL"]
    gated = genfair.audit(runs[0], floor="rougeL=0.1").to_dict()
    assert list(gated["overall"]) == [*audit["metric"], "rougeL"]


def test_runs_that_were_scored_differently_are_warned_of(tmp_path):
    runs = run_folder(tmp_path / "ce", notes()), run_folder(tmp_path / "new", notes(2), uncertain="negative")
    assert any("The runs differ in 'uncertain'" in message for message in genfair.compare(*runs).warnings)


def test_a_runs_own_code_is_shown_and_never_imported(cli, tmp_path):
    alone = run_folder(tmp_path / "alone", notes(), metric=OWN, lower_is_better="extra_words")
    beside = run_folder(tmp_path / "beside", notes(2), metric=[OWN, "rougeL"], labeler="own.py:wet")
    labelled = run_folder(tmp_path / "labelled", notes(), labeler="own.py:wet")
    outcome = cli("audit", alone)
    assert outcome.status == 2
    assert f"--metric {OWN}" in outcome.err
    result = genfair.audit(beside)
    assert list(result.to_dict()["overall"]) == ["rougeL"]
    assert f"--metric {OWN} --metric rougeL" in result.warnings[0]
    with pytest.raises(genfair.InputError, match=r"labelled by 'own\.py:wet'"):
        genfair.audit(labelled)
    assert not (tmp_path / "imported").exists()
    # Named again, it keeps the direction that the run gave it.
    assert genfair.compare(alone, beside, metric=OWN).to_frame()["worst_group"].item() == "M"
    assert (tmp_path / "imported").exists()


def test_a_result_has_its_warnings_at_any_log_level(cli):
    table = notes().assign(patient_id=[None, "p"] * 100)
    expected = genfair.audit(table, by="sex", metric="rougeL").warnings
    log.setLevel(logging.CRITICAL)
    assert genfair.audit(table, by="sex", metric="rougeL").warnings == expected
    assert any("patient_id" in message for message in expected)


def test_leaked_patients_are_found_by_the_cluster_column():
    examples = notes().assign(
        mrn=[f"m{row % 150}" for row in range(200)], split=["train"] * 100 + ["test"] * 100
    )
    outputs = examples[["id", "prediction"]][100:]
    result = genfair.audit(
        outputs, examples=examples.drop(columns="prediction"), cluster="mrn", metric="rougeL"
    )
    assert any("also in training (patients: 50)" in message for message in result.warnings)
