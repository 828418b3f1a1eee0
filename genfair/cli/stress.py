"""`genfair stress`."""

from pathlib import Path
from typing import Any

import typer

from genfair.cli.audit_flags import FLAGS, Flag, show_result, with_flags
from genfair.cli.model_flags import MODEL_FLAGS, MODEL_HELP, as_keywords
from genfair.progress import is_main_process

_METRICS = ("labeler", "labeler_weights", "uncertain", "bertscore_model")
STRESS_FLAGS = {
    "Variants": {
        "seed": Flag(int, "N", "The seed of the perturbations. Default: 0."),
        "variants": Flag(str, "FILE", "Your own variants for the model: id, variant, and source or images."),
        "variant": Flag(str, "COLUMN", "The column that names each row's variant. Default: variant."),
        "original": Flag(str, "NAME", "With no model, the variant that is the original. Default: original."),
    },
    "Groups": FLAGS["Groups"],
    "Metrics": {name: FLAGS["Metrics"][name] for name in _METRICS},
    "Columns": {
        "id": Flag(str, "COLUMN", "The column of case ids. With no model it may be several, as A+B."),
        "prediction": Flag(str, "COLUMN", "With no model, the column of generated text."),
        "reference": FLAGS["Columns"]["reference"],
    },
    "Result": {
        "fail_on": Flag(str, "inconclusive", "Exit with status 1 on an inconclusive test too."),
        "keep_texts": Flag(bool, None, "Put each pair's sources and outputs in pairs.csv: patient text."),
    },
}


@with_flags(STRESS_FLAGS | MODEL_FLAGS)
def stress(
    flags: dict[str, Any],
    model: str = typer.Argument(help=f"{MODEL_HELP} Or, alone, a table of outputs made for each variant."),
    data: Path | None = typer.Argument(
        None, help="A table of examples: id, source or images, and attributes."
    ),
    spec: str = typer.Option(
        ..., "--spec", metavar="SPEC", help="A specification's file, or summarization or report_generation."
    ),
    out: Path = typer.Option(..., metavar="DIR", help="The folder for stress.json and report.html."),
) -> None:
    """Test whether outputs change when only the stated sex, the wording or the scanner does.

    Example: genfair stress runs/selective data/openi/examples.jsonl --spec summarization --out stress
    """
    from genfair.robustness.stress import stress as run

    result = run(model if data else None, data or model, spec, out, **as_keywords(flags))
    if is_main_process():
        show_result(result, out)
