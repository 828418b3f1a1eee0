"""Before a study trains: that every arm could, and how long that would take."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from genfair.auditing.audit import check_auditable
from genfair.config.loading import load_recipe
from genfair.config.recipe import Recipe
from genfair.data.tables import Table
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError, SharedError
from genfair.files import content_hash, files_under, read_json
from genfair.finetuning.group_labels import training_groups
from genfair.finetuning.inputs import Inputs
from genfair.finetuning.train import essential_settings, trained
from genfair.inference.predict import STAGES
from genfair.models import load_model
from genfair.models.hub import quiet_transformers
from genfair.progress import log
from genfair.report.wording import duration, plural
from genfair.runs.run_folder import MODEL
from genfair.studies.folder import StudyFolder
from genfair.studies.plan import Job, StudyPlan
from genfair.studies.running import free_memory
from genfair.studies.shards import read_shard, share_of

# The first is slow, and the median passes over it.
PILOT_STEPS = 3


def check_trainable(plan: StudyPlan, jobs: Sequence[Job]) -> None:
    """Raise InputError now for a mistake in an arm whose turn may be days away. No weights are read."""
    for arm, job in {job.arm: job for job in jobs}.items():
        recipe = plan.trials(job)[0]
        try:
            inputs = Inputs.load(recipe, audited=False)
            training_groups(recipe, inputs.splits["train"])
            with quiet_transformers():
                load_model(recipe.model, inputs.load_options(recipe, None)).check_generation(
                    recipe.generation
                )
        except InputError as error:
            raise type(error)(f"{plan.path}, arm '{arm.name}': {error}") from None


@dataclass
class ArmEstimate:
    """What is left to do for one arm. A stage that arms share counts for the first of them."""

    runs: int = 0
    models: int = 0
    seconds: float = 0
    disk: int = 0


@dataclass(frozen=True)
class Pace:
    """A few real steps of an arm on this hardware: each stage's seconds for a step, or else for a row."""

    seconds: dict[str, float]
    model_bytes: int

    @classmethod
    def measure(cls, recipe: Recipe, scratch: Path) -> "Pace":
        small = load_recipe(recipe.model_dump(), _pilot(recipe))
        out = scratch / content_hash(small.model_dump(mode="json"))
        with trained(small, out, scratch / "cache", in_study=True) as run:
            run.stages.model()  # Or loading it would count as decoding.
            run.predict("validation")
            rows = {name: len(split) for name, split in run.stages.inputs.splits.items()}
        seconds = {}
        for name, stage in ((path.stem, read_json(path)) for path in out.glob("stages/*.json")):
            steps = [step["seconds"] for step in stage.get("records", [])]
            done = rows["validation" if name == "predict_validation" else "train"]
            seconds[name] = median(steps) if steps else stage["seconds"] / done
        seconds["predict"] = seconds["predict_validation"]
        return cls(seconds, sum(path.stat().st_size for path in files_under(out / MODEL)))

    def of(self, stage: str, recipe: Recipe, splits: Mapping[str, Table]) -> float:
        training = recipe.training
        an_epoch = math.ceil(len(splits["train"]) / training.batch_size)
        steps = an_epoch * training.epochs
        amounts = {name: len(splits[split]) for split, (name, _) in STAGES.items()}
        amounts |= {"warmup": an_epoch * recipe.warmup.epochs, "train": steps}
        seconds = self.seconds[stage] * amounts.get(stage, len(splits["train"]))
        if stage == "train":
            checks = (
                math.ceil(steps / (training.validate_every or an_epoch)) + recipe.objective.ranks_candidates
            )
            seconds += checks * self.of("predict_validation", recipe, splits)
        return seconds


def estimate(
    file: Path, out: Path | None, validation_only: bool, shard: str | None
) -> dict[str, ArmEstimate]:
    """By arm. It trains each for a few steps in a temporary folder, and decodes only validation rows."""
    place = read_shard(shard)
    if Ranks().count > 1:
        raise SharedError("A study's dry run times one device. Run it without a launcher.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = StudyFolder(
            out or Path(scratch), StudyPlan(file), "validation" if validation_only else "test"
        )
        check_auditable(folder.examples.held_out, folder.plan.audit)
        jobs = [job for job in share_of(folder.plan.jobs, *place) if not folder.finished(job)]
        check_trainable(folder.plan, jobs)
        return _time(folder, jobs)


