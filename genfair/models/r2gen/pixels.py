"""A study's images as R2Gen's input, loaded in the background."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from genfair.models.image_input import ImageInput

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Training enlarges the short side by this, and crops: from 256 to 224.
_ENLARGEMENT = 8 / 7


@dataclass(frozen=True)
class StudyImages(ImageInput):
    side: int = 0
    augments: bool = False

    def load(self, seed: int | None) -> tuple[Tensor, Tensor]:
        """The images to score and those to train on, each [views, height, width, colours] in 8 bits."""
        images = self.open()
        plain = _stack([image.resize((self.side, self.side), Image.Resampling.BILINEAR) for image in images])
        if seed is None or not self.augments:
            return plain, plain
        rng = random.Random(seed)
        return plain, _stack([_crop_and_flip(image, self.side, rng) for image in images])


def pixels(studies: Sequence[StudyImages], training: bool, device: torch.device) -> Tensor:
    """All views of all studies, as [images, colours, height, width] with ImageNet's statistics."""
    loading = [study.future() for study in studies]
    loaded = [future.result() for future in loading]
    levels = torch.cat([augmented if training else plain for plain, augmented in loaded]).to(device) / 255
    normalised = (levels - levels.new_tensor(_IMAGENET_MEAN)) / levels.new_tensor(_IMAGENET_DEVIATION)
    # The colours stay last in memory, where convolutions are faster.
    return normalised.permute(0, 3, 1, 2)


def _crop_and_flip(image: Image.Image, side: int, rng: random.Random) -> Image.Image:
    scale = side * _ENLARGEMENT / min(image.size)
    width, height = (round(length * scale) for length in image.size)
    left, top = rng.randint(0, width - side), rng.randint(0, height - side)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    image = image.crop((left, top, left + side, top + side))
    return ImageOps.mirror(image) if rng.random() < 0.5 else image


def _stack(images: list[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(image.convert("RGB")) for image in images]))
