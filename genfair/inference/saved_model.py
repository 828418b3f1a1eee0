"""A model that a command names: where it is, and what is known of its training."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from genfair.config.loading import load_recipe
from genfair.config.model import ModelSettings
from genfair.config.recipe import Recipe
from genfair.data.examples import recipe_examples, take_split
from genfair.data.splits import Leaks, leaks
from genfair.data.tables import Source, Table, concat, table_hash
from genfair.errors import InputError
from genfair.files import read_json
from genfair.models.hub import ADAPTER_CONFIG, Repository
from genfair.models.r2gen import is_bare_r2gen
from genfair.runs.run_folder import MODEL, MODEL_RECIPE


@dataclass(frozen=True)
class SavedModel:
    name: str
    recipe: Recipe | None = None
    is_adapter: bool = False
    data_hash: str | None = None

    @classmethod
    def find(cls, model: str, revision: str | None) -> Self:
        run, data_hash = Path(model).expanduser(), None
        if (run / "run.json").is_file():
            if not (run / MODEL / MODEL_RECIPE).is_file():
                raise InputError(f"The run {model} has no trained model yet. Rerun `genfair train` on it.")
            model, data_hash = str(run / MODEL), read_json(run / "run.json")["data_hash"]
        model = ModelSettings.parse({"name": model, "revision": revision}, "evaluate").name
        if is_bare_r2gen(model):
            return cls(model)
        recipe, adapter = map(Repository(model, revision).file, (MODEL_RECIPE, ADAPTER_CONFIG))
        return cls(model, load_recipe(recipe) if recipe else None, adapter is not None, data_hash)

    def image_root(self, data: Source) -> str | None:
        """A recipe's root goes with its own table alone."""
        return self.recipe.data.image_root if self.recipe and _is_named_by(self.recipe, data) else None

    def with_own_split(self, table: Table, data: Source) -> Table:
        """A model of one fold has seen the other folds, so its own table is split as it was in training."""
        if self.recipe is None or self.recipe.data.fold is None:
            return table
        with suppress(InputError):
            own = recipe_examples(self.recipe, data)
            if _is_named_by(self.recipe, data) or table_hash(own) == self.data_hash:
                return table.with_columns({"split": own.text("split")})
        return table

    def overlap(self, examples: Table, data: Source, cluster: str | None) -> Leaks | None:
        """What `examples` share with the training rows, if those are `data` or still where they were."""
        if self.recipe is None or self.data_hash is None:
            return None
        for source in (data, self.recipe.data.path):
            with suppress(InputError):
                table = recipe_examples(self.recipe, source)
                if table_hash(table) == self.data_hash:
                    as_test = examples.with_columns({"split": ["test"] * len(examples)})
                    return leaks(concat([take_split(table, "train", self.recipe.data), as_test]), cluster)
        return None


def _is_named_by(recipe: Recipe, data: Source) -> bool:
    path = Path(recipe.data.path).expanduser().resolve()
    return isinstance(data, str | Path) and Path(data).expanduser().resolve() == path
