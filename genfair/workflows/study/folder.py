"""A study's folder: which jobs are finished, and the guards against changing a question after its answer."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from genfair.config.recipe import Recipe
from genfair.errors import InputError
from genfair.files import file_hash, read_json, write_json, write_text
from genfair.report.results import FORMAT
from genfair.report.study.result import Study
from genfair.workflows.run_folder import flatten
from genfair.workflows.study.plan import Job, Plan
from genfair.workflows.study.sample import Sample
from genfair.workflows.train import essential_settings

Record = dict[str, Any]
"""What stands beside a job's scores: its trials, its choice, its cost and its origin. Or its `error`."""

# These can change a verdict, but not a score.
_INFERENCE = {"cluster", "alpha", "margin", "min_group", "labeler", "uncertain"}
_IGNORED = "# Models and patient text.\n/runs/\n/cache/\n.*.lock\n"


class StudyFolder:
    def __init__(self, path: Path, plan: Plan, sample: Sample) -> None:
        self.path, self.plan, self.sample = path, plan, sample
        self.runs = path / "runs"
        self.results = path if sample.split == "test" else path / sample.split
        self._primary = path / "primary.json"

    @classmethod
    def open(cls, file: Path, path: Path, validation_only: bool) -> Self:
        """Read the study and its examples, and check both against the folder. Nothing is written."""
        plan = Plan(file)
        folder = cls(path, plan, Sample(plan, "validation" if validation_only else "test"))
        folder._check()
        folder.sample.check()
        return folder

    def create(self) -> None:
        if not (self.path / ".gitignore").exists():
            write_text(self.path / ".gitignore", _IGNORED)

    def scores_file(self, job: Job) -> Path:
        return self.results / "scores" / f"{job.name}.csv"

    def record(self, job: Job) -> Record | None:
        """None if the job has neither finished nor failed."""
        path = self._record_file(job)
        if not path.is_file():
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):
            record: Record = read_json(path)
            if record["format"] == FORMAT and (
                "error" in record or record["scores_sha256"] == file_hash(self.scores_file(job))
            ):
                return record
        return None

    def is_altered(self, job: Job) -> bool:
        return self._record_file(job).exists() and self.record(job) is None

    def finished(self, job: Job) -> Record | None:
        record = self.record(job)
        return None if record is None or "error" in record else record

    def write_record(self, job: Job, record: Record) -> None:
        names = {"format": FORMAT, "arm": job.arm.name, "fold": job.fold, "seed": job.seed}
        write_json(self._record_file(job), names | record)

    def forget_failure(self, job: Job) -> None:
        if not self.finished(job):
            self._record_file(job).unlink(missing_ok=True)

    def _check(self) -> None:
        """Raise InputError if the file now asks for something else than what is already scored here."""
        Study.check_folder(self.results)
        for key, was, now in self._primary_changes("primary"):
            raise InputError(
                f"{self.plan.path}: 'primary.{key}' is '{now}', but was '{was}' when {self.path} got its "
                "first test scores. The primary comparison is named beforehand: restore it. Every other "
                "comparison is on the page too."
            )
        for job in self.plan.jobs:
            if (record := self.finished(job)) and (change := self._change(job, record)):
                raise InputError(
                    f"{self.plan.path}: {job.name} is already scored in {self.results}, and {change}. "
                    "Restore that, give the arm a new name, or choose another --out with the same --cache."
                )

    def freeze_primary(self) -> None:
        if self.sample.split == "test" and not self._primary.is_file():
            write_json(self._primary, self._question())

    def doubts(self) -> list[str]:
        """What has changed since test scores were first seen, and could have been chosen to suit them."""
        if self.sample.split != "test":
            return []
        doubts = [
            f"'{key}' is {now}, but was {was} when the first test scores were written."
            for key, was, now in self._primary_changes("settings")
        ]
        scored = {path.parent.name for path in self.results.glob("scores/*/*.csv")}
        if dropped := sorted(scored - self.plan.arms.keys()):
            doubts.append(
                f"Arms that have test scores are no longer in the study ({', '.join(dropped)}), so the "
                "correction for the number of comparisons leaves them out."
            )
        return doubts

    def _record_file(self, job: Job) -> Path:
        return self.scores_file(job).with_suffix(".json")

    def _question(self) -> dict[str, Any]:
        primary, audit = self.plan.settings.primary, self.plan.audit
        groups = dict(zip(self.sample.cohort.groupings, audit.by, strict=True))[primary.attribute]
        return {
            "format": FORMAT,
            "primary": primary.model_dump() | {"attribute": groups},
            "settings": audit.model_dump(include=_INFERENCE) | {"seeds": list(self.plan.seeds)},
        }

    def _primary_changes(self, section: str) -> list[tuple[str, Any, Any]]:
        if not self._primary.is_file():
            return []
        now = self._question()[section]
        try:
            before = read_json(self._primary)[section]
            return [(key, before[key], now[key]) for key in now if before[key] != now[key]]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._primary} is not a record of ours. Choose another --out.") from None

    def _change(self, job: Job, record: Record) -> str | None:
        trials = self.plan.trials(job)
        if len(trials) != len(record["trials"]):
            return "'tune' had other values then"
        for trial, stored in zip(trials, record["trials"], strict=True):
            # Through today's schema, so that a key which is newer than the run reads as its default.
            was = _settings(Recipe.parse(stored["recipe"], str(self._record_file(job))))
            now = _settings(trial)
            for key in was | now:
                if was.get(key) != now.get(key):
                    return f"'{key}' was {was.get(key)}, not {now.get(key)}"
        return None if record["data_hash"] == self.sample.content_hash(job.fold) else "its examples differ"


def _settings(recipe: Recipe) -> dict[str, Any]:
    essential = flatten(essential_settings(recipe) | {"audit": None})
    named = {"model.name": recipe.model.name, "candidates.path": recipe.candidates.path}
    return essential | named | {"objective.by": recipe.group_labels}
