"""All that a run reads, checked before anything is trained or written."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from genfair.config.recipe import Recipe
from genfair.data.examples import recipe_examples, take_split
from genfair.data.images import IMAGE_HASHES
from genfair.data.splits import SPLITS, Leaks, leaks
from genfair.data.tables import Table, concat, table_hash
from genfair.distributed.ranks import Ranks
from genfair.files import content_hash
from genfair.finetuning.trackers import check_trackers
from genfair.inference.predict import check_predictable
from genfair.models.protocol import Encoded, LoadOptions, TextGenerator
from genfair.progress import collect_warnings, log
from genfair.training.candidates import Candidates, read_candidates
from genfair.training.losses import find_loss
from genfair.training.quality import Quality


@dataclass(frozen=True)
class Inputs:
    """What does not need the model, so that a mistake in it shows before any download."""

    splits: dict[str, Table]
    data_hash: str
    overlap: Leaks
    quality: Quality
    own_candidates: Candidates | None
    warnings: list[str]
    """About the candidates' file. They are logged at the start, and repeated in the run's audit."""

    @classmethod
    def load(cls, recipe: Recipe, *, audited: bool = True) -> Self:
        check_trackers(recipe.training.trackers)
        find_loss(recipe.objective.loss)
        table = recipe_examples(recipe, recipe.data.path)
        splits = {name: take_split(table, name, recipe.data) for name in SPLITS}
        if audited:
            check_predictable(splits["test"], recipe.audit)
        quality, references = Quality(recipe), splits["train"].text("reference")
        quality.scorer.check(references)
        if recipe.objective.rarity:
            quality.observations(references[:1])
        has_own = recipe.candidates.path and recipe.objective.ranks_candidates
        with collect_warnings() as warnings:
            own = read_candidates(recipe.candidates, splits["train"].text("id")) if has_own else None
        for message in warnings:
            log.warning("%s", message)
        return cls(
            splits=splits,
            data_hash=table_hash(table),
            overlap=leaks(concat([splits["train"], splits["test"]]), recipe.audit.cluster),
            quality=quality,
            own_candidates=own,
            warnings=warnings,
        )

    def load_options(self, recipe: Recipe, ranks: Ranks | None) -> LoadOptions:
        """For training on these ranks. With None, the model has its shapes and no weights."""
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
    def candidates_hash(self) -> str | None:
        if self.own_candidates is None:
            return None
        return content_hash(self.own_candidates if self.own_candidates.quality else self.own_candidates.texts)

    @property
    def images_hash(self) -> str | None:
        checked = [
            table_hash(split, ("id", IMAGE_HASHES))
            for split in self.splits.values()
            if split.find(IMAGE_HASHES)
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


def warn_of_overlap(overlap: Leaks) -> None:
    if overlap.patients or overlap.sources:
        log.warning(
            "%d test patients and %d test sources are also in training, so the test scores will be too high.",
            overlap.patients,
            overlap.sources,
        )
