"""`genfair train --dry-run`: check a recipe and its data, and size the run, without reading any weights."""

import math
from dataclasses import dataclass
from typing import Self

import psutil
import torch

from genfair.config.recipe import Recipe
from genfair.data.images import check_images
from genfair.finetuning.group_labels import training_groups
from genfair.finetuning.inputs import EncodedSplit, Inputs, warn_of_overlap
from genfair.finetuning.metrics_log import known_groupings
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.training.memory import Memory, estimate_memory
from genfair.training.step import Example

# CUDA's context, and the workspaces of its libraries.
_CUDA_RUNTIME = 700 * 2**20


@dataclass(frozen=True)
class DryRun:
    form: str
    prompt: str | None
    parameters: dict[str, int]
    steps: dict[str, int]
    counts: dict[str, dict[str, int]]
    """By split: its rows, those of each group, and those that are cut."""
    device: str
    memory: Memory | None
    """None for a model that cannot run without data, such as a mixture of experts."""
    runtime: int
    """Bytes that the libraries themselves take on the device."""

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        inputs = Inputs.load(recipe)
        warn_of_overlap(inputs.overlap)
        training_groups(recipe, inputs.splits["train"])
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        with quiet_transformers():
            model = load_model(recipe.model, inputs.load_options(recipe, None))
            model.check_generation(recipe.generation)
            if model.reads_images:
                inputs.with_images(lambda split: check_images(split, {}))
            encoded = {name: EncodedSplit.of(split, model) for name, split in inputs.splits.items()}
            train, parameters = encoded["train"], model.count_parameters()
            examples = [Example(id_, source, train.references[id_]) for id_, source in train.sources.items()]
            runtime = _CUDA_RUNTIME if device.type == "cuda" else psutil.Process().memory_info().rss
            if device.type == "cpu" and model.weight_bits:
                # They pass through the process at full size, and its allocator keeps that room.
                runtime += sum(parameter.nbytes for parameter in model.parameters())
            try:
                memory = estimate_memory(model, examples, recipe, device)
            except RuntimeError:
                memory = None
        counts = {}
        for name, split in inputs.splits.items():
            counts[name] = {"rows": len(split)}
            for grouping in known_groupings(split, recipe.audit.by):
                sizes = [*grouping.members.sum(0).tolist(), int((~grouping.members.any(1)).sum())]
                labels = (f"{grouping.name}: {label}" for label in (*grouping.labels, "unknown"))
                counts[name] |= dict(zip(labels, sizes, strict=True))
            counts[name] |= {f"{kind} cut": count for kind, count in encoded[name].count_truncated().items()}
        an_epoch = math.ceil(len(examples) / recipe.training.batch_size)
        steps = {"warmup": an_epoch * recipe.warmup.epochs, "train": an_epoch * recipe.training.epochs}
        return cls(model.form, model.prompt, parameters, steps, counts, device.type, memory, runtime)
