"""The table of examples that training and evaluation read."""

from collections.abc import Mapping, Sequence
from typing import Any

from genfair.config.recipe import DataSettings, FoldSettings, Recipe
from genfair.data import names
from genfair.data.columns import checked_texts, identifiers, refuse_footer, required_texts, unique_ids
from genfair.data.group_share import with_group_share
from genfair.data.images import image_folder, image_paths
from genfair.data.splits import assign_fold, assign_splits, read_splits
from genfair.data.tables import Source, Table, read_table
from genfair.errors import InputError
from genfair.seeds import shuffled

IN_MEMORY = "<DataFrame>"
"""A recipe's `data.path`, where the run was given a DataFrame. The run keeps its hash, and no copy."""

_USUAL = {"id": ("id",), "source": ("source",), "images": names.IMAGES, "reference": names.REFERENCE}
_REMEDY = "Examples need the columns id, source or images, and reference."


def load_examples(
    path: Source,
    seed: int = 0,
    require_split: bool = True,
    titles: Mapping[str, Sequence[str]] | None = None,
    image_root: str | None = None,
    fold: FoldSettings | None = None,
) -> Table:
    """Checked examples: `id`, `source` or `images` or both, `reference`, `split`, any patient, and the rest.

    Without a split column the rows are split by `seed`, unless `require_split` is false. A `fold` replaces
    the table's own split. `titles` gives the names under which to look for a column, in order. Images lie
    under `image_root`, or beside the table.
    """
    wanted = {name: _choices(name, (titles or {}).get(name)) for name in _USUAL}
    table = read_table(path, expected=[wanted[name][0] for name in ("id", "source", "reference")])
    refuse_footer(table)
    found = _find_columns(table, wanted)
    columns: dict[str, Sequence[Any]] = {"id": unique_ids(table, found["id"])}
    if "source" in found:
        # Beside images, the model that is chosen decides which of the two must be filled.
        columns["source"] = (checked_texts if "images" in found else required_texts)(table, found["source"])
    if "images" in found:
        columns["images"] = image_paths(table, found["images"], image_folder(path, image_root))
    columns["reference"] = required_texts(table, found["reference"])
    columns |= {name: identifiers(table, found[name]) for name in names.PATIENT if name in found}
    if "split" in found:
        columns["split"] = table.text(found["split"]) if fold else read_splits(table)
    # An id under another name, such as study_id, also stays under that name, for joins.
    renamed = [found[name] for name in ("source", "images", "reference") if name in found]
    table = table.with_columns(columns, drop=list({*table.spellings_of(*columns), *renamed}))
    if fold:
        return table.with_columns({"split": assign_fold(table, fold, seed)})
    if require_split and "split" not in found:
        return table.with_columns({"split": assign_splits(table, seed)})
    return table


def _choices(name: str, given: Sequence[str] | None) -> list[str]:
    return [usual for title in given or [name] for usual in (_USUAL[name] if title == name else [title])]


def _find_columns(table: Table, wanted: Mapping[str, Sequence[str]]) -> dict[str, str]:
    first = {name: table.find_any(choices) for name, choices in wanted.items()}
    optional = {"images", "source"} if first["images"] else {"images"}
    found = {
        name: table.require(first[name] or choices[0], _REMEDY)
        for name, choices in wanted.items()
        if first[name] or name not in optional or name not in choices
    }
    return found | {name: title for name in (*names.PATIENT, "split") if (title := table.find(name))}


def recipe_examples(recipe: Recipe, data: Source) -> Table:
    settings = recipe.data
    if isinstance(data, str) and data == IN_MEMORY:
        raise InputError(
            "This recipe was trained on a DataFrame, of which a run keeps no copy. Give the DataFrame to "
            "genfair.train as data, or set data.path to a file with the same rows."
        )
    titles = {name: [title] for name, title in settings.columns}
    return load_examples(
        data, settings.seed, titles=titles, image_root=settings.image_root, fold=settings.fold
    )


def take_split(table: Table, name: str, settings: DataSettings) -> Table:
    split = table.take([value == name for value in table.text("split")])
    if len(split) == 0 and settings.fold:
        raise InputError(
            f"{table.name} has too few distinct patients and sources for {settings.fold.count} folds: the "
            f"{name} split of fold {settings.fold.index} is empty. Use fewer folds, or more rows."
        )
    if len(split) == 0:
        raise InputError(
            f"{table.name} has no rows in the {name} split. Training needs train, validation and test rows: "
            f"set the 'split' column of some rows to {name}."
        )
    limit = getattr(settings.limit, name)
    if name == "train" and settings.group_share:
        return with_group_share(split, settings.group_share, limit, settings.seed)
    return take_sample(split, limit, settings.seed)


def take_sample(rows: Table, limit: int | None, seed: int) -> Table:
    return rows.take(sorted(shuffled(rows.text("id"), seed, "limit")[:limit]))
