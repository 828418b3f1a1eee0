"""A model whose weights GenFair has loaded, as `predict`, `evaluate` and `stress` use it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from PIL.Image import Image

from genfair.config.evaluation import EvaluationSettings, SamplingSettings
from genfair.config.recipe import CandidateSettings, GenerationSettings, Recipe
from genfair.data.finish_reasons import Completion
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.inference.decoding import Decoding, sample_texts
from genfair.inference.protocol import Writer
from genfair.models.cases import CaseEncoder
from genfair.models.characters import count_lost, describe_lost
from genfair.models.image_input import ImageInput
from genfair.models.protocol import Encoded, LoadOptions, Predictor, TextGenerator
from genfair.models.tokenizing import log_truncated
from genfair.perturbations import Case


class LoadedModel(Writer[Encoded]):
    settings: EvaluationSettings

    def __init__(
        self,
        decoding: Decoding[Predictor],
        settings: EvaluationSettings,
        load_options: LoadOptions,
        recipe: Recipe | None,
        describe: Callable[[str, GenerationSettings], dict[str, Any]],
    ) -> None:
        self._decoding, self._model, self.settings = decoding, decoding.model, settings
        self._load_options, self._recipe, self._describe = load_options, recipe, describe
        self.reads_images, self.prompt = self._model.reads_images, self._model.prompt

    @cached_property
    def _case_encoder(self) -> CaseEncoder:
        return CaseEncoder(self._model, self.settings.model, self._load_options)

    @property
    def stated_prompt(self) -> str | None:
        return self._case_encoder.prompt

    def encode(self, examples: Table) -> list[Encoded]:
        sources = self._model.encode_sources(examples)
        cut, limit = sum(source.truncated for source in sources), self._model.max_source_tokens
        log_truncated(cut, "sources", f"{limit} tokens", has_images=self.reads_images)
        return sources

    def encode_cases(self, cases: Sequence[Case]) -> list[Encoded]:
        return self._case_encoder(cases)

    def content(self, source: Encoded, digests: Mapping[str, str]) -> Any:
        seen: list[Any] = [source.tokens]
        if isinstance(source, ImageInput):
            images = [digests[path] for path in source.paths]
            seen += [source.words, images, [edit.key for edit in source.edits]]
        return seen

    def complete(self, sources: Mapping[str, Encoded], saved: Path | None) -> list[Completion]:
        self._model.merge_for_decoding()
        return self._decoding.complete(sources, saved)

    def sampling(self, given: SamplingSettings) -> SamplingSettings:
        if not isinstance(self._model, TextGenerator):
            raise InputError(f"GenFair cannot sample from {self.settings.model.name}. Leave out --samples.")
        candidates = self._recipe.candidates if self._recipe else CandidateSettings()
        defaults = candidates.model_dump(include={"temperature", "top_k"})
        defaults["seed"] = self._recipe.training.seed if self._recipe else 0
        return SamplingSettings(**defaults | given.model_dump(exclude_none=True))

    def sample(
        self, sources: Mapping[str, Encoded], sampling: SamplingSettings, saved: Path | None
    ) -> list[list[Completion]]:
        self._model.merge_for_decoding()
        decoding = cast(Decoding[TextGenerator], self._decoding)
        longest = self.settings.generation.max_tokens
        texts = sample_texts(decoding, sources, saved, **sampling.model_dump(), max_tokens=longest)
        return [list(map(Completion, row)) for row in texts]

    def provenance(self, model_hash: str | None) -> dict[str, Any]:
        return self._describe(str(model_hash), self.settings.generation)

    def inspect(self, examples: Table, *, references: bool) -> tuple[dict[str, Any], list[str]]:
        model, lost = self._model, count_lost(self._model, examples, references=references)
        record = {"form": model.form, "rejected_forms": list(model.rejected_forms), "lost_characters": lost}
        return record, describe_lost(
            [lost], "Reword them, or train the model with model.keep_characters=true."
        )

    def fingerprint(self) -> str:
        return self._model.fingerprint()

    def keep_image(self, digest: str, image: Image) -> None:
        self._model.keep_image(digest, image)
