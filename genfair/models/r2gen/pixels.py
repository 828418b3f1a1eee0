"""A study's images as R2Gen's input, loaded in the background."""

import random
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from genfair.data.images import LOADERS
from genfair.models.image_input import ImageInput

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Training enlarges the short side by this, and crops: from 256 to 224.
_ENLARGEMENT = 8 / 7

Views = tuple[Tensor, Tensor]
"""A study as it is scored and as it is trained on, each [views, height, width, colours] in 8 bits."""


@dataclass(frozen=True)
class Study(ImageInput):
    side: int = 0
    augments: bool = False
    loading: Future[Views] | None = field(default=None, compare=False)

    def fetch(self, seed: int | None = None) -> Self:
        return replace(self, loading=LOADERS.submit(self._load, seed if self.augments else None))

    def _load(self, seed: int | None) -> Views:
        images = self.open()
        plain = _stack([image.resize((self.side, self.side), Image.Resampling.BILINEAR) for image in images])
        if seed is None:
            return plain, plain
        chance = random.Random(seed)
        return plain, _stack([_crop_and_flip(image, self.side, chance) for image in images])


def pixels(studies: Sequence[Study], training: bool, device: torch.device) -> Tensor:
    """All views of all studies, as [images, colours, height, width] with ImageNet's statistics."""
    loading = [study.loading or LOADERS.submit(study._load, None) for study in studies]
    levels = torch.cat([views.result()[training] for views in loading]).to(device) / 255
    normalised = (levels - levels.new_tensor(_IMAGENET_MEAN)) / levels.new_tensor(_IMAGENET_DEVIATION)
    # The colours stay last in memory, where convolutions are faster.
    return normalised.permute(0, 3, 1, 2)


def _crop_and_flip(image: Image.Image, side: int, chance: random.Random) -> Image.Image:
    scale = side * _ENLARGEMENT / min(image.size)
    width, height = (round(length * scale) for length in image.size)
    left, top = chance.randint(0, width - side), chance.randint(0, height - side)
    image = image.resize((width, height), Image.Resampling.BILINEAR).crop(
        (left, top, left + side, top + side)
    )
    return ImageOps.mirror(image) if chance.random() < 0.5 else image


def _stack(images: list[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(image.convert("RGB")) for image in images]))
