"""The settings of `genfair stress`, other than the specification's and the model's."""

import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from genfair.config.evaluation import ModelOptions
from genfair.config.settings import Name, Settings

# These mean what they mean in an audit, and are checked as its settings.
AUDIT_KEYS = (
    *("by", "cluster", "adjust", "min_group", "labeler", "labeler_weights", "uncertain", "bertscore_model"),
    *("id", "prediction", "reference", "seed"),
)


class StressSettings(Settings):
    variant: Name = "variant"
    original: Annotated[Name, BeforeValidator(str)] = "original"
    fail_on: Literal["inconclusive"] | None = None
    keep_texts: bool = False


class StressOptions(ModelOptions, total=False):
    """The flags of `genfair stress` as Python keywords, for editors and type checkers."""

    by: str | Sequence[str]
    cluster: str | None
    adjust: str | Sequence[str]
    min_group: int
    labeler: Literal["rules", "chexbert"]
    labeler_weights: str | os.PathLike[str] | None
    uncertain: Literal["positive", "negative"]
    bertscore_model: str | os.PathLike[str] | None
    id: str | None
    prediction: str | None
    reference: str | None
    seed: int
    variants: Any  # a path or a DataFrame
    variant: str
    original: str | int
    fail_on: Literal["inconclusive"] | None
    keep_texts: bool
