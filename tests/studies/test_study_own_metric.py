"""A study on a metric of one's own."""

import pandas as pd
import pytest

import genfair
from genfair.studies.plan import StudyPlan
from tests.studies.planted import STUDY

SOURCE = "def wrong(predictions, references):\n    return [a != b for a, b in zip(predictions, references)]\n"
OWN = "own.py:wrong"


@pytest.fixture
def file(study_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE)
    return study_file(
        overrides={"candidates": {"quality": {OWN: 1}}},
        audit=STUDY["audit"] | {"metric": [OWN, "rougeL"], "lower_is_better": "wrong", "margin": "wrong=0.3"},
        primary=STUDY["primary"] | {"metric": "wrong"},
    )


def test_the_studys_direction_reaches_the_ranking_of_candidates(file):
    (recipe,) = StudyPlan(file).arms["selective"].trials
    assert (recipe.candidates.weights, recipe.audit.lower_is_better) == ({OWN: 1}, ["wrong"])


def test_it_is_scored_again_when_edited_and_reported_without_its_code(file, tmp_path, stand_in):
    def figures(result):
        return result.to_frame().query("attribute == 'age' and metric == 'wrong'").set_index("arm")

    first = figures(genfair.study(file, "out"))
    outputs = pd.concat(
        pd.read_json(path, lines=True) for path in tmp_path.glob("out/runs/ce/*/predictions.jsonl")
    )
    assert first["overall"]["ce"] == pytest.approx((outputs.prediction != outputs.reference).mean())
    assert (first["worst_group"]["ce"], first["verdict"]["selective"]) == ("65+", "fairer")

    trained = list(stand_in.calls)
    (tmp_path / "own.py").write_text(SOURCE.replace("a != b", "(a != b) / 2"))
    edited = genfair.study(file, "out")
    assert figures(edited)["overall"].tolist() == pytest.approx((first["overall"] / 2).tolist())
    assert any("'metric_code'" in message for message in edited.warnings)
    assert stand_in.calls == trained

    for name in ("own.py", "examples.jsonl"):
        (tmp_path / name).unlink()
    assert genfair.study(file, "out", report_only=True).to_dict() == edited.to_dict()
