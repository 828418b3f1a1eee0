"""`genfair evaluate`."""

from pathlib import Path
from typing import Any

import typer

from genfair.cli.audit_flags import FLAGS, show_result, with_flags
from genfair.cli.model_flags import MODEL_FLAGS, MODEL_HELP, as_keywords
from genfair.progress import is_main_process


@with_flags(MODEL_FLAGS | FLAGS)
def evaluate(
    flags: dict[str, Any],
    model: str = typer.Argument(help=MODEL_HELP),
    data: Path = typer.Argument(help="A table of examples: id, source or images, reference and attributes."),
    out: Path = typer.Option(..., metavar="DIR", help="The folder for the predictions and the audit."),
) -> None:
    """Predict with a model, then audit its predictions. Run again, it resumes.

    Example: genfair evaluate runs/selective data/openi/examples.jsonl --by age:65 --out evaluation
    """
    from genfair.inference.evaluate import evaluate

    result = evaluate(model, data, out, **as_keywords(flags))
    if is_main_process():
        show_result(result, out)
