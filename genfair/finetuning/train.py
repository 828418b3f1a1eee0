"""`genfair train`: warm-up, candidates, training, prediction and audit, in one folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genfair.auditing.results import Audit
from genfair.config.loading import dump_recipe, load_recipe
from genfair.config.model import PLACES
from genfair.config.recipe import FREE_GENERATION_KEYS, FREE_TRAINING_KEYS, Recipe
from genfair.distributed.faults import guarded
from genfair.distributed.ranks import Ranks
from genfair.distributed.zero import check_shardable
from genfair.files import content_hash, write_text
from genfair.finetuning.inputs import Inputs, warn_of_overlap
from genfair.finetuning.stages import Stages
from genfair.finetuning.trackers import tracking
from genfair.inference.predict import STAGES, audit_predictions, predict
from genfair.models.hub import quiet_transformers
from genfair.progress import log
from genfair.runs.provenance import describe_predictions, write_record
from genfair.runs.run_folder import MODEL, WARM_MODEL, RunFolder


def train(
    recipe: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
    cache: str | Path | None = None,
) -> Audit:
    """Fine-tune a model as a recipe says, and audit it on the test split. Called again, it resumes.

    Args:
        recipe: a YAML file, the name of a built-in recipe, or a recipe as a mapping.
        out: the run folder. One that another recipe made is refused.
        overrides: values by dotted key, such as `{"objective.gamma": 0.75}`.
        cache: a folder through which runs share the stages that they have in common.

    Returns:
        The audit of the trained model, which is also saved in `out`.
    """
    settings, out = load_recipe(recipe, overrides), Path(out).expanduser()
    with trained(settings, out, Path(cache).expanduser() if cache else None) as run:
        run.predict("test")
        return audit_predictions(out, run.ranks, settings.audit, run.stages.inputs.warnings)


@dataclass(frozen=True)
class TrainedRun:
    """A run whose model is trained, while its folder is still held."""

    settings: Recipe
    recorded: Recipe
    folder: RunFolder
    stages: Stages
    ranks: Ranks

    def predict(self, split: str) -> Path:
        """Predict the test or the validation split, unless that is done, and return the file."""
        stages, out, file = self.stages, self.folder.path, STAGES[split][1]
        rows, sources = stages.inputs.splits[split], stages.encoded[split].sources
        generation, recorded = self.settings.generation, self.recorded
        model_hash = predict(self.folder, stages.decoding, stages.key, rows, sources, generation, split)
        overlap = stages.inputs.overlap if split == "test" else None
        made_by = describe_predictions(
            recorded.model.name, model_hash, recorded, recorded.generation, overlap
        )
        self.ranks.on_main(lambda: write_record(out / file, made_by))
        return out / file


@contextmanager
def trained(
    settings: Recipe, out: Path, cache: Path | None, *, in_study: bool = False
) -> Iterator[TrainedRun]:
    """Take a run as far as its trained model. In a study, it links to the cache and is not audited."""
    with quiet_transformers(), guarded(out) as signals:
        ranks = Ranks(settings.training.precision)
        check_shardable(settings.training, ranks)
        folder = RunFolder(out, ranks, cache, link=in_study)
        stages = Stages(settings, Inputs.load(settings, audited=not in_study), folder, ranks, signals)
        inputs = stages.inputs
        with folder.claimed("run.json", _describe_run(settings, inputs, stages), _identity) as record:
            _announce(record, inputs, ranks)
            recorded = Recipe.model_validate(record["recipe"])
            ranks.on_main(lambda: write_text(out / "recipe.yaml", dump_recipe(recorded)))
            with tracking(settings.training.trackers, out, settings) as track:
                if settings.warmup.epochs:
                    stages.warm_up(track)
                    stages.label_model(WARM_MODEL, recorded.warmup_alone)
                if settings.objective.ranks_candidates:
                    stages.make_candidates()
                stages.train(track)
            stages.label_model(MODEL, recorded)
            yield TrainedRun(settings, recorded, folder, stages, ranks)


def _describe_run(recipe: Recipe, inputs: Inputs, stages: Stages) -> dict[str, Any]:
    return {
        "format": 1,
        "recipe": recipe.model_dump(mode="json"),
        "data_hash": inputs.data_hash,
        "images_hash": inputs.images_hash,
        "model_hash": stages.base_hash,
        "candidates_hash": inputs.candidates_hash,
        "quality_code": inputs.quality.outside_code,
        "rows": {name: len(split) for name, split in inputs.splits.items()},
        "truncated": {name: split.count_truncated() for name, split in stages.encoded.items()},
        **stages.description,
    }


def essential_settings(recipe: Recipe) -> dict[str, Any]:
    """A recipe without its paths, and without the keys that only suit hardware."""
    free: dict[str, Any] = {
        "model": PLACES,
        "data": {"path", "image_root"},
        "candidates": {"path"},
        "training": FREE_TRAINING_KEYS,
        "generation": FREE_GENERATION_KEYS,
    }
    if recipe.objective.selects_by_micro_batch:
        free["training"] = FREE_TRAINING_KEYS - {"micro_batch_size"}
    return recipe.model_dump(exclude=free)


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    """What makes two runs the same run: its essential settings, and contents in place of paths."""
    identity = essential_settings(Recipe.model_validate(record["recipe"]))
    for section in ("data", "model", "candidates"):
        identity[section]["contents"] = record[f"{section}_hash"]
    code = {
        f"the code of {name}": {"contents": content_hash(each)}
        for name, each in record.get("quality_code", {}).items()
    }
    return identity | code | {"images": {"contents": record["images_hash"]}}


def _announce(record: dict[str, Any], inputs: Inputs, ranks: Ranks) -> None:
    if ranks.mode != "single":
        log.info("Running under %s, on %d ranks.", ranks.mode, ranks.count)
    rows = ", ".join(f"{count:,} {name}" for name, count in record["rows"].items())
    log.info("%s, in the %s form. Rows: %s.", record["recipe"]["model"]["name"], record["form"], rows)
    for kind, key in (("sources", "max_source_tokens"), ("references", "max_target_tokens")):
        cut = sum(counts[kind] for counts in record["truncated"].values())
        if cut and kind == "sources" and record["images_hash"]:
            log.info("%d rows have more images than model.r2gen.views, and the model sees the first.", cut)
        elif cut:
            log.info("%d %s are longer than data.%s, and the model sees them cut.", cut, kind, key)
    warn_of_overlap(inputs.overlap)
