"""All that a run reads, checked before anything is trained or written."""

from collections.abc import Callable
from dataclasses import replace

from genfair.config.model import check_slot
from genfair.config.recipe import Recipe
from genfair.data.examples import recipe_examples, take_split
from genfair.data.images import KeepImage
from genfair.data.splits import SPLITS, leaks
from genfair.data.tables import Source, Table, concat, table_hash
from genfair.distributed.ranks import Ranks
from genfair.finetuning.group_labels import training_groups
from genfair.finetuning.metrics_log import check_trackers
from genfair.inference.stage import check_predictable
from genfair.metrics.quality import Quality
from genfair.models.characters import count_lost, describe_lost
from genfair.models.protocol import LoadOptions, TextGenerator
from genfair.progress import collect_warnings, log
from genfair.report.wording import plural
from genfair.training.candidates import Candidates, read_candidates
from genfair.training.losses import find_loss

_KEEP_CHARACTERS = "Set model.keep_characters=true to add them to it."
_NOT_IN_TRAINING = "model.keep_characters adds only those of the training split."
_LOOKS_AHEAD = (
    "In transformers, the score that this model gives a token depends on what follows it. It may reach a low "
    "loss and still write poorly, so judge it by its validation scores."
)


class EncodedSplit:
    """A split's sources and references as the model reads them, by id."""

    def __init__(self, table: Table, model: TextGenerator) -> None:
        ids = table.text("id")
        self.sources = dict(zip(ids, model.encode_sources(table), strict=True))
        self.references = dict(zip(ids, model.encode_targets(table.text("reference")), strict=True))
        self.truncated = {
            "sources": sum(source.truncated for source in self.sources.values()),
            "references": sum(reference.truncated for reference in self.references.values()),
        }
        self.lost_characters = count_lost(model, table)


class Inputs:
    """What does not need the model, so that a mistake in it shows before any download."""

    def __init__(self, recipe: Recipe, *, audited: bool = True, data: Source | None = None) -> None:
        """`data` takes the place of the recipe's `data.path`."""
        check_trackers(recipe.training.trackers)
        find_loss(recipe.objective.loss)
        table = recipe_examples(recipe, recipe.data.path if data is None else data)
        # A question about images needs no source.
        if recipe.model.prompt is not None and not table.find("images"):
            check_slot(recipe.model.prompt)
        self.recipe, self.data_hash = recipe, table_hash(table)
        self.splits = {name: take_split(table, name, recipe.data) for name in SPLITS}
        train, test = self.splits["train"], self.splits["test"]
        if audited:
            check_predictable(test, recipe.audit)
        self.quality = Quality.of(recipe)
        self.quality.scorer.check(train.text("reference"))
        if recipe.objective.rarity:
            self.quality.observations(train.text("reference")[:1])
        self.given_candidates: Candidates | None = None
        # These warnings are logged now, and repeated in the run's audit.
        with collect_warnings() as self.warnings:
            if recipe.candidates.path and recipe.objective.ranks_candidates:
                self.given_candidates = read_candidates(recipe.candidates, train.text("id"))
        for message in self.warnings:
            log.warning("%s", message)
        self.overlap = leaks(concat([train, test]), recipe.audit.cluster)
        self.groups = training_groups(recipe, train)

    def load_options(self, ranks: Ranks | None) -> LoadOptions:
        """For training on these ranks. With None, the model has its shapes and no weights."""
        data, training = self.recipe.data, self.recipe.training
        options = LoadOptions(
            data.max_source_tokens,
            data.max_target_tokens,
            training.precision,
            device=str(ranks.device) if ranks else "meta",
            training_rows=self.splits["train"],
            seed=training.seed,
            sharding=ranks.sharding if ranks else None,
        )
        return replace(options, on_each_rank=ranks.on_each) if ranks else options

    def encode(
        self, model: TextGenerator, check_images: Callable[[Table, KeepImage], Table]
    ) -> dict[str, EncodedSplit]:
        """Tokenise each split. If the model reads images, they are checked and their hashes are added."""
        model.check_generation(self.recipe.generation)
        if model.reads_images:
            self.splits = {name: check_images(split, model.keep_image) for name, split in self.splits.items()}
        encoded = {name: EncodedSplit(split, model) for name, split in self.splits.items()}
        remedy = _NOT_IN_TRAINING if self.recipe.model.keep_characters else _KEEP_CHARACTERS
        lost = describe_lost((split.lost_characters for split in encoded.values()), remedy)
        for message in [*lost, _LOOKS_AHEAD] if model.looks_ahead else lost:
            if message not in self.warnings:
                log.warning("%s", message)
                self.warnings.append(message)
        return encoded

    def warn_of_overlap(self) -> None:
        counts = {"test patient": self.overlap.patients, "test source": self.overlap.sources}
        if shared := " and ".join(plural(count, noun) for noun, count in counts.items() if count):
            log.warning("The training split also holds %s, so the test scores will be too high.", shared)
