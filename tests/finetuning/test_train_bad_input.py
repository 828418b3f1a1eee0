import re

import pytest
import torch
from filelock import FileLock

import genfair
from genfair.files import read_json
from genfair.training.step import Step
from testbed.tiny import made_up_reports, write_lines
from testbed.tiny_runs import snapshot, write_recipe


@pytest.fixture
def recipe(tmp_path, tiny_model):
    return write_recipe(tmp_path, tiny_model("bart"))


def assert_refused(outcome, message):
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.count("Error: ") == 1
    assert re.search(message, outcome.err.splitlines()[-1]), outcome.err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("objective.gama=0.5", "unknown key 'objective.gama'. Did you mean 'gamma'"),
        ("objective.gamma=1.5", "'objective.gamma' must be less than or equal to 1"),
        ("gamma", "Write key=value"),
        ("data.path=nowhere.jsonl", "nowhere.jsonl"),
        ("audit.by=race", "no column 'race'"),
        ("model.name=./no/such/folder", "Cannot load the model ./no/such/folder: there is no such folder"),
        ("data.max_source_tokens=4", "The prompt alone takes 4 tokens"),
        ("generation.max_tokens=100", "max_tokens is 100, but .* has 64 positions"),
    ],
)
def test_a_bad_setting_stops_before_anything_is_written(cli, recipe, tmp_path, override, message):
    assert_refused(cli("train", recipe, override, "--out", tmp_path / "run"), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [{k: v for k, v in row.items() if k != "reference"} for row in made_up_reports()],
            "no column 'reference'",
        ),
        ([*made_up_reports(), made_up_reports()[3]], r"examples.jsonl, row 40: 'id' repeats .* row 4"),
        (made_up_reports(validation=0), "no rows in the validation split"),
        (made_up_reports(test=0), "no rows in the test split"),
        (made_up_reports(train=0), "no rows in the train split"),
    ],
)
def test_bad_examples_stop_before_anything_is_written(cli, recipe, tmp_path, rows, message):
    write_lines(tmp_path / "examples.jsonl", rows)
    assert_refused(cli("train", recipe, "--out", tmp_path / "run"), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{"id": "000", "candidates": ["edema ."]}], "no candidates for 20 of the 21 training examples"),
        ([{"id": "000", "candidates": "edema ."}], "row 1: 'candidates' is not a list of texts"),
        ([{"id": "000", "texts": ["edema ."]}], "no column 'candidates'"),
    ],
)
def test_bad_candidates_stop_before_the_warm_up(cli, recipe, tmp_path, lines, message):
    own = write_lines(tmp_path / "own.jsonl", lines)
    assert_refused(cli("train", recipe, f"candidates.path={own}", "--out", tmp_path / "run"), message)
    assert not (tmp_path / "run").exists()


def test_another_recipes_folder_is_left_as_it_is(cli, recipe, tmp_path, tiny_model):
    run = tmp_path / "run"
    assert cli("train", recipe, "--out", run).status == 0
    before = snapshot(run)
    assert_refused(
        cli("train", recipe, "objective.gamma=0.25", "--out", run), "objective.gamma was 0.5, not 0.25"
    )
    assert_refused(
        cli("train", recipe, f"model.name={tiny_model('t5')}", "--out", run), "model.contents differs"
    )
    assert_refused(
        cli("evaluate", run, tmp_path / "examples.jsonl", "--out", run), "run.json was not written by"
    )
    write_lines(tmp_path / "examples.jsonl", made_up_reports(test=13))
    assert_refused(cli("train", recipe, "--out", run), "data.contents differs")
    assert snapshot(run) == before


def test_a_users_own_files_are_never_replaced(cli, recipe, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/README.md").write_text("Mine.")
    assert_refused(cli("train", recipe, "--out", tmp_path), "model was not written by genfair train")
    assert_refused(cli("train", recipe, "--out", recipe), "is not a folder that can be written")


def test_an_unknown_loss_is_refused_before_anything_is_written(cli, recipe, tmp_path):
    refused = cli("train", recipe, "objective.loss=rankin", "--out", tmp_path / "run")
    assert_refused(refused, "'objective.loss' is 'rankin'.*Did you mean 'ranking'")
    assert not (tmp_path / "run").exists()


def test_two_jobs_cannot_write_one_folder(cli, recipe, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert_refused(cli("train", recipe, "--out", tmp_path), "Another job is writing")


@pytest.mark.parametrize("method", ["ce", "selective"])
def test_a_non_finite_loss_stops_with_the_last_checkpoint_intact(cli, recipe, tmp_path, monkeypatch, method):
    real, steps = Step.__call__, []

    def overflow_at_step_4(step, batch):
        steps.append(None)
        if len(steps) == 4:
            next(step._runner._engine.model.parameters()).data.fill_(torch.inf)
        return real(step, batch)

    monkeypatch.setattr(Step, "__call__", overflow_at_step_4)
    command = ("train", recipe, "warmup.epochs=0", f"objective.method={method}", "--out", tmp_path / "run")
    assert_refused(cli(*command), "loss is not finite at step 4 .*step-000000002, is intact")
    checkpoint = tmp_path / "run" / "checkpoints" / "train" / "step-000000002"
    assert len(read_json(checkpoint / "progress.json")["records"]) == 2
    assert not (tmp_path / "run" / "model").exists()
    resumed = cli(*command)
    assert (resumed.status, len(steps)) == (0, 8)


def test_a_learning_rate_that_blows_up_saves_no_model(cli, recipe, tmp_path):
    wild = ("training.learning_rate=1e30", "training.optimizer=sgd", "training.max_grad_norm=null")
    assert_refused(
        cli("train", recipe, *wild, "--out", tmp_path / "run"), "not finite .* of the warmup stage"
    )
    assert not (tmp_path / "run" / "warm_model").exists()


def test_test_patients_in_training_are_warned_of(recipe, tmp_path):
    rows = made_up_reports()
    rows[-1]["patient_id"] = rows[0]["patient_id"]
    write_lines(tmp_path / "examples.jsonl", rows)
    audit = genfair.train(recipe, tmp_path / "run").to_dict()
    assert audit["provenance"]["overlap"] == {"patients": 1, "sources": 0}
    assert any("training" in warning for warning in audit["warnings"])


def test_a_failed_gate_in_the_recipe_exits_with_status_1(cli, recipe, tmp_path):
    assert cli("train", recipe, "audit.floor={rougeL: 0.99}", "--out", tmp_path / "run").status == 1
    assert cli("train", recipe, "audit.floor={rougeL: 0.99}", "--out", tmp_path / "run").status == 1
