"""The rows that a model is to predict, under the usual names of their columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genfair.config.audit import AuditSettings
from genfair.config.options import ModelOptions
from genfair.config.recipe import ColumnSettings, Recipe
from genfair.data import names
from genfair.data.columns import checked_texts, required_texts, unique_ids
from genfair.data.examples import load_examples, recipe_examples, take_sample, take_split
from genfair.data.images import image_folder, image_paths
from genfair.data.splits import Leaks, leaks, read_splits
from genfair.data.tables import Source, Table, concat, table_hash
from genfair.errors import InputError
from genfair.progress import collect_warnings
from genfair.runs.inheritance import inherit

ROW = "row in table"
"""The column that holds each row's position in the table that `predict` was given."""

Titles = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Task:
    """What a command asks for. `options` are its flags or keywords."""

    command: str
    data: Source
    options: Mapping[str, Any]
    needs_references: bool = True
    table: Table | None = None
    """The whole of `data`, if it is only to be predicted. It then needs nothing but the model's input."""

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.options[key] for key in keys if key in self.options}

    def examples(
        self, split: str | None, limit: int | None, recipe: Recipe | None = None, data_hash: str | None = None
    ) -> Table:
        """`recipe` is the model's, and `data_hash` that of the table on which it was trained."""
        options = self.options
        # Each column has the title that was given, or else the recipe's or the usual one.
        columns = recipe.data.columns if recipe else ColumnSettings()
        titles = {name: [options[name]] if options.get(name) else [title, name] for name, title in columns}
        # A recipe's root goes with its own table alone.
        own_root = recipe.data.image_root if recipe and self._is_named_by(recipe) else None
        image_root = options.get("image_root") or own_root
        if self.table is None:
            if not self.needs_references and not options.get("reference"):
                titles["reference"] += titles["id"]  # Stands in where there are none, and is never scored.
            table = load_examples(self.data, require_split=False, titles=titles, image_root=image_root)
        else:
            table, split = self._inputs(self.table, titles, image_root), split or "all"
        if split != "all" and recipe and recipe.data.fold:
            table = self._with_fold(table, recipe, data_hash)
        return take_sample(_choose_rows(table, split), limit, seed=0)

    def audit(
        self, examples: Table, recipe: Recipe | None, measured: Sequence[str] | None = None
    ) -> tuple[AuditSettings, list[str]]:
        """How the outputs are to be audited, and what settling that warned of."""
        flags = {key: each for key, each in self.options.items() if key not in ModelOptions.__optional_keys__}
        runs = [recipe.audit] if recipe else []
        with collect_warnings() as warnings:
            return inherit(flags, runs, self.command, has_column=examples.find, measured=measured), warnings

    def overlap(self, examples: Table, recipe: Recipe, data_hash: str) -> Leaks | None:
        """What the examples share with the training rows, if those are in the data or where they were."""
        as_test = examples.with_columns({"split": ["test"] * len(examples)})
        cluster = self.options.get("cluster", recipe.audit.cluster)
        for source in (self.data, recipe.data.path):
            with suppress(InputError):
                if table_hash(table := recipe_examples(recipe, source)) == data_hash:
                    return leaks(concat([take_split(table, "train", recipe.data), as_test]), cluster)
        return None

    def _inputs(self, table: Table, titles: Titles, image_root: str | None) -> Table:
        def find(name: str, *usual: str) -> str | None:
            if named := self.options.get(name):
                return table.require(named, f"Name another with --{name}.")
            return table.find_any([*titles[name], *usual])

        only_text = [names.TEXT] if len(table.frame.columns) == 1 else []
        source, images, id_ = find("source", *only_text), find("images", *names.IMAGES), find("id")
        columns: dict[str, Sequence[Any]] = {ROW: range(len(table))}
        if images:
            columns["images"] = image_paths(table, images, image_folder(self.data, image_root))
        if source or not images:
            source = source or table.require("source", "Name the model's input with --source or --images.")
            columns["source"] = (checked_texts if images else required_texts)(table, source)
        if id_:
            # Candidates are found by their ids. A prediction stays in its row, so its id may be anything.
            columns["id"] = unique_ids(table, id_) if self.options.get("samples") else table.text(id_)
        else:
            columns["id"] = [str(row + 1) for row in range(len(table))]
        if self.options.get("split", "all") != "all" and table.find("split"):
            columns["split"] = read_splits(table)
        return table.with_columns(columns, drop=table.spellings_of(*columns))

    def _with_fold(self, table: Table, recipe: Recipe, data_hash: str | None) -> Table:
        """A model of one fold has seen the other folds, so its own table is split as it was in training."""
        with suppress(InputError):
            folded = recipe_examples(recipe, self.data)
            if self._is_named_by(recipe) or table_hash(folded) == data_hash:
                return table.with_columns({"split": folded.text("split")})
        return table

    def _is_named_by(self, recipe: Recipe) -> bool:
        path = Path(recipe.data.path).expanduser().resolve()
        return isinstance(self.data, str | Path) and Path(self.data).expanduser().resolve() == path


def _choose_rows(table: Table, split: str | None) -> Table:
    if split == "all" or (split is None and table.find("split") is None):
        return table
    table.require("split", "Leave out --split to predict every row.")
    wanted = split or "test"
    rows = table.take([value == wanted for value in table.text("split")])
    if len(rows) == 0:
        raise InputError(
            f"{table.name} has no rows in the {wanted} split. Name another with --split, or all."
        )
    return rows
