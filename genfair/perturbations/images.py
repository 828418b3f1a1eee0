"""What another scanner, site or export does to an image.

Sizes are shares of the image, so that the change survives the model's own resizing.
"""

import io
from dataclasses import replace
from functools import partial
from random import Random
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont
from pydantic import Field

from genfair.config.perturbation import Labels
from genfair.config.settings import Name
from genfair.files import content_hash
from genfair.perturbations.case import Case, Histogram, ImageEdit, Share

Factor = Annotated[float, Field(gt=1, le=10)]
_NOISE_GRID = 256


def contrast(image: Image.Image, rng: Random, *, factor: Factor = 1.3) -> Image.Image:
    """Raised or lowered by this factor."""
    return ImageEnhance.Contrast(image).enhance(factor ** rng.choice((-1, 1)))


def gamma(image: Image.Image, rng: Random, *, factor: Factor = 1.3) -> Image.Image:
    """Mid-tones made darker or brighter, by this power or its inverse."""
    return _map_levels(image, 255 * np.linspace(0, 1, 256) ** (factor ** rng.choice((-1, 1))))


def noise(image: Image.Image, rng: Random, *, deviation: Share = 0.02) -> Image.Image:
    """Gaussian, as a share of the range from black to white, on at most 256 grains a side."""
    grid = [min(length, _NOISE_GRID) for length in image.size[::-1]]
    grains = np.random.default_rng(rng.getrandbits(64)).standard_normal(grid, np.float32) * 255 * deviation
    added = np.asarray(Image.fromarray(grains).resize(image.size, Image.Resampling.NEAREST))
    levels = np.asarray(image) + (added if image.mode == "L" else added[..., None])
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def blur(image: Image.Image, rng: Random, *, radius: Share = 0.004) -> Image.Image:
    """Gaussian, with a deviation of this share of the long side."""
    return image.filter(ImageFilter.GaussianBlur(radius * max(image.size)))


def resolution(image: Image.Image, rng: Random, *, side: Annotated[int, Field(ge=8)] = 112) -> Image.Image:
    """Shrunk to this many pixels on the long side, or to half if it has no more, and enlarged again."""
    small, side = image.copy(), side if side < max(image.size) else -(-max(image.size) // 2)
    small.thumbnail((side, side))
    return small.resize(image.size, Image.Resampling.BILINEAR)


def compression(
    image: Image.Image, rng: Random, *, quality: Annotated[int, Field(ge=1, le=95)] = 30
) -> Image.Image:
    """Saved as a JPEG."""
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).convert(image.mode)


def marker(
    image: Image.Image,
    rng: Random,
    *,
    text: Annotated[str, Field(pattern=r"^[!-~][ -~]{0,39}$")] = "SITE B",
    size: Annotated[float, Field(gt=0, le=0.5)] = 0.06,
    corner: Literal["top_left", "top_right", "bottom_left", "bottom_right"] | None = None,
) -> Image.Image:
    """White letters on black, burnt into a corner. `size` is their share of the image's height."""
    place = corner or rng.choice(("top_left", "top_right", "bottom_left", "bottom_right"))
    is_top, is_left = place.startswith("top"), place.endswith("left")
    marked, font = image.copy(), ImageFont.load_default(max(size * image.height, 4))
    at = (image.width * (0.03 if is_left else 0.97), image.height * (0.03 if is_top else 0.97))
    draw, anchor = ImageDraw.Draw(marked), ("l" if is_left else "r") + ("t" if is_top else "b")
    draw.rectangle(draw.textbbox(at, text, font, anchor, stroke_width=1), "black")
    draw.text(at, text, "white", font, anchor)
    return marked


def site_histogram(case: Case, rng: Random, *, column: Name = "site", match: Labels = ()) -> Case:
    """Match the grey levels to those of another site's cases that equal this one in `match`."""
    target = rng.choice(case.pool.other_sites(case, column, match))
    edit = ImageEdit(
        f"site_histogram {content_hash(target.tolist())}", partial(_match_histogram, target=target)
    )
    return replace(case, edits=(*case.edits, edit))


def _match_histogram(image: Image.Image, rng: Random, target: Histogram) -> Image.Image:
    counts = np.array(image.convert("L").histogram())
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    return _map_levels(image, np.searchsorted(target.cumsum() / target.sum(), ranks))


def _map_levels(image: Image.Image, levels: ArrayLike) -> Image.Image:
    return image.point(np.rint(levels).clip(0, 255).astype(int).tolist() * len(image.getbands()))
