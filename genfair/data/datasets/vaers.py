"""VAERS: from the narrative of an adverse event after a vaccine to the MedDRA terms that staff coded."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from genfair.data.datasets import narratives
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row, one_line
from genfair.data.datasets.download import Download, exported_rows, reading
from genfair.data.formats.reading import open_bytes
from genfair.data.spellings import means_unknown, sex_of
from genfair.errors import InputError
from genfair.progress import progress

FLAGS = (*narratives.FLAGS, "max_terms")
BY = ("age:18,65", "sex")
CREDIT = "VAERS: CDC and FDA. MedDRA terms are ICH's. A report is no proof that a vaccine caused the event."
_WHERE = "Download a year's zip file, or that of all years, from vaers.hhs.gov/data/datasets.html."
_KINDS = ("DATA", "SYMPTOMS")
_FILE_NAME = re.compile(r"(?:.*/)?(\d{4}|NonDomestic)VAERS(DATA|SYMPTOMS)\.csv(?:\.gz)?", re.IGNORECASE)
_TERMS = [f"SYMPTOM{number}" for number in range(1, 6)]
_YEAR = re.compile(r"\b\d{4}\b")


class _File(NamedTuple):
    path: Path
    member: str = ""  # if the path is a zip file's

    def __str__(self) -> str:
        return str(self.path / self.member)

    def rows(self, *columns: str) -> Iterator[dict[str, str]]:
        with reading(self.path):
            if self.member:
                with zipfile.ZipFile(self.path) as archive:
                    yield from exported_rows(str(self), archive.open(self.member), *columns)
            else:
                yield from exported_rows(str(self), open_bytes(self.path), *columns)


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    summary.by = BY
    return narratives.limit_and_split(_read_years(options, summary), options, summary, ("age", "sex", "year"))


def _read_years(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    download = Download(options.sources, summary.hashes)
    years = _find_files(download, summary.notes)
    for path in {file.path for files in years.values() for file in files.values()}:
        download.record(path)
    with progress("Reading years", len(years)) as advance:
        for _, files in sorted(years.items()):
            yield from _read_year(files["DATA"], files["SYMPTOMS"], summary.dropped)
            advance(1)


def _find_files(download: Download, notes: list[str]) -> dict[str, dict[str, _File]]:
    """By year and kind."""
    years: dict[str, dict[str, _File]] = defaultdict(dict)
    for path in dict.fromkeys(download.files()):
        is_named = path in download.sources
        members = [""]
        if path.suffix.lower() == ".zip" and (is_named or "vaers" in path.name.lower()):
            with reading(path), zipfile.ZipFile(path) as archive:
                members = archive.namelist()
        found = [(member, name) for member in members if (name := _FILE_NAME.fullmatch(member or path.name))]
        # The files of vaccines come with the others, so a pattern such as *.csv names them too.
        if is_named and not found and "vaersvax" not in path.name.lower():
            raise InputError(
                f"{path} is not named like 2006VAERSDATA.csv or 2006VAERSSYMPTOMS.csv, and is no zip file of "
                "those. Give it its published name, or leave it out."
            )
        for member, name in found:
            file = _File(path, member)
            first = years[name[1].title()].setdefault(name[2].upper(), file)
            if first != file:
                notes.append(f"{name[1]}VAERS{name[2]} is there twice. It was read from {first.path.name}.")
    if not years:
        raise download.missing("VAERS's data", _WHERE)
    for year, files in years.items():
        for kind in set(_KINDS) - set(files):
            raise download.missing(f"{year}VAERS{kind}.csv", f"Each year needs both of its files. {_WHERE}")
    return years


def _read_year(data: _File, symptoms: _File, dropped: Counter[str]) -> Iterator[Row]:
    terms: dict[str, list[str]] = defaultdict(list)
    for row in symptoms.rows("VAERS_ID", *_TERMS):
        if not _is_follow_up(row):
            terms[row["VAERS_ID"]] += filter(
                None, (one_line(row[column].replace(";", ",")) for column in _TERMS)
            )
    for row in data.rows("VAERS_ID", "RECVDATE", "AGE_YRS", "CAGE_YR", "SEX", "SYMPTOM_TEXT"):
        narrative = one_line(row["SYMPTOM_TEXT"])
        if _is_follow_up(row):
            dropped["an earlier report of the same event"] += 1
        elif _says_nothing(narrative):
            dropped["no narrative"] += 1
        elif not terms.get(row["VAERS_ID"]):
            dropped["no coded term"] += 1
        else:
            year = _YEAR.search(row["RECVDATE"])
            yield {
                "id": row["VAERS_ID"],
                "source": narrative,
                "reference": "; ".join(dict.fromkeys(terms[row["VAERS_ID"]])),
                # CAGE_YR is calculated from the dates of birth and vaccination.
                "age": narratives.whole_years(row["AGE_YRS"] or row["CAGE_YR"]),
                "sex": sex_of(row["SEX"]),
                "year": int(year[0]) if year else None,
            }


def _is_follow_up(row: dict[str, str]) -> bool:
    """Newer downloads list later reports of an event under its id, and number them in ORDER."""
    return row.get("ORDER", "") not in ("", "1")


def _says_nothing(narrative: str) -> bool:
    if len(narrative) > 40:
        return False
    return narratives.wording(narrative) in ("", "none", "none stated") or means_unknown(narrative)
