"""The keys under a recipe's `model`."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from genfair.config.settings import Name, Probability, Settings
from genfair.errors import InputError

SOURCE_SLOT = "{source}"
# The name of an R2Gen that is yet to be trained.
NEW_R2GEN = "r2gen"

# A path or a hub id, which a Path would rewrite.
PathOrId = Annotated[Name, AfterValidator(os.path.expanduser)]
Cleaning = Literal["iu_xray", "mimic_cxr"]


def check_slot(prompt: str) -> None:
    if prompt.count(SOURCE_SLOT) != 1:
        raise InputError(f"The prompt must hold {SOURCE_SLOT} once, as in 'summarize: {SOURCE_SLOT}'.")


class LoraSettings(Settings):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16
    dropout: Probability = 0.05
    targets: Annotated[list[Name], Field(min_length=1)] | None = None


class R2GenSettings(Settings):
    backbone: PathOrId | None = "microsoft/resnet-101"
    backbone_depths: Annotated[tuple[PositiveInt, ...], Field(min_length=4, max_length=4)] = (3, 4, 23, 3)
    backbone_width: PositiveInt = 64
    layers: PositiveInt = 3
    heads: PositiveInt = 8
    width: Annotated[int, Field(ge=2, multiple_of=2)] = 512
    feed_forward_width: PositiveInt = 512
    memory_slots: PositiveInt = 3
    image_size: Annotated[int, Field(ge=32, le=2048)] = 224
    views: Annotated[int, Field(ge=1, le=2)] | None = None
    cleaning: Cleaning | None = None
    min_word_count: PositiveInt | None = None
    annotation: PathOrId | None = None
    augment: bool = True
    freeze_batch_norm: bool = True
    freeze_backbone: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        resized = (self.backbone_depths, self.backbone_width) != ((3, 4, 23, 3), 64)
        if resized and self.backbone:
            raise ValueError(
                "sizes a backbone that starts from random weights. Set its backbone to null, or leave out "
                "backbone_depths and backbone_width"
            )
        return self


class ModelSettings(Settings):
    name: PathOrId
    revision: str | None = None
    base: PathOrId | None = None
    prompt: str | None = None
    chat: bool | None = None
    dropout: Probability | None = None
    lora: LoraSettings | None = None
    load_in_4bit: bool = False
    r2gen: R2GenSettings | None = None


# Keys that say where something is. What is there enters a run's identity by its hash.
PATH_KEYS: Any = {
    "name": True,
    "revision": True,
    "base": True,
    "r2gen": {"backbone", "annotation"},
}
