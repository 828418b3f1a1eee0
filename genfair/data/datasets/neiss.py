"""NEISS: from the story of an injury, as an emergency department's coder wrote it, to its diagnosis."""

import re
from collections.abc import Iterator
from pathlib import Path

from genfair.data.datasets import narratives
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row, one_line
from genfair.data.datasets.download import Download, exported_rows, reading
from genfair.data.formats.reading import open_bytes, suffix_of
from genfair.data.regrouping import race_of
from genfair.data.spellings import sex_of
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.progress import log

BY = ("race", "sex", "age:18,65")
CREDIT = (
    "NEISS: US Consumer Product Safety Commission. Rows are not weighted, so they give no national estimate."
)
_WHERE = "Download a year, such as neiss2023.tsv, from cpsc.gov/Research--Statistics/NEISS-Injury-Data."
# NEISS_FMT is the table of codes.
_FILE_NAME = re.compile(r"(?!.*fmt)neiss.*\.(?:[ct]sv|txt|xlsx)(?:\.gz)?", re.IGNORECASE)
_COLUMNS = ("CPSC_Case_Number", "Age", "Sex", "Race", "PSU")
_NARRATIVE = ("Narrative", "Narrative_1", "Narrative_2")  # Older files cut it in two, even within a word.
_CODES = {
    "Sex": {"0": None, "1": "Male", "2": "Female", "3": "Other"},
    "Race": {"0": None, "1": "White", "2": "Black", "3": "Other", "4": "Asian", "5": "Other", "6": "Other"},
}
# Line ends were lost, so DX often touches a word. INDX is a finger, and DX'D tells of an earlier visit.
_DX = re.compile(
    r"(?<!\bno )(?:(?<!\bin)dx(?!'?e?d\b)(?:'?e?s\b)?|\b(?:d x|diagnos[ie]s)(?= ?[:;]))(?P<colon> ?:)?"
)
_NO_DIAGNOSIS = {"", "none", "no dx", "n a", "ns", "n s", "not stated", "none given", "unknown", "unk"}
_PUNCTUATION = " .,:;-=/>~@#^"


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    summary.by = BY
    attributes = ("race", "sex", "age", "hospital")
    return narratives.limit_and_split(_read_visits(options, summary), options, summary, attributes)


def split_narrative(narrative: str) -> tuple[str, str] | None:
    """The story and the diagnosis, or None without a DX. Both are in lower case, which takes fewer tokens."""
    text = one_line(narrative).lower()
    marks = list(_DX.finditer(text))
    if not marks:
        return None
    mark = next((mark for mark in marks if mark["colon"]), marks[0])
    parts = (part.strip(_PUNCTUATION + "*") for part in _DX.sub("\n", text[mark.end() :]).split("\n"))
    return text[: mark.start()].strip(_PUNCTUATION), "; ".join(dict.fromkeys(filter(None, parts)))


def _read_visits(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    download = Download(options.sources, summary.hashes)
    paths = [path for path in download.files() if path in download.sources or _FILE_NAME.fullmatch(path.name)]
    if not paths:
        raise download.missing("NEISS's data", _WHERE)
    for path in sorted(set(paths)):
        log.info("Reading %s.", download.record(path))
        for number, row in enumerate(_rows(path), 1):
            texts = split_narrative("".join(row.get(column, "") for column in _NARRATIVE))
            if texts is None:
                summary.dropped["no DX"] += 1
            elif not narratives.wording(texts[0]):
                summary.dropped["no story before DX"] += 1
            elif narratives.wording(texts[1]) in _NO_DIAGNOSIS:
                summary.dropped["no diagnosis after DX"] += 1
            else:
                example = {"id": _code(row["CPSC_Case_Number"]), "source": texts[0], "reference": texts[1]}
                yield example | _attributes(row, f"{path}, visit {number:,}")


def _rows(path: Path) -> Iterator[dict[str, str]]:
    if suffix_of(path) == ".xlsx":
        table = read_table(path, expected=_COLUMNS)
        columns = [
            *_COLUMNS,
            *(filter(table.find, _NARRATIVE) if table.find_any(_NARRATIVE) else ["Narrative"]),
        ]
        for cells in zip(*map(table.text, columns), strict=True):
            yield dict(zip(columns, cells, strict=True))
    else:
        with reading(path):
            yield from exported_rows(str(path), open_bytes(path), *_COLUMNS, "|".join(_NARRATIVE))


def _attributes(row: dict[str, str], place: str) -> Row:
    return {
        "race": _label(row, "Race", place),
        "sex": _label(row, "Sex", place),
        "age": _age(row["Age"]),
        "hospital": _code(row["PSU"]) or None,
    }


def _code(cell: str) -> str:
    """pandas saves a column of whole numbers as decimals, if one of its cells is empty."""
    return cell.strip().removesuffix(".0")


def _label(row: dict[str, str], column: str, place: str) -> str | None:
    """CPSC's files have codes, and copies of them often have the codes' labels."""
    cell = _code(row[column])
    if cell in _CODES[column]:
        return _CODES[column][cell]
    if cell.isdecimal():
        raise InputError(
            f"{place}: '{column}' is a code that GenFair does not know. Put its label in its place."
        )
    if cell.upper() in ("", ".", "N.S."):
        return None
    if column == "Race":
        return race_of(cell)
    return "Other" if cell.upper().startswith("NON-BINARY") else sex_of(cell)


def _age(cell: str) -> int | None:
    """0 is unknown, and 201 to 223 are 1 to 23 months."""
    code = _code(cell)
    if code.isdecimal() and 200 < int(code) < 224:
        return (int(code) - 200) // 12
    return None if code == "0" else narratives.whole_years(code)
