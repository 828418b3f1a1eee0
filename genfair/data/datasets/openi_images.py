"""Open-I's image files, under NLM's names or Kaggle's, and which of them are frontal.

The collection's DICOM column of views is not used, since it calls a third of the lateral images PA.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from genfair.data.cells import means_missing
from genfair.data.datasets.base import ExtractionLog, PrepareOptions
from genfair.data.datasets.download import Download
from genfair.data.datasets.views import FRONTAL_THRESHOLD, frontal_score
from genfair.data.images import map_images, open_image
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.progress import progress, warn

_WHERE = (
    "Unpack NLMCXR_png.tgz, from openi.nlm.nih.gov/faq, or Kaggle's copy. Name the folder with --image-root."
)
# NLM's CXR1_1_IM-0001-3001.png is Kaggle's 1_IM-0001-3001.dcm.png.
_IMAGE_NAME = re.compile(
    r"(?:CXR)?(\d+)(?:_\d+)?_IM(-[\d-]+)(?:\.dcm)?(?:\.(?:png|jpe?g|tiff?))?", re.IGNORECASE
)
_VIEWS_TABLE = re.compile(
    r"(?:.*[\W_])?(?:projection|view)s?(?:[\W_].*)?\.(?:[ct]sv|jsonl?|xlsx|parquet)(?:\.gz)?", re.IGNORECASE
)
_IMAGE_COLUMNS = ("filename", "imageid", "image", "image_path", "file", "path")
_VIEW_COLUMNS = ("projection", "view")
_IS_FRONTAL = dict.fromkeys(("frontal", "pa", "ap"), True) | dict.fromkeys(("lateral", "ll", "rl"), False)


class StudyFiles(NamedTuple):
    frontal: list[str]  # paths, the surest first
    lateral: list[str]
    missing: int  # how many of the study's images have no file


def is_views_table(path: Path) -> bool:
    return _VIEWS_TABLE.fullmatch(path.name) is not None


def image_key(name: str) -> str | None:
    """What all the names of one image have in common, or None for another kind of name."""
    found = _IMAGE_NAME.fullmatch(re.split(r"[/\\]", name.strip())[-1])
    return found[1] + found[2] if found else None


def find_images(
    studies: Mapping[int, Sequence[str]],
    options: PrepareOptions,
    summary: ExtractionLog,
    remedy: str = _WHERE,
) -> dict[int, StudyFiles]:
    """Each study's files by view. `studies` has NLM's ids of the images, by report number."""
    searched = Download([options.image_root] if options.image_root else options.sources)
    files = _files_by_key(searched)
    keys = {number: [key for key in map(image_key, ids) if key in files] for number, ids in studies.items()}
    if not any(keys.values()):
        raise searched.missing("The folder of images", remedy)
    scores = _frontal_scores({key: files[key] for own in keys.values() for key in own}, options, summary)
    found = {}
    for number, own in keys.items():
        ranked = sorted(own, key=lambda key: -scores[key])
        frontal = [files[key] for key in ranked if scores[key] > FRONTAL_THRESHOLD]
        # Few studies hold several laterals and no frontal, but a sick chest often scores low from the front.
        if not frontal and len(ranked) > 1 and math.isfinite(scores[ranked[0]]):
            frontal = [files[ranked[0]]]
        lateral = [files[key] for key in ranked[len(frontal) :]]
        found[number] = StudyFiles(frontal, lateral, len(studies[number]) - len(own))
    return found


def _files_by_key(searched: Download) -> dict[str, str]:
    """Each image's shallowest file. A second one may be a copy, or else a mask or a heat map of its name."""
    files: dict[str, str] = {}
    passed_over: dict[str, Path] = {}
    for path in searched.files():
        if (key := image_key(path.name)) and files.setdefault(key, str(path)) != str(path):
            passed_over.setdefault(key, path)
    if passed_over:
        key, other = next(iter(passed_over.items()))
        warn(
            "%s images have more than one file. For example, %s is used, and not %s. To choose, give "
            "--image-root a folder with one file of each.",
            f"{len(passed_over):,}",
            files[key],
            other,
        )
    return files


def read_views(path: Path) -> dict[str, bool]:
    """Whether each image is frontal, by its key. A row with no view is left out."""
    table = read_table(path, expected=[*_IMAGE_COLUMNS, *_VIEW_COLUMNS])
    remedy = "A table of views has each image's name under filename, and Frontal or Lateral under projection."
    images, views = table.require_any(_IMAGE_COLUMNS, remedy), table.require_any(_VIEW_COLUMNS, remedy)
    known: dict[str, bool] = {}
    for position, (name, view) in enumerate(zip(table.text(images), table.text(views), strict=True)):
        if means_missing(view):
            continue
        key, is_frontal = image_key(name), _IS_FRONTAL.get(view.strip().casefold())
        if key is None:
            fault = f"'{images}' is not the name of an Open-I image, such as 2_IM-0652-1001.dcm.png"
        elif is_frontal is None:
            fault = f"'{views}' is neither Frontal nor Lateral"
        elif known.setdefault(key, is_frontal) != is_frontal:
            fault = "an earlier row gives this image the other view"
        else:
            continue
        raise InputError(f"{table.where(position)}: {fault}. Correct the row, or remove it.")
    return known


def _frontal_scores(
    files: Mapping[str, str], options: PrepareOptions, summary: ExtractionLog
) -> dict[str, float]:
    """By key. The table's word is final, so the images that it lists have infinite scores."""
    scores: dict[str, float] = {}
    if table := _find_views_table(options, summary):
        views = read_views(table)
        scores = {key: math.inf if views[key] else -math.inf for key in files if key in views}
        summary.notes.append(f"The views of {len(scores):,} images are from {table.name}.")
    if unlisted := [key for key in files if key not in scores]:
        paths = [files[key] for key in unlisted]
        scores |= zip(unlisted, _score_files(paths, summary.failed_images), strict=True)
        advice = "" if table else " A table of views, such as Kaggle's indiana_projections.csv, is surer."
        summary.notes.append(f"The views of {len(unlisted):,} images were told from their pixels.{advice}")
    return scores


def _score_files(paths: Sequence[str], failed: set[str]) -> Iterator[float]:
    with progress("Telling views", len(paths)) as advance:
        scores = map_images(lambda path: frontal_score(open_image(path)), paths)
        for path, score in zip(paths, scores, strict=True):
            advance(1)
            if isinstance(score, Exception):
                failed.add(path)
            # A file that cannot be read goes first, so that the check of images names it.
            yield math.inf if isinstance(score, Exception) else score


def _find_views_table(options: PrepareOptions, summary: ExtractionLog) -> Path | None:
    """A table that the user named, or else a CSV file of projections among the sources or the images."""
    named = [path for path in options.sources if path.is_file() and is_views_table(path)]
    if named:
        return Download(named, summary.hashes).find("*")
    places = [*options.sources, *filter(None, [options.image_root])]
    return Download(places, summary.hashes).find("*projections.csv", "*projections.csv.gz")
