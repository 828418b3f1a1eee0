"""Finding and reading a data set's files in the folders that a user names."""

import csv
import fnmatch
import gzip
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from genfair.data.formats.reading import open_bytes, suffix_of
from genfair.data.limits import MAX_CELL_CHARACTERS
from genfair.errors import InputError
from genfair.files import file_hash
from genfair.progress import log

# Deep enough for the folders that wget makes: physionet.org/files/mimiciv/3.1/hosp.
_MAX_DEPTH = 6
_BYTES_SLOW_TO_HASH = 10**9
# Folders of patients are too many to search, and hold no table.
_NOT_SEARCHED = re.compile(r"p\d+|patient\d+|CXR\d+_.*|\..*|__MACOSX")
_ARCHIVE_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError)


class Download:
    """The files and folders given for a data set, in any order. It keeps the hash of each file found."""

    def __init__(self, sources: Sequence[Path]) -> None:
        for source in sources:
            with reading(source):
                source.stat()
        self.sources = list(dict.fromkeys(source.resolve() for source in sources))
        self.hashes: dict[str, str] = {}
        self._listings: dict[Path, tuple[list[str], list[str]]] = {}

    def matches(self, *patterns: str) -> list[Path]:
        """The matching files that the user named, or else the shallowest ones in the folders."""
        name_pattern = re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
        found = [source for source in self.sources if source.is_file() and name_pattern.match(source.name)]
        levels = self._levels()
        while not found and (level := next(levels, None)):
            found = [
                folder / name
                for folder in level
                for name in filter(name_pattern.match, self._list(folder)[1])
            ]
        return found

    def find(self, *patterns: str) -> Path | None:
        found = self.matches(*patterns)
        # A file beside its own .gz is the same file.
        distinct = sorted({path.with_name(path.name.removesuffix(".gz")) for path in found})
        if len(distinct) > 1:
            raise InputError(f"Both {distinct[0]} and {distinct[1]} could be meant. Name the file to use.")
        return self.record(max(found)) if found else None

    def require(self, name: str, remedy: str, *other_names: str) -> Path:
        """The file `name`, gzipped or not, or else one of `other_names`. `remedy` says how to get it."""
        found = self.find(name, name.removesuffix(".gz")) or (other_names and self.find(*other_names))
        if not found:
            raise self.missing(name, remedy)
        return found

    def main_file(self, name: str, remedy: str, *other_names: str) -> Path:
        """As `require`, but if the user names one file of its format, that is it, whatever it is called."""
        named = [path for path in self.sources if path.is_file() and suffix_of(path) == Path(name).suffix]
        return self.record(named[0]) if len(named) == 1 else self.require(name, remedy, *other_names)

    def record(self, path: Path) -> Path:
        with reading(path):
            if path.stat().st_size > _BYTES_SLOW_TO_HASH:
                log.info("Hashing %s.", path)
            self.hashes[path.name] = file_hash(path)
        return path

    def root_of(self, paths: Collection[str], what: str, remedy: str) -> Path:
        """The shallowest folder under which one of these relative paths is a file."""
        tops = {path.partition("/")[0] for path in paths}
        for level in self._levels():
            for folder in level:
                here = {name for names in self._list(folder) for name in names if name in tops}
                if here and any(is_file(folder, path) for path in paths if path.partition("/")[0] in here):
                    log.info("Found the %s under %s.", what, folder)
                    return folder
        raise self.missing(f"The folder of {what}", remedy)

    def missing(self, name: str, remedy: str) -> InputError:
        place = f"is not in {', '.join(map(str, self.sources))}" if self.sources else "was not given"
        return InputError(f"{name} {place}. {remedy}")

    def _levels(self) -> Iterator[list[Path]]:
        level = [source for source in self.sources if source.is_dir()]
        seen = set(level)
        for _ in range(_MAX_DEPTH):
            if not level:
                return
            yield level
            below = (
                (folder / name).resolve()
                for folder in level
                for name in self._list(folder)[0]
                if not _NOT_SEARCHED.fullmatch(name)
            )
            level = [folder for folder in dict.fromkeys(below) if folder not in seen]
            seen.update(level)

    def _list(self, folder: Path) -> tuple[list[str], list[str]]:
        """A folder's folders and files. One that cannot be listed, such as lost+found, has none."""
        if folder not in self._listings:
            _, folders, files = next(os.walk(folder), ("", [], []))
            self._listings[folder] = sorted(folders), sorted(name for name in files if name[0] != ".")
        return self._listings[folder]


def is_file(root: Path, path: str) -> bool:
    # Several times faster than building a Path, and false for a name that no file could have.
    return os.path.isfile(os.path.join(root, path))  # noqa: PTH113, PTH118


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into a message, which quotes none of its content."""
    try:
        yield
    except (*_ARCHIVE_ERRORS, UnicodeDecodeError, csv.Error, json.JSONDecodeError):
        raise damaged(path) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def damaged(path: Path | str) -> InputError:
    return InputError(f"{path} is damaged or cut short. Download it again.")


def open_text(path: Path) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")


def read_document(path: Path) -> Any:
    with reading(path), open_text(path) as file:
        return json.load(file)


def csv_rows(path: Path, *columns: str) -> Iterator[dict[str, str]]:
    """Stream a published CSV file, which must have `columns`. One written `a|b` may have either name."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with reading(path), open_text(path) as file:
        reader = csv.reader(file, strict=True)
        header = next(reader, [])
        for column in columns:
            if set(header).isdisjoint(column.split("|")):
                raise InputError(
                    f"{path} has no column '{column.partition('|')[0]}', so it is not the published file. "
                    "Download it again."
                )
        for cells in filter(None, reader):
            if len(cells) != len(header):
                raise damaged(f"{path}, line {reader.line_num}")
            yield dict(zip(header, cells, strict=True))
