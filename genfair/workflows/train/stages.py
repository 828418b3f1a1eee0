"""The stages that make a model: warm-up, candidates and training, each with what it depends on."""

import gc
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from genfair.config.model import PLACES
from genfair.config.recipe import ObjectiveSettings, Recipe, TrainingSettings
from genfair.data.images import DIGESTS
from genfair.files import atomic, file_hash, write_json
from genfair.models import load_model
from genfair.models.protocol import Encoded, TextGenerator
from genfair.models.sampling import Sampler
from genfair.progress import log
from genfair.training.candidates import Ranked, rank_candidates, read_ranked, sample_candidates, write_ranked
from genfair.training.checkpoints import Record
from genfair.training.decoding import decode_all
from genfair.training.loop import Loop, Plan
from genfair.training.ranks import Ranks
from genfair.training.step import Example
from genfair.workflows.predict import table_hash
from genfair.workflows.run_folder import MODEL_RECIPE, RunFolder, Stage
from genfair.workflows.train.inputs import EncodedSplit, Inputs
from genfair.workflows.train.metrics_log import MetricsLog

WARM_MODEL, CANDIDATES, MODEL = "warm_model", "candidates.jsonl", "model"


class Stages:
    """Call `warm_up`, `make_candidates` and `train` in turn. `key` then stands for the trained model."""

    def __init__(self, recipe: Recipe, inputs: Inputs, folder: RunFolder, ranks: Ranks) -> None:
        data = recipe.data
        model = load_model(recipe.model, inputs.purpose(recipe, str(ranks.device)))
        model.check_generation(recipe.generation)
        self.inputs = inputs = inputs.with_images(folder.check_images) if model.reads_images else inputs
        self._recipe, self._folder, self._ranks = recipe, folder, ranks
        self.base_hash, self._saved_as = model.fingerprint(), model.reloading(recipe.model)
        self.description = {
            "form": model.form,
            "prompt": model.prompt,
            "parameters": model.count_parameters(),
        }
        self._trains = True
        self.encoded = {name: EncodedSplit.of(table, model) for name, table in inputs.splits.items()}
        # The newest model, in memory or in a folder, and all that it depends on.
        self._model: TextGenerator | Path = model
        self.key: Any = [
            self.base_hash,
            recipe.model.model_dump(exclude=PLACES),
            data.model_dump(include={"max_source_tokens", "max_target_tokens"}),
            self._content_hash("train"),
        ]
        self._records: list[Record] = []
        self._log = MetricsLog(folder.path / "metrics.jsonl", inputs.splits["train"], recipe.audit.by)

    def model(self) -> TextGenerator:
        if isinstance(self._model, Path):
            settings = self._saved_as.model_copy(update={"name": str(self._model), "revision": None})
            gc.collect()  # The model before may be large, and still be held by a cycle of references.
            purpose = self.inputs.purpose(self._recipe, str(self._ranks.device), self._trains)
            self._model = load_model(settings, purpose)
        return self._model.eval()

    def label_model(self, artifact: str, recipe: Recipe) -> None:
        """Give the newest model its recipe and decoding settings, to carry wherever it is copied."""

        def write() -> None:
            self.model().save_generation(self._folder.path / artifact, recipe.generation)
            write_json(self._folder.path / artifact / MODEL_RECIPE, recipe.model_dump(mode="json"))

        self._ranks.on_main(write)

    def warm_up(self) -> Stage:
        warmup = self._recipe.warmup_alone
        inputs = _what_changes_weights(warmup.training)
        return self._fit("warmup", inputs, WARM_MODEL, warmup.objective, warmup.training)

    def make_candidates(self) -> Stage:
        recipe, rows, own = self._recipe, self.inputs.splits["train"], self.inputs.own_candidates

        def work(unfinished: Path) -> dict[str, Any]:
            sources = self.encoded["train"].sources
            texts = own or sample_candidates(self.model(), sources, recipe, self._ranks, unfinished)
            return self._ranks.on_main(lambda: rank(texts))

        def rank(texts: list[list[str]]) -> dict[str, Any]:
            ranked = rank_candidates(rows.text("id"), texts, rows.text("reference"), self.inputs.quality)
            write_ranked(self._folder.path / CANDIDATES, ranked)
            distinct = fmean(len(line["candidates"]) for line in ranked)
            rankable = fmean(len(set(line["quality"])) > 1 for line in ranked)
            log.info("candidates: %.1f distinct an example; %.0f%% can be ranked", distinct, 100 * rankable)
            return {"mean_distinct": distinct, "share_rankable": rankable}

        sampling = recipe.candidates.model_dump(include={"count", "temperature", "top_k"})
        origin = [self.key, sampling, recipe.training.model_dump(include={"seed", "precision"})]
        if own:
            origin = [self._content_hash("train"), sorted(zip(rows.text("id"), own, strict=True))]
        return self._folder.stage("candidates", [origin, self.inputs.quality.identity], CANDIDATES, work)

    def train(self) -> Stage:
        objective, training = self._recipe.objective, self._recipe.training
        inputs = [
            _what_changes_weights(training),
            objective.method if objective.method == "ce" else objective.model_dump(),
            training.micro_batch_size if objective.selects_by_micro_batch else None,
            file_hash(self._folder.path / CANDIDATES) if objective.ranks_candidates else None,
            [self._content_hash("validation"), self.inputs.quality.identity],
        ]
        stage = self._fit("train", inputs, MODEL, objective, training)
        self._trains = False
        return stage

    def _fit(
        self, name: str, inputs: Any, artifact: str, objective: ObjectiveSettings, training: TrainingSettings
    ) -> Stage:
        saved, ranks = self._folder.path / artifact, self._ranks

        def work(unfinished: Path) -> dict[str, Any]:
            model = self.model()
            ranked = read_ranked(self._folder.path / CANDIDATES) if objective.ranks_candidates else {}
            plan = Plan(name, objective, training, unfinished, self._validate if name == "train" else None)
            loop = Loop(model, self._examples(model, ranked), plan, ranks)
            ranks.on_main(lambda: self._log.rewrite(self._records + loop.records))
            loop.run(on_step=self._log.append if ranks.is_main else lambda record: None)
            ranks.on_main(lambda: _save(model, saved))
            return {"kept_step": loop.kept_step, "records": loop.records}

        stage = self._folder.stage(name, [self.key, inputs], artifact, work)
        # Later stages read the saved model, so that they meet the same one after a resume or from a cache.
        self.key, self._model = [stage["key"], stage["hash"]], saved
        self._records += stage["records"]
        ranks.on_main(lambda: self._log.rewrite(self._records))
        return stage

    def _examples(self, model: TextGenerator, ranked: Mapping[str, Ranked]) -> list[Example]:
        split = self.encoded["train"]
        texts = list({text for line in ranked.values() for text in line["candidates"]})
        encoded = dict(zip(texts, model.encode_targets(texts), strict=True))
        examples = []
        for id_, source in split.sources.items():
            line = ranked[id_] if ranked else Ranked(id=id_, candidates=[], quality=[])
            candidates = tuple(encoded[text] for text in line["candidates"])
            examples.append(Example(id_, source, split.references[id_], candidates, tuple(line["quality"])))
        return examples

    def _validate(self) -> dict[str, float]:
        # Greedy, so that the trained model does not depend on the recipe's `generation`.
        model = self.model()

        def decode(ids: list[str], batch: list[Encoded]) -> list[str]:
            return [
                text for (text,) in model.sample(batch, Sampler.greedy(len(ids), model.max_target_tokens))
            ]

        sources, size = self.encoded["validation"].sources, self._recipe.generation.batch_size
        texts = decode_all(decode, sources, self._ranks, size, "validation")
        references = self.inputs.splits["validation"].text("reference")
        scores = self._ranks.on_main(lambda: self.inputs.quality(texts, references))
        return {name: float(values.mean()) for name, values in scores.items()}

    def _content_hash(self, split: str) -> str:
        return table_hash(self.inputs.splits[split], ("id", "source", DIGESTS, "reference"))


def _what_changes_weights(training: TrainingSettings) -> dict[str, Any]:
    return training.model_dump(exclude={"micro_batch_size", "checkpoint_every", "gradient_checkpointing"})


def _save(model: TextGenerator, folder: Path) -> None:
    with atomic(folder) as scratch:
        model.save(scratch)
