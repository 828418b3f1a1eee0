from pathlib import Path
from typing import Any

import typer

from genfair.cli.audit_flags import show_result, with_audit_flags
from genfair.progress import is_main_process

_PANEL = "Prediction (default: the model's own)"


def _option(metavar: str, text: str, panel: str = _PANEL) -> Any:
    return typer.Option(None, metavar=metavar, help=text, rich_help_panel=panel)


@with_audit_flags
def evaluate(
    flags: dict[str, Any],
    model: str = typer.Argument(
        help="A run folder, a model's or an adapter's folder, a hub id, or R2Gen's .pth."
    ),
    data: Path = typer.Argument(help="A table of examples: id, source or images, reference and attributes."),
    out: Path = typer.Option(..., metavar="DIR", help="The folder for the predictions and the audit."),
    split: str | None = typer.Option(
        None,
        metavar="NAME",
        help="train, validation, test or all. Default: test, or all if there are no splits.",
    ),
    limit: int | None = typer.Option(None, metavar="N", help="Predict a seeded sample of this many rows."),
    source: str | None = _option("COLUMN", "The column of the model's input.", "Columns"),
    images: str | None = _option("COLUMN", "The column of the images' paths.", "Columns"),
    image_root: str | None = _option("DIR", "Where those paths start. Default: beside DATA.", "Columns"),
    revision: str | None = _option("REF", "A branch, tag or commit on the hub.", "Model"),
    base: str | None = _option(
        "MODEL", "An adapter's base model, if it is not where the adapter says.", "Model"
    ),
    load_in_4bit: bool | None = typer.Option(
        None, help="Hold the weights in 4 bits.", rich_help_panel="Model"
    ),
    annotation: str | None = _option(
        "FILE", "The annotation.json of R2Gen's .pth. Default: beside it.", "Model"
    ),
    r2gen: list[str] | None = _option(
        "KEY=VALUE", "Repeats. A setting of R2Gen's .pth, such as heads=4.", "Model"
    ),
    chat: bool | None = typer.Option(
        None, help="Put the prompt in the model's chat template.", rich_help_panel=_PANEL
    ),
    prompt: str | None = _option(
        "TEXT", "What the model reads, such as 'summarize: {source}'. \\n breaks a line."
    ),
    max_source_tokens: int | None = _option("N", "Longer sources are cut, and counted."),
    beams: int | None = _option("N", "1 decodes greedily."),
    max_tokens: int | None = _option("N", "The longest output."),
    min_tokens: int | None = _option("N", "The shortest output."),
    length_penalty: float | None = _option("X", "Above 0, beam search favours longer outputs."),
    early_stopping: bool | None = typer.Option(
        None, help="End a search once all its beams have finished.", rich_help_panel=_PANEL
    ),
    repetition_penalty: float | None = _option("X", "Above 1, repeated tokens are less likely."),
    no_repeat_ngram: int | None = _option("N", "Forbid repeating N tokens in a row. 0 allows it."),
    precision: str | None = _option("NAME", "fp32 or bf16."),
    batch_size: int | None = _option("N", "Examples decoded at once. Lower it to save memory."),
    gather: bool | None = typer.Option(
        None,
        help="Under ZeRO-3, hold the whole model on each rank. Default: if it fits.",
        rich_help_panel=_PANEL,
    ),
) -> None:
    """Predict with a model, then audit its predictions. Run again, it resumes.

    Example: genfair evaluate runs/selective data/openi/examples.jsonl --by age:65 --out evaluation
    """
    from genfair.config.loading import parse_overrides
    from genfair.workflows.evaluate import evaluate

    options: dict[str, Any] = {
        "split": split,
        "limit": limit,
        "source": source,
        "images": images,
        "image_root": image_root,
        "revision": revision,
        "base": base,
        "load_in_4bit": load_in_4bit,
        "annotation": annotation,
        "r2gen": parse_overrides(r2gen) if r2gen else None,
        "chat": chat,
        "prompt": prompt and prompt.replace("\\n", "\n"),
        "max_source_tokens": max_source_tokens,
        "beams": beams,
        "max_tokens": max_tokens,
        "min_tokens": min_tokens,
        "length_penalty": length_penalty,
        "early_stopping": early_stopping,
        "repetition_penalty": repetition_penalty,
        "no_repeat_ngram": no_repeat_ngram,
        "precision": precision,
        "batch_size": batch_size,
        "gather": gather,
    }
    given = flags | {name: value for name, value in options.items() if value is not None}
    result = evaluate(model, data, out, **given)
    if is_main_process():
        show_result(result, out)
