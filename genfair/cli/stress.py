"""`genfair stress`."""

from pathlib import Path
from typing import Any

import typer

from genfair.cli.flags import MODEL_HELP, show_result, with_flags
from genfair.config.options import StressOptions


@with_flags(StressOptions)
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

    show_result(run(model if data else None, data or model, spec, out, **flags), out)
