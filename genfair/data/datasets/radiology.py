"""What the chest X-ray collections share: their two tasks, and their groups."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from genfair.data.datasets.base import PrepareOptions, Row
from genfair.data.datasets.download import Download
from genfair.errors import InputError

BY = ("age:40,65", "sex", "race")


def refuse_unused_image_root(options: PrepareOptions) -> None:
    if options.image_root and options.task != "generation":
        task = options.task or "summarization"
        raise InputError(f"--image-root has no use in {task}. Add --task generation, or leave it out.")


def image_root(download: Download, options: PrepareOptions, paths: Collection[str], remedy: str) -> Path:
    """The folder at which `paths` start: under --image-root if that is given, or else among the sources."""
    searched = Download([options.image_root]) if options.image_root else download
    return searched.root_of(paths, "images", f"{remedy} Name the folder with --image-root.")


def summarization_columns(findings: str, impression: str, dropped: Counter[str]) -> Row | None:
    """From findings to impression. A report that lacks either is counted in `dropped`."""
    if findings and impression:
        return {"source": findings, "reference": impression}
    sections = {"no findings": findings, "no impression": impression}
    dropped[" and ".join(reason for reason, text in sections.items() if not text)] += 1
    return None


def generation_columns(
    findings: str, root: Path, frontal: Sequence[str], others: Sequence[str], dropped: Counter[str]
) -> Row | None:
    """As `image_columns`, for paths that start at `root`."""
    frontal, others = ([f"{root}/{path}" for path in paths] for paths in (frontal, others))
    return image_columns(findings, frontal, others, dropped)


def image_columns(
    findings: str, frontal: Sequence[str], others: Sequence[str], dropped: Counter[str]
) -> Row | None:
    """From images, frontal first, to findings. A study that lacks either is counted in `dropped`."""
    if not findings:
        dropped["no findings"] += 1
    elif found := list(filter(os.path.isfile, frontal)):
        return {"images": [*found, *filter(os.path.isfile, others)], "reference": findings}
    else:
        dropped["no file of a frontal image" if frontal else "no frontal view"] += 1
    return None
