"""A source that has images, in any family."""

from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Self

from PIL.Image import Image

from genfair.data.images import IMAGE_THREADS, open_checked
from genfair.models.protocol import Encoded
from genfair.perturbations import ImageEdit


@dataclass(frozen=True)
class ImageInput(Encoded):
    paths: tuple[str, ...] = ()
    words: str | None = None
    """What the model reads beside the images."""
    edits: tuple[ImageEdit, ...] = ()
    loading: Future[Any] | None = field(default=None, compare=False)

    def fetch(self, seed: int | None = None) -> Self:
        return replace(self, loading=IMAGE_THREADS.submit(self.load, seed))

    def future(self) -> Future[Any]:
        """What `load` returns. Loading starts now, unless `fetch` has started it."""
        return self.loading or IMAGE_THREADS.submit(self.load, None)

    def load(self, seed: int | None) -> Any:
        """The images as the family reads them. It runs in a background thread."""
        return [image.convert("RGB") for image in self.open()]

    def open(self) -> list[Image]:
        """The images with their edits, before the family's own resizing."""
        images = list(map(open_checked, self.paths))
        for edit in self.edits:
            images = list(map(edit, images))
        return images
