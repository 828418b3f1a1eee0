"""A source that has images, in any family."""

from dataclasses import dataclass, field

from PIL.Image import Image

from genfair.data.images import open_checked
from genfair.models.protocol import Encoded
from genfair.perturbations import Edit


@dataclass(frozen=True)
class ImageInput(Encoded):
    paths: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = field(default=(), kw_only=True)

    @property
    def words(self) -> str | None:
        """What the model reads beside the images."""
        return None

    def open(self) -> list[Image]:
        """The images with their edits, before the family's own resizing."""
        images = list(map(open_checked, self.paths))
        for edit in self.edits:
            images = list(map(edit, images))
        return images