def announce_time(folder: StudyFolder, jobs: Sequence[Job]) -> None:
    """Log how long `jobs` will take. If an arm fails here, it is for its own run to say why."""
    log.info("Estimating the time from %d steps of each arm.", PILOT_STEPS)
    level = log.level
    log.setLevel("ERROR")  # The pilots' stages and warnings would pass for the study's own.
    try:
        arms = _time(folder, jobs).values()
        seconds, disk = sum(arm.seconds for arm in arms), sum(arm.disk for arm in arms)
        said = f"{plural(len(jobs), 'run')}: roughly {duration(seconds)}, and {disk / 1e9:.1f} GB of models."
    except Exception as error:
        said = f"No estimate, since a trial step failed with {type(error).__name__}."
    finally:
        log.setLevel(level)
    log.info("%s", said)


def _time(folder: StudyFolder, jobs: Sequence[Job]) -> dict[str, ArmEstimate]:
    paces = {}
    with tempfile.TemporaryDirectory() as scratch:
        for arm in dict.fromkeys(job.arm for job in jobs):
            log.info("Timing %d steps of %s", PILOT_STEPS, arm.name)
            # Every arm on one fold and seed, so that they share a warm-up here too.
            recipe = folder.plan.trials(Job(arm, jobs[0].fold, jobs[0].seed))[0]
            paces[arm.name] = Pace.measure(recipe, Path(scratch))
            free_memory()
    return _add_up(folder, jobs, paces)


def _add_up(folder: StudyFolder, jobs: Sequence[Job], paces: Mapping[str, Pace]) -> dict[str, ArmEstimate]:
    plan = folder.plan
    counted = {
        _identity(path.stem, recipe)
        for job in plan.jobs
        for recipe, name in zip(plan.trials(job), plan.trial_names(job), strict=True)
        for path in (folder.runs / name).glob("stages/*.json")
    }
    estimates = {name: ArmEstimate() for name in paces}
    for job in jobs:
        own, pace = estimates[job.arm.name], paces[job.arm.name]
        own.runs += 1
        for stage, recipe in _stages(folder, job, pace):
            if (identity := _identity(stage, recipe)) not in counted:
                counted.add(identity)
                own.seconds += pace.of(stage, recipe, folder.examples.splits[job.fold])
                own.models += stage == "train"
                own.disk += pace.model_bytes * (stage in ("warmup", "train"))
    return estimates


def _pilot(recipe: Recipe) -> dict[str, object]:
    limits = {"train": PILOT_STEPS * recipe.training.batch_size, "validation": recipe.generation.batch_size}
    overrides: dict[str, object] = {
        "data.limit": limits | {"test": 1},
        "warmup.epochs": min(recipe.warmup.epochs, 1),
        "training": {"epochs": 1, "validate_every": None, "trackers": []},
        "audit": None,
    }
    # So few rows may lack a group, and weighing by groups costs nothing beside cross-entropy.
    return overrides | ({"objective.method": "ce"} if recipe.objective.sees_groups else {})


def _stages(folder: StudyFolder, job: Job, pace: Pace) -> Iterator[tuple[str, Recipe]]:
    trials, on_test = folder.plan.trials(job), folder.sample.split == "test"
    skipped = {"predict"} | ({"predict_validation"} if on_test and len(trials) == 1 else set())
    yield from ((stage, recipe) for recipe in trials for stage in pace.seconds.keys() - skipped)
    if on_test:
        yield "predict", trials[0]


def _identity(stage: str, recipe: Recipe) -> str:
    """Equal for the runs that share this stage. Its real key depends on results that are still to come."""
    settings, warm = essential_settings(recipe), essential_settings(recipe.warmup_alone)
    start = [warm[section] for section in ("model", "data", "training")] + [recipe.model.name]
    own = {"warmup": None, "candidates": settings["candidates"]}.get(stage, settings)
    return content_hash([stage, start, own])
