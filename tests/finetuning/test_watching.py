from unittest.mock import Mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import genfair
from genfair.config.loading import load_recipe
from genfair.finetuning import metrics_log
from genfair.metrics.quality import Quality
from genfair.training.loop import Loop
from genfair.training.validation import warn_if_quality_falls
from testbed.launching import ENVIRONMENT, command, finish
from testbed.tiny import made_up_reports, read_lines
from testbed.tiny_runs import write_recipe


@pytest.fixture
def recipe(tmp_path, tiny_model):
    rows = made_up_reports(validation=12)
    # Groups of one case mix could tie, whatever the model writes.
    for row in rows[22:33:2]:
        row["reference"] = "no acute disease ."
    return write_recipe(tmp_path, tiny_model("bart"), rows)


def test_the_log_has_speed_memory_and_the_validation_gap(recipe, tmp_path):
    run = tmp_path / "run"
    genfair.train(recipe, run)
    genfair.evaluate(run, tmp_path / "examples.jsonl", tmp_path / "out", split="validation", beams=1)
    rows, lines = read_lines(tmp_path / "out" / "predictions.jsonl"), read_lines(run / "metrics.jsonl")
    outputs, references = [[row["prediction"]] for row in rows], [row["reference"] for row in rows]
    quality = np.ravel(Quality.of(load_recipe(recipe)).of_candidates(outputs, references, references))
    gap = abs(quality[::2].mean() - quality[1::2].mean())
    assert gap > 0
    assert lines[-1]["validation_mfd"] == {"age": pytest.approx(gap)}
    assert [line["step"] for line in lines if "validation_before" in line] == [1]
    # A source gains its prompt and two marks, and is cut at 19. A reference gains two marks.
    tokens = [
        min(len(row["source"].split()) + 4, 19) + len(row["reference"].split()) + 2
        for row in made_up_reports()[:21]
    ]
    assert sum(line["tokens_per_second"] * line["seconds"] for line in lines[:3]) == pytest.approx(
        sum(tokens)
    )
    assert 0.1 < lines[-1]["peak_memory_gb"] < 100
    assert not {"tensorboard", "wandb"} & {path.name for path in run.iterdir()}


def test_tensorboard_gets_each_step_once_even_after_a_resume(recipe, tmp_path, monkeypatch):
    take_step, asked = Loop._take_step, {"training.trackers": "tensorboard"}

    def crash_at_the_fourth(loop, step, batch):
        if step == 4:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return take_step(loop, step, batch)

    monkeypatch.setattr(Loop, "_take_step", crash_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        genfair.train(recipe, tmp_path / "run", overrides=asked)
    genfair.train(recipe, tmp_path / "run", overrides=asked)
    events, lines = (
        EventAccumulator(str(tmp_path / "run/tensorboard")).Reload(),
        read_lines(tmp_path / "run/metrics.jsonl"),
    )
    assert [event.step for event in events.Scalars("loss")] == list(range(1, 10))
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(
        [line["loss"] for line in lines]
    )
    wanted = {
        "validation/quality",
        "validation_mfd/age",
        "selected_share/age/65+",
        "tokens_per_second",
        "peak_memory_gb",
    }
    assert wanted <= set(events.Tags()["scalars"])


def test_wandb_gets_the_numbers_and_no_text(recipe, tmp_path):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    offline |= {f"WANDB_{kind}_DIR": str(tmp_path / "wandb") for kind in ("CACHE", "CONFIG", "DATA")}
    arguments = command("single", "train", recipe, "training.trackers=[wandb]", "--out", tmp_path / "run")
    status, output = finish(arguments, tmp_path / "log", env=ENVIRONMENT | offline)
    assert status == 0, output
    (sent,) = (path.read_bytes() for path in (tmp_path / "run" / "wandb").glob("offline-run-*/*.wandb"))
    assert all(word in sent for word in (b"validation_mfd/age", b"tokens_per_second", b"gamma"))
    assert not any(word in sent for word in (b"acute", b"pneumonia", b"examples.jsonl"))


def test_a_tracker_that_is_not_installed_stops_the_run_at_once(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics_log, "find_spec", lambda name: None)
    with pytest.raises(genfair.InputError, match="pip install wandb"):
        genfair.train(recipe, tmp_path / "run", overrides={"training.trackers": ["wandb"]})


def test_a_tracker_that_fails_without_a_message_is_still_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics_log.TensorBoardTracker, "start", Mock(side_effect=TimeoutError))
    with pytest.raises(genfair.InputError, match="tensorboard cannot start: TimeoutError"):
        metrics_log._start_tracker("tensorboard", tmp_path, None, 1, "")


@pytest.mark.parametrize(
    ("ranking", "quality", "warns"),
    [
        ([0.9, 0.6, 0.3], 0.5, True),
        ([0.9, 0.6, 0.3], 0.97, False),
        ([0.3, 0.6, 0.9], 0.5, False),
        ([0, 0, 0], 0.5, False),
    ],
)
def test_a_warning_comes_when_quality_falls_while_the_ranking_loss_improves(caplog, ranking, quality, warns):
    records = [{"step": step, "ranking": loss} for step, loss in enumerate(ranking, 1)]
    records[0]["validation_before"], records[-1]["validation"] = {"quality": 1.0}, {"quality": quality}
    warn_if_quality_falls(records)
    assert ("fell from 1.000 at step 0 to 0.500" in caplog.text) == warns == bool(caplog.text)


def test_a_ranking_loss_that_ruins_a_warm_model_is_warned_of(cli, tmp_path, tiny_model):
    recipe = write_recipe(tmp_path, tiny_model("bart"), made_up_reports(train=48))
    warm = ["warmup.epochs=10", "warmup.learning_rate=0.005", "model.dropout=0", "candidates.temperature=3"]
    ruinous = [
        "objective.rank_weight=1000",
        "objective.margin=20",
        "objective.gamma=1",
        "training.learning_rate=0.03",
    ]
    outcome = cli("train", recipe, *warm, *ruinous, "training.checkpoint_every=99", "--out", tmp_path / "run")
    assert "while the ranking loss improved" in outcome.err
