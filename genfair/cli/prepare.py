from pathlib import Path
from typing import Any

import typer


def prepare(
    dataset: str = typer.Argument(help="The data set: openi."),
    sources: list[Path] | None = typer.Argument(
        None, help="Its files, or a folder that holds them. Without any, they are fetched."
    ),
    out: Path = typer.Option(..., help="The folder for examples.jsonl and prepare.json."),
    seed: int = typer.Option(0, help="Decides the splits."),
) -> None:
    """Make a table of examples from a public data set, with splits that share no patient and no source.

    Example: genfair prepare openi --out data/openi
    """
    from genfair.workflows import prepare as workflow

    summary = workflow.prepare(dataset, sources or [], out, seed)
    typer.echo(f"Wrote {summary['rows']:,} examples to {out / workflow.EXAMPLES}.")
    for reason, count in summary["dropped"].items():
        typer.echo(f"Dropped {count:,} with {reason}.")
    typer.echo(f"\n{_sizes(summary)}\n\n{summary['credit']}")


def _sizes(summary: dict[str, Any]) -> str:
    rows = {"all": summary["splits"]}
    for attribute, groups in summary["groups"].items():
        rows |= {f"{attribute}: {label}": sizes for label, sizes in groups.items()}
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{split:>12}" for split in summary["splits"])]
    lines += [
        name.ljust(width) + "".join(f"{size:>12,}" for size in sizes.values()) for name, sizes in rows.items()
    ]
    return "\n".join(lines)
