"""What the tests of `train` and `evaluate` share."""

from pathlib import Path

import torch
import yaml
from safetensors.torch import load_file

from testbed.tiny import R2GEN, made_up_image, made_up_reports, read_lines, write_lines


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


def write_family_recipe(folder, tiny_model, family):
    """The same for any of the families, with a new adapter for `NAME+lora`, and a new R2Gen on images."""
    rows, model = made_up_reports(), {"name": "r2gen", "r2gen": R2GEN}
    if family == "r2gen":
        for index, row in enumerate(rows):
            del row["source"]
            row["images"] = [Path(made_up_image(index, folder)).name]
    else:
        model = {"name": str(tiny_model(family.removesuffix("+lora"))), "prompt": "summarize : {source} :"}
        model["lora"] = {"rank": 4} if family.endswith("+lora") else None
    path = write_recipe(folder, "", rows)
    recipe = yaml.safe_load(path.read_text()) | {"model": model}
    recipe["data"]["max_source_tokens"] = 24
    path.write_text(yaml.safe_dump(recipe))
    return path


def weights(run, model="model"):
    (file,) = (run / model).glob("*.safetensors")
    return load_file(file)


def distance(first, second):
    return max((first[name] - second[name]).abs().max().item() for name in first)


def assert_same_weights(first, second, tolerance=0.0, adam=False):
    """Adam scales up the rounding error of a gradient near zero, so with it one weight in 100 may stray."""
    first, second = weights(first), weights(second)
    assert {name: one.shape for name, one in first.items()} == {
        name: one.shape for name, one in second.items()
    }
    differences = torch.cat([(first[name] - second[name]).abs().flatten().double() for name in first])
    assert differences.quantile(0.99 if adam else 1.0) <= tolerance


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def timeless(run):
    """The log, but for what depends on the machine."""
    measured = dict.fromkeys(("seconds", "tokens_per_second", "peak_memory_gb"))
    return [line | measured for line in read_lines(run / "metrics.jsonl")]
