"""Take a case's input away, to see whether the model uses it."""

from dataclasses import replace
from random import Random

from PIL import Image

from genfair.perturbations.case import Case, ImageEdit, SkipError

# An empty text would leave some models no token to read.
_NO_TEXT = "."


def other_patient(case: Case, rng: Random) -> Case:
    """Another patient's source and images. The reference stays."""
    if case.row not in case.pool.partners:
        raise SkipError("no other patient is left to swap with")
    other = case.pool.cases[case.pool.partners[case.row]]
    return replace(case, source=other.source, images=other.images)


def blank(case: Case, rng: Random) -> Case:
    """A full stop for a source, and even grey for an image."""
    # All cases blank the same file, so that the model is asked once.
    return replace(
        case,
        source=case.source and _NO_TEXT,
        images=case.pool.cases[0].images[:1] * len(case.images),
        edits=(ImageEdit("blank", _grey),) if case.images else (),
    )


def _grey(image: Image.Image, rng: Random) -> Image.Image:
    return Image.new("L", (512, 512), 128)
