"""The flags that `audit`, `compare` and `evaluate` share, and how their results are printed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

if TYPE_CHECKING:
    from genfair.auditing.results import Result


class Flag(NamedTuple):
    kind: Any
    metavar: str | None
    help: str
    has_opposite: bool = False


Panels = Mapping[str, Mapping[str, Flag]]


# Defaults live in AuditSettings, which is too slow to import for --help. A test keeps these texts true.
FLAGS = {
    "Groups": {
        "by": Flag(
            list[str],
            "SPEC",
            "A column (sex), bands (age:40,65) or an intersection (sex+age:65). Repeats.",
        ),
        "cluster": Flag(
            str, "COLUMN", "The unit to resample. Default: patient_id or subject_id, else each row."
        ),
        "adjust": Flag(
            list[str],
            "COLUMN",
            "Also give gaps at an equal case mix of a column, of 'findings' or of 'length'. Repeats.",
        ),
        "min_group": Flag(int, "N", "Groups of fewer patients are shown, but not tested. Default: 20."),
    },
    "Metrics": {
        "metric": Flag(
            list[str],
            "NAME",
            "rouge1, rouge2, rougeL, chexpert_precision, chexpert_recall, chexpert_f1 (these six by "
            "default), rougeLsum or bertscore. Repeats.",
        ),
        "score": Flag(
            list[str],
            "COLUMN",
            "A number computed elsewhere, higher being better. No text metric runs unless named. Repeats.",
        ),
        "labeler": Flag(str, "NAME", "rules or chexbert. Default: rules."),
        "labeler_weights": Flag(str, "FILE", "A local chexbert.pth, in place of the download."),
        "uncertain": Flag(str, "AS", "Count uncertain findings as positive or negative. Default: positive."),
        "bertscore_model": Flag(
            str, "MODEL", "A folder or hub id for BERTScore, and optionally its layer: FOLDER:LAYER."
        ),
    },
    "Columns": {
        "prediction": Flag(str, "COLUMN", "The column of generated text."),
        "reference": Flag(str, "COLUMN", "The column of reference text."),
        "id": Flag(str, "COLUMN", "The column of example ids."),
        "examples": Flag(str, "FILE", "Take references and attributes from this table, by id or by line."),
    },
    "Statistics": {
        "margin": Flag(float, "GAP", "The largest gap that does not matter. Default: 0.02."),
        "alpha": Flag(float, "RATE", "The false alarm rate over the whole table. Default: 0.05."),
        "resamples": Flag(int, "N", "Bootstrap resamples. Default: 2000."),
        "seed": Flag(int, "N", "The seed of the resampling. Default: 0."),
    },
    "Gates and sharing": {
        "fail_on": Flag(list[str], "GATE", "Exit with status 1 on: gap, not-equivalent. Repeats."),
        "floor": Flag(
            list[str], "METRIC=VALUE", "Exit with status 1 if the worst group scores less. Repeats."
        ),
        "shareable": Flag(bool, None, "Aggregates only: no ids, no scores.csv, small cells suppressed."),
    },
}


def with_flags(panels: Panels) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add shared flags to a command that has a `flags` parameter.

    `flags` receives only those that the user gave, keyed as the Python keywords are, so that it can be laid
    over a recipe's settings.
    """
    return functools.partial(_add_flags, panels=panels)


def _add_flags(command: Callable[..., None], panels: Panels) -> Callable[..., None]:
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=flag.kind | None,
            default=typer.Option(
                None,
                f"--{name}{f'/--no-{name}' * flag.has_opposite}".replace("_", "-"),
                metavar=flag.metavar,
                help=flag.help,
                show_default=False,
                rich_help_panel=panel,
            ),
        )
        for panel, flags in panels.items()
        for name, flag in flags.items()
    ]
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "flags"]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        values = {parameter.name: arguments.pop(parameter.name) for parameter in shared}
        command(**arguments, flags={name: value for name, value in values.items() if value not in (None, [])})

    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run


with_audit_flags = with_flags(FLAGS)


def show_result(result: "Result", folder: Path | None) -> None:
    """Print a result and the path of its page in `folder`. Exit with status 1 if a gate failed."""
    result.show()
    if folder is not None:
        typer.echo(f"\nFull report: {folder / 'report.html'}")
    if result.failed_gates:
        raise typer.Exit(1)
