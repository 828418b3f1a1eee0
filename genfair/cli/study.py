"""`genfair study`."""

from pathlib import Path

import typer

from genfair.cli.flags import show_result
from genfair.errors import InputError
from genfair.progress import is_main_process


def study(
    file: Path = typer.Argument(metavar="STUDY", help="The study's YAML file."),
    out: Path | None = typer.Option(None, metavar="DIR", help="The study's folder. A dry run needs none."),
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
    dry_run: bool = typer.Option(
        False, "--dry-run", help="Check every arm, and estimate the time from a few steps. Keeps nothing."
    ),
    estimate: bool = typer.Option(True, help="Before a new study on one device, estimate its time."),
) -> None:
    """Train several methods over seeds and folds, and compare them. Rerun it to resume.

    Example: genfair study eval/studies/paper-pubmed.yaml --out runs/pubmed
    """
    from genfair.config.study import StudySettings

    # Read before torch is imported, so that a mistake in it shows at once.
    StudySettings.read(file.expanduser())
    if dry_run:
        from genfair.studies.dry_run import dry_run as describe

        typer.echo(describe(file.expanduser(), out and out.expanduser(), validation_only, shard))
        return
    if out is None:
        raise InputError("A study needs a folder. Add --out DIR, or --dry-run to estimate its time.")

    from genfair.studies.study import study as run

    result = run(
        file,
        out,
        cache=cache,
        validation_only=validation_only,
        shard=shard,
        report_only=report_only,
        estimate=estimate,
    )
    show_result(result, out / "validation" if validation_only else out)
    if result.failed_runs and is_main_process():
        raise typer.Exit(1)
