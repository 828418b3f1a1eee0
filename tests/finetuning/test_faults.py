"""Each fault ends a run with one message, and the run then resumes as if nothing had happened."""

import os
import re
import resource
import shutil
import signal
from unittest.mock import patch

import pytest
import torch

import genfair
from genfair.files import read_json
from genfair.models.seq2seq.packed import PackedSeq2Seq
from genfair.training.loop import Loop
from testbed.tiny import read_lines
from testbed.tiny_runs import assert_same_weights, timeless, write_recipe

SETTINGS = {
    "training.keep": "best",
    "training.validate_every": 2,
    "generation.batch_size": 4,
    "model.dropout": 0,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("whole")
    genfair.train(write_recipe(folder, tiny_model("t5")), folder / "run", overrides=SETTINGS)
    return folder / "run"


@pytest.fixture
def train(cli, whole, tmp_path):
    return lambda *overrides: cli("train", whole / "recipe.yaml", *overrides, "--out", tmp_path)


@pytest.fixture
def before_call(monkeypatch):
    """Run an action once, before the given call of a method."""

    def install(owner, name, number, action):
        real, calls = getattr(owner, name), []

        def counted(*arguments, **options):
            calls.append(None)
            if len(calls) == number:
                action()
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    return install


def send(*numbers):
    return lambda: [os.kill(os.getpid(), number) for number in numbers]


def crash():
    raise KeyboardInterrupt


def assert_as_whole(run, whole):
    assert_same_weights(run, whole)
    assert timeless(run) == timeless(whole)
    assert read_lines(run / "predictions.jsonl") == read_lines(whole / "predictions.jsonl")


# The warm-up takes 3 steps. Candidates take 6 batches, and each validation 2.
@pytest.mark.parametrize(
    ("moment", "signals", "status", "resumes"),
    [
        ((Loop, "_take_step", 1), [signal.SIGTERM], 143, "warmup: resuming after step 1 "),
        ((Loop, "_take_step", 3), [signal.SIGINT], 130, "warmup: resuming after step 3 "),
        ((PackedSeq2Seq, "save", 2), [signal.SIGTERM], 143, "train: already done"),
        ((Loop, "_take_step", 8), [signal.SIGTERM, signal.SIGTERM], 143, "train: resuming after step 5 "),
        ((Loop, "_take_step", 9), [signal.SIGINT, signal.SIGINT], 130, "train: resuming after step 4 "),
        ((PackedSeq2Seq, "sample", 3), [signal.SIGTERM], 143, "warmup: already done"),
        ((PackedSeq2Seq, "sample", 11), [signal.SIGTERM], 143, "train: resuming after step 4 "),
        ((PackedSeq2Seq, "decode", 2), [signal.SIGINT], 130, "train: already done"),
    ],
    ids=[
        "step",
        "last step",
        "saving the model",
        "sent twice",
        "insisting",
        "candidates",
        "validation",
        "prediction",
    ],
)
def test_a_signal_saves_the_step_and_exits(
    train, before_call, whole, tmp_path, moment, signals, status, resumes
):
    handler = signal.getsignal(signal.SIGTERM)
    before_call(*moment, send(*signals))
    stopped = train("training.checkpoint_every=4")
    assert (stopped.status, f"Stopped by {signals[0].name}" in stopped.err) == (status, True)
    assert signal.getsignal(signal.SIGTERM) == handler
    assert resumes in train().err
    assert_as_whole(tmp_path, whole)


def test_only_two_checkpoints_and_their_best_models_are_kept(train, before_call, tmp_path):
    before_call(Loop, "_take_step", 9, crash)
    train("training.checkpoint_every=1")
    folder = tmp_path / "checkpoints" / "train"
    steps = sorted(folder.glob("step-*"))
    assert [path.name for path in steps] == ["step-000000004", "step-000000005"]
    needed = {
        name[3:] for path in steps for name in read_json(path / "progress.json")["files"] if "best" in name
    }
    assert {path.name for path in set(folder.iterdir()) - set(steps)} == needed != set()


@pytest.fixture(scope="module")
def crashed(whole):
    """The same run, stopped before its last step."""
    take_step = Loop._take_step

    def crash_at_the_sixth(loop, step, batch):
        return crash() if step == 6 else take_step(loop, step, batch)

    with patch.object(Loop, "_take_step", crash_at_the_sixth), pytest.raises(KeyboardInterrupt):
        genfair.train(whole / "recipe.yaml", whole.with_name("crashed"))
    return whole.with_name("crashed")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


def change_a_loss(path):
    path.write_text(re.sub(r'"loss": (\d)', r'"loss": 1\1', path.read_text(), count=1))


@pytest.mark.parametrize(
    ("files", "damage", "way_on"),
    [
        ("step-*4/weights.safetensors", flip_a_bit, "goes on from step-000000002"),
        ("step-*4/optimizer.pt", lambda path: path.unlink(), "goes on from step-000000002"),
        ("step-*4/progress.json", lambda path: path.write_text(""), "goes on from step-000000002"),
        ("step-*4/progress.json", change_a_loss, "goes on from step-000000002"),
        ("step-*/optimizer.pt", flip_a_bit, "starts this stage again"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    train, crashed, whole, tmp_path, files, damage, way_on
):
    shutil.copytree(crashed, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "checkpoints" / "train").glob(files):
        damage(path)
    assert f"is damaged, so the run {way_on}" in train().err
    assert_as_whole(tmp_path, whole)


def test_a_lost_best_model_costs_no_checkpoint(train, before_call, whole, tmp_path):
    before_call(Loop, "_take_step", 7, crash)
    train("training.checkpoint_every=1")
    (best,) = (tmp_path / "checkpoints" / "train").glob("best-*")
    away = best.rename(tmp_path / "away")
    assert "the best model so far, is damaged or gone" in train().err
    away.rename(best)
    assert "resuming after step 3 " in train().err
    assert_as_whole(tmp_path, whole)


def test_a_damaged_batch_of_predictions_is_decoded_again(train, before_call, whole, tmp_path):
    before_call(PackedSeq2Seq, "decode", 3, crash)
    train()
    next((tmp_path / "checkpoints" / "predict").glob("part-*")).write_text('{"0')
    train()
    assert_as_whole(tmp_path, whole)


# A limit on the size of a file fails the same writes that a full disk would.
@pytest.mark.parametrize(
    ("step", "largest"), [(7, 50_000), (7, 250_000), (3, 50_000)], ids=["weights", "optimizer", "model"]
)
def test_a_full_disk_is_one_message_and_loses_no_checkpoint(
    train, before_call, whole, tmp_path, step, largest
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    before_call(
        Loop, "_take_step", step, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest, limits[1]))
    )
    try:
        full = train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (full.status, full.err.count("cannot be written: File too large")) == (2, 1)
    assert not list(tmp_path.rglob(".partial-*"))
    assert "resuming after step 2 " in train().err
    assert_as_whole(tmp_path, whole)


def run_out_of_memory():
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("size", [8, "auto"])
@pytest.mark.parametrize("method", ["forward", "backward", "sample", "decode"])
def test_a_pass_that_runs_out_of_memory_is_halved_and_the_run_ends_as_a_whole_one(
    train, monkeypatch, whole, tmp_path, method, size
):
    name = method.replace("backward", "forward")
    real = getattr(PackedSeq2Seq, name)

    def hungry(model, sources, *rest):
        if len(sources) > 2 and method != "backward":
            run_out_of_memory()
        result = real(model, sources, *rest)
        if len(sources) > 2 and torch.is_grad_enabled():
            # By the time that the encoder is reached, the decoder has its gradients.
            weight = model.network.encoder.final_layer_norm.weight
            hook = weight.register_hook(lambda _: (hook.remove(), run_out_of_memory()))
        return result

    monkeypatch.setattr(PackedSeq2Seq, name, hungry)
    outcome = train(f"training.micro_batch_size={size}", f"generation.batch_size={size}")
    assert (outcome.status, "ran out of memory" in outcome.err) == (0, True), outcome.err
    assert_same_weights(tmp_path, whole, tolerance=1e-4, adam=True)
    for name in ("candidates.jsonl", "predictions.jsonl"):
        assert read_lines(tmp_path / name) == read_lines(whole / name)


@pytest.mark.parametrize(("method", "message"), [("forward", "single text"), ("sample", "single source")])
def test_no_memory_for_even_one_example_is_one_message(train, monkeypatch, method, message):
    monkeypatch.setattr(PackedSeq2Seq, method, lambda *_: run_out_of_memory())
    outcome = train()
    assert outcome.status == 2
    assert re.search(f"Error: Out of memory while .* {message}", outcome.err)
