"""All that a run reads, checked before anything is trained or written."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from genfair.config.recipe import DataSettings, Recipe
from genfair.data.examples import load_examples
from genfair.data.images import DIGESTS
from genfair.data.splits import SPLITS, Leaks, leaks
from genfair.data.tables import Source, Table, concat
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError
from genfair.files import content_hash
from genfair.finetuning.trackers import check_trackers
from genfair.inference.predict import check_predictable, table_hash
from genfair.models.protocol import Encoded, LoadOptions, TextGenerator
from genfair.progress import log
from genfair.seeds import shuffled
from genfair.training.candidates import read_candidates
from genfair.training.losses import find_loss
from genfair.training.quality import Quality


@dataclass(frozen=True)
class Inputs:
    """What does not need the model, so that a mistake in it shows before any download."""

    splits: dict[str, Table]
    data_hash: str
    overlap: Leaks
    quality: Quality
    own_candidates: list[list[str]] | None

    @classmethod
    def load(cls, recipe: Recipe, *, audited: bool = True) -> Self:
        check_trackers(recipe.training.trackers)
        find_loss(recipe.objective.loss)
        table = recipe_examples(recipe, recipe.data.path)
        splits = {name: take_split(table, name, recipe.data) for name in SPLITS}
        if audited:
            check_predictable(splits["test"], recipe.audit)
        path = recipe.candidates.path if recipe.objective.ranks_candidates else None
        return cls(
            splits=splits,
            data_hash=table_hash(table),
            overlap=leaks(concat([splits["train"], splits["test"]]), recipe.audit.cluster),
            quality=Quality(recipe.candidates),
            own_candidates=read_candidates(path, splits["train"].text("id")) if path else None,
        )

    def load_options(self, recipe: Recipe, ranks: Ranks | None) -> LoadOptions:
        """For training on these ranks. With none, the model is to have its shapes alone."""
        data, training = recipe.data, recipe.training
        return LoadOptions(
            *(data.max_source_tokens, data.max_target_tokens, training.precision),
            device=str(ranks.device) if ranks else "meta",
            training_rows=self.splits["train"],
            seed=training.seed,
            sharding=ranks.sharding if ranks else None,
        )

    def with_images(self, check: Callable[[Table], Table]) -> Self:
        """The same inputs, with each split's images checked and hashed."""
        return replace(self, splits={name: check(split) for name, split in self.splits.items()})

    @property
    def images_hash(self) -> str | None:
        checked = [
            table_hash(split, ("id", DIGESTS)) for split in self.splits.values() if split.find(DIGESTS)
        ]
        return content_hash(checked) if checked else None


@dataclass(frozen=True)
class EncodedSplit:
    sources: dict[str, Encoded]
    references: dict[str, Encoded]

    @classmethod
    def of(cls, table: Table, model: TextGenerator) -> Self:
        ids = table.text("id")
        return cls(
            dict(zip(ids, model.encode_sources(table), strict=True)),
            dict(zip(ids, model.encode_targets(table.text("reference")), strict=True)),
        )

    def count_truncated(self) -> dict[str, int]:
        return {
            "sources": sum(source.truncated for source in self.sources.values()),
            "references": sum(reference.truncated for reference in self.references.values()),
        }


def recipe_examples(recipe: Recipe, data: Source) -> Table:
    settings = recipe.data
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
    return take_sample(split, getattr(settings.limit, name), settings.seed)


def take_sample(rows: Table, limit: int | None, seed: int) -> Table:
    return rows.take(sorted(shuffled(rows.text("id"), seed, "limit")[:limit]))


def warn_of_overlap(overlap: Leaks) -> None:
    if overlap.patients or overlap.sources:
        log.warning(
            "%d test patients and %d test sources are also in training, so the test scores will be too high.",
            overlap.patients,
            overlap.sources,
        )
