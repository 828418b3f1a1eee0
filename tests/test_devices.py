import os

import pytest
import torch

import genfair
from genfair import devices
from genfair.distributed.ranks import Ranks
from genfair.metrics.batches import best_device
from testbed.tiny_runs import write_recipe

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.fixture
def listing(tmp_path, monkeypatch):
    """Set what nvidia-smi lists."""

    def set_listing(text):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{text}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return set_listing


@without_gpu
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_gpu_that_torch_cannot_use_is_an_error_unless_it_is_hidden(
    cli, tiny_model, tmp_path, listing, monkeypatch, command
):
    recipe = write_recipe(tmp_path, tiny_model("bart"))
    inputs = [recipe] if command == "train" else [tiny_model("bart"), tmp_path / "examples.jsonl"]
    listing("GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)")
    refused = cli(command, *inputs, "--out", tmp_path / "out")
    assert (refused.status, "CUDA_VISIBLE_DEVICES=-1" in refused.err) == (2, True)
    assert not (tmp_path / "out").exists()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    done = cli(command, *inputs, "--out", tmp_path / "out")
    assert (done.status, done.err.startswith("Running on the CPU")) == (0, True)


@without_gpu
def test_a_driver_without_a_gpu_is_no_error(tiny_model, tmp_path, listing):
    listing("No devices were found")
    write_recipe(tmp_path, "")
    assert (
        genfair.evaluate(tiny_model("bart"), tmp_path / "examples.jsonl", tmp_path / "out").to_dict()["rows"]
        == 12
    )


@without_gpu
def test_mps_is_never_chosen(monkeypatch):
    from accelerate import state

    monkeypatch.setattr(state.PartialState, "default_device", torch.device("mps"))
    state.AcceleratorState._reset_state(reset_partial_state=True)
    try:
        assert state.PartialState().device.type == "mps", "Accelerate would choose it"
        state.AcceleratorState._reset_state(reset_partial_state=True)
        assert Ranks().device.type == "cpu"
    finally:
        state.AcceleratorState._reset_state(reset_partial_state=True)


def test_metric_models_take_their_ranks_gpu_before_it_is_the_current_one(monkeypatch):
    for name, answer in {"is_available": True, "current_device": 0, "device_count": 8}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.setenv("LOCAL_RANK", "5")
    assert best_device() == torch.device("cuda", 5)


@pytest.mark.parametrize(("free", "room"), [(-5, 0), (3 * 2**30, 2**30), (2**33, 2**32), (2**40, 2**32)])
def test_a_cpus_passes_take_at_most_half_of_the_free_memory_and_4_gb(free, room):
    assert devices.pass_room(torch.device("cpu"), free) == room
