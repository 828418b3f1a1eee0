"""A study's images as R2Gen's input, loaded in the background."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from genfair.data.array_store import ArrayStore
from genfair.data.images import open_checked
from genfair.models.image_input import ImageInput
from genfair.models.packing import to_device

Copies = dict[str, NDArray[np.uint8]]

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Training enlarges the short side by this, and crops: from 256 to 224.
_ENLARGEMENT = 8 / 7


@dataclass(frozen=True)
class SmallImages:
    """Makes all that R2Gen needs of an image: the square that it scores, and the copy that training crops."""

    side: int
    crops: bool
    store: ArrayStore | None

    def of(self, image: Image.Image) -> Copies:
        sizes = {"plain": (self.side, self.side)}
        if self.crops:
            scale = self.side * _ENLARGEMENT / min(image.size)
            sizes["enlarged"] = round(image.width * scale), round(image.height * scale)
        return {
            name: np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for name, size in sizes.items()
        }

    def keep(self, digest: str, image: Image.Image) -> Copies:
        copies = self.of(image)
        if self.store:
            self.store.put(f"{digest}-{self.side}", **copies)
        return copies

    def load(self, path: str, digest: str) -> Copies:
        kept = self.store.get(f"{digest}-{self.side}") if self.store else None
        return (
            kept if kept and ("enlarged" in kept or not self.crops) else self.keep(digest, open_checked(path))
        )


@dataclass(frozen=True, kw_only=True)
class StudyImages(ImageInput):
    digests: tuple[str, ...]
    """The hashes of its files. They are blank if the images have not been checked."""
    small: SmallImages

    @property
    def is_stored(self) -> bool:
        # An edit applies to the whole image.
        return all(self.digests) and not self.edits

    def load(self, seed: int | None) -> tuple[Tensor, Tensor]:
        """The images to score and those to train on, each [views, height, width, colours] in 8 bits."""
        if self.is_stored:
            copies = list(map(self.small.load, self.paths, self.digests))
        else:
            copies = list(map(self.small.of, self.open()))
        plain = _stack([each["plain"] for each in copies])
        if seed is None or not self.small.crops:
            return plain, plain
        rng = random.Random(seed)
        return plain, _stack([_crop_and_flip(each["enlarged"], self.small.side, rng) for each in copies])


def pixels(studies: Sequence[StudyImages], training: bool, device: torch.device) -> Tensor:
    """All views of all studies, as [images, colours, height, width] with ImageNet's statistics."""
    loading = [study.future() for study in studies]
    loaded = [future.result() for future in loading]
    levels = to_device(torch.cat([augmented if training else plain for plain, augmented in loaded]), device)
    mean, deviation = to_device(torch.tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION]), device)
    # The colours stay last in memory, where convolutions are faster.
    return torch.permute((levels / 255 - mean) / deviation, (0, 3, 1, 2))


def _crop_and_flip(levels: NDArray[np.uint8], side: int, rng: random.Random) -> NDArray[np.uint8]:
    left, top = rng.randint(0, levels.shape[1] - side), rng.randint(0, levels.shape[0] - side)
    cropped = levels[top : top + side, left : left + side]
    return cropped[:, ::-1] if rng.random() < 0.5 else cropped


def _stack(images: list[NDArray[np.uint8]]) -> Tensor:
    return torch.from_numpy(np.stack([each if each.ndim == 3 else np.dstack([each] * 3) for each in images]))
