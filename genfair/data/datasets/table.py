"""A user's own table, with its columns mapped to those of examples."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from genfair.data import names
from genfair.data.cells import list_items, means_missing
from genfair.data.columns import (
    checked_texts,
    find_id_column,
    patient_column,
    patient_ids,
    refuse_footer,
    unique_ids,
)
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row
from genfair.data.datasets.download import is_file
from genfair.data.datasets.headers import with_header_columns
from genfair.data.datasets.table_files import TableFile, list_files, pool_examples, with_file_splits
from genfair.data.formats.writing import records
from genfair.data.groups import columns_of, group_rows
from genfair.data.splits import DEFAULT_SHARES, SPLITS, assign_splits, leaks, read_splits
from genfair.data.tables import Table, read_table
from genfair.errors import InputError
from genfair.files import file_hash
from genfair.progress import warn

FLAGS = (
    "id",
    "source",
    "images",
    "reference",
    "patient",
    "split",
    "by",
    "image_root",
    "from_headers",
    *SPLITS,
)
_COLUMNS = ("id", "patient_id", "source", "images", "reference", "split")
_USUAL_GROUPS = ("age:40,65", "sex", "gender", "race", "ethnicity")


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    if options.split and options.shares:
        raise InputError("--split keeps the file's splits and --shares makes new ones. Give one of them.")
    files = list_files(options)
    tables = [_read(file, options) for file in files]
    summary.hashes = {file.name: file_hash(file.path) for file in files}
    # One file without a flag keeps the splits of its column, whatever its name, even if one is empty.
    by_file = not options.shares and (len(files) > 1 or bool(files[0].split))
    if by_file:
        tables = with_file_splits(files, tables, summary.notes)
    table = pool_examples(files, tables, summary.notes)
    if "patient_id" not in table.frame.columns:
        warn("%s: each row counts as a patient. If patients recur, give --patient COLUMN.", table.name)
    has_splits = "split" in table.frame.columns
    absent = [split for split in SPLITS[1:] if has_splits and by_file and split not in table.text("split")]
    table = _complete_rows(table, summary.dropped)
    if not len(table):
        return
    if options.from_headers:
        # Several columns of images are in the user's own order.
        table = with_header_columns(table, summary.notes, reorder=len(options.images) < 2)
    summary.by = _groups_to_count(table, options.by)
    if has_splits:
        table = table.with_columns({"split": _hold_out(table, absent, options.seed, summary.notes)})
        _warn_of_leaks(table)
    else:
        splits = assign_splits(table, options.seed, options.shares or DEFAULT_SHARES)
        table = table.with_columns({"split": splits})
    yield from records(table.frame)


def _read(file: TableFile, options: PrepareOptions) -> Table:
    """One file, with the columns of examples and with absolute image paths."""
    named = (options.id, options.patient, options.source, *options.images, options.reference, options.split)
    table = read_table(file.path, expected=[name for name in named if name])
    refuse_footer(table)
    table = _map_columns(table, options, keep_split=not (options.shares or file.split))
    if "images" not in table.frame.columns:
        if options.image_root:
            raise InputError("--image-root has no use without images. Name their column with --images.")
        return table
    root = (options.image_root or file.path.parent).resolve()
    if not any(is_file(root, path) for paths in table.frame["images"] for path in paths):
        raise InputError(
            f"{table.name}: none of its images is a file under {root}. "
            "Give --image-root the folder at which their paths start."
        )
    images = [[str(root / path) for path in paths] for paths in table.frame["images"]]
    return table.with_columns({"images": images})


def _hold_out(table: Table, absent: Sequence[str], seed: int, notes: list[str]) -> list[str]:
    """The table's own splits, except that each `absent` one takes its default share of the training rows."""
    splits = read_splits(table)
    training = [position for position, split in enumerate(splits) if split == "train"]
    if not absent or not training:
        return splits
    shares = [share if split in absent else 0 for split, share in zip(SPLITS, DEFAULT_SHARES, strict=True)]
    shares[0] = 1 - sum(shares)
    for position, split in zip(training, assign_splits(table.take(training), seed, shares), strict=True):
        splits[position] = split
    for split in absent:
        notes.append(
            f"No file holds the {split} split, so {splits.count(split):,} of the {len(training):,} training "
            f"rows were set aside for it, by patient and source, with seed {seed}."
        )
    return splits


