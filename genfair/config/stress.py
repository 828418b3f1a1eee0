"""The settings of `genfair stress`, other than the specification's and the model's."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from genfair.config.options import ScoringOptions
from genfair.config.settings import Name, Settings

# These mean what they mean in an audit, and are checked as its settings.
AUDIT_KEYS = {*ScoringOptions.__optional_keys__, "id", "prediction", "seed"}


class StressSettings(Settings):
    variant: Name = "variant"
    original: Annotated[Name, BeforeValidator(str)] = "original"
    fail_on: Literal["inconclusive"] | None = None
    keep_texts: bool = False
