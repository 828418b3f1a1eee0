"""The names of columns and splits: how they are compared, and which ones people use."""

import re
from collections.abc import Iterable

from genfair.data.cells import composed

ID = ("id", "study_id", "dicom_id", "example_id", "article_id", "report_id")
PATIENT = ("patient_id", "subject_id")
PREDICTION = ("prediction", "model_prediction", "predictions", "pred", "hypothesis", "generated")
REFERENCE = ("reference", "references", "ref", "ground_truth", "gt", "target")
IMAGES = ("images", "image", "image_path", "image_paths")
# The one column of a file that has no header.
TEXT = "text"
PROSE = (TEXT, "report", "findings", "impression", "summary", "source")
# Where a predictions file's own `id` is kept when the rows get other ids, since it may be the cluster.
FILE_ID = "id in file"
_OTHERS = ("split", "sex", "gender", "age", "race", "score")

_SPLIT_SPELLINGS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_SPELLINGS |= dict.fromkeys(("validation", "val", "valid", "validate", "dev"), "validation")

_SEPARATORS = re.compile(r"[\s_\-\ufeff\u200b]+")


def key(name: str) -> str:
    """What `Patient ID`, `patient_id` and ` PatientId` have in common."""
    return _SEPARATORS.sub("", composed(name)).casefold()


def words(name: str) -> set[str]:
    """The words of `anchor_age` or `PatientAge`, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def keys(names: Iterable[str]) -> set[str]:
    return set(map(key, names))


# A row that holds one of these is a header, and so not patient text.
COMMON = keys((*ID, *PATIENT, *PREDICTION, *REFERENCE, *PROSE, *_OTHERS))


def split_of(name: str) -> str:
    """train, validation or test, or "" for a name that is none of them."""
    return _SPLIT_SPELLINGS.get(name.strip().casefold(), "")


def could_be_name(cell: str) -> bool:
    """Whether a cell reads as a column's name rather than a sentence."""
    return len(cell) <= 40 and len(cell.split()) <= 4 and not cell.rstrip().endswith(".")
