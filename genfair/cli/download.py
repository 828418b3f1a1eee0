"""`genfair download`."""

import typer


def download(
    recipe: str = typer.Argument(help="A YAML file, or a built-in name such as openi/t5-small."),
    overrides: list[str] | None = typer.Argument(
        None, metavar="[KEY=VALUE]...", help="Values that replace the recipe's.", show_default=False
    ),
) -> None:
    """Fetch the models that a recipe needs, so that its run needs no network. The data need not be there.

    Example: genfair download openi/t5-small
    """
    from genfair.config.loading import load_recipe, parse_overrides

    settings = load_recipe(recipe, parse_overrides(overrides or []))

    from huggingface_hub.constants import HF_HUB_CACHE

    from genfair.finetuning.download import download

    download(settings)
    typer.echo(f"All that {recipe} needs is in {HF_HUB_CACHE}. Run it with that cache and HF_HUB_OFFLINE=1.")