def _warn_of_leaks(table: Table) -> None:
    for what, count in asdict(leaks(table, cluster=None)).items():
        if count:
            warn(
                f"The test split shares {count} of its {what} with training, so test scores may be too high. "
                "--shares makes new splits that share none."
            )


def _map_columns(table: Table, options: PrepareOptions, keep_split: bool) -> Table:
    """The table with the columns of examples first, and then the rest."""
    source, images = _input_columns(table, options)
    titles = [options.reference] if options.reference else names.REFERENCE
    reference = table.require_any(titles, "Name the text that the model should write with --reference.")
    if reference == source:
        raise InputError(f"{table.name}: '{source}' is both the source and the reference. Name two columns.")
    id_column = table.require(options.id) if options.id else find_id_column(table)
    patient = table.require(options.patient) if options.patient else patient_column(table)
    split = None
    if keep_split:
        split = table.require(options.split) if options.split else table.find("split")

    columns: dict[str, Sequence[Any]] = {
        "id": unique_ids(table, id_column) if id_column else [str(row + 1) for row in range(len(table))]
    }
    if patient:
        columns["patient_id"] = [text or None for text in patient_ids(table, patient)]
    if source:
        columns["source"] = _texts(table, source)
    if images:
        cells = zip(*(table.frame[column].tolist() for column in images), strict=True)
        columns["images"] = [[path for cell in row for path in _paths(cell)] for row in cells]
    columns["reference"] = _texts(table, reference)
    if split:
        columns["split"] = list(map(names.split_of, table.text(split)))

    used = {source, *images, reference, patient, split}
    # An id under another name, such as study_id, also stays under that name, for joins.
    if id_column and names.key(id_column) == "id":
        used.add(id_column)
    for title in table.frame.columns:
        if title not in used:
            # A column called `source` may be a hospital.
            name = f"{names.key(title)} in file" if names.key(title) in names.keys(_COLUMNS) else title
            columns[name] = [_attribute(cell) for cell in table.frame[title].tolist()]
    return table.with_columns({}, drop=list(table.frame.columns)).with_columns(columns)


def _input_columns(table: Table, options: PrepareOptions) -> tuple[str | None, list[str]]:
    """The columns of the source and the images. Where either is named, the other is not guessed."""
    if options.source or options.images:
        source = table.require(options.source) if options.source else None
        return source, [table.require(column) for column in options.images]
    if images := table.find_any(names.IMAGES):
        return table.find("source"), [images]
    return table.require("source", "Name the model's input with --source or --images."), []


def _texts(table: Table, column: str) -> list[str]:
    """Without the no-break spaces of pasted text and the NULs of padded exports, which change its tokens."""
    return [text.replace("\xa0", " ").replace("\0", "").strip() for text in checked_texts(table, column)]


def _attribute(cell: Any) -> Any:
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _paths(cell: Any) -> list[str]:
    return [path.replace("\\", "/") for path in list_items(cell) if not means_missing(path)]


def _complete_rows(table: Table, dropped: Counter[str]) -> Table:
    """The rows that have their texts and images. The others are counted in `dropped`."""
    reasons = [""] * len(table)
    for column in table.find_all(("reference", "source", "images")):
        for position, cell in enumerate(table.frame[column]):
            if not cell:
                reasons[position] = reasons[position] or f"no {column}"
            elif column == "images" and not all(map(os.path.isfile, cell)):
                reasons[position] = reasons[position] or "a missing image file"
    dropped.update(filter(None, reasons))
    for reason in dropped:
        warn("%s is the first to be dropped with %s.", table.where(reasons.index(reason)), reason)
    return table.take([not reason for reason in reasons])


def _groups_to_count(table: Table, asked: Sequence[str]) -> list[str]:
    """The groups to count. They are tried here, where a message can point at a row of the file."""
    usable = []
    for spec in asked or [spec for spec in _USUAL_GROUPS if table.find(columns_of(spec)[0])]:
        try:
            group_rows(table, spec)
        except InputError as error:
            if asked:
                raise
            warn("The groups of %s are not counted. %s", spec, error)
        else:
            usable.append(spec)
    return usable
