"""CheXpert Plus: from a report's findings to its impression, or from a study's images to its findings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from genfair.data import names
from genfair.data.bands import MAX_AGE
from genfair.data.datasets import radiology
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row, one_line
from genfair.data.datasets.download import Download, csv_rows, damaged, is_file
from genfair.data.datasets.splitting import split_by_patient
from genfair.data.regrouping import race_of
from genfair.data.spellings import sex_of
from genfair.progress import log

TABLE = "df_chexpert_plus_240401.csv"
# The release has no test split, and 200 studies for validation.
SHARES = (0.7, 0.1, 0.2)
CREDIT = (
    "CheXpert Plus: Chambon et al., arXiv 2405.19538; Stanford AIMI. "
    "Its data use agreement covers the prepared table too: do not share it."
)
_WHERE = "CheXpert Plus is at aimi.stanford.edu/datasets/chexpert-plus."
_COLUMNS = (
    *("path_to_image", "frontal_lateral", "deid_patient_id", "section_findings", "section_impression"),
    *("age", "sex", "race", "ethnicity", "split"),
)
_PATH = re.compile(r"(?:.*/)?((patient\d+)/(study\d+)/[^/]+)\.\w+")
_AGE = re.compile(r"(\d{1,3})(?:\.\d*)?")
# The table's paths end in .jpg, as CheXpert's own images do, but this release's are PNG or DICOM.
_SUFFIXES = (".png", ".jpg", ".dcm")


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    radiology.refuse_unused_image_root(options)
    download = Download(options.sources, summary.hashes)
    table = download.main_file(TABLE, _WHERE, "df_chexpert_plus*.csv", "df_chexpert_plus*.csv.gz")
    studies = _read_studies(table)
    folders = _image_folders(download, options, studies) if options.task == "generation" else None
    summary.by = radiology.BY
    for name, rows in sorted(studies.items()):
        rows.sort(key=lambda row: (not _is_frontal(row), row["stem"]))
        # A study's rows differ in the stand-ins for names and dates, so one row gives both texts.
        first = max(rows, key=lambda row: (bool(row["section_findings"]), bool(row["section_impression"])))
        findings = first["section_findings"]
        if folders:
            frontal = [_image_path(folders, row["stem"]) for row in rows if _is_frontal(row)]
            lateral = [_image_path(folders, row["stem"]) for row in rows if not _is_frontal(row)]
            columns = radiology.image_columns(findings, frontal, lateral, summary.dropped)
        else:
            columns = radiology.summarization_columns(findings, first["section_impression"], summary.dropped)
        if columns:
            ids = {"id": name, "patient_id": first["deid_patient_id"] or name.partition("_")[0]}
            example = ids | columns | _attributes(first) | {"split": first["split"]}
            yield split_by_patient(example, options.seed, options.shares or SHARES)


def _read_studies(path: Path) -> dict[str, list[dict[str, str]]]:
    """Each study's rows, one an image. A row's `stem` is its path from the patient on, less the suffix."""
    log.info("Reading %s.", path)
    studies = defaultdict(list)
    for row in csv_rows(path, *_COLUMNS):
        found, split = _PATH.fullmatch(row["path_to_image"]), names.split_of(row["split"])
        if not (found and split):
            raise damaged(path)
        cells = {column: one_line(row[column]) for column in _COLUMNS}
        studies[f"{found[2]}_{found[3]}"].append(cells | {"stem": found[1], "split": split})
    return studies


def _is_frontal(row: dict[str, str]) -> bool:
    return row["frontal_lateral"].lower() == "frontal"


def _attributes(row: dict[str, str]) -> Row:
    age = _AGE.fullmatch(row["age"])
    # Hispanic is an ethnicity here and a race in MIMIC-IV. It goes first, so that both have the same groups.
    is_hispanic = row["ethnicity"].lower().startswith("hispanic")
    return {
        "sex": sex_of(row["sex"]),
        "age": int(age[1]) if age and int(age[1]) <= MAX_AGE else None,
        "race": "Hispanic" if is_hispanic else race_of(row["race"]),
    }


def _image_folders(
    download: Download, options: PrepareOptions, studies: Mapping[str, Sequence[Mapping[str, str]]]
) -> dict[str, list[Path]]:
    """Where each patient's folder is. The archives unpack to other names than the table's train and valid."""
    searched = Download([options.image_root]) if options.image_root else download
    folders = searched.parents_of({name.partition("_")[0] for name in studies})
    if not any(_image_path(folders, row["stem"]) for rows in studies.values() for row in rows):
        raise searched.missing("The folder of images", f"{_WHERE} Name the folder with --image-root.")
    return folders


def _image_path(folders: Mapping[str, Sequence[Path]], stem: str) -> str:
    """The image's file, or "" if it has none."""
    places = product(folders.get(stem.partition("/")[0], ()), _SUFFIXES)
    return next(
        (f"{folder}/{stem}{suffix}" for folder, suffix in places if is_file(folder, stem + suffix)), ""
    )
