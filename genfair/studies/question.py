"""primary.json: what a study asked when it got its first test scores, and how it has changed since."""

from pathlib import Path
from typing import Any

from genfair.errors import InputError
from genfair.files import content_hash, read_json, write_json
from genfair.metrics import clinical
from genfair.report.wording import join
from genfair.runs.result import FORMAT
from genfair.studies.plan import StudyPlan
from genfair.studies.sample import Sample

# The keys of `audit` that can change a verdict without any training.
_INFERENCE = {
    *("cluster", "adjust", "alpha", "margin", "min_group", "resamples", "seed"),
    *("lower_is_better", "labeler", "uncertain", "bertscore_model"),
}
_THEN = "when the first test scores were written"


class Question:
    def __init__(self, path: Path, plan: StudyPlan, sample: Sample) -> None:
        self._path, self._plan, self._sample = path, plan, sample

    def freeze(self) -> None:
        if self._sample.split == "test" and not self._path.is_file():
            write_json(self._path, self._now())

    def check(self) -> None:
        for key, was, now in self._changes("primary"):
            raise InputError(
                f"{self._plan.path}: 'primary.{key}' is '{now}', but was '{was}' when {self._path.parent} "
                "got its first test scores. The primary comparison is named beforehand: restore it. Every "
                "other comparison is on the page too."
            )

    def warnings(self) -> list[str]:
        warnings = [
            f"'{key}' is {now}, but was {was} {_THEN}." for key, was, now in self._changes("settings")
        ]
        for key, was, now in self._changes("tested"):
            if dropped := [each for each in was if each not in now]:
                warnings.append(
                    f"'{key}' had {join(dropped)} {_THEN}. The correction for the number of comparisons now "
                    "leaves that out."
                )
        if self._changes("hashes"):
            warnings.append(f"The groups of the primary comparison had other members {_THEN}.")
        return warnings

    def _now(self) -> dict[str, Any]:
        primary, audit, cohort = self._plan.settings.primary, self._plan.audit, self._sample.cohort
        groups = dict(zip(cohort.groupings, audit.by, strict=True))[primary.attribute]
        settings = audit.model_dump(mode="json", include=_INFERENCE) | {"seeds": list(self._plan.seeds)}
        metric = self._sample.metrics[primary.metric]
        if metric.source:
            settings["metric_code"] = self._sample.identities[primary.metric]
        if metric.family == clinical.FAMILY:
            settings["labeler_version"] = self._sample.tools["labeler"]["version"]
        return {
            "format": FORMAT,
            "primary": primary.model_dump() | {"attribute": groups},
            "settings": settings,
            "tested": {"by": audit.by, "metric": audit.all_metrics},
            "hashes": {"groups": content_hash(cohort.labels(primary.attribute))},
        }

    def _changes(self, section: str) -> list[tuple[str, Any, Any]]:
        if not self._path.is_file():
            return []
        now = self._now()[section]
        try:
            saved = read_json(self._path)
            # A record need not have every key of today's, but for those of the primary comparison.
            before = saved[section] if section == "primary" else now | saved.get(section, {})
            return [(key, before[key], now[key]) for key in now if before[key] != now[key]]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{self._path} is not a record of ours. Choose another --out.") from None
