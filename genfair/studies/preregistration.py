"""primary.json: what a study asked when it got its first test scores, and how it has changed since."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from genfair.errors import InputError, suggest
from genfair.files import content_hash, read_json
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


def preregistration(plan: StudyPlan, sample: Sample) -> dict[str, Any]:
    """The content of primary.json, if it were written now."""
    primary, audit, cohort = plan.settings.primary, plan.audit, sample.cohort
    specs = dict(zip(cohort.groupings, audit.by, strict=True))
    if primary.attribute not in specs:
        raise InputError(
            f"{plan.path}: 'primary.attribute' is '{primary.attribute}', which 'audit.by' does not name. "
            f"{suggest(primary.attribute, specs)}"
        )
    settings = audit.model_dump(mode="json", include=_INFERENCE) | {"seeds": list(plan.seeds)}
    if sample.metrics[primary.metric].source:
        settings["metric_code"] = sample.identities[primary.metric]
    if sample.metrics[primary.metric].family == clinical.FAMILY:
        settings["labeler_version"] = sample.provenance["labeler"]["version"]
    return {
        "format": FORMAT,
        "primary": primary.model_dump() | {"attribute": specs[primary.attribute]},
        "settings": settings,
        "tested": {"by": audit.by, "metric": audit.all_metrics},
        "hashes": {"groups": content_hash(cohort.labels(primary.attribute))},
    }


def deviations(path: Path, plan: StudyPlan, sample: Sample) -> Iterator[str]:
    """A warning for each change since `path` was written. Another primary comparison raises InputError."""
    current = preregistration(plan, sample)
    try:
        saved = read_json(path) if path.is_file() else current
        # A record need not have every key of today's, but for those of the primary comparison.
        before = {part: current[part] | saved.get(part, {}) for part in ("settings", "tested", "hashes")}
        before["primary"] = {key: saved["primary"][key] for key in current["primary"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a record of ours. Choose another --out.") from None
    for key, now in current["primary"].items():
        if (was := before["primary"][key]) != now:
            raise InputError(
                f"{plan.path}: 'primary.{key}' is '{now}', but was '{was}' when {path.parent} got its first "
                "test scores. The primary comparison is named beforehand: restore it. Every other comparison "
                "is on the page too."
            )
    for key, now in current["settings"].items():
        if (was := before["settings"][key]) != now:
            yield f"'{key}' is {now}, but was {was} {_THEN}."
    for key, now in current["tested"].items():
        if dropped := join(each for each in before["tested"][key] if each not in now):
            yield f"'{key}' had {dropped} {_THEN}. The correction for multiple tests now leaves that out."
    if before["hashes"]["groups"] != current["hashes"]["groups"]:
        yield f"The groups of the primary comparison had other members {_THEN}."
