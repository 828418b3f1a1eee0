"""`genfair train --dry-run`: check a recipe and its data, and size the run, without reading any weights."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import cast

import pandas as pd
import psutil

from genfair.config.recipe import Recipe
from genfair.data.images import check_images
from genfair.devices import free_memory, own_device
from genfair.finetuning.inputs import EncodedSplit, Inputs
from genfair.finetuning.metrics_log import known_groupings
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.models.image_input import ImageInput
from genfair.models.image_text.repeated_images import RepeatedImages
from genfair.models.protocol import TextGenerator
from genfair.training.memory import estimate_memory
from genfair.training.step import Example

# CUDA's context, and the workspaces of its libraries.
_CUDA_RUNTIME = 700 * 2**20


def dry_run(recipe: Recipe) -> str:
    """An account of the run that `recipe` would make: its model, steps, rows and memory."""
    inputs, training = Inputs(recipe), recipe.training
    inputs.warn_of_overlap()
    with quiet_transformers():
        model = load_model(recipe.model, inputs.load_options(None))
        encoded = inputs.encode(model, lambda split, _: check_images(split, {}))
        steps = math.ceil(len(inputs.splits["train"]) / training.batch_size)
        lines = [
            f"Model: {recipe.model.name}, in the {model.form} form",
            *([f"Prompt: {model.prompt!r}"] if model.prompt else []),
            *_images(model, encoded),
            "Parameters: {total:,}, of which {trainable:,} are trained".format(**model.count_parameters()),
            f"Steps: {steps * recipe.warmup.epochs:,} to warm up and {steps * training.epochs:,} to train, "
            f"in batches of {training.batch_size}",
        ]
        memory = _memory(model, encoded["train"], recipe)
    return "\n".join([*lines, "", _rows(inputs, encoded, recipe, model), "", memory])


def _images(model: TextGenerator, encoded: Mapping[str, EncodedSplit]) -> list[str]:
    if not isinstance(model, RepeatedImages):
        return []
    sources = (cast(ImageInput, source) for split in encoded.values() for source in split.sources.values())
    return [f"Images: {model.describe_images(sum(len(source.paths) for source in sources))}"]


def _rows(inputs: Inputs, encoded: Mapping[str, EncodedSplit], recipe: Recipe, model: TextGenerator) -> str:
    """By split: its rows, those of each group, and those that are cut."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for name, split in inputs.splits.items():
        counts["rows"][name] = len(split)
        for grouping in known_groupings(split, recipe.audit.by):
            sizes = [*grouping.members.sum(0), (~grouping.members.any(1)).sum()]
            for label, size in zip((*grouping.names, "unknown"), sizes, strict=True):
                counts[f"{grouping.name}: {label}"][name] = size
    for name, texts in encoded.items():
        for kind, count in texts.truncated.items():
            what = "images or text" if kind == "sources" and model.reads_images else kind
            counts[f"{what} cut"][name] = count
        for kind, lost in texts.lost_characters.items():
            if lost["rows"]:
                counts[f"{kind} that lose characters"][name] = lost["rows"]
    return pd.DataFrame(counts).T.fillna(0).map("{:,.0f}".format).to_string(col_space=11)


def _memory(model: TextGenerator, train: EncodedSplit, recipe: Recipe) -> str:
    device = own_device()
    runtime = _CUDA_RUNTIME if device.type == "cuda" else psutil.Process().memory_info().rss
    if device.type == "cpu" and model.weight_bits:
        # Quantised weights pass through the process at full size, and its allocator keeps that room.
        runtime += sum(parameter.nbytes for parameter in model.parameters())
    examples = [Example(id_, source, train.references[id_]) for id_, source in train.sources.items()]
    try:
        memory = estimate_memory(model, examples, recipe, device, free_memory(device))
    except RuntimeError:  # As for a mixture of experts, whose path depends on its data.
        return "Estimated memory: unknown, since this architecture cannot run without its weights."
    parts = {
        "weights": memory.weights,
        "optimizer": memory.optimizer,
        "libraries, and the allocator's slack": runtime + memory.slack,
        "and either a training pass (training.micro_batch_size)": memory.training,
        "or decoding (generation.batch_size)": memory.decoding,
    }
    total = f"{(memory.peak + runtime) / 1e9:.1f} GB a device ({device.type}, {recipe.training.precision})"
    lines = [f"{size / 1e9:8.1f} GB  {name}" for name, size in parts.items()]
    return "\n".join([f"Estimated memory: {total}", *lines])
