"""`genfair evaluate`: predict with a saved or released model, then audit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from genfair.config.audit import AuditOptions, AuditSettings
from genfair.config.evaluation import EvaluationSettings, GenerationOptions
from genfair.config.model import PLACES
from genfair.config.recipe import FREE_GENERATION_KEYS, ColumnSettings, GenerationSettings, Recipe
from genfair.data.examples import load_examples
from genfair.data.groups import columns_of
from genfair.data.tables import Source, Table
from genfair.errors import InputError
from genfair.models import load_predictor
from genfair.models.hub import quiet_transformers
from genfair.models.protocol import Encoded, Predictor, Purpose
from genfair.progress import log
from genfair.report.results import Audit
from genfair.training.decoding import Decoding
from genfair.training.faults import guarded
from genfair.training.ranks import Ranks
from genfair.workflows.origin import Origin
from genfair.workflows.predict import (
    audit_predictions,
    check_predictable,
    describe_predictions,
    predict,
    table_hash,
)
from genfair.workflows.run_folder import RunFolder
from genfair.workflows.train.inputs import take_sample


class EvaluateOptions(AuditOptions, GenerationOptions, total=False):
    revision: str
    base: str
    prompt: str
    chat: bool
    load_in_4bit: bool
    annotation: str
    r2gen: Mapping[str, Any]
    max_source_tokens: int
    precision: str
    split: str
    limit: int
    source: str
    images: str
    image_root: str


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
    with quiet_transformers(), guarded(Path(out)) as signals:
        origin = Origin.find(str(model), options.get("revision"))
        settings = _settings(origin, options)
        table = load_examples(
            data,
            require_split=False,
            titles=_titles(origin.recipe, options),
            image_root=options.get("image_root") or _image_root(origin.recipe, data),
        )
        examples = take_sample(_choose_rows(table, settings.split), settings.limit, seed=0)
        audit = _audit_settings(origin.recipe, examples, options)
        check_predictable(examples, audit)
        ranks = Ranks(settings.precision)
        purpose = _purpose(settings, origin.recipe, ranks)
        generator = load_predictor(settings.model, purpose, has_images=_reads_images(examples, options))
        folder = RunFolder(Path(out).expanduser(), ranks)
        examples = folder.check_images(examples) if generator.reads_images else examples
        settings = _complete(settings, origin.recipe, generator)
        sources = dict(zip(examples.text("id"), generator.encode_sources(examples), strict=True))
        record = ranks.on_main(lambda: _describe(settings, examples, sources, generator))
        generation = settings.generation
        with folder.claimed("evaluation.json", record, _identity):
            decoding = Decoding(generator, generation, ranks, signals)
            predict(folder, lambda: decoding, _identity(record), examples, sources, generation)
            named = {"name": str(model), "hash": record["model_hash"]}
            overlap = origin.overlap(examples, data)
            ranks.on_main(
                lambda: describe_predictions(folder.path, named, origin.recipe, generation, overlap)
            )
            return audit_predictions(folder.path, ranks, audit)


def _settings(origin: Origin, options: Mapping[str, Any]) -> EvaluationSettings:
    def given(*keys: str) -> dict[str, Any]:
        return {key: options[key] for key in keys if key in options}

    model: dict[str, Any] = {"name": origin.name}
    rest = {}
    if r2gen := dict(options.get("r2gen", {})) | given("annotation"):
        model["r2gen"] = r2gen
    if recipe := origin.recipe:
        model |= recipe.model.model_dump(include={"prompt", "chat"})
        model["load_in_4bit"] = recipe.model.load_in_4bit and origin.is_adapter
        rest = {"max_source_tokens": recipe.data.max_source_tokens, "precision": recipe.training.precision}
    values = rest | given("max_source_tokens", "precision", "split", "limit")
    values |= {
        "model": model | given("revision", "base", "prompt", "chat", "load_in_4bit"),
        "generation": given(*GenerationSettings.model_fields),
    }
    return EvaluationSettings.parse(values, "evaluate")


def _purpose(settings: EvaluationSettings, recipe: Recipe | None, ranks: Ranks) -> Purpose:
    longest = settings.generation.max_tokens
    if recipe and not longest:
        longest = recipe.generation.max_tokens or recipe.data.max_target_tokens
    return Purpose(
        settings.max_source_tokens, longest, settings.precision, str(ranks.device), sharding=ranks.sharding
    )


def _complete(settings: EvaluationSettings, recipe: Recipe | None, model: Predictor) -> EvaluationSettings:
    """Fill in what the user left to the model."""
    own = recipe.generation if recipe else model.own_generation()
    own = own.model_copy(update={"max_tokens": own.max_tokens or model.max_target_tokens})
    generation = own.model_copy(update=settings.generation.model_dump(exclude_unset=True, exclude_none=True))
    generation.check_lengths(model.max_target_tokens)
    model.check_generation(generation)
    limit = settings.max_source_tokens if model.reads_images else model.max_source_tokens
    return settings.model_copy(update={"generation": generation, "max_source_tokens": limit})


def _image_root(recipe: Recipe | None, data: Source) -> str | None:
    """A recipe's root goes with its own table alone."""
    is_its_table = (
        recipe and isinstance(data, str | Path) and Path(data).resolve() == Path(recipe.data.path).resolve()
    )
    return recipe.data.image_root if recipe and is_its_table else None


