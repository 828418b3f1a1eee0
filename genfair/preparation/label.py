"""Add the CheXpert observations to a user's table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from genfair.data.tables import Table, check_suffix, read_table, write_table
from genfair.errors import InputError
from genfair.metrics.chexpert import OBSERVATIONS, load_labeler
from genfair.metrics.chexpert.labels import NEGATIVE, POSITIVE, UNCERTAIN
from genfair.progress import warn


@dataclass(frozen=True)
class LabelCounts:
    rows: int
    labeler: str
    version: str
    counts: pd.DataFrame  # A row an observation, and a column a label.


def label(
    source: Path,
    column: str,
    out: Path,
    labeler_name: str = "rules",
    weights: str | None = None,
    prefix: str = "",
    overwrite: bool = False,
) -> LabelCounts:
    table = read_table(source, expected=[column])
    texts = table.text(column)
    titles = _new_titles(table, prefix)
    _check_destination(source, out, overwrite)
    blank = [row for row, text in enumerate(texts) if not text.strip()]
    if len(blank) == len(texts):
        raise InputError(f"{table.name}: '{column}' is empty in every row. Name another with --column.")
    if blank:
        warn("Rows with no text get no labels: %d, first %s.", len(blank), table.where(blank[0]))

    labeler = load_labeler(labeler_name, weights)
    labels = pd.DataFrame(labeler.label(texts), columns=titles)
    write_table(pd.concat([table.frame, labels], axis=1), out)
    values = {"positive": POSITIVE, "uncertain": UNCERTAIN, "negative": NEGATIVE}
    counts = pd.DataFrame({name: labels.eq(value).sum() for name, value in values.items()})
    return LabelCounts(len(table), labeler.name, labeler.version, counts)


def _new_titles(table: Table, prefix: str) -> list[str]:
    titles = [prefix + observation for observation in OBSERVATIONS]
    for title in titles:
        if taken := table.find(title):
            raise InputError(
                f"{table.name} already has a column '{taken}'. To keep both, give the new columns a prefix, "
                f"as in --prefix new_{prefix}"
            )
    return titles


def _check_destination(source: Path, out: Path, overwrite: bool) -> None:
    """Refuse before labelling, which can take hours."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file, such as {out / 'labelled.csv'}.")
    if out.exists() and out.samefile(source):
        raise InputError(f"{out} is the input. Give --out another file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Give --out another file, or add --overwrite.")
    check_suffix(out)
