"""The files of a user's own table: the split that each holds, and how their rows are pooled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from genfair.data import names
from genfair.data.columns import pool_files
from genfair.data.datasets.base import PrepareOptions
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.progress import warn

_REMEDY = "Name each file with --train, --validation or --test, or add --shares 80/10/10 to split them anew."


@dataclass(frozen=True)
class TableFile:
    path: Path
    name: str  # The path below the folder that all the files share, so it says nothing of this machine.
    split: str  # The split that a flag gave it, or "".


def list_files(options: PrepareOptions) -> list[TableFile]:
    given = [(path, "") for path in options.sources]
    given += [(path, split) for split, paths in options.split_files.items() for path in paths]
    if not given:
        raise InputError(
            "Give one file or several, as in `genfair prepare table notes.csv --out data/notes`."
        )
    if options.split and options.split_files:
        raise InputError(
            "--split reads the splits from a column, and --train, --validation and --test give each file "
            "one split. Use one of the two ways."
        )
    paths = [Path(os.path.abspath(path)) for path, _ in given]  # noqa: PTH100 (a link keeps its own name)
    shared_folder = os.path.commonpath([path.parent for path in paths])
    files = []
    for (path, split), absolute in zip(given, paths, strict=True):
        if paths.count(absolute) > 1:
            raise InputError(f"{path} is given twice. Give each file once.")
        files.append(TableFile(path, absolute.relative_to(shared_folder).as_posix(), split))
    return files


def with_file_splits(files: Sequence[TableFile], tables: Sequence[Table], notes: list[str]) -> list[Table]:
    """Give every table a split, from its flag, its own column or its file's name, or else give none any."""
    labelled, unknown, guessed = [], [], []
    for file, table in zip(files, tables, strict=True):
        split = file.split
        if split and table.find("split in file"):
            warn("%s: --%s takes all its rows, whatever its 'split' column says.", file.path, split)
        if not split and table.find("split") is None:
            if split := _split_in_name(file.name):
                guessed.append(file)
                notes.append(f"{file.name} is taken as the {split} split, because of its name.")
            else:
                unknown.append(file)
        labelled.append(table.with_columns({"split": [split] * len(table)}) if split else table)
    if len(unknown) == len(files):
        return labelled
    if unknown:
        raise InputError(
            f"{unknown[0].path} has no 'split' column and its name does not say one split, "
            f"but other files have a split. {_REMEDY}"
        )
    # Names such as lab_test_2023.csv and lab_test_2024.csv do not speak of splits.
    if guessed and not any("train" in table.text("split") for table in labelled):
        raise InputError(
            f"The name of {guessed[0].path} suggests a split, but no file holds training rows. {_REMEDY}"
        )
    return labelled


def pool_examples(files: Sequence[TableFile], tables: Sequence[Table], notes: list[str]) -> Table:
    """One table with unique ids. If two files share an id, every id starts with its file's name."""
    for column in ("source", "images"):
        lacking = [table.name for table in tables if column not in table.frame.columns]
        if 0 < len(lacking) < len(tables):
            raise InputError(f"{lacking[0]} has no '{column}', but other files do. Name it with --{column}.")
    pooled = pool_files(tables)
    ids = pooled.text("id")
    if len(set(ids)) == len(ids):
        return pooled
    prefixes = [file.name for file, table in zip(files, tables, strict=True) for _ in range(len(table))]
    columns = {"id": [f"{prefix}:{own}" for prefix, own in zip(prefixes, ids, strict=True)]}
    if pooled.find("original_id") is None:
        columns["original_id"] = ids
    notes.append("The files share ids, so each id now starts with the name of its file.")
    return pooled.with_columns(columns)


def _split_in_name(name: str) -> str:
    """The split of `TrainingSet.csv` or `dev/notes.csv`, and "" for a name that says none or several."""
    splits = {names.split_of(word.removesuffix("set")) for word in names.words(name)} - {""}
    return splits.pop() if len(splits) == 1 else ""
