"""The settings of `genfair evaluate`, other than the audit's."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from pydantic import PositiveInt

from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings, Precision, TokenLimit
from genfair.config.settings import Settings


class EvaluationSettings(Settings):
    model: ModelSettings
    generation: GenerationSettings
    max_source_tokens: TokenLimit | None = None
    precision: Precision = "fp32"
    split: Literal["train", "validation", "test", "all"] | None = None
    limit: PositiveInt | None = None


class GenerationOptions(TypedDict, total=False):
    """The keys of GenerationSettings as Python keywords, for editors and type checkers."""

    beams: int
    max_tokens: int
    min_tokens: int
    length_penalty: float
    early_stopping: bool
    repetition_penalty: float
    no_repeat_ngram: int
    batch_size: int
    gather: bool


class ModelOptions(GenerationOptions, total=False):
    """What `evaluate` and `stress` take about the model and its examples."""

    revision: str
    base: str
    prompt: str
    chat: bool
    load_in_4bit: bool
    annotation: str
    r2gen: Mapping[str, Any]
    max_source_tokens: int
    precision: str
    split: str
    limit: int
    source: str
    images: str
    image_root: str
