"""From a path to the reader of its format, with a message for each way in which a file cannot be read."""

import gzip
import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

from genfair.data.formats.bounded_text import BoundedText
from genfair.data.formats.delimited import read_delimited
from genfair.data.formats.detection import IF_TEXTS, TEXT_SUFFIX, is_json, is_table
from genfair.data.formats.raw_table import RawTable, from_texts
from genfair.data.formats.records import read_json
from genfair.errors import InputError

DELIMITED = (".csv", ".tsv")
JSON = (".jsonl", ".json", ".ndjson")
FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".pkl", ".feather")


def suffix_of(path: Path) -> str:
    """The suffix that names the format, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def read_file(path: Path, expected: Sequence[str]) -> RawTable:
    name, suffix = str(path), suffix_of(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{name}: {suffix} files are not read. Save or unpack it as {FORMATS}.")
    try:
        with open_bytes(path) as file:
            if suffix in (".parquet", ".xlsx", ".xlsm"):
                return _read_binary(name, file, suffix, expected)
            with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
                return _read_text(BoundedText(name, text), suffix, expected)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file of {FORMATS}.") from None
    except UnicodeError:
        raise InputError(
            f'{name} is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8") or, '
            "if it is a workbook, Parquet or gzip file, give its name that suffix."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            f"{name} is not a whole gzip file. Copy it again, or drop .gz from its name."
        ) from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None


def _read_text(text: BoundedText, suffix: str, expected: Sequence[str]) -> RawTable:
    name, sample = text.name, text.sample
    # UTF-16 without a byte-order mark decodes as UTF-8, with a NUL beside each letter.
    if sample and sample[0].count("\0") > len(sample[0]) / 4:
        raise UnicodeError
    if suffix in JSON:
        return read_json(text, expected)
    if suffix != TEXT_SUFFIX and is_json(sample):
        try:
            return read_json(text, expected)
        except InputError as error:
            raise InputError(f"{error} {IF_TEXTS}") from None
    if suffix in DELIMITED or (suffix != TEXT_SUFFIX and is_table(name, sample, expected)):
        return read_delimited(text, expected)
    return from_texts(name, (line.removesuffix("\n") for line in text.lines()))


def _read_binary(name: str, file: IO[bytes], suffix: str, expected: Sequence[str]) -> RawTable:
    # These two libraries take long to import, and most files need neither.
    try:
        if suffix == ".parquet":
            from genfair.data.formats.parquet import read_parquet

            return read_parquet(name, file)
        from genfair.data.formats.workbook import read_workbook

        return read_workbook(name, file, expected)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception:  # They raise many kinds of error for a damaged file, and some quote its content.
        raise InputError(
            f"{name} cannot be read as {suffix}: it is damaged, locked by a password, or in another format. "
            "Save it again, or correct its suffix."
        ) from None
