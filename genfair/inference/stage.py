"""The last stages of both `train` and `evaluate`: the predictions, and their audit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genfair.auditing.audit import check_auditable, run_audit
from genfair.auditing.results import Audit
from genfair.auditing.sources import Request
from genfair.config.audit import AuditSettings
from genfair.data.finish_reasons import FINISH_REASON, Completion
from genfair.data.images import IMAGE_HASHES
from genfair.data.predictions import load_predictions
from genfair.data.tables import Table, write_table
from genfair.errors import InputError
from genfair.runs.processes import Processes
from genfair.runs.run_folder import PREDICTIONS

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


def write_predictions(examples: Table, outputs: Sequence[Completion], file: Path) -> None:
    columns = output_columns(outputs)
    stale = filter(None, map(examples.find, ("source", "images", IMAGE_HASHES, *columns)))
    write_table(examples.with_columns(columns, drop=list(stale)).frame, file)


def output_columns(outputs: Sequence[Completion]) -> dict[str, list[Any]]:
    return {
        "prediction": [output.text for output in outputs],
        FINISH_REASON: [output.finish_reason for output in outputs],
    }


def audit_predictions(
    out: Path, ranks: Processes, settings: AuditSettings, warnings: Sequence[str] = ()
) -> Audit:
    def save() -> Audit:
        # The predictions have their references under the usual name, whatever the examples had.
        request = Request(settings.model_copy(update={"reference": None}), settings.examples, warnings)
        result = run_audit([out / PREDICTIONS], request)
        result.save(out)
        return result

    return ranks.on_main(save)
