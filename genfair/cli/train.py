from pathlib import Path

import typer

from genfair.cli.audit_flags import show_result
from genfair.progress import is_main_process


def train(
    recipe: str = typer.Argument(help="A YAML file, or a built-in name such as openi/t5-small."),
    overrides: list[str] | None = typer.Argument(
        None, metavar="[KEY=VALUE]...", help="Values that replace the recipe's.", show_default=False
    ),
    out: Path = typer.Option(..., metavar="DIR", help="The run folder."),
    cache: Path | None = typer.Option(
        None, metavar="PATH", help="A folder through which runs share the stages that they have in common."
    ),
) -> None:
    """Fine-tune a model as a recipe says, and audit it. Run again, it resumes.

    Example: genfair train openi/t5-small objective.gamma=0.75 --out runs/selective
    """
    from genfair.config.loading import load_recipe, parse_overrides

    # Read before torch is imported, so that a mistake in it shows at once.
    settings = load_recipe(recipe, parse_overrides(overrides or []))

    from genfair.workflows.train import train

    result = train(settings.model_dump(), out, cache=cache)
    if is_main_process():
        show_result(result, out)
