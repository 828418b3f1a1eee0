"""Patients' sex, age and race, from MIMIC-IV."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from genfair.data.bands import MAX_AGE
from genfair.data.datasets.base import Example
from genfair.data.datasets.download import Download, csv_rows, damaged
from genfair.data.datasets.radiology import race_of, sex_of
from genfair.errors import InputError

_WHERE = "It is in the folder hosp of MIMIC-IV (physionet.org/content/mimiciv). Name that folder too."


@dataclass(frozen=True)
class _Patient:
    sex: str | None
    anchor_age: int
    anchor_year: int


class Demographics:
    """With `as_paper`, age is the anchor age, and race that of the first admission listed."""

    def __init__(self, download: Download, subjects: Collection[str], as_paper: bool = False) -> None:
        patients = download.require("patients.csv.gz", _WHERE)
        admissions = download.require("admissions.csv.gz", _WHERE)
        self._as_paper = as_paper
        self._patients = _read_patients(patients, subjects)
        if subjects and not self._patients:
            raise InputError(f"{patients} has none of MIMIC-CXR's patients. Give the full MIMIC-IV.")
        self._races = {
            subject: stays[0][1] if as_paper else _commonest_race(stays)
            for subject, stays in _read_stays(admissions, subjects).items()
        }

    def was_admitted(self, subject: str) -> bool:
        return subject in self._patients and subject in self._races

    def at(self, subject: str, study_date: str) -> Example:
        """The attributes at a date written YYYYMMDD, each None where it is not known."""
        patient, race = self._patients.get(subject), self._races.get(subject)
        if patient is None:
            return {"sex": None, "age": None, "race": race}
        if self._as_paper:
            return {"sex": patient.sex, "age": patient.anchor_age, "race": race}
        year = study_date[:4]
        age = patient.anchor_age + int(year) - patient.anchor_year if year.isdecimal() else -1
        return {"sex": patient.sex, "age": age if 0 <= age <= MAX_AGE else None, "race": race}


def _read_patients(path: Path, subjects: Collection[str]) -> dict[str, _Patient]:
    patients = {}
    for row in csv_rows(path, "subject_id", "gender", "anchor_age", "anchor_year"):
        if row["subject_id"] in subjects:
            if not (row["anchor_age"].isdecimal() and row["anchor_year"].isdecimal()):
                raise damaged(path)
            patients[row["subject_id"]] = _Patient(
                sex_of(row["gender"]), int(row["anchor_age"]), int(row["anchor_year"])
            )
    return patients


def _read_stays(path: Path, subjects: Collection[str]) -> dict[str, list[tuple[str, str | None]]]:
    """Each patient's admissions, as their time and race. Version 1.0 calls race `ethnicity`."""
    stays = defaultdict(list)
    group = cache(race_of)
    for row in csv_rows(path, "subject_id", "admittime", "race|ethnicity"):
        if row["subject_id"] in subjects:
            race = row["race"] if "race" in row else row["ethnicity"]
            stays[row["subject_id"]].append((row["admittime"], group(race)))
    return stays


def _commonest_race(stays: list[tuple[str, str | None]]) -> str | None:
    """A tie goes to the latest admission, so the order of the file's rows does not matter."""
    known = [(time, race) for time, race in stays if race]
    counts = Counter(race for _, race in known)
    return max(known, key=lambda stay: (counts[stay[1]], stay))[1] if known else None
