"""A saved or released model with the examples that it is to predict, as `evaluate` and `stress` take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from genfair.config.audit import AuditSettings
from genfair.config.evaluation import EvaluationSettings
from genfair.config.options import ModelOptions
from genfair.config.recipe import ColumnSettings, GenerationSettings, Recipe
from genfair.data.examples import load_examples, take_sample
from genfair.data.tables import Source, Table
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError
from genfair.inference.saved_model import SavedModel
from genfair.models import load_predictor
from genfair.models.protocol import LoadOptions, Predictor
from genfair.progress import collect_warnings
from genfair.runs.inheritance import inherit


@dataclass(frozen=True)
class EvaluationTarget:
    """All that is known before any weights are read. `options` override what the model's recipe says."""

    saved: SavedModel
    settings: EvaluationSettings
    examples: Table
    audit: AuditSettings
    offers_images: bool
    warnings: list[str]

    @classmethod
    def of(
        cls,
        command: str,
        model: str,
        data: Source,
        options: Mapping[str, Any],
        *,
        needs_references: bool = True,
        measured: Sequence[str] | None = None,
    ) -> Self:
        saved = SavedModel.find(model, options.get("revision"))
        settings, titles = _settings(command, saved, options), _titles(saved.recipe, options)
        if not needs_references and not options.get("reference"):
            titles["reference"] += titles["id"]  # Stands in where there are none, and is never scored.
        image_root = options.get("image_root") or saved.image_root(data)
        table = load_examples(data, require_split=False, titles=titles, image_root=image_root)
        table = saved.with_own_split(table, data)
        examples = take_sample(_choose_rows(table, settings.split), settings.limit, seed=0)
        flags = {key: value for key, value in options.items() if key not in ModelOptions.__optional_keys__}
        runs = [saved.recipe.audit] if saved.recipe else []
        with collect_warnings() as warnings:
            audit = inherit(flags, runs, command, has_column=examples.find, measured=measured)
        return cls(saved, settings, examples, audit, _offers_images(examples, options), warnings)

    def load_options(self, ranks: Ranks) -> LoadOptions:
        settings, recipe = self.settings, self.saved.recipe
        longest = settings.generation.max_tokens
        if recipe and not longest:
            longest = recipe.generation.max_tokens or recipe.data.max_target_tokens
        limits = settings.max_source_tokens, longest
        return LoadOptions(*limits, settings.precision, str(ranks.device), sharding=ranks.sharding)

    def load(self, ranks: Ranks) -> tuple[Predictor, EvaluationSettings]:
        """The model, and the settings with all that the user left to it filled in."""
        settings, recipe = self.settings, self.saved.recipe
        model = load_predictor(settings.model, self.load_options(ranks), self.offers_images)
        own = recipe.generation if recipe else model.own_generation()
        given = settings.generation.model_dump(exclude_unset=True, exclude_none=True)
        generation = own.model_copy(update={"max_tokens": own.max_tokens or model.max_target_tokens} | given)
        generation.check_lengths(model.max_target_tokens)
        model.check_generation(generation)
        limit = settings.max_source_tokens if model.reads_images else model.max_source_tokens
        return model, settings.model_copy(update={"generation": generation, "max_source_tokens": limit})


def _settings(command: str, saved: SavedModel, options: Mapping[str, Any]) -> EvaluationSettings:
    def given(*keys: str) -> dict[str, Any]:
        return {key: options[key] for key in keys if key in options}

    model: dict[str, Any] = {"name": saved.name}
    rest = {}
    if r2gen := dict(options.get("r2gen", {})) | given("annotation"):
        model["r2gen"] = r2gen
    if recipe := saved.recipe:
        model |= recipe.model.model_dump(include={"prompt", "chat"})
        model["load_in_4bit"] = recipe.model.load_in_4bit and saved.is_adapter
        rest = {"max_source_tokens": recipe.data.max_source_tokens, "precision": recipe.training.precision}
    values = rest | given("max_source_tokens", "precision", "split", "limit")
    values |= {
        "model": model | given("revision", "base", "prompt", "chat", "load_in_4bit"),
        "generation": given(*GenerationSettings.model_fields),
    }
    return EvaluationSettings.parse(values, command)


def _offers_images(examples: Table, options: Mapping[str, Any]) -> bool:
    """For a model that reads either: naming the source, and not the images, asks for text alone."""
    return examples.find("images") is not None and ("source" not in options or "images" in options)


def _titles(recipe: Recipe | None, options: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each column: the name that was given, or else the recipe's or the usual one."""
    columns = recipe.data.columns if recipe else ColumnSettings()
    return {name: [options[name]] if options.get(name) else [title, name] for name, title in columns}


def _choose_rows(table: Table, split: str | None) -> Table:
    if split == "all" or (split is None and table.find("split") is None):
        return table
    table.require("split", "Leave out --split to predict every row.")
    wanted = split or "test"
    rows = table.take([value == wanted for value in table.text("split")])
    if len(rows) == 0:
        raise InputError(
            f"{table.name} has no rows in the {wanted} split. Name another with --split, or all."
        )
    return rows
