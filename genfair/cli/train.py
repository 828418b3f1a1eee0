from pathlib import Path
from typing import TYPE_CHECKING

import typer

from genfair.cli.flags import show_result
from genfair.errors import InputError
from genfair.progress import is_main_process

if TYPE_CHECKING:
    from genfair.config.recipe import Recipe
    from genfair.finetuning.dry_run import DryRun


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
        False,
        "--dry-run",
        help="Check the recipe and data, and size the run. Loads no weights, writes nothing.",
    ),
) -> None:
    """Fine-tune a model as a recipe says, and audit it. Rerun it to resume.

    Example: genfair train openi/t5-small objective.gamma=0.75 --out runs/selective
    """
    from genfair.config.loading import load_recipe, parse_overrides

    # Read before torch is imported, so that a mistake in it shows at once.
    settings = load_recipe(recipe, parse_overrides(overrides or []))
    if dry_run:
        _show_dry_run(settings)
        return
    if out is None:
        raise InputError("A run needs a folder. Add --out DIR, or --dry-run to check the recipe alone.")

    from genfair.finetuning.train import train

    show_result(train(settings.model_dump(), out, cache=cache), out)


def _show_dry_run(recipe: "Recipe") -> None:
    from genfair.finetuning.dry_run import DryRun

    run, training = DryRun.of(recipe), recipe.training
    lines = [f"Model: {recipe.model.name}, in the {run.form} form"]
    lines += [f"Prompt: {run.prompt!r}"] if run.prompt else []
    lines += [
        "Parameters: {total:,}, of which {trainable:,} are trained".format(**run.parameters),
        "Steps: {warmup:,} to warm up and {train:,} to train".format(**run.steps)
        + f", in batches of {training.batch_size}",
        "",
    ]
    labels = dict.fromkeys(label for counts in run.counts.values() for label in counts)
    width = max(map(len, labels))
    lines.append(" " * width + "".join(f"{split:>12}" for split in run.counts))
    for label in sorted(labels, key=lambda label: label.endswith(" cut")):
        lines.append(label.ljust(width) + "".join(f"{own.get(label, 0):>12,}" for own in run.counts.values()))
    if is_main_process():
        typer.echo("\n".join([*lines, "", *_memory_lines(run, training.precision)]))


def _memory_lines(run: "DryRun", precision: str) -> list[str]:
    if run.memory is None:
        return ["Estimated memory: unknown, since this architecture cannot run without its weights."]
    parts = {
        "weights": run.memory.weights,
        "optimizer": run.memory.optimizer,
        "libraries, and the allocator's slack": run.runtime + run.memory.slack,
        "and either a training pass (training.micro_batch_size)": run.memory.training,
        "or decoding (generation.batch_size)": run.memory.decoding,
    }
    peak = (run.memory.peak + run.runtime) / 1e9
    return [
        f"Estimated memory: {peak:.1f} GB a device ({run.device}, {precision})",
        *(f"{size / 1e9:8.1f} GB  {name}" for name, size in parts.items()),
    ]
