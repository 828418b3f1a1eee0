"""What each rank loads and reads, and what happens when one of them runs out of memory."""

from collections import Counter
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file

import genfair
from genfair.distributed.ranks import Ranks
from testbed.launching import Forked
from testbed.rank_probes import loaded_weights
from testbed.tiny import FAMILIES, read_lines
from testbed.tiny_runs import assert_same_weights, write_family_recipe, write_recipe

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() or find_spec("deepspeed") is None, reason="needs DeepSpeed, and no GPU"
)

SETTINGS = {"model.dropout": 0, "training.optimizer": "sgd", "training.micro_batch_size": "auto"}


def probe(mode, folder, *arguments):
    return Forked(mode, arguments, folder / "log", module="testbed.rank_probes").finish()


@pytest.mark.parametrize("mode", ["ddp", "zero2", "zero3"])
def test_every_family_loads_the_weights_of_one_process(tiny_model, tmp_path, mode):
    families = [*FAMILIES, "flan-t5", "mt5", "gemma3-vision"]
    statuses, output = probe(mode, tmp_path, "weights", tmp_path, *map(tiny_model, families))
    assert statuses == [0, 0], output
    for number, family in enumerate(families):
        expected = loaded_weights(tiny_model(family), Ranks())
        for rank in (0, 1):
            found = load_file(tmp_path / f"{number}-{rank}.safetensors")
            torch.testing.assert_close(
                found, expected, rtol=0, atol=0, msg=lambda text, f=family: f"{f}: {text}"
            )


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("whole")
    genfair.train(write_recipe(folder, tiny_model("bart")), folder / "run", overrides=SETTINGS)
    return folder / "run"


@pytest.mark.parametrize("mode", ["ddp", "zero2"])
def test_one_rank_that_runs_out_of_memory_goes_on_in_smaller_passes(whole, tmp_path, mode):
    statuses, output = probe(
        mode, tmp_path, "small_memory", "train", whole / "recipe.yaml", "--out", tmp_path / "run"
    )
    assert (statuses, "ran out of memory" in output) == ([0, 0], True), output
    assert_same_weights(whole, tmp_path / "run", tolerance=1e-5)
    assert read_lines(tmp_path / "run/candidates.jsonl") == read_lines(whole / "candidates.jsonl")


def test_under_zero3_the_same_command_goes_on_in_smaller_passes(whole, tmp_path):
    command = "small_memory", "train", whole / "recipe.yaml", "--out", tmp_path / "run"
    outcomes = [probe("zero3", tmp_path, *command)]
    while outcomes[-1][0] != [0, 0]:
        assert "with passes half as large" in outcomes[-1][1]
        assert len(outcomes) < 6
        outcomes.append(probe("zero3", tmp_path, *command))
    assert len(outcomes) > 1
    assert_same_weights(whole, tmp_path / "run", tolerance=1e-5)


def test_an_image_is_decoded_once_a_run_and_read_by_one_rank_a_step(tiny_model, tmp_path):
    recipe, reads = write_family_recipe(tmp_path, tiny_model, "r2gen"), tmp_path / "reads"
    statuses, output = probe(
        "ddp", tmp_path, "image_reads", reads, "train", recipe, "--out", tmp_path / "run"
    )
    assert statuses == [0, 0], output
    # The 21 training images in three epochs and for candidates, 6 in three validations, and 12 for the test.
    assert Counter(reads.read_text().split()) == {"decoded": 21 + 6 + 12, "read": 4 * 21 + 3 * 6 + 12}
    assert not (tmp_path / "run/.small-images").exists()
