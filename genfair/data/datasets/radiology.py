"""What the chest X-ray collections share: their two tasks, and their groups."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from genfair.data.datasets.base import Example, Options
from genfair.data.datasets.download import Download, is_file
from genfair.data.spellings import means_unknown
from genfair.errors import InputError

BY = ("age:40,65", "sex", "race")

_SEXES = {"f": "Female", "female": "Female", "m": "Male", "male": "Male"}
_RACES = ("White", "Black", "Asian", "Hispanic")


def sex_of(text: str) -> str | None:
    return _SEXES.get(text.strip().lower())


def race_of(text: str) -> str | None:
    """The group whose name starts `text`, as in `WHITE - RUSSIAN`, or else Other."""
    if means_unknown(text):
        return None
    return next((race for race in _RACES if text.strip().upper().startswith(race.upper())), "Other")


def lacking(findings: str, impression: str, needs_impression: bool = True) -> str:
    """Why a report is of no use, or ""."""
    absent = ["no findings"] * (not findings) + ["no impression"] * (needs_impression and not impression)
    return " and ".join(absent)


def refuse_unused_image_root(options: Options) -> None:
    if options.image_root and not options.generation:
        raise InputError("--image-root has no use in summarization. Add --task generation, or leave it out.")


def image_root(download: Download, options: Options, paths: Collection[str], where: str) -> Path:
    """The folder at which `paths` start: under --image-root if that is given, or else among the sources."""
    searched = Download([options.image_root]) if options.image_root else download
    return searched.root_of(paths, "images", f"{where} Name the folder with --image-root.")


def existing_images(
    root: Path, frontal: Sequence[str], others: Sequence[str], dropped: Counter[str]
) -> list[str]:
    """The absolute paths of a study's image files, frontal first. Without a frontal one it is dropped."""
    found = [path for path in frontal if is_file(root, path)]
    if not found:
        dropped["no file of a frontal image" if frontal else "no frontal view"] += 1
        return []
    return [f"{root}/{path}" for path in (*found, *(path for path in others if is_file(root, path)))]


def task_columns(findings: str, impression: str, images: Sequence[str]) -> Example:
    """From images to findings, or without images from findings to impression."""
    if images:
        return {"images": images, "reference": findings}
    return {"source": findings, "reference": impression}
