"""The stages that make a model: warm-up, candidates and training, each with what it depends on."""

import gc
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from genfair.config.model import PLACES
from genfair.config.recipe import ObjectiveSettings, Recipe, TrainingSettings
from genfair.data.images import IMAGE_HASHES
from genfair.data.tables import table_hash
from genfair.distributed.faults import Signals
from genfair.distributed.ranks import Ranks
from genfair.files import atomic, file_hash, write_json
from genfair.finetuning.augmentation import Augmentation
from genfair.finetuning.group_labels import training_groups
from genfair.finetuning.inputs import EncodedSplit, Inputs
from genfair.finetuning.metrics_log import MetricsLog
from genfair.finetuning.trackers import Track
from genfair.inference.decoding import Decoding
from genfair.models import load_model
from genfair.models.protocol import TextGenerator
from genfair.runs.run_folder import CANDIDATES, MODEL, MODEL_RECIPE, WARM_MODEL, RunFolder, Stage
from genfair.training.candidates import Ranked, rank_candidates, read_ranked, sample_candidates, write_ranked
from genfair.training.checkpoints import Record
from genfair.training.loop import Loop, StagePlan
from genfair.training.rarity import rarity_weights
from genfair.training.step import Example
from genfair.training.validation import Validation, validate

# In parameters. Freeing a smaller model is not worth a garbage collection.
_LARGE = 10**7


