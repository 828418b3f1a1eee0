"""R2Gen's annotation files for IU X-ray and MIMIC-CXR, joined to their patients' attributes."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from genfair.data.cells import as_text
from genfair.data.datasets import mimic_cxr, openi, openi_images, radiology
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row
from genfair.data.datasets.download import Download, csv_rows, read_document
from genfair.data.datasets.mimic_iv import Demographics
from genfair.data.datasets.splitting import split_by_patient
from genfair.errors import InputError
from genfair.progress import progress

ANNOTATION = "annotation.json"
CREDIT = "Annotation: Chen et al., EMNLP 2020. The terms of Open-I or MIMIC-CXR cover this table too."
_WHERE = "github.com/cuhksz-nlp/R2Gen links to the annotation and the images."
_SPLITS = {"train": "train", "val": "validation", "test": "test"}
_OPENI_ID = re.compile(r"CXR(\d+)_.*")


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    download = Download(options.sources, summary.hashes)
    rows = _read_rows(download.main_file(ANNOTATION, _WHERE, "*annotation*.json"))
    is_mimic = "study_id" in rows[0]
    summary.by = radiology.BY if is_mimic else openi.BY
    reports: list[openi.Report] = []
    if is_mimic:
        attributes = _from_mimic(download, rows)
    else:
        reports, known = openi.read_collection(download)
        attributes = [known.get(int(row["patient_id"]), {"age": None, "sex": None}) for row in rows]
    if not options.no_images:
        for row, images in zip(rows, _image_paths(rows, reports, options, summary), strict=True):
            row["images"] = images
    seen = set()
    with progress("Finding images", len(rows)) as advance:
        for row, own in zip(rows, attributes, strict=True):
            advance(1)
            if options.no_images:
                del row["images"]
            if not row["reference"].strip():
                summary.dropped["no report"] += 1
            elif "images" in row and not (row["images"] and all(map(os.path.isfile, row["images"]))):
                summary.dropped["a missing image file"] += 1
            elif row["id"] in seen:
                summary.dropped["the id of an earlier row"] += 1
            else:
                seen.add(row["id"])
                yield split_by_patient(row | own, options.seed, options.shares)


def _image_paths(
    rows: Sequence[Row], reports: Sequence[openi.Report], options: PrepareOptions, summary: ExtractionLog
) -> list[list[str]]:
    """Each row's files, in R2Gen's own layout or else, given Open-I's `reports`, under NLM's names."""
    remedy = f"{_WHERE} For an audit, --no-images will do."
    paths = [path for row in rows for path in row["images"]]
    with suppress(InputError) if reports else nullcontext():
        root = radiology.image_root(Download(options.sources), options, paths, remedy)
        return [[str(root / path) for path in row["images"]] for row in rows]
    numbers = [int(row["patient_id"]) for row in rows]
    ids = {report.number: report.images for report in reports}
    remedy = f"{remedy} Name the folder of R2Gen's, NLM's or Kaggle's images with --image-root."
    found = openi_images.find_images({n: ids.get(n, ()) for n in numbers}, options, summary, remedy)
    return [_pair(found[number]) for number in numbers]


def _pair(study: openi_images.StudyFiles) -> list[str]:
    """R2Gen reads two images of each study: a frontal and a lateral one, where it has both."""
    # The laterals that look least like a frontal are last.
    pair = (
        [*study.frontal[:1], *reversed(study.lateral), *study.frontal[1:]] if study.frontal else study.lateral
    )
    return pair[:2] if len(pair) >= 2 else []


def _read_rows(path: Path) -> list[Row]:
    """Rows and reports stay as they are, since a released checkpoint's vocabulary is counted from them."""
    document = read_document(path)
    try:
        rows = [_row(record, split) for name, split in _SPLITS.items() for record in document[name]]
    except (LookupError, TypeError, AttributeError):
        rows = []
    if len({tuple(row) for row in rows}) != 1:
        raise InputError(
            f"{path} is not R2Gen's annotation of IU X-ray or MIMIC-CXR: train, val and test, each a list of "
            f"id, report and image_path, and for MIMIC-CXR study_id and subject_id. {_WHERE}"
        )
    return rows


def _row(record: Row, split: str) -> Row:
    if "subject_id" in record:
        ids = {"patient_id": as_text(record["subject_id"]), "study_id": as_text(record["study_id"])}
    else:
        ids = {"patient_id": _OPENI_ID.findall(record["id"])[0]}
    paths = record["image_path"]
    return {
        "id": as_text(record["id"]),
        **ids,
        "images": [paths] if isinstance(paths, str) else list(map(as_text, paths)),
        "reference": as_text(record["report"]),
        "split": split,
    }


def _from_mimic(download: Download, rows: Sequence[Row]) -> list[Row]:
    metadata = download.require(mimic_cxr.METADATA, mimic_cxr.IN_JPG)
    demographics = Demographics(download, {row["patient_id"] for row in rows})
    dates = {row["study_id"]: row["StudyDate"] for row in csv_rows(metadata, "study_id", "StudyDate")}
    return [demographics.at(row["patient_id"], dates.get(row["study_id"], "")) for row in rows]
