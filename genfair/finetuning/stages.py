"""The stages of a run: warm-up, candidates, training and prediction, each with its cache key."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from genfair.cards.card import Card
from genfair.config.model import NEW_R2GEN, PATH_KEYS
from genfair.config.r2gen import R2GenSettings
from genfair.config.recipe import FREE_GENERATION_KEYS, ObjectiveSettings, Recipe
from genfair.data.images import IMAGE_HASHES
from genfair.data.tables import table_hash
from genfair.distributed.faults import Signals
from genfair.distributed.ranks import Ranks
from genfair.files import atomic_into, content_hash, file_hash, files_under, write_json, write_json_lines
from genfair.finetuning.augmentation import Augmentation
from genfair.finetuning.inputs import Inputs
from genfair.finetuning.metrics_log import MetricsLog
from genfair.inference.decoding import Decoding
from genfair.inference.stage import STAGES, write_predictions
from genfair.metrics.consensus import consensus_identity
from genfair.models import load_model
from genfair.models.protocol import TextGenerator
from genfair.runs.artifacts import MODEL_RECIPE
from genfair.runs.labeler_versions import labeler_versions
from genfair.runs.provenance import describe_predictions, write_record
from genfair.runs.run_folder import CANDIDATES, MODEL, WARM_MODEL, RunFolder
from genfair.training.candidates import Candidates, Ranked, rank_candidates, read_ranked, sample_candidates
from genfair.training.keeping import Record
from genfair.training.loop import Loop, StagePlan
from genfair.training.objectives import rarity_weights
from genfair.training.step import Example
from genfair.training.validation import Validate, validate

# In parameters. Freeing a smaller model is not worth a garbage collection.
_LARGE = 10**7
# Candidates need only resemble the model's outputs, since training scores them itself.
_CANDIDATES_TOLERANCE = 0.2


class Stages:
    """Call `warm_up`, `make_candidates`, `train` and `predict` in turn. A finished stage is not repeated."""

    def __init__(self, inputs: Inputs, folder: RunFolder, ranks: Ranks, signals: Signals) -> None:
        self.inputs, self.folder, self.ranks, self._signals = inputs, folder, ranks, signals
        self._recipe = recipe = inputs.recipe
        self.stored_recipe = recipe
        """The recipe in run.json. A finished run keeps its first one, whatever paths a rerun names."""
        self._augmentation = Augmentation(recipe, inputs.splits["train"])
        self._load_options = replace(inputs.load_options(ranks), image_store=folder.image_store)
        model = load_model(recipe.model, self._load_options)
        self._model: TextGenerator | None = model
        self._model_settings, self._adapter_base = recipe.model, model.adapter_base
        self._encoded = inputs.encode(model, folder.check_images)
        with_images = [rows for rows in inputs.splits.values() if rows.find(IMAGE_HASHES)]
        images = [table_hash(rows, ("id", IMAGE_HASHES)) for rows in with_images]
        given = inputs.given_candidates
        self.record: dict[str, Any] = {
            "format": 1,
            "recipe": recipe.model_dump(mode="json"),
            "data_hash": inputs.data_hash,
            "images_hash": content_hash(images) if images else None,
            "model_hash": ranks.on_main(model.fingerprint),
            "candidates_hash": content_hash(given if given.quality else given.texts) if given else None,
            "quality_code": inputs.quality.outside_code,
            "labeler_versions": ranks.on_main(self._labeler_versions),
            "rows": {name: len(split) for name, split in inputs.splits.items()},
            "truncated": {name: split.truncated for name, split in self._encoded.items()},
            "lost_characters": {name: split.lost_characters for name, split in self._encoded.items()},
            "form": model.form,
            "rejected_forms": list(model.rejected_forms),
            "prompt": model.prompt,
            "parameters": model.count_parameters(),
            "group_labels": recipe.group_labels,
        }
        """The contents of run.json."""
        # All that the newest model depends on, for the cache keys of the stages that use it.
        self._model_key: Any = [
            self.record["model_hash"],
            recipe.model.model_dump(exclude=PATH_KEYS),
            recipe.data.model_dump(include={"max_source_tokens", "max_target_tokens"}),
            self._content_hash("train"),
            *self._augmentation.key,
        ]
        self.log = MetricsLog(folder.path, recipe, inputs.splits)

    def warm_up(self) -> None:
        warmup = self._recipe.warmup_alone
        self._fit("warmup", warmup, warmup.training.in_effect, WARM_MODEL, validator=None)
        self.ranks.on_main(lambda: self._write_metadata(WARM_MODEL, self.stored_recipe.warmup_alone))

    def make_candidates(self) -> None:
        recipe, rows, given = self._recipe, self.inputs.splits["train"], self.inputs.given_candidates

        def work(partial: Path) -> dict[str, Any]:
            candidates = given or self._sample_candidates(partial)
            ranked, summary = rank_candidates(candidates, rows, self.inputs.quality, self.ranks)
            self.ranks.on_main(lambda: write_json_lines(self.folder.path / CANDIDATES, ranked))
            return summary

        sampling = recipe.candidates.model_dump(include={"count", "temperature", "top_k"})
        made_from = [self._model_key, sampling, recipe.training.model_dump(include={"seed", "precision"})]
        ranked_by: Any = self.inputs.quality.identity
        if given:
            made_from = [self._content_hash("train"), sorted(zip(rows.text("id"), given.texts, strict=True))]
        if given and given.quality:
            ranked_by = sorted(zip(rows.text("id"), given.quality, strict=True))
        self.folder.stage("candidates", [made_from, ranked_by], CANDIDATES, work)

    def train(self) -> None:
        objective, training = self._recipe.objective, self._recipe.training
        key: list[Any] = [
            training.in_effect,
            [objective.in_effect, self.inputs.groups],
            training.selection_size if objective.selects_by_micro_batch else None,
            file_hash(self.folder.path / CANDIDATES) if objective.ranks_candidates else None,
            [self._content_hash("validation"), self.inputs.quality.identity],
        ]
        if objective.rarity:
            key.append(self.inputs.quality.labeler_identity)
        # A model that two versions had a hand in is not the one that a new run would make.
        if len(versions := self.record["labeler_versions"]) > 1:
            key.append(versions)
        self._fit("train", self._recipe, key, MODEL, self._validate)
        self._load_options = replace(self._load_options, training_rows=None)  # From now on it only predicts.
        self.ranks.on_main(lambda: self._write_metadata(MODEL, self.stored_recipe))

    def predict(self, split: str) -> Path:
        """Predict the test or the validation split, and return the file."""
        (stage, file), rows, ranks = STAGES[split], self.inputs.splits[split], self.ranks
        path, generation = self.folder.path / file, self._recipe.generation

        def work(unfinished: Path) -> dict[str, Any]:
            decoding = self._decoding()
            decoding.model.merge_for_decoding()
            outputs = decoding.complete(self._encoded[split].sources, unfinished)
            ranks.on_main(lambda: write_predictions(rows, outputs, path))
            return {"model_hash": ranks.on_main(decoding.model.fingerprint)}

        model_key = self._model_key
        if generation.consensus:
            model_key = [model_key, consensus_identity(self.inputs.quality)]
        key = [model_key, table_hash(rows), generation.model_dump(exclude=FREE_GENERATION_KEYS)]
        model_hash = self.folder.stage(stage, key, file, work)["model_hash"]
        stored, overlap = self.stored_recipe, self.inputs.overlap if split == "test" else None
        provenance = describe_predictions(stored.model.name, model_hash, stored, stored.generation, overlap)
        ranks.on_main(lambda: write_record(path, provenance))
        return path

    def write_card(self, audit: Callable[[], str]) -> None:
        """Write the trained model's card. `audit` gives its section on the audit, and runs on one rank."""
        self.ranks.on_main(lambda: self._card.write(audit))

    @cached_property
    def _card(self) -> Card:
        settings, base = self._recipe.model, self._adapter_base
        origins = [base or settings.name, settings.name]
        if settings.name == NEW_R2GEN and (backbone := (settings.r2gen or R2GenSettings()).backbone):
            origins.append(backbone)
        return Card(self.folder.path / MODEL, self.stored_recipe, origins, base)

    def _fit(self, name: str, recipe: Recipe, key: Any, artifact: str, validator: Validate | None) -> None:
        """Train the newest model, and save it as `artifact`. `key` is all else that the result depends on."""
        saved, ranks = self.folder.path / artifact, self.ranks

        def work(checkpoints: Path) -> dict[str, Any]:
            model, objective, groups = self.model(), recipe.objective, self.inputs.groups
            plan = StagePlan(name, objective, recipe.training, checkpoints, validator, groups, self._signals)
            loop = Loop(model, self._examples(objective), plan, ranks)
            ranks.on_main(self.log.rewrite)
            loop.run(on_step=self.log.append if ranks.is_main else lambda _: None)
            files = ranks.on_main(lambda: _save(model, saved))
            return {"files": files, "kept_step": loop.kept_step, "records": loop.records}

        # Signals wait until the stage is recorded, so that none interrupts the saving of a model.
        with self._signals.deferred():
            stage = self.folder.stage(name, [self._model_key, key], artifact, work)
        self._signals.check(ranks)
        # Later stages read the saved model, so that they meet the same one after a resume or from a cache.
        # An adapter from a cache names its base by another run's path, so this run's path replaces it.
        location = {"name": str(saved), "revision": None, "base": self._adapter_base}
        self._model_settings = self._recipe.model.model_copy(update=location)
        self._model, self._model_key = None, [stage["key"], stage["hash"]]
        ranks.on_main(lambda: self.log.rewrite(stage["records"]))

    def _sample_candidates(self, partial: Path) -> Candidates:
        decoding = self._decoding()
        decoding.model.merge_for_decoding(_CANDIDATES_TOLERANCE)
        # Training loads it afresh, since its adapter is now merged, and DeepSpeed takes a model only once.
        self._model = None
        return sample_candidates(decoding, self._encoded["train"].sources, self._recipe, partial)

    def _examples(self, objective: ObjectiveSettings) -> list[Example]:
        """The training split, with the candidates and sampling weights that `objective` calls for."""
        model, split = self.model(), self._encoded["train"]
        ranked = read_ranked(self.folder.path / CANDIDATES) if objective.ranks_candidates else {}
        texts = list({text for line in ranked.values() for text in line["candidates"]})
        encoded = dict(zip(texts, model.encode_targets(texts), strict=True))
        sources = self._augmentation.sources(model, self._load_options, split.sources)
        weights = [1.0] * len(sources)
        if objective.rarity:
            present = self.inputs.quality.observations(self.inputs.splits["train"].text("reference"))
            weights = rarity_weights(present, objective.rarity).tolist()
        examples = []
        for (id_, source), weight in zip(sources.items(), weights, strict=True):
            line = ranked[id_] if ranked else Ranked(id=id_, candidates=[], quality=[])
            candidates, quality = tuple(encoded[text] for text in line["candidates"]), tuple(line["quality"])
            examples.append(Example(id_, source, split.references[id_], candidates, quality, weight))
        return examples

    def _labeler_versions(self) -> list[str]:
        quality = self.inputs.quality
        is_labelled = quality.is_labelled or self._recipe.objective.rarity
        return labeler_versions(self.folder.path, quality.scorer.tools.labeler) if is_labelled else []

    def _validate(self) -> Record:
        rows, sources = self.inputs.splits["validation"], self._encoded["validation"].sources
        return validate(self._decoding(), sources, rows, self.inputs.quality)

    def model(self) -> TextGenerator:
        """The newest model. Every rank must ask for it, since under ZeRO-3 they load it together."""
        if self._model is None:
            if self.record["parameters"]["total"] > _LARGE:
                gc.collect()  # A cycle of references may still hold the previous model.
            self._model = load_model(self._model_settings, self._load_options)
        return self._model

    def _write_metadata(self, artifact: str, recipe: Recipe) -> None:
        """Put its recipe and decoding settings in a model's folder, so that they go wherever it is copied."""
        model = load_model(self._model_settings, self.inputs.load_options(None))
        model.save_generation(self.folder.path / artifact, recipe.generation)
        write_json(self.folder.path / artifact / MODEL_RECIPE, recipe.model_dump(mode="json"))

    def _decoding(self) -> Decoding[TextGenerator]:
        return Decoding(self.model(), self._recipe.generation, self.ranks, self._signals, self.inputs.quality)

    def _content_hash(self, split: str) -> str:
        return table_hash(self.inputs.splits[split], ("id", "source", IMAGE_HASHES, "reference"))


def _save(model: TextGenerator, folder: Path) -> list[str]:
    with atomic_into(folder) as scratch:
        model.save(scratch)
        return [path.relative_to(scratch).as_posix() for path in files_under(scratch)]
