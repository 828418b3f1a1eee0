"""`genfair stress`: does the output change when only the stated sex, the wording or the scanner does?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from genfair.auditing.case_mix import check_strata
from genfair.auditing.cohort import Cohort, require_groups
from genfair.auditing.sources import paths_of
from genfair.config.audit import AuditSettings
from genfair.config.options import StressOptions
from genfair.config.specification import Specification, SpecificationSource, load_specification
from genfair.config.stress import AUDIT_KEYS, StressSettings
from genfair.data.tables import Source
from genfair.errors import InputError, suggest
from genfair.metrics.scorer import Scorer
from genfair.progress import collect_warnings
from genfair.robustness.pairs import Experiment
from genfair.robustness.plan import PriorityPlan, score_names
from genfair.robustness.recorded import recorded
from genfair.robustness.result import Stress
from genfair.robustness.summary import summarise
from genfair.runs.inheritance import inherit


def stress(
    model: str | Path | None,
    data: Source,
    spec: SpecificationSource,
    out: str | Path | None = None,
    **options: Unpack[StressOptions],
) -> Stress:
    """Test a model against each priority of a specification.

        result = genfair.stress("runs/selective", "examples.jsonl", "summarization", by="age:65")
        result.to_frame()

    Input that cannot be used raises InputError. A failed test does not raise: see `result.failed_gates`.

    Args:
        model: a run folder, a model's folder or a hub id. With None, `data` holds the outputs already.
        data: a table of examples, or of outputs for each variant, as a path or a DataFrame.
        spec: a specification's path, a built-in name, or a list of priorities.
        out: the folder for the result. A model's outputs are kept there too, and never predicted again.
        **options: the flags of `genfair stress`, as keywords.
    """
    specification = load_specification(spec)
    plans = [PriorityPlan.of(specification, priority) for priority in specification.priorities]
    given = {key: value for key, value in options.items() if value is not None}
    _check_keywords(set(given), has_model=model is not None)
    own = {key: given.pop(key) for key in StressSettings.model_fields if key in given}
    inputs = paths_of([data, given.get("variants"), specification.path])
    folder = None if out is None else Path(out).expanduser()
    if folder:
        Stress.check_folder(folder, inputs)
    job = _Job(specification, plans, StressSettings.parse(own, "stress"), inputs, folder)
    return job.without_model(data, given) if model is None else job.with_model(str(model), data, given)


def _check_keywords(keys: set[str], *, has_model: bool) -> None:
    known = StressOptions.__optional_keys__
    if unknown := sorted(keys - known):
        raise InputError(f"stress: unknown keyword '{unknown[0]}'. {suggest(unknown[0], sorted(known))}")
    if has_model and (idle := keys & {"original", "prediction"}):
        raise InputError(f"--{min(idle)} is for a table of outputs, given with no model. Leave it out.")
    if not has_model and (idle := keys - {*AUDIT_KEYS, *StressSettings.model_fields}):
        flag = min(idle).replace("_", "-")
        raise InputError(f"--{flag} needs a model. Give MODEL before the table, or leave it out.")


@dataclass(frozen=True)
class _Job:
    specification: Specification
    plans: Sequence[PriorityPlan]
    settings: StressSettings
    inputs: Sequence[Path]
    folder: Path | None

    def without_model(self, data: Source, options: Mapping[str, Any]) -> Stress:
        audit = inherit(options, [], "stress", measured=score_names(self.plans))
        with collect_warnings() as warnings:
            experiment = recorded(data, self.plans, self.settings, audit)
        experiment.warnings.extend(warnings)
        return self._finish(experiment, self._scorer(experiment.cohort, audit))

    def with_model(self, model: str, data: Source, options: Mapping[str, Any]) -> Stress:
        # Imported here, so that a table of outputs and a faulty specification never wait for torch.
        from genfair.distributed.faults import guarded
        from genfair.distributed.ranks import Ranks
        from genfair.models.hub import quiet_transformers
        from genfair.robustness.predicted import Prediction

        with quiet_transformers(), guarded(self.folder or Path()) as signals:
            with collect_warnings() as warnings:
                prediction = Prediction(model, data, self.plans, self.settings, options)
            ranks = Ranks(prediction.target.settings.precision)
            scorer = self._scorer(prediction.cohort, prediction.target.audit)
            experiment = prediction.run(scorer.tools.labeler, self.folder, ranks, signals)
            experiment.warnings.extend(warnings)
            return ranks.on_main(lambda: self._finish(experiment, scorer))

    def _scorer(self, cohort: Cohort, audit: AuditSettings) -> Scorer:
        """Raise InputError now, and not after the predictions, if they could not be scored."""
        require_groups(audit)
        check_strata(cohort.table, audit.adjust)
        scorer = Scorer(
            [plan.priority.metric for plan in self.plans if plan.priority.needs_references], audit
        )
        if scorer.metrics and (references := list(filter(None, cohort.table.text("reference")))):
            scorer.check(references)
        return scorer

    def _finish(self, experiment: Experiment, scorer: Scorer) -> Stress:
        data, pairs = summarise(experiment, self.specification, self.settings, scorer)
        result = Stress(data, self.inputs, pairs)
        if self.folder:
            result.save(self.folder)
        return result
