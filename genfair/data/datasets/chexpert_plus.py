"""CheXpert Plus: from a report's findings to its impression, or from a study's images to its findings."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from genfair.data import names
from genfair.data.bands import MAX_AGE
from genfair.data.datasets import radiology
from genfair.data.datasets.base import Dataset, Example, Extract, Options, one_line
from genfair.data.datasets.download import Download, csv_rows, damaged, is_file
from genfair.data.datasets.splitting import split_by_patient
from genfair.progress import log

TABLE = "df_chexpert_plus_240401.csv"
# The release has no test split, and 200 studies for validation.
SHARES = (0.7, 0.1, 0.2)
_WHERE = "CheXpert Plus is at aimi.stanford.edu/datasets/chexpert-plus."
_COLUMNS = (
    *("path_to_image", "frontal_lateral", "deid_patient_id", "section_findings", "section_impression"),
    *("age", "sex", "race", "ethnicity", "split"),
)
_PATH = re.compile(r"(?:.*/)?([^/]+/(patient\d+)/(study\d+)/[^/]+)\.\w+")
_AGE = re.compile(r"(\d+)(?:\.\d*)?")
# The table's paths end in .jpg, as CheXpert's own images do, but this release's are PNG.
_SUFFIXES = (".png", ".jpg")


class _Image(NamedTuple):
    """A row of the table. Frontal ones sort first."""

    is_lateral: bool
    stem: str
    findings: str
    impression: str
    patient: str
    attributes: Example
    split: str


def extract(sources: Sequence[Path], options: Options) -> Extract:
    radiology.refuse_unused_image_root(options)
    download = Download(sources)
    studies = _read_studies(
        download.main_file(TABLE, _WHERE, "df_chexpert_plus*.csv", "df_chexpert_plus*.csv.gz")
    )
    root = None
    if options.generation:
        paths = [image.stem + suffix for study in studies.values() for image in study for suffix in _SUFFIXES]
        root = radiology.image_root(download, options, paths, _WHERE)
    dropped: Counter[str] = Counter()
    examples = []
    for name, study in sorted(studies.items()):
        study.sort(key=lambda image: image[:2])
        # A study's rows differ in the stand-ins for names and dates, so one row gives both texts.
        first = max(study, key=lambda image: (bool(image.findings), bool(image.impression)))
        if root:
            frontal = [_image_path(root, image) for image in study if not image.is_lateral]
            lateral = [_image_path(root, image) for image in study if image.is_lateral]
            columns = radiology.generation_columns(first.findings, root, frontal, lateral, dropped)
        else:
            columns = radiology.summarization_columns(first.findings, first.impression, dropped)
        if columns:
            examples.append(
                {"id": name, "patient_id": first.patient, **columns, **first.attributes, "split": first.split}
            )
    split = split_by_patient(examples, options.seed, options.shares or SHARES)
    return Extract(split, dropped, download.hashes, radiology.BY)


def _read_studies(path: Path) -> dict[str, list[_Image]]:
    log.info("Reading %s.", path)
    studies = defaultdict(list)
    for row in csv_rows(path, *_COLUMNS):
        found, split = _PATH.fullmatch(row["path_to_image"]), names.split_of(row["split"])
        if not (found and split):
            raise damaged(path)
        stem, patient, study = found.groups()
        studies[f"{patient}_{study}"].append(
            _Image(
                row["frontal_lateral"].lower() != "frontal",
                stem,
                one_line(row["section_findings"]),
                one_line(row["section_impression"]),
                row["deid_patient_id"] or patient,
                _attributes(row),
                split,
            )
        )
    return studies


def _attributes(row: dict[str, str]) -> Example:
    age = _AGE.fullmatch(row["age"])
    # Hispanic is an ethnicity here and a race in MIMIC-IV. It goes first, so that both have the same groups.
    is_hispanic = row["ethnicity"].lower().startswith("hispanic")
    return {
        "sex": radiology.sex_of(row["sex"]),
        "age": int(age[1]) if age and int(age[1]) <= MAX_AGE else None,
        "race": "Hispanic" if is_hispanic else radiology.race_of(row["race"]),
    }


def _image_path(root: Path, image: _Image) -> str:
    png, jpeg = (image.stem + suffix for suffix in _SUFFIXES)
    return png if is_file(root, png) else jpeg


DATASET = Dataset(
    extract,
    options=("task", "image_root"),
    credit="CheXpert Plus: Chambon et al., arXiv 2405.19538; Stanford AIMI. "
    "Its data use agreement covers the prepared table too: do not share it.",
)
