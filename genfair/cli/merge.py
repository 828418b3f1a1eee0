"""`genfair merge`."""

from pathlib import Path

import typer


def merge(
    adapter: str = typer.Argument(help="A run folder, an adapter's folder or its hub id."),
    out: Path = typer.Option(..., metavar="DIR", help="A new folder for the whole model."),
    revision: str | None = typer.Option(None, metavar="REF", help="A branch, tag or commit on the hub."),
    base: str | None = typer.Option(
        None, metavar="MODEL", help="The base model, if it is not where the adapter says."
    ),
    precision: str | None = typer.Option(
        None, metavar="NAME", help="fp32 or bf16. Default: that of its training, or else fp32."
    ),
) -> None:
    """Add an adapter into its base model, so that it loads without peft, and check the result.

    Example: genfair merge runs/llama --out models/llama-merged
    """
    from genfair.inference.merge import merge

    merge(adapter, out.expanduser(), revision, base, precision)
    typer.echo(f"Wrote the merged model to {out}.")
