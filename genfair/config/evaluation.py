"""The settings of `genfair evaluate`, other than the audit's."""

from typing import Literal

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
