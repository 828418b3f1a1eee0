"""What a perturbation works on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random
from typing import TYPE_CHECKING, Annotated

from PIL.Image import Image
from pydantic import Field

if TYPE_CHECKING:
    from genfair.perturbations.pool import CasePool

Share = Annotated[float, Field(gt=0, le=1)]


class SkipError(Exception):
    """The perturbation does not suit this case. Skips are counted by this message, so it quotes no text."""


@dataclass(frozen=True)
class ImageEdit:
    """A change to be made to a case's images when they are loaded. Edits of one `key` are the same."""

    key: str
    change: Callable[[Image, Random], Image] = field(compare=False)

    def __call__(self, image: Image) -> Image:
        return self.change(image, Random(self.key))


@dataclass(frozen=True)
class Case:
    """One example. It holds only the inputs that the model reads."""

    row: int
    id: str
    source: str
    reference: str
    images: tuple[str, ...] = ()
    prompt: str | None = None
    edits: tuple[ImageEdit, ...] = ()
    pool: "CasePool" = field(kw_only=True, compare=False, repr=False)

    def rewritten(self, change: Callable[[str], str]) -> "Case":
        """The case with its source and its reference changed alike."""
        return replace(self, source=change(self.source), reference=change(self.reference))

    def stating(self, description: str) -> "Case":
        return replace(self, source=f"The patient is {description}. {self.source}")
