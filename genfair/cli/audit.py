"""`genfair audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from genfair.cli.flags import show_result, with_flags
from genfair.config.options import AuditOptions


@with_flags(AuditOptions)
def audit(
    predictions: Annotated[
        list[Path], typer.Argument(help="Prediction files or run folders. Several are pooled.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write audit.json, scores.csv and report.html."),
    ] = None,
    *,
    flags: dict[str, Any],
) -> None:
    """Test whether a model's outputs serve some patient groups worse than others.

    Example: genfair audit predictions.csv --by sex --by age:40,65 --out audit
    """
    from genfair.auditing.audit import audit as run
    from genfair.auditing.results import Audit

    if out is not None:
        Audit.check_folder(out, inputs=[*predictions, flags.get("examples"), flags.get("reference")])
    result = run(predictions, **flags)
    if out is not None:
        result.save(out)
    show_result(result, out)
