"""Image files: where a table says they are, whether they can be read, and their pixels."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from genfair.data.cells import as_text, is_list
from genfair.data.tables import Source, Table
from genfair.errors import InputError
from genfair.files import content_hash
from genfair.progress import progress

IMAGE_HASHES = "images_sha256"
"""The column of the hashes of a row's images. Caches use it, so that moving the files changes nothing."""

T = TypeVar("T")
KeepImage = Callable[[str, Image.Image], None]

# Pillow releases the GIL while it decodes and resizes, so threads are enough.
IMAGE_THREADS = ThreadPoolExecutor(thread_name_prefix="images")

# Without a preamble, a file starts with a tag of group 2 or 8, in either byte order.
_FIRST_DICOM_TAG = re.compile(rb"[\x02\x08]\x00.\x00|\x00\x08\x00.", re.DOTALL)
_ENDINGS = {"PNG": b"IEND\xaeB`\x82", "JPEG": b"\xff\xd9"}


def image_folder(source: Source, image_root: str | None) -> Path:
    """Where a table's image paths start: at `image_root`, or else beside its file."""
    beside = Path(source).expanduser().parent if isinstance(source, str | Path) else Path()
    return Path(image_root or beside).expanduser()


def image_paths(table: Table, column: str, root: Path) -> list[list[str]]:
    """Each row's files, from a list or from `a|b`."""
    folder = str(root.absolute())
    cells = (cell if is_list(cell) else as_text(cell).split("|") for cell in table.frame[column].tolist())
    rows = (filter(None, (as_text(path).strip() for path in cell)) for cell in cells)
    return [[os.path.join(folder, path) for path in row] for row in rows]  # noqa: PTH118 (ten times faster)


def images_of(table: Table) -> list[list[str]]:
    """The `images` of loaded examples, for a model that needs some in every row."""
    column = table.require("images", "This model reads images, so give each row their paths.")
    rows: list[list[str]] = table.frame[column].tolist()
    if [] in rows:
        raise InputError(f"{table.where(rows.index([]))}: 'images' is empty. Fill it in, or remove the row.")
    return rows


def is_dicom(file: IO[bytes]) -> bool:
    """By content, since DICOM files often have no suffix."""
    file.seek(0)
    head = file.read(132)
    return head[128:] == b"DICM" or _FIRST_DICOM_TAG.match(head) is not None


def open_image(file: str | IO[bytes]) -> Image.Image:
    """The picture in 8 bits, as grey or RGB."""
    with Path(file).open("rb") if isinstance(file, str) else nullcontext(file) as opened:
        return _read_picture(opened)


def _read_picture(file: IO[bytes]) -> Image.Image:
    if is_dicom(file):
        from genfair.data import dicom  # pydicom takes a fifth of a second to import.

        return dicom.read_picture(file)
    with Image.open(file) as stored:
        is_deep_colour = _is_deep_colour(stored)
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip at 255. Scanners fill 10 to 16 bits, so the range is the image's own.
        levels = np.asarray(image, dtype=np.float32)
        levels = np.nan_to_num(levels - np.nanmin(levels), posinf=0)
        return Image.fromarray((levels * (255 / (levels.max() or 1))).round().astype(np.uint8))
    image = image.convert("L" if image.mode == "L" else "RGB")
    if is_deep_colour and np.asarray(image).max() < 128:
        raise OSError("it is in colour, and fills few of its 16 bits, so it must be saved as grey")
    return image


def _is_deep_colour(stored: ImageFile) -> bool:
    """Pillow keeps only the upper 8 bits of such a file."""
    return not stored.mode.startswith(("I", "F")) and any(";16" in str(tile.args) for tile in stored.tile)


def check_ends(path: str) -> None:
    """Raise what `open_image` would, as far as the file's header and its end can tell."""
    with Path(path).open("rb") as file:
        if is_dicom(file):
            from genfair.data import dicom

            return dicom.check_header(file)
        stored = Image.open(file)
        ending = _ENDINGS.get(stored.format or "")
        file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
        if not (ending and file.read().endswith(ending)) or _is_deep_colour(stored):
            _read_picture(file)
    return None


def open_checked(path: str) -> Image.Image:
    """An image that passed `check_images`, and may have gone since."""
    try:
        return open_image(path)
    except Exception as error:
        raise InputError(f"The image {path} {cause_of(error)}") from None


def map_images(function: Callable[[str], T], paths: Sequence[str]) -> Iterator[T | Exception]:
    """`function` of each path, or else its error, in order and from several threads."""

    def attempt(path: str) -> T | Exception:
        try:
            return function(path)
        except Exception as error:  # Pillow raises errors of many kinds for damaged files.
            return error.with_traceback(None)  # The traceback would keep the file's content in memory.

    # In slices, so that Ctrl-C waits for one slice at most.
    for first in range(0, len(paths), 256):
        yield from IMAGE_THREADS.map(attempt, paths[first : first + 256])


def check_images(table: Table, known: MutableMapping[str, str], keep: KeepImage | None = None) -> Table:
    """Decode every image, name the first that fails, and return the table with the column IMAGE_HASHES.

    `known` remembers what passed by path, size and time, so that a resumed run reads none again. `keep`
    is given each image that is decoded, with its hash.
    """
    rows = images_of(table)
    paths = list(dict.fromkeys(path for row in rows for path in row))
    digests: dict[str, str] = {}
    failures: dict[str, str] = {}
    with progress("checking images", len(paths)) as advance:
        for path, outcome in zip(
            paths, map_images(lambda path: _digest(path, known, keep), paths), strict=True
        ):
            if isinstance(outcome, Exception):
                failures[path] = cause_of(outcome)
            else:
                digests[path] = outcome
            advance(1)
    if failures:
        path, cause = next(iter(failures.items()))
        position = next(position for position, row in enumerate(rows) if path in row)
        others = (
            f" {len(failures) - 1:,} more of {len(paths):,} images fail too." if len(failures) > 1 else ""
        )
        raise InputError(f"{table.where(position)}: the image {path} {cause}{others}")
    return table.with_columns({IMAGE_HASHES: ["|".join(digests[path] for path in row) for row in rows]})


def _digest(path: str, known: MutableMapping[str, str], keep: KeepImage | None) -> str:
    status = Path(path).stat()
    stamp = content_hash([path, status.st_size, status.st_mtime_ns])[:24]
    if stamp not in known:
        content = Path(path).read_bytes()
        image, digest = open_image(io.BytesIO(content)), hashlib.sha256(content).hexdigest()
        if keep:
            keep(digest, image)
        known[stamp] = digest
    return known[stamp]


def cause_of(error: Exception) -> str:
    """What follows "The image PATH" in a message."""
    if isinstance(error, FileNotFoundError):
        return "does not exist. Paths start from the table's folder, unless an image root is given."
    if isinstance(error, UnidentifiedImageError):
        return "is in no known format. Give PNG, JPEG, TIFF or DICOM files."
    if isinstance(error, InputError):
        return f"cannot be read: {error}"
    return f"cannot be read: {getattr(error, 'strerror', None) or error}. Replace it, or remove the row."
