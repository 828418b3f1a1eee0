"""What the tests of `train` and `evaluate` share."""

import torch
import yaml
from safetensors.torch import load_file

from tests.tiny import made_up_reports, write_lines


def write_recipe(folder, model, rows=None):
    """A recipe of 3 warm-up steps and 6 training steps, the last of each epoch with 5 examples of 8."""
    recipe = {
        "model": {"name": str(model), "prompt": "summarize : {source}"},
        "data": {
            "path": str(write_lines(folder / "examples.jsonl", rows or made_up_reports())),
            "max_source_tokens": 19,
            "max_target_tokens": 8,
        },
        "training": {"epochs": 2, "batch_size": 8, "learning_rate": 0.01, "checkpoint_every": 2},
        "generation": {"beams": 2},
        "audit": {"by": ["age:65"], "min_group": 5, "resamples": 200},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(recipe))
    return folder / "tiny.yaml"


def weights(run, model="model"):
    return load_file(run / model / "model.safetensors")


def distance(first, second):
    return max((first[name] - second[name]).abs().max().item() for name in first)


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=tolerance)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
