import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import genfair
from genfair.files import read_json
from tests.tiny import read_lines
from tests.workflows.runs import assert_same_weights, write_recipe

LAUNCH = Path(__file__).resolve().parents[2] / "launch"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="cpu_ddp.yaml is for machines with no GPU")
def test_two_ranks_end_with_the_weights_and_predictions_of_one(tmp_path, tiny_model):
    recipe, one, two = write_recipe(tmp_path, tiny_model("bart")), tmp_path / "one", tmp_path / "two"
    # Batches of 8 and 5 divide unevenly, and of 5 only one is selected, so a rank has nothing to do.
    overrides = {
        "model.dropout": 0,
        "training.optimizer": "sgd",
        "objective.gamma": 0.2,
        "training.keep": "best",
    }
    overrides |= {"training.micro_batch_size": 2, "generation.batch_size": 5, "training.learning_rate": 0.1}
    genfair.train(recipe, one, overrides=overrides)
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", LAUNCH / "cpu_ddp.yaml"]
    command = ["-m", "genfair", "train", recipe, *(f"{key}={value}" for key, value in overrides.items())]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    done = subprocess.run(
        [*launcher, "--main_process_port", str(free_port()), *command, "--out", two],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("report.html") == 1
    record = read_json(two / "run.json")
    assert (record["world_size"], record["mode"]) == (2, "ddp")
    assert_same_weights(one, two, tolerance=1e-5)
    for name in ("candidates.jsonl", "predictions.jsonl"):
        assert read_lines(two / name) == read_lines(one / name)
    losses = [[line["loss"] for line in read_lines(run / "metrics.jsonl")] for run in (one, two)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_a_mode_that_is_not_supported_is_refused_and_not_replaced(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(genfair.InputError, match="does not run under FSDP"):
        genfair.train(write_recipe(tmp_path, tiny_model("t5")), tmp_path / "run")
