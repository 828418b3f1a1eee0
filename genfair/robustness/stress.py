"""`genfair stress`: does the output change when only the stated sex, the wording or the scanner does?"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from genfair.auditing.cohort import Cohort, require_groups
from genfair.auditing.scoring import DERIVED_STRATA, column_levels
from genfair.auditing.warnings import logged_warnings
from genfair.config.audit import AuditSettings
from genfair.config.specification import Specification, SpecificationSource, load_specification
from genfair.config.stress import AUDIT_KEYS, StressOptions, StressSettings
from genfair.data.tables import Source
from genfair.errors import InputError, suggest
from genfair.metrics.bertscore import DEFAULT_MODEL, bert_scores
from genfair.metrics.chexpert import Labeler, load_labeler
from genfair.robustness.pairs import Experiment
from genfair.robustness.plan import StressTest
from genfair.robustness.recorded import recorded
from genfair.robustness.result import Stress
from genfair.robustness.summary import summarise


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
    plans = [StressTest.of(specification, priority) for priority in specification.priorities]
    given = {key: value for key, value in options.items() if value is not None}
    _check_keywords(set(given), has_model=model is not None)
    own = {key: given.pop(key) for key in StressSettings.model_fields if key in given}
    sources = (data, given.get("variants"), specification.path)
    inputs = [Path(source).expanduser() for source in sources if isinstance(source, str | os.PathLike)]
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
    plans: Sequence[StressTest]
    settings: StressSettings
    inputs: Sequence[Path]
    folder: Path | None

    def without_model(self, data: Source, options: Mapping[str, Any]) -> Stress:
        audit = AuditSettings.parse(options, "stress")
        with logged_warnings(audit) as logged:
            experiment = recorded(data, self.plans, self.settings, audit)
        experiment.warnings.extend(logged)
        return self._finish(experiment, audit, self._check(experiment.cohort, audit))

    def with_model(self, model: str, data: Source, options: Mapping[str, Any]) -> Stress:
        # Imported here, so that a table of outputs and a faulty specification never wait for torch.
        from genfair.distributed.faults import guarded
        from genfair.distributed.ranks import Ranks
        from genfair.models.hub import quiet_transformers
        from genfair.robustness.predicted import Prediction

        with quiet_transformers(), guarded(self.folder or Path()) as signals:
            with logged_warnings(AuditSettings()) as logged:
                prediction = Prediction(model, data, self.plans, self.settings, options)
            audit, ranks = prediction.subject.audit, Ranks(prediction.subject.settings.precision)
            labeler = self._check(prediction.cohort, audit)
            experiment = prediction.run(labeler, self.folder, ranks, signals)
            experiment.warnings.extend(logged)
            return ranks.on_main(lambda: self._finish(experiment, audit, labeler))

    def _check(self, cohort: Cohort, audit: AuditSettings) -> Labeler:
        """Raise InputError now, and not after the predictions, if they could not be scored."""
        require_groups(audit)
        for name in audit.adjust:
            if name not in DERIVED_STRATA:
                column_levels(cohort.table, name)
        if any(plan.priority.metric == "bertscore" for plan in self.plans):
            bert_scores(["trial"], ["trial"], audit.bertscore_model or DEFAULT_MODEL)
        return load_labeler(audit.labeler, audit.labeler_weights)

    def _finish(self, experiment: Experiment, audit: AuditSettings, labeler: Labeler) -> Stress:
        data, pairs = summarise(experiment, self.specification, self.settings, audit, labeler)
        result = Stress(data, self.inputs, pairs)
        if self.folder:
            result.save(self.folder)
        return result
