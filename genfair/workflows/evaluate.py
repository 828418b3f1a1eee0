"""`genfair evaluate`: predict with a saved or released model, then audit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, Unpack

from genfair.config.audit import AuditOptions, AuditSettings
from genfair.config.evaluation import EvaluationSettings, GenerationOptions
from genfair.config.loading import load_recipe
from genfair.config.recipe import ColumnSettings, GenerationSettings, ModelSettings, Recipe
from genfair.data.examples import load_examples
from genfair.data.groups import columns_of
from genfair.data.splits import Leaks, leaks
from genfair.data.tables import Source, Table, concat
from genfair.errors import InputError
from genfair.files import read_json
from genfair.models import load_model
from genfair.models.hub import find_file, quiet_transformers
from genfair.models.protocol import Encoded, TextGenerator
from genfair.progress import log
from genfair.report.results import Audit
from genfair.training.ranks import Ranks
from genfair.workflows.predict import (
    audit_predictions,
    check_predictable,
    describe_predictions,
    predict,
    table_hash,
)
from genfair.workflows.run_folder import MODEL_RECIPE, RunFolder
from genfair.workflows.train.inputs import recipe_examples, take_split
from genfair.workflows.train.stages import MODEL


class EvaluateOptions(AuditOptions, GenerationOptions, total=False):
    revision: str
    prompt: str
    max_source_tokens: int
    precision: str
    split: str
    source: str


def evaluate(model: str | Path, data: Source, out: str | Path, **options: Unpack[EvaluateOptions]) -> Audit:
    """Predict the test split of `data` (all of it, if it has no splits), and audit. Called again, it resumes.

    A model that GenFair trained brings its recipe's prompt, limits, decoding settings and groups. Another
    brings its own decoding settings. `options` override either.

    Args:
        model: a run folder, a model's folder or a hub id.
        data: a table of examples, as a path or a DataFrame.
        out: the folder for the predictions and the audit.
        **options: the flags of `genfair evaluate`, as keywords.

    Returns:
        The audit, which is also saved in `out`.
    """
    with quiet_transformers():
        origin = _Origin.find(str(model), options.get("revision"))
        settings = _settings(origin, options)
        table = load_examples(data, require_split=False, titles=_titles(origin.recipe, options))
        examples = _choose_rows(table, settings.split)
        audit = _audit_settings(origin.recipe, examples, options)
        check_predictable(examples, audit)
        ranks = Ranks(settings.precision)
        target_limit = origin.recipe.data.max_target_tokens if origin.recipe else None
        generator = load_model(settings.model, settings.max_source_tokens, target_limit)
        settings = _complete(settings, origin.recipe, generator)
        sources = dict(zip(examples.text("id"), generator.encode_sources(examples), strict=True))
        record = _describe(settings, examples, sources, generator)
        folder, generation = RunFolder(Path(out).expanduser(), ranks), settings.generation
        with folder.claimed("evaluation.json", record, _identity):
            predict(folder, ranks, lambda: generator, _identity(record), examples, sources, generation)
            named = {"name": str(model), "hash": record["model_hash"]}
            overlap = origin.overlap(examples, data)
            ranks.on_main(
                lambda: describe_predictions(folder.path, named, origin.recipe, generation, overlap)
            )
            return audit_predictions(folder.path, ranks, audit)


@dataclass(frozen=True)
class _Origin:
    """Where a model is, and what is known of its training."""

    name: str
    recipe: Recipe | None
    data_hash: str | None = None

    @classmethod
    def find(cls, model: str, revision: str | None) -> Self:
        run, data_hash = Path(model).expanduser(), None
        if (run / "run.json").is_file():
            if not (run / MODEL / MODEL_RECIPE).is_file():
                raise InputError(
                    f"The run {model} has no trained model yet. Run `genfair train` on it again."
                )
            model, data_hash = str(run / MODEL), read_json(run / "run.json")["data_hash"]
        path = find_file(ModelSettings.parse({"name": model, "revision": revision}, "evaluate"), MODEL_RECIPE)
        return cls(model, load_recipe(path) if path else None, data_hash)

    def overlap(self, examples: Table, data: Source) -> Leaks | None:
        """What `examples` share with the training rows, if those are `data` or still where they were."""
        if self.recipe is None or self.data_hash is None:
            return None
        for source in (data, self.recipe.data.path):
            with suppress(InputError):
                table = recipe_examples(self.recipe, source)
                if table_hash(table) == self.data_hash:
                    as_test = examples.with_columns({"split": ["test"] * len(examples)})
                    return leaks(concat([take_split(table, "train", self.recipe.data), as_test]))
        return None


def _settings(origin: _Origin, options: Mapping[str, Any]) -> EvaluationSettings:
    def given(*keys: str) -> dict[str, Any]:
        return {key: options[key] for key in keys if key in options}

    model, rest = {"name": origin.name}, {}
    if recipe := origin.recipe:
        model["prompt"] = recipe.model.prompt
        rest = {"max_source_tokens": recipe.data.max_source_tokens, "precision": recipe.training.precision}
    values = rest | given("max_source_tokens", "precision", "split")
    values |= {
        "model": model | given("revision", "prompt"),
        "generation": given(*GenerationSettings.model_fields),
    }
    return EvaluationSettings.parse(values, "evaluate")


def _complete(
    settings: EvaluationSettings, recipe: Recipe | None, model: TextGenerator
) -> EvaluationSettings:
    """Fill in what the user left to the model."""
    own = recipe.generation if recipe else model.own_generation()
    own = own.model_copy(update={"max_tokens": own.max_tokens or model.max_target_tokens})
    generation = own.model_copy(update=settings.generation.model_dump(exclude_unset=True, exclude_none=True))
    generation.check_lengths(model.max_target_tokens)
    model.check_generation(generation)
    return settings.model_copy(
        update={"generation": generation, "max_source_tokens": model.max_source_tokens}
    )


def _titles(recipe: Recipe | None, options: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each column: the name that was given, or else the recipe's or the usual one."""
    columns = recipe.data.columns if recipe else ColumnSettings()
    return {name: [options[name]] if options.get(name) else [title, name] for name, title in columns}


def _audit_settings(recipe: Recipe | None, examples: Table, options: Mapping[str, Any]) -> AuditSettings:
    ours = EvaluateOptions.__optional_keys__ - AuditOptions.__optional_keys__
    flags = {key: value for key, value in options.items() if key not in ours}
    if recipe and "by" not in flags:
        flags["by"] = [spec for spec in recipe.audit.by if all(map(examples.find, columns_of(spec)))]
    if recipe and recipe.audit.cluster and examples.find(recipe.audit.cluster):
        flags.setdefault("cluster", recipe.audit.cluster)
    return AuditSettings.parse(flags, "evaluate")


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


def _describe(
    settings: EvaluationSettings, examples: Table, sources: Mapping[str, Encoded], model: TextGenerator
) -> dict[str, Any]:
    cut = sum(source.truncated for source in sources.values())
    if cut:
        log.info(
            "%d sources are longer than %d tokens, and the model sees them cut.", cut, model.max_source_tokens
        )
    return {
        "format": 1,
        "settings": settings.model_dump(mode="json"),
        "data_hash": table_hash(examples),
        "model_hash": model.fingerprint(),
        "rows": len(examples),
        "truncated": {"sources": cut},
    }


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    free: dict[str, Any] = {"model": {"name", "revision"}, "generation": {"batch_size"}, "split": True}
    identity = EvaluationSettings.model_validate(record["settings"]).model_dump(exclude=free)
    identity["model"]["contents"] = record["model_hash"]
    return identity | {"data": {"contents": record["data_hash"]}}
