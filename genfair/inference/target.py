"""A saved or released model that GenFair loads, with the examples that it is to predict."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from genfair.config.evaluation import EvaluationSettings
from genfair.config.loading import load_recipe
from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings, Recipe
from genfair.devices import free_memory
from genfair.distributed.faults import Signals
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError
from genfair.files import read_json
from genfair.inference.consensus_quality import consensus_quality
from genfair.inference.decoding import Decoding
from genfair.inference.examples import Task
from genfair.inference.loaded import LoadedModel
from genfair.inference.protocol import Target
from genfair.metrics.consensus import consensus_identity
from genfair.models import find_checkpoint, load_predictor
from genfair.models.cases import inputs_read
from genfair.models.hub import ADAPTER_CONFIG, Repository
from genfair.models.protocol import ALL_GPUS, LoadOptions, Predictor, TextGenerator
from genfair.models.r2gen import is_bare_r2gen, is_r2gen
from genfair.progress import log
from genfair.runs.artifacts import MODEL_RECIPE
from genfair.runs.provenance import describe_predictions
from genfair.runs.run_folder import MODEL

# In weights. From this size on, models are trained and released in 16 bits.
LARGE_MODEL = 10**9
# Weights that take more than this share of a GPU's memory leave too little for decoding.
_FULL_GPU = 0.85


class SavedModel:
    """A model that a command names: where it is, and what is known of its training."""

    def __init__(self, model: str, revision: str | None) -> None:
        self.recipe: Recipe | None = None
        self.data_hash, self.is_adapter = None, False
        if ((run := Path(model).expanduser()) / "run.json").is_file():
            if not (run / MODEL / MODEL_RECIPE).is_file():
                raise InputError(f"The run {model} has no trained model yet. Rerun `genfair train` on it.")
            model, self.data_hash = str(run / MODEL), read_json(run / "run.json")["data_hash"]
        self.name = ModelSettings.parse({"name": model, "revision": revision}, "evaluate").name
        if not is_bare_r2gen(self.name):
            recipe, adapter = map(Repository(self.name, revision).file, (MODEL_RECIPE, ADAPTER_CONFIG))
            self.recipe, self.is_adapter = load_recipe(recipe) if recipe else None, adapter is not None


class EvaluationTarget(Target):
    """The task's options override what the model's recipe says."""

    def __init__(self, model: str, task: Task, signals: Signals) -> None:
        self._name, self._task, self._signals, self._device = model, task, signals, ""
        self.saved = saved = SavedModel(model, task.options.get("revision"))
        self.recipe, self.settings = saved.recipe, _settings(saved, task)
        self._quality = consensus_quality(saved.recipe, self.settings.generation, task.options)
        self.examples = task.examples(self.settings.split, self.settings.limit, saved.recipe, saved.data_hash)
        # For a model that reads either, naming the source and not the images asks for text alone.
        wants_images = "source" not in task.options or "images" in task.options
        self.offers_images = wants_images and bool(self.examples.find("images"))

    def inputs_read(self) -> frozenset[str]:
        return inputs_read(find_checkpoint(self.settings.model), self.offers_images)

    def start(self, earlier_precision: str | None = None) -> Ranks:
        """Start the ranks, and settle the devices and the precision, which a resumed evaluation keeps."""
        is_unset = "precision" not in self.settings.model_fields_set
        if is_unset and earlier_precision:
            self.settings = self.settings.model_copy(update={"precision": earlier_precision})
        self._ranks = ranks = Ranks(self.settings.precision)
        ranks.announce()
        self._device = str(ranks.device)
        if ranks.device.type == "cuda" and not is_r2gen(self.settings.model):
            self._fit_to_gpus(ranks, may_use_bf16=is_unset and not earlier_precision)
        return ranks

    def _fit_to_gpus(self, ranks: Ranks, may_use_bf16: bool) -> None:
        shapes = replace(self.load_options(ranks), device="meta", sharding=None)
        model = load_predictor(self.settings.model, shapes, self.offers_images)
        weights = sum(weight.numel() for weight in model.parameters())
        if (
            may_use_bf16
            and weights >= LARGE_MODEL
            and torch.cuda.is_bf16_supported(including_emulation=False)
        ):
            log.info("The model is large, so it runs in bfloat16. Give --precision fp32 for float32.")
            self.settings, ranks.precision = self.settings.model_copy(update={"precision": "bf16"}), "bf16"
        size = weights * (model.weight_bits or {"bf16": 16, "fp32": 32}[ranks.precision]) // 8
        gpus = torch.cuda.device_count()
        if ranks.count == 1 < gpus and not ranks.zero and size > _FULL_GPU * free_memory(ranks.device):
            log.info(
                "Its %.0f GB of weights do not fit on one GPU, so they are spread over %d.", size / 1e9, gpus
            )
            self._device = ALL_GPUS

    def load_options(self, ranks: Ranks) -> LoadOptions:
        settings, recipe = self.settings, self.saved.recipe
        longest = settings.generation.max_tokens
        if recipe and not longest:
            longest = recipe.generation.max_tokens or recipe.data.max_target_tokens
        limits = settings.max_source_tokens, longest
        return LoadOptions(
            *limits, settings.precision, self._device, sharding=ranks.sharding, on_each_rank=ranks.on_each
        )

    def load(self, ranks: Ranks, image_store: Path | None = None) -> tuple[Predictor, EvaluationSettings]:
        """The model, and the settings with all that the user left to it filled in."""
        settings, recipe = self.settings, self.saved.recipe
        load_options = replace(self.load_options(ranks), image_store=image_store)
        model = load_predictor(settings.model, load_options, self.offers_images)
        own = model.own_generation().model_copy(update={"batch_size": "auto"})
        defaults = recipe.generation if recipe else own
        longest = defaults.max_tokens or model.max_target_tokens
        generation = defaults.overridden({"max_tokens": longest} | settings.generation.given)
        generation.check_lengths(model.max_target_tokens)
        model.check_generation(generation)
        limit = settings.max_source_tokens if model.reads_images else model.max_source_tokens
        return model, settings.model_copy(update={"generation": generation, "max_source_tokens": limit})

    def writer(self, image_store: Path | None = None) -> LoadedModel:
        model, settings = self.load(self._ranks, image_store)
        if self._quality:
            if not isinstance(model, TextGenerator):
                raise InputError(f"GenFair cannot sample from {settings.model.name}. Leave out --consensus.")
            settings = settings.model_copy(update={"consensus": consensus_identity(self._quality)})
        decoding = Decoding(model, settings.generation, self._ranks, self._signals, self._quality)
        return LoadedModel(decoding, settings, self.load_options(self._ranks), self.recipe, self._provenance)

    def _provenance(self, model_hash: str, generation: GenerationSettings) -> dict[str, Any]:
        recipe, data_hash = self.recipe, self.saved.data_hash
        overlap = self._task.overlap(self.examples, recipe, data_hash) if recipe and data_hash else None
        record = describe_predictions(self._name, model_hash, recipe, generation, overlap)
        # Otherwise the metrics are the recipe's, which the record holds.
        if self._quality and self._task.options.get("consensus_metric"):
            record["generation"]["consensus_metric"] = ", ".join(self._quality.scorer.metrics)
        return record


def _settings(saved: SavedModel, task: Task) -> EvaluationSettings:
    options, given = task.options, task.given
    model: dict[str, Any] = {"name": saved.name}
    rest = {}
    if r2gen := dict(options.get("r2gen", {})) | given("annotation"):
        model["r2gen"] = r2gen
    if vision := dict(options.get("vision", {})):
        model["vision"] = vision
    if recipe := saved.recipe:
        model |= recipe.model.model_dump(include={"prompt", "chat"})
        model["load_in_4bit"] = recipe.model.load_in_4bit and saved.is_adapter
        rest = {"max_source_tokens": recipe.data.max_source_tokens, "precision": recipe.training.precision}
    values = rest | given("max_source_tokens", "precision", "split", "limit")
    values |= {
        "model": model | given("revision", "base", "prompt", "chat", "load_in_4bit"),
        "generation": given(*GenerationSettings.model_fields),
    }
    return EvaluationSettings.parse(values, task.command)
