"""A Python function as a model: from a list of prompts to a list of outputs."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from genfair.config.evaluation import ExternalSettings, SamplingSettings
from genfair.data.cells import encodable
from genfair.data.finish_reasons import Completion
from genfair.data.images import IMAGE_THREADS
from genfair.errors import InputError
from genfair.inference.external.writer import Answers, ExternalWriter, Prompt
from genfair.progress import warn

_CONTRACT = "It is given a list of prompts, and must return a list with a text, or None, for each."


def takes_images(function: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError):  # Some built-ins have no signature.
        return "images" in inspect.signature(function).parameters
    return False


class FunctionWriter(ExternalWriter):
    def __init__(self, function: Callable[..., Any], settings: ExternalSettings, reads_images: bool) -> None:
        super().__init__(settings, reads_images)
        self._function = function
        # A function may hold a model that has since been trained on, so only its user can vouch for it.
        self.is_repeatable = settings.served_model is not None

    def sampling(self, given: SamplingSettings) -> SamplingSettings:
        if unused := given.model_dump(exclude={"samples"}, exclude_none=True):
            raise InputError(
                f"A function does its own sampling, so '{min(unused)}' does not apply. Leave it out."
            )
        return given

    def provenance(self, model_hash: str | None) -> dict[str, Any]:
        model = {"name": self.settings.served_model or self.settings.function, "hash": None}
        return {"model": model, "training": None, "generation": {}, "overlap": None}

    def _answers(self, prompts: Mapping[str, Prompt], sampling: SamplingSettings | None) -> Answers:
        keys, size, only_echoes = list(prompts), self.settings.batch_size, True
        for part in (keys[first : first + size] for first in range(0, len(keys), size)):
            batch = [prompts[key] for key in part]
            images = {"images": list(IMAGE_THREADS.map(Prompt.images, batch))} if self.reads_images else {}
            outputs = self._checked(self._function([prompt.text for prompt in batch], **images), len(batch))
            only_echoes &= [output.text for output in outputs] == [prompt.text.strip() for prompt in batch]
            yield from zip(part, outputs, strict=True)
        # A function that was written for one text, and cuts it short, cuts the list instead.
        if only_echoes:
            warn("The function %s returned every prompt unchanged. %s", self.settings.function, _CONTRACT)

    def _checked(self, returned: object, count: int) -> list[Completion]:
        name = self.settings.function
        if not isinstance(returned, list | tuple | np.ndarray | pd.Series):
            raise InputError(f"The function {name} returned a {type(returned).__name__}. {_CONTRACT}")
        if len(returned) != count:
            raise InputError(f"The function {name} returned {len(returned)} outputs for {count}. {_CONTRACT}")
        if odd := [type(text).__name__ for text in returned if not isinstance(text, str | None)]:
            raise InputError(f"The function {name} returned a {odd[0]} as an output. {_CONTRACT}")
        return list(map(_completion, returned))


def _completion(text: str | None) -> Completion:
    """Nothing tells whether a function's text was cut short, so its reason stays unknown."""
    if text is None:
        return Completion("", "refusal")
    return Completion(encodable(text.strip())) if text.strip() else Completion("", "empty")
