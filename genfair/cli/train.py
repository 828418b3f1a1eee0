"""`genfair train`."""

from pathlib import Path

import typer

from genfair.cli.flags import show_result
from genfair.errors import InputError
from genfair.progress import is_main_process


def train(
    recipe: str = typer.Argument(help="A YAML file, or a built-in name such as openi/t5-small."),
    overrides: list[str] | None = typer.Argument(
        None, metavar="[KEY=VALUE]...", help="Values that replace the recipe's.", show_default=False
    ),
    out: Path | None = typer.Option(None, metavar="DIR", help="The run folder. A dry run needs none."),
    cache: Path | None = typer.Option(
        None, metavar="PATH", help="A folder through which runs share the stages that they have in common."
    ),
    dry_run: bool = typer.Option(
        False, "--dry-run", help="Check the recipe and data, and size the run. It writes nothing."
    ),
) -> None:
    """Fine-tune a model as a recipe says, and audit it. Rerun it to resume.

    Example: genfair train openi/t5-small objective.gamma=0.75 --out runs/selective
    """
    from genfair.config.loading import load_recipe, parse_overrides

    # Read before torch is imported, so that a mistake in it shows at once.
    settings = load_recipe(recipe, parse_overrides(overrides or []))
    if dry_run:
        from genfair.finetuning.dry_run import dry_run as describe

        account = describe(settings)
        if is_main_process():
            typer.echo(account)
        return
    if out is None:
        raise InputError("A run needs a folder. Add --out DIR, or --dry-run to check the recipe alone.")

    from genfair.finetuning.train import train

    show_result(train(settings.model_dump(), out, cache=cache), out)
