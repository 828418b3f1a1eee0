"""Training for a metric of one's own, or on qualities that come with the candidates."""

import pytest

import genfair
from genfair.files import read_json
from testbed.tiny import made_up_reports, read_lines, write_lines
from testbed.tiny_runs import assert_same_weights, write_recipe

SOURCE = """
from pathlib import Path
Path("imported").touch()

def letters(predictions, references):
    return [len(text) for text in predictions]
"""
OWN = "own.py:letters"
SHORT = {"training.epochs": 1, "generation.beams": 1}
BREVITY = SHORT | {"candidates.quality": {OWN: 2}, "audit.metric": OWN, "audit.lower_is_better": "letters"}


@pytest.fixture
def recipe(tmp_path, tiny_model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE)
    return write_recipe(tmp_path, tiny_model("bart"))


def test_a_metric_ranks_validates_and_audits_and_is_in_the_cache_key(cli, recipe, tmp_path):
    flags = [f"candidates.quality={{{OWN}: 2}}", f"audit.metric={OWN}", "audit.lower_is_better=letters"]
    short = [f"{key}={value}" for key, value in SHORT.items()]
    assert cli("train", recipe, *flags, *short, "--out", "run", "--cache", "cache").status == 0
    lines = read_lines(tmp_path / "run/candidates.jsonl")
    assert all(
        line["quality"] == sorted(-2 * len(text) for text in line["candidates"])[::-1] for line in lines
    )
    assert any(len(set(line["quality"])) > 1 for line in lines)
    validation = read_lines(tmp_path / "run/metrics.jsonl")[-1]["validation"]
    assert validation == {
        "quality": pytest.approx(-2 * validation["letters"]),
        "letters": validation["letters"],
    }
    assert list(read_json(tmp_path / "run/audit.json")["overall"]) == ["letters"]

    # A stored model's word is not enough to run code.
    (tmp_path / "imported").unlink()
    (tmp_path / "own.py").write_text(SOURCE.replace("len(text)", "-len(text)"))
    outcome = cli("evaluate", "run", "examples.jsonl", "--out", "evaluation")
    assert (outcome.status, f"--metric {OWN}" in outcome.err) == (2, True)
    assert (
        cli("evaluate", "run/model", "examples.jsonl", "--out", "evaluation", "--metric", "rouge2").status
        == 0
    )
    assert list(genfair.audit("evaluation").to_dict()["overall"]) == ["rouge2"]
    assert not (tmp_path / "imported").exists()

    with pytest.raises(genfair.InputError, match="the code of letters"):
        genfair.train(recipe, "run", overrides=BREVITY)
    genfair.train(recipe, "edited", overrides=BREVITY, cache="cache")
    before, after = (
        [read_json(tmp_path / run / f"stages/{stage}.json")["key"] for stage in ("warmup", "candidates")]
        for run in ("run", "edited")
    )
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


def test_a_callable_trains_as_its_file_does(recipe, tmp_path):
    def letters(predictions, references):
        return [len(text) for text in predictions]

    genfair.train(recipe, "file", overrides=BREVITY, cache="cache")
    own = BREVITY | {"candidates.quality": {letters: 2}, "audit.metric": letters}
    result = genfair.train(recipe, "callable", overrides=own, cache="cache")
    assert_same_weights(tmp_path / "file", tmp_path / "callable")
    assert result.to_dict()["overall"] == read_json(tmp_path / "file/audit.json")["overall"]


@pytest.mark.parametrize("key", ["candidates.quality", "audit.metric"])
def test_a_faulty_metric_stops_the_run_before_anything_is_written(cli, recipe, tmp_path, key):
    (tmp_path / "own.py").write_text(SOURCE.replace("len(text)", "1 / len(text)"))
    outcome = cli("train", recipe, f"{key}={OWN}", "--out", "run")
    assert outcome.status == 2
    assert f"The metric '{OWN}' raised ZeroDivisionError" in outcome.err
    assert not (tmp_path / "run").exists()


def test_given_qualities_are_used_if_asked_for_and_otherwise_remarked_on(recipe, tmp_path):
    rows = [row for row in made_up_reports() if row["split"] == "train"]
    lines = [
        {"id": row["id"], "candidates": [row["reference"], "lungs", "there is"], "quality": [-1, 7.5, None]}
        for row in rows
    ]
    own = SHORT | {"candidates.path": write_lines(tmp_path / "own.jsonl", lines), "warmup.epochs": 0}
    used = genfair.train(recipe, "used", overrides=own | {"candidates.use_given_quality": True})
    assert read_lines(tmp_path / "used/candidates.jsonl") == [
        {"id": row["id"], "candidates": ["lungs", row["reference"]], "quality": [7.5, -1]} for row in rows
    ]
    assert read_json(tmp_path / "used/stages/candidates.json")["unscored"] == len(rows)
    replaced = genfair.train(recipe, "replaced", overrides=own)
    assert read_lines(tmp_path / "replaced/candidates.jsonl")[0]["candidates"][0] == rows[0]["reference"]
    assert ["use_given_quality" in " ".join(each.warnings) for each in (used, replaced)] == [False, True]

    lines[2]["quality"].pop()
    write_lines(tmp_path / "own.jsonl", lines)
    with pytest.raises(genfair.InputError, match=r"own.jsonl, \w+ 3: 'quality' does not match"):
        genfair.train(recipe, "short", overrides=own | {"candidates.use_given_quality": True})
