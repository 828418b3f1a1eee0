"""`genfair evaluate`."""

from pathlib import Path
from typing import Any

import typer

from genfair.cli.flags import MODEL_HELP, show_result, with_flags
from genfair.config.options import EvaluateOptions


@with_flags(EvaluateOptions)
def evaluate(
    flags: dict[str, Any],
    model: str = typer.Argument(help=MODEL_HELP),
    data: Path = typer.Argument(help="A table of examples: id, source or images, reference and attributes."),
    out: Path = typer.Option(..., metavar="DIR", help="The folder for the predictions and the audit."),
) -> None:
    """Predict with a model, then audit its predictions. Rerun it to resume.

    Example: genfair evaluate runs/selective data/openi/examples.jsonl --by age:65 --out evaluation
    """
    from genfair.inference.evaluate import evaluate

    show_result(evaluate(model, data, out, **flags), out)
