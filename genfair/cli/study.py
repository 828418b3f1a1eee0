"""`genfair study`."""

from pathlib import Path

import typer

from genfair.progress import is_main_process


def study(
    file: Path = typer.Argument(metavar="STUDY", help="The study's YAML file."),
    out: Path = typer.Option(metavar="DIR", help="The study's folder."),
    cache: Path | None = typer.Option(
        None, metavar="PATH", help="Where runs share their stages. By default, cache/ in the study's folder."
    ),
    validation_only: bool = typer.Option(
        False, "--validation-only", help="Compare on the validation split, and predict no test row."
    ),
    shard: str | None = typer.Option(
        None, metavar="I/N", help="Run only share I of N, from 0. By default, this task of a Slurm array."
    ),
    report_only: bool = typer.Option(
        False, "--report-only", help="Train nothing, and report on the runs that have finished."
    ),
) -> None:
    """Train several methods over seeds and folds, and compare them. Run again, it resumes.

    Example: genfair study eval/studies/paper/pubmed-bart-large.yaml --out studies/pubmed
    """
    from genfair.report.results import Comparison
    from genfair.workflows.study import study as run

    result = run(
        file, out, cache=cache, validation_only=validation_only, shard=shard, report_only=report_only
    )
    if result and is_main_process():
        Comparison(result).show()
