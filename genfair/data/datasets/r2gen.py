"""R2Gen's annotation files for IU X-ray and MIMIC-CXR, joined to their patients' attributes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from genfair.data.cells import as_text
from genfair.data.datasets import mimic_cxr, openi, radiology
from genfair.data.datasets.base import Dataset, Example, Extract, Options
from genfair.data.datasets.download import Download, csv_rows, is_file, read_document
from genfair.data.datasets.mimic_iv import Demographics
from genfair.data.datasets.splitting import split_by_patient
from genfair.errors import InputError
from genfair.progress import progress

ANNOTATION = "annotation.json"
_WHERE = "github.com/cuhksz-nlp/R2Gen links to the annotation and the images."
_SPLITS = {"train": "train", "val": "validation", "test": "test"}
_OPENI_ID = re.compile(r"CXR(\d+)_.*")


def extract(sources: Sequence[Path], options: Options) -> Extract:
    download = Download(sources)
    rows = _read_rows(download.main_file(ANNOTATION, _WHERE, "*annotation*.json"))
    is_mimic = "study_id" in rows[0]
    attributes = _from_mimic(download, rows) if is_mimic else _from_openi(download)
    root = radiology.image_root(download, options, [path for row in rows for path in row["images"]], _WHERE)
    dropped: Counter[str] = Counter()
    examples: dict[str, Example] = {}
    with progress("Finding images", len(rows)) as advance:
        for row in rows:
            advance(1)
            if not row["reference"].strip():
                dropped["no report"] += 1
            elif not row["images"] or not all(is_file(root, path) for path in row["images"]):
                dropped["a missing image file"] += 1
            elif row["id"] in examples:
                dropped["the id of an earlier row"] += 1
            else:
                images = [str(root / path) for path in row["images"]]
                examples[row["id"]] = row | {"images": images} | attributes(row)
    split = split_by_patient(examples.values(), options.seed, options.shares)
    return Extract(split, dropped, download.hashes, radiology.BY if is_mimic else openi.BY)


def _read_rows(path: Path) -> list[Example]:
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


def _row(record: Example, split: str) -> Example:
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


def _from_mimic(download: Download, rows: Sequence[Example]) -> Callable[[Example], Example]:
    metadata = download.require(mimic_cxr.METADATA, mimic_cxr.IN_JPG)
    demographics = Demographics(download, {row["patient_id"] for row in rows})
    dates = {row["study_id"]: row["StudyDate"] for row in csv_rows(metadata, "study_id", "StudyDate")}
    return lambda row: demographics.at(row["patient_id"], dates.get(row["study_id"], ""))


def _from_openi(download: Download) -> Callable[[Example], Example]:
    known = openi.read_attributes(download)
    return lambda row: known.get(int(row["patient_id"]), {"age": None, "sex": None})


DATASET = Dataset(
    extract,
    options=("image_root",),
    credit="Annotation: Chen et al., EMNLP 2020. The terms of Open-I or MIMIC-CXR cover this table too.",
)
