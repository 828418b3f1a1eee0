"""`genfair label`."""

from pathlib import Path

import typer


def label(
    table: Path = typer.Argument(help="A table with a chest X-ray report in each row."),
    column: str = typer.Option(..., metavar="NAME", help="The column that holds the reports."),
    out: Path = typer.Option(..., metavar="FILE", help="The table to write. Its suffix sets the format."),
    labeler: str = typer.Option(
        "rules", metavar="NAME", help="rules, chexbert, or your own as FILE.py:NAME."
    ),
    labeler_weights: str | None = typer.Option(
        None, metavar="FILE", help="A local chexbert.pth, in place of the download."
    ),
    prefix: str = typer.Option("", metavar="TEXT", help="Put before each new column's name."),
    overwrite: bool = typer.Option(False, "--overwrite", help="Replace the output file if it exists."),
) -> None:
    """Add CheXpert's 14 observations to a table: 1.0 positive, 0.0 negative, -1.0 uncertain, or blank.

    Example: genfair label reports.csv --column findings --out labelled.csv
    """
    from genfair.preparation import label as workflow

    labelled = workflow.label(
        table,
        column,
        out,
        labeler=labeler,
        labeler_weights=labeler_weights,
        prefix=prefix,
        overwrite=overwrite,
    )
    used = "{name}, version {version}".format(**labelled.attrs["labeler"])
    typer.echo(f"Wrote {len(labelled):,} rows to {out}. Labeler: {used}.\n")
    typer.echo(workflow.count_labels(labelled).to_string())
