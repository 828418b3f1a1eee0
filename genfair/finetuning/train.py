"""`genfair train`: warm-up, candidates, training, prediction and audit, in one folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from genfair.auditing.results import Audit
from genfair.cards.audit_section import NOT_AUDITED, OF_A_STUDY, audit_section
from genfair.config.loading import dump_recipe, load_recipe
from genfair.config.model import PATH_KEYS
from genfair.config.recipe import FREE_GENERATION_KEYS, FREE_TRAINING_KEYS, Recipe
from genfair.data.examples import IN_MEMORY
from genfair.data.tables import Source
from genfair.distributed.faults import guarded
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import check_shardable
from genfair.errors import InputError
from genfair.files import content_hash, write_text
from genfair.finetuning.inputs import Inputs
from genfair.finetuning.stages import Stages
from genfair.inference.stage import audit_predictions
from genfair.models.hub import quiet_transformers
from genfair.models.tokenizing import log_truncated
from genfair.progress import log
from genfair.runs.cache import StageCache
from genfair.runs.labeler_versions import about_run
from genfair.runs.run_folder import RunFolder
from genfair.training.selection import selected_count


def train(
    recipe: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    data: Source | None = None,
    overrides: Mapping[str, Any] | None = None,
    cache: str | Path | None = None,
) -> Audit:
    """Fine-tune a model as a recipe says, and audit it on the test split. Called again, it resumes.

    Args:
        recipe: a YAML file, the name of a built-in recipe, or a recipe as a mapping.
        out: the run folder. One that another recipe made is refused.
        data: the examples, as a DataFrame or a path, in place of the recipe's `data.path`. Of a DataFrame,
            the run keeps the hash, so resuming needs the same rows again.
        overrides: values by dotted key, such as `{"objective.gamma": 0.75}`.
        cache: a folder through which runs share the stages that they have in common.

    Returns:
        The audit of the trained model, which is also saved in `out`.
    """
    settings, out = load_recipe(recipe, _with_data(overrides or {}, data)), Path(out).expanduser()
    with trained(settings, out, Path(cache).expanduser() if cache else None, data=data) as stages:
        stages.predict("test")
        warnings = [*stages.inputs.warnings, *about_run(stages.record), *_selection_warnings(settings)]
        result = audit_predictions(out, stages.ranks, settings.audit, warnings)
        stages.write_card(lambda: audit_section(out, result, settings.audit))
        return result


@contextmanager
def trained(
    recipe: Recipe, out: Path, cache: Path | None, *, in_study: bool = False, data: Source | None = None
) -> Iterator[Stages]:
    """Train a run's model, and yield with its folder locked. A study's run hard-links to the cache."""
    with quiet_transformers(), guarded(out) as signals, ExitStack() as held:
        ranks = Ranks(recipe.training.precision)
        if not in_study:
            ranks.announce()
        check_shardable(recipe.training, ranks)
        folder = RunFolder(out, ranks, StageCache(cache, link=in_study) if cache else None)
        held.enter_context(folder.checking_inputs())
        stages = Stages(Inputs(recipe, audited=not in_study, data=data), folder, ranks, signals)
        with folder.claimed("run.json", stages.record, _identity) as record:
            _log_start(record)
            stages.inputs.warn_of_overlap()
            for message in _selection_warnings(recipe):
                log.warning("%s", message)
            stages.stored_recipe = Recipe.model_validate(record["recipe"])
            ranks.on_main(lambda: write_text(out / "recipe.yaml", dump_recipe(stages.stored_recipe)))
            with closing(stages.log):
                if recipe.warmup.epochs:
                    stages.warm_up()
                if recipe.objective.ranks_candidates:
                    stages.make_candidates()
                stages.train()
            # Until there is an audit, this replaces any card of an earlier model.
            if in_study or not ranks.on_main((out / "stages/predict.json").is_file):
                stages.write_card(lambda: OF_A_STUDY if in_study else NOT_AUDITED)
            yield stages


def essential_settings(recipe: Recipe) -> dict[str, Any]:
    """A recipe without its paths, and without the keys that only suit hardware."""
    free: dict[str, Any] = {
        "model": PATH_KEYS,
        "data": {"path", "image_root"},
        "candidates": {"path"},
        "training": FREE_TRAINING_KEYS,
        "generation": FREE_GENERATION_KEYS,
    }
    essential = recipe.model_dump(exclude=free)
    if recipe.objective.selects_by_micro_batch:
        essential["training"]["micro_batch_size"] = recipe.training.selection_size
    return essential


def _with_data(overrides: Mapping[str, Any], data: Source | None) -> Mapping[str, Any]:
    if data is None:
        return overrides
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        raise InputError("'data' must be a path or a DataFrame. For a Dataset, give dataset.to_pandas().")
    if "data.path" in overrides:
        raise InputError("Both 'data' and the override data.path name the examples. Give one of them.")
    return {**overrides, "data.path": IN_MEMORY if isinstance(data, pd.DataFrame) else os.fspath(data)}


def _selection_warnings(recipe: Recipe) -> Iterator[str]:
    """A short last batch may keep all of its examples. A recipe whose full batches do never selects."""
    objective, training = recipe.objective, recipe.training
    key, size, in_parts = "training.batch_size", training.batch_size, objective.selects_by_micro_batch
    if in_parts and training.selection_size < size:
        key = "training.scope_size" if training.micro_batch_size == "auto" else "training.micro_batch_size"
        size = training.selection_size
    kept = selected_count(objective.gamma, size, round_down=in_parts)
    if objective.method == "selective" and objective.gamma < 1 and kept == size:
        remedy = (
            f"Raise {key}, or set objective.scope to batch."
            if size < training.batch_size
            else f"Raise {key}, which costs no memory at the same training.micro_batch_size."
        )
        yield (
            f"With {key} at {size} and objective.gamma at {objective.gamma:g}, selection keeps every "
            f"example, as at a gamma of 1. {remedy}"
        )


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    """What makes two runs the same run: its essential settings, and contents in place of paths."""
    identity = essential_settings(Recipe.model_validate(record["recipe"]))
    for section in ("data", "model", "candidates"):
        identity[section]["contents"] = record[f"{section}_hash"]
    user_code = {
        f"the code of {name}": {"contents": content_hash(code)}
        for name, code in record.get("quality_code", {}).items()
    }
    return identity | user_code | {"images": {"contents": record["images_hash"]}}


def _log_start(record: dict[str, Any]) -> None:
    rows = ", ".join(f"{count:,} {name}" for name, count in record["rows"].items())
    log.info("%s, in the %s form. Rows: %s.", record["recipe"]["model"]["name"], record["form"], rows)
    for kind, key in (("sources", "max_source_tokens"), ("references", "max_target_tokens")):
        cut = sum(counts[kind] for counts in record["truncated"].values())
        log_truncated(cut, kind, f"data.{key}", has_images=bool(record["images_hash"]))
