"""The last stages of both `train` and `evaluate`: predictions, and the record of what made them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from genfair.auditing.audit import audit, check_auditable
from genfair.auditing.results import Audit
from genfair.config.audit import AuditSettings
from genfair.config.recipe import FREE_GENERATION_KEYS, GenerationSettings, Recipe
from genfair.data.images import DIGESTS
from genfair.data.predictions import load_predictions
from genfair.data.splits import Leaks
from genfair.data.tables import Table, write_table
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError
from genfair.files import content_hash, file_hash, write_json
from genfair.inference.decoding import Decoding
from genfair.models.protocol import Encoded
from genfair.runs.run_folder import RunFolder

PREDICTIONS = "predictions.jsonl"
# For each split that a run may predict: the stage, and its file.
STAGES = {"test": ("predict", PREDICTIONS), "validation": ("predict_validation", "validation.jsonl")}


def check_predictable(examples: Table, settings: AuditSettings) -> None:
    """Raise InputError now, and not after hours of work, if the predictions could not be audited."""
    if settings.prediction not in (None, "prediction"):
        raise InputError(
            "GenFair writes these predictions itself, so 'prediction' does not apply. Leave it out."
        )
    if settings.examples or settings.id:
        trial = examples.with_columns({"prediction": examples.text("reference")}).frame
        examples = load_predictions([trial], id=settings.id, examples=settings.examples)
    check_auditable(examples, settings)


def predict(
    folder: RunFolder,
    start: Callable[[], Decoding],
    model_key: Any,
    examples: Table,
    sources: Mapping[str, Encoded],
    settings: GenerationSettings,
    split: str = "test",
) -> str:
    """Write `examples` with a prediction in place of each source, and return the model's hash."""
    stage, file = STAGES[split]

    def work(unfinished: Path) -> dict[str, Any]:
        decoding = start()
        model, ranks = decoding.model, decoding.ranks
        texts = decoding.run("predict", lambda _, batch: model.generate(batch, settings), sources, unfinished)
        stale = filter(None, map(examples.find, ("source", "images", DIGESTS, "prediction")))
        table = examples.with_columns({"prediction": texts}, drop=list(stale))
        ranks.on_main(lambda: write_table(table.frame, folder.path / file))
        return {"model_hash": ranks.on_main(model.fingerprint)}

    inputs = [model_key, table_hash(examples), settings.model_dump(exclude=FREE_GENERATION_KEYS)]
    return str(folder.stage(stage, inputs, file, work)["model_hash"])


def audit_predictions(out: Path, ranks: Ranks, settings: AuditSettings) -> Audit:
    def save() -> Audit:
        # The predictions have their references under the usual name, whatever the examples had.
        result = audit(out / PREDICTIONS, **settings.model_dump(exclude={"reference"}))
        result.save(out)
        return result

    return ranks.on_main(save)


def describe_predictions(
    out: Path,
    model: dict[str, Any],
    recipe: Recipe | None,
    generation: GenerationSettings,
    overlap: Leaks | None,
    file: str = PREDICTIONS,
) -> None:
    """Write the file from which any later audit of these predictions takes its provenance."""
    description = {
        "format": 1,
        "predictions_sha256": file_hash(out / file),
        "model": model,
        "training": recipe and describe_training(recipe),
        "generation": generation.model_dump(),
        "overlap": overlap and asdict(overlap),
    }
    write_json((out / file).with_suffix(".meta.json"), description)


def describe_training(recipe: Recipe) -> dict[str, Any]:
    objective = recipe.objective
    # What was in force: a cross-entropy arm keeps every example and ranks nothing, whatever its other keys.
    selective, ranked = objective.method == "selective", objective.ranks_candidates
    return {
        "method": objective.method,
        "gamma": objective.gamma if selective else 1.0,
        "margin": objective.margin if ranked else None,
        "rank_weight": objective.rank_weight if ranked else 0.0,
        "candidates": (None if recipe.candidates.path else recipe.candidates.count) if ranked else 0,
        "seed": recipe.training.seed,
        "recipe": recipe.model_dump(mode="json"),
    }


def table_hash(table: Table, columns: tuple[str, ...] | None = None) -> str:
    """A hash of the cells, which is the same in any file format, row order and column order.

    The paths of images are left out. Once checked, the images count by their contents.
    """
    names = sorted(set(table.frame.columns).intersection(columns or table.frame.columns) - {"images"})
    rows = zip(*map(table.text, names), strict=True)
    return content_hash([names, sorted(map(content_hash, rows))])
