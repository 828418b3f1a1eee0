"""A study's folder: which jobs are finished, and the guards against changing a question after its answer."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from genfair.config.recipe import Recipe
from genfair.errors import InputError, suggest
from genfair.files import file_hash, read_json, write_json, write_text
from genfair.progress import log
from genfair.report.results import FORMAT
from genfair.report.study.result import Study
from genfair.workflows.run_folder import flatten
from genfair.workflows.study.examples import Examples
from genfair.workflows.study.plan import Job, Plan
from genfair.workflows.study.sample import Sample
from genfair.workflows.train import essential_settings

Record = dict[str, Any]
"""What stands beside a job's scores: its trials, its choice, its cost and its origin. Or its `error`."""

# These can change a verdict, but not a score.
_INFERENCE = {"cluster", "alpha", "margin", "min_group", "labeler", "uncertain"}
_IGNORED = "# Models and patient text.\n/runs/\n/cache/\n.*.lock\n"


class StudyFolder:
    def __init__(self, path: Path, plan: Plan, split: str, *, report_only: bool = False) -> None:
        """Read the study's examples, and check them and the plan against the folder. Nothing is written."""
        self.path, self.plan, self._report_only = path, plan, report_only
        self.runs = path / "runs"
        self.results = path if split == "test" else path / split
        self._primary = path / "primary.json"
        # No arm's name starts so.
        self._sample_file = self.results / "scores/_sample.json"
        self.has_examples = plan.data_path.exists() or not (report_only and self._sample_file.is_file())
        if self.has_examples:
            self.examples = Examples.read(plan, split)
            self.sample = self.examples.sample
        else:
            log.info("%s is not here, so the report is made from the scores alone.", plan.data_path)
            self.sample = Sample.load(self._sample_file, plan, split)
        self._check()

    def create(self) -> None:
        if not (self.path / ".gitignore").exists():
            write_text(self.path / ".gitignore", _IGNORED)

    def save_sample(self) -> None:
        self.sample.save(self._sample_file, self.plan)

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

    def missing_metrics(self, record: Record) -> list[str]:
        wanted, stored = self.sample.instruments(self.plan.audit.all_metrics), record["metrics"].items()
        return [metric for metric, tool in wanted.items() if (metric, tool) not in stored]

    def predictions(self, record: Record) -> Path:
        return self.path / str(record["origin"]["file"])

    def needs_model(self, job: Job) -> bool:
        """False once the job has its scores, or the predictions from which a new metric can be had."""
        record = self.finished(job)
        return record is None or bool(self.missing_metrics(record) and not self._can_score(record))

    def write_record(self, job: Job, record: Record) -> None:
        names = {"format": FORMAT, "arm": job.arm.name, "fold": job.fold, "seed": job.seed}
        write_json(self._record_file(job), names | record)

    def forget_failure(self, job: Job) -> None:
        if not self.finished(job):
            self._record_file(job).unlink(missing_ok=True)

    def _check(self) -> None:
        """Raise InputError if the file now asks for something else than what is already scored here."""
        Study.check_folder(self.results)
        if (name := self.plan.settings.primary.attribute) not in self.sample.cohort.groupings:
            raise InputError(
                f"{self.plan.path}: 'primary.attribute' is '{name}', which 'audit.by' does not name. "
                f"{suggest(name, self.sample.cohort.groupings)}"
            )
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
            if record and self._report_only and self.needs_model(job):
                raise InputError(
                    f"{self.plan.path}: {job.name} is not yet scored on {self.missing_metrics(record)[0]}. "
                    f"That needs the examples, and {self.predictions(record)} as it was written. "
                    "Restore them, or run without --report-only to predict again."
                )

    def _can_score(self, record: Record) -> bool:
        path = self.predictions(record)
        return self.has_examples and path.is_file() and file_hash(path) == record["origin"]["sha256"]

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
            was = self._settings(Recipe.parse(stored["recipe"], str(self._record_file(job))))
            now = self._settings(trial)
            for key in was | now:
                if was.get(key) != now.get(key):
                    return f"'{key}' was {was.get(key)}, not {now.get(key)}"
        return None if record["data_hash"] == self.sample.data_hashes[job.fold] else "its examples differ"

    def _settings(self, recipe: Recipe) -> dict[str, Any]:
        essential = flatten(essential_settings(recipe) | {"audit": None})
        # A report reads neither, and may be made where they have other paths.
        named = {"model.name": recipe.model.name, "candidates.path": recipe.candidates.path}
        return essential | ({} if self._report_only else named) | {"objective.by": recipe.group_labels}
