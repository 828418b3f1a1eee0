"""Perturbed cases as the sources of a model, in any family."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from genfair.config.model import DEFAULT_PROMPT, DEFAULT_QUESTION, SOURCE_SLOT, ModelSettings
from genfair.data.tables import read_table
from genfair.models import load_predictor
from genfair.models.hub import Checkpoint
from genfair.models.image_input import ImageInput
from genfair.models.image_text import is_image_text
from genfair.models.protocol import Encoded, LoadOptions, Predictor
from genfair.perturbations import Case


def inputs_read(checkpoint: Checkpoint | None, has_images: bool) -> frozenset[str]:
    """Which of `source`, `images` and `prompt` the model is given, from its configuration alone."""
    if checkpoint is None:  # An R2Gen.
        return frozenset({"images"})
    if not has_images or not is_image_text(checkpoint):
        return frozenset({"source", "prompt"})
    if checkpoint.config.model_type == "vision-encoder-decoder":
        return frozenset({"images"})
    reads_source = SOURCE_SLOT in (checkpoint.settings.prompt or "")
    return frozenset({"images", "prompt", "source"} if reads_source else {"images", "prompt"})


class CaseEncoder:
    """`prompt` is the model's own as a user would write it, without any chat template."""

    def __init__(self, model: Predictor, settings: ModelSettings, load_options: LoadOptions) -> None:
        self._settings, self._load_options = settings, replace(load_options, device="meta", sharding=None)
        default = model.prompt if model.prompt in (DEFAULT_PROMPT, DEFAULT_QUESTION) else None
        self.prompt = settings.prompt or default
        self._models = {self.prompt: model}

    def __call__(self, cases: Sequence[Case]) -> list[Encoded]:
        indices = defaultdict(list)
        for index, case in enumerate(cases):
            indices[case.prompt].append(index)
        encoded: dict[int, Encoded] = {}
        for prompt, rows in indices.items():
            inputs = pd.DataFrame({"source": cases[i].source, "images": list(cases[i].images)} for i in rows)
            for i, source in zip(rows, self._model(prompt).encode_sources(read_table(inputs)), strict=True):
                edits = cases[i].edits
                encoded[i] = replace(source, edits=edits) if isinstance(source, ImageInput) else source
        return [encoded[index] for index in range(len(cases))]

    def _model(self, prompt: str | None) -> Predictor:
        """A family fixes its prompt when it is built. For another, one without weights does the encoding."""
        if prompt not in self._models:
            settings = self._settings.model_copy(update={"prompt": prompt})
            reads_images = self._models[self.prompt].reads_images
            self._models[prompt] = load_predictor(settings, self._load_options, reads_images)
        return self._models[prompt]