def _reads_images(examples: Table, options: Mapping[str, Any]) -> bool:
    """For a model that reads either: naming the source, and not the images, asks for text alone."""
    return examples.find("images") is not None and ("source" not in options or "images" in options)


def _titles(recipe: Recipe | None, options: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each column: the name that was given, or else the recipe's or the usual one."""
    columns = recipe.data.columns if recipe else ColumnSettings()
    return {name: [options[name]] if options.get(name) else [title, name] for name, title in columns}


def _audit_settings(recipe: Recipe | None, examples: Table, options: Mapping[str, Any]) -> AuditSettings:
    ours = EvaluateOptions.__optional_keys__ - AuditOptions.__optional_keys__
    flags = {key: value for key, value in options.items() if key not in ours}
    if recipe and "by" not in flags:
        flags["by"] = [spec for spec in recipe.audit.by if all(map(examples.find, columns_of(spec)))]
    if recipe:
        # How the run was scored, so that both audits agree. A labeler that is named replaces its weights too.
        keys = {"uncertain", "bertscore_model"} | (
            {"labeler", "labeler_weights"} if "labeler" not in flags else set()
        )
        flags = (
            recipe.audit.model_dump(
                include=keys | ({"metric"} if "score" not in flags else set()), exclude_defaults=True
            )
            | flags
        )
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
    settings: EvaluationSettings, examples: Table, sources: Mapping[str, Encoded], model: Predictor
) -> dict[str, Any]:
    cut = sum(source.truncated for source in sources.values())
    if cut and model.reads_images:
        log.info("%d rows have more images or text than the model takes, and it sees them cut.", cut)
    elif cut:
        log.info(
            "%d sources are longer than %d tokens, and the model sees them cut.", cut, model.max_source_tokens
        )
    return {
        "format": 1,
        "settings": settings.model_dump(mode="json"),
        "data_hash": table_hash(examples),
        "model_hash": model.fingerprint(),
        "prompt": model.prompt,
        "rows": len(examples),
        "truncated": {"sources": cut},
    }


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    free: dict[str, Any] = {"model": PLACES, "generation": FREE_GENERATION_KEYS, "split": True, "limit": True}
    identity = EvaluationSettings.model_validate(record["settings"]).model_dump(exclude=free)
    identity["model"]["contents"] = record["model_hash"]
    return identity | {"data": {"contents": record["data_hash"]}}