class Stages:
    """Call `warm_up`, `make_candidates` and `train` in turn. `key` then stands for the trained model."""

    def __init__(
        self, recipe: Recipe, inputs: Inputs, folder: RunFolder, ranks: Ranks, signals: Signals
    ) -> None:
        self._recipe, self._folder, self._ranks, self._signals = recipe, folder, ranks, signals
        # Where the newest model is, and what it is loaded for.
        self._source, self._load_options = recipe.model, inputs.load_options(recipe, ranks)
        self._model: TextGenerator | None = None
        self._is_large = False
        self._groups = training_groups(recipe, inputs.splits["train"])
        self._augmentation = Augmentation(recipe, inputs.splits["train"])
        model = self.model()
        model.check_generation(recipe.generation)
        self.inputs = inputs = inputs.with_images(folder.check_images) if model.reads_images else inputs
        self.base_hash, self._saved_as = ranks.on_main(model.fingerprint), model.reloading(recipe.model)
        self.description = {
            "form": model.form,
            "prompt": model.prompt,
            "parameters": model.count_parameters(),
            "group_labels": recipe.group_labels,
        }
        self.encoded = {name: EncodedSplit.of(table, model) for name, table in inputs.splits.items()}
        self.key: Any = [
            self.base_hash,
            recipe.model.model_dump(exclude=PLACES),
            recipe.data.model_dump(include={"max_source_tokens", "max_target_tokens"}),
            self._content_hash("train"),
            *self._augmentation.key,
        ]
        self._records: list[Record] = []
        self._log = MetricsLog(folder.path / "metrics.jsonl", inputs.splits, recipe.audit)

    def model(self) -> TextGenerator:
        """The newest model. Every rank must ask for it, since under ZeRO-3 they load it together."""
        if self._model is None:
            if self._is_large:
                gc.collect()  # A cycle of references may still hold the model before.
            self._model = load_model(self._source, self._load_options)
            self._is_large = self._model.count_parameters()["total"] > _LARGE
        return self._model

    def decoding(self) -> Decoding:
        return Decoding(self.model(), self._recipe.generation, self._ranks, self._signals)

    def label_model(self, artifact: str, recipe: Recipe) -> None:
        """Give the newest model its recipe and decoding settings, to carry wherever it is copied."""

        def write() -> None:
            shapes = load_model(self._source, self.inputs.load_options(recipe, None))
            shapes.save_generation(self._folder.path / artifact, recipe.generation)
            write_json(self._folder.path / artifact / MODEL_RECIPE, recipe.model_dump(mode="json"))

        self._ranks.on_main(write)

    def warm_up(self, track: Track) -> None:
        warmup = self._recipe.warmup_alone
        inputs = warmup.training.in_effect
        self._fit(self._plan("warmup", warmup.objective, warmup.training), inputs, WARM_MODEL, track)

    def make_candidates(self) -> None:
        recipe, rows, own = self._recipe, self.inputs.splits["train"], self.inputs.own_candidates

        def work(unfinished: Path) -> dict[str, Any]:
            sources = self.encoded["train"].sources
            candidates = own or sample_candidates(self.model(), self.decoding(), sources, recipe, unfinished)
            if self._ranks.sharding:
                self._model = None  # DeepSpeed takes a model only once.
            ranked, summary = rank_candidates(candidates, rows, self.inputs.quality, self._ranks)
            self._ranks.on_main(lambda: write_ranked(self._folder.path / CANDIDATES, ranked))
            return summary

        sampling = recipe.candidates.model_dump(include={"count", "temperature", "top_k"})
        made_from = [self.key, sampling, recipe.training.model_dump(include={"seed", "precision"})]
        ranked_by: Any = self.inputs.quality.identity
        if own:
            made_from = [self._content_hash("train"), sorted(zip(rows.text("id"), own.texts, strict=True))]
        if own and own.quality:
            ranked_by = sorted(zip(rows.text("id"), own.quality, strict=True))
        self._folder.stage("candidates", [made_from, ranked_by], CANDIDATES, work)

    def train(self, track: Track) -> None:
        objective, training = self._recipe.objective, self._recipe.training
        inputs = [
            training.in_effect,
            [objective.in_effect, self._groups],
            training.micro_batch_size if objective.selects_by_micro_batch else None,
            file_hash(self._folder.path / CANDIDATES) if objective.ranks_candidates else None,
            [self._content_hash("validation"), self.inputs.quality.identity],
            *([self.inputs.quality.labeler_identity] if objective.rarity else []),
        ]
        plan = replace(self._plan("train", objective, training), validate=self._validate, groups=self._groups)
        self._fit(plan, inputs, MODEL, track)
        self._load_options = replace(self._load_options, training_rows=None)

    def _plan(self, name: str, objective: ObjectiveSettings, training: TrainingSettings) -> StagePlan:
        return StagePlan(name, objective, training, self._folder.unfinished(name), signals=self._signals)

    def _fit(self, plan: StagePlan, inputs: Any, artifact: str, track: Track) -> None:
        saved, ranks = self._folder.path / artifact, self._ranks

        def on_step(record: Record) -> None:
            if ranks.is_main:
                track(len(self._records) + record["step"], self._log.append(record))

        def work(unfinished: Path) -> dict[str, Any]:
            model = self.model()
            ranked = read_ranked(self._folder.path / CANDIDATES) if plan.objective.ranks_candidates else {}
            loop = Loop(model, self._examples(model, ranked, plan.objective.rarity), plan, ranks)
            ranks.on_main(lambda: self._log.rewrite(self._records))
            loop.run(on_step)
            ranks.on_main(lambda: _save(model, saved))
            return {"kept_step": loop.kept_step, "records": loop.records}

        # Signals wait until the stage is recorded, so that none interrupts the saving of a model.
        with self._signals.deferred():
            stage: Stage = self._folder.stage(plan.stage, [self.key, inputs], artifact, work)
        self._signals.check(ranks)
        # Later stages read the saved model, so that they meet the same one after a resume or from a cache.
        self._source = self._saved_as.model_copy(update={"name": str(saved), "revision": None})
        self._model = None
        self.key = [stage["key"], stage["hash"]]
        self._records += stage["records"]
        ranks.on_main(lambda: self._log.rewrite(self._records))

    def _examples(self, model: TextGenerator, ranked: Mapping[str, Ranked], rarity: float) -> list[Example]:
        split = self.encoded["train"]
        texts = list({text for line in ranked.values() for text in line["candidates"]})
        encoded = dict(zip(texts, model.encode_targets(texts), strict=True))
        examples = []
        for id_, source in self._augmentation.sources(model, self._load_options, split.sources).items():
            line = ranked[id_] if ranked else Ranked(id=id_, candidates=[], quality=[])
            candidates = tuple(encoded[text] for text in line["candidates"])
            examples.append(Example(id_, source, split.references[id_], candidates, tuple(line["quality"])))
        if rarity:
            present = self.inputs.quality.observations(self.inputs.splits["train"].text("reference"))
            draws = rarity_weights(present, rarity).tolist()
            examples = [replace(one, draws=times) for one, times in zip(examples, draws, strict=True)]
        return examples

    def _validate(self) -> Validation:
        rows, sources = self.inputs.splits["validation"], self.encoded["validation"].sources
        return validate(self.model(), self.decoding(), sources, rows.text("reference"), self.inputs.quality)

    def _content_hash(self, split: str) -> str:
        return table_hash(self.inputs.splits[split], ("id", "source", IMAGE_HASHES, "reference"))


def _save(model: TextGenerator, folder: Path) -> None:
    with atomic(folder) as scratch:
        model.save(scratch)
