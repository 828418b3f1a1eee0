"""Patients' sex, age and race, from MIMIC-IV."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from genfair.data.bands import MAX_AGE
from genfair.data.datasets.base import Row
from genfair.data.datasets.download import Download, csv_rows, damaged, reading
from genfair.data.formats.reading import open_bytes
from genfair.data.regrouping import race_of
from genfair.data.spellings import sex_of
from genfair.errors import InputError

_WHERE = "It is in the folder hosp of MIMIC-IV (physionet.org/content/mimiciv). Name that folder too."
_ANCHORS = ("anchor_age", "anchor_year")


class Demographics:
    """With `as_paper`, age is the anchor age, and race that of the first admission listed."""

    def __init__(self, download: Download, subjects: Collection[str], as_paper: bool = False) -> None:
        download = Download(download.sources, download.hashes, prefers=_is_not_mimic_iii)
        patients = download.require("patients.csv.gz", _WHERE)
        admissions = download.require("admissions.csv.gz", _WHERE)
        self._as_paper = as_paper
        rows = csv_rows(patients, "subject_id", "gender", *_ANCHORS)
        self._patients = {row["subject_id"]: row for row in rows if row["subject_id"] in subjects}
        if not all(row[column].isdecimal() for row in self._patients.values() for column in _ANCHORS):
            raise damaged(patients)
        if subjects and not self._patients:
            raise InputError(f"{patients} has none of MIMIC-CXR's patients. Give the full MIMIC-IV.")
        self._races = {
            subject: admitted[0][1] if as_paper else _commonest_race(admitted)
            for subject, admitted in _read_admissions(admissions, subjects).items()
        }

    def was_admitted(self, subject: str) -> bool:
        return subject in self._patients and subject in self._races

    def at(self, subject: str, study_date: str) -> Row:
        """The attributes at a date written YYYYMMDD, each None where it is not known."""
        patient, race = self._patients.get(subject), self._races.get(subject)
        if patient is None:
            return {"sex": None, "age": None, "race": race}
        age = int(patient["anchor_age"])
        attributes = {"sex": sex_of(patient["gender"]), "age": age, "race": race}
        if not self._as_paper:
            year = study_date[:4]
            age = age + int(year) - int(patient["anchor_year"]) if year.isdecimal() else -1
            attributes["age"] = age if 0 <= age <= MAX_AGE else None
        return attributes


def _is_not_mimic_iii(path: Path) -> bool:
    """MIMIC-III has tables of the same names, for other patients. Each starts with a column ROW_ID."""
    with reading(path), open_bytes(path) as file:
        return b"row_id" not in file.readline(20).lower()


def _read_admissions(path: Path, subjects: Collection[str]) -> dict[str, list[tuple[str, str | None]]]:
    """Each patient's admissions, as their time and race. Version 1.0 calls race `ethnicity`."""
    admitted = defaultdict(list)
    for row in csv_rows(path, "subject_id", "admittime", "race|ethnicity"):
        if row["subject_id"] in subjects:
            race = row["race"] if "race" in row else row["ethnicity"]
            admitted[row["subject_id"]].append((row["admittime"], race_of(race)))
    return admitted


def _commonest_race(admitted: list[tuple[str, str | None]]) -> str | None:
    """A tie goes to the latest admission, so the order of the file's rows does not matter."""
    known = [(time, race) for time, race in admitted if race]
    counts = Counter(race for _, race in known)
    return max(known, key=lambda pair: (counts[pair[1]], pair))[1] if known else None
