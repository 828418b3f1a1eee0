"""What a command returns, and how that is saved and loaded."""

import copy
import csv
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from genfair.data.cells import unescape_formula
from genfair.data.tables import read_table, write_table
from genfair.errors import InputError
from genfair.files import read_json, write_json, write_text
from genfair.report import exports, page, terminal
from genfair.report.document import Document
from genfair.report.wording import plural
from genfair.runs.ownership import require_ours

FORMAT = 1
VIEWS = {"report.html": page.page, "tables.md": exports.markdown, "tables.tex": exports.latex}

Location = str | os.PathLike[str]


class Result(ABC):
    """A result. Every view of it is drawn from its JSON, so a saved one loses nothing."""

    kind: ClassVar[str]
    files: ClassVar[tuple[str, ...]]

    def __init__(self, data: dict[str, Any], inputs: Sequence[Path] = ()) -> None:
        self._data, self._inputs = data, [path.absolute() for path in inputs]

    @property
    def failed_gates(self) -> list[str]:
        """A sentence for each failure of `fail_on` or `floor`. Empty if all passed."""
        return [failure["message"] for failure in self._data["failed_gates"]]

    @property
    def warnings(self) -> list[str]:
        return list(self._data["warnings"])

    def to_dict(self) -> dict[str, Any]:
        """The content of its JSON file, such as audit.json."""
        return copy.deepcopy(self._data)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The main figures as a table."""

    def to_markdown(self) -> str:
        """The page's tables as Markdown."""
        return exports.markdown(self._document())

    def to_latex(self) -> str:
        """The page's tables as LaTeX, for the booktabs and graphicx packages."""
        return exports.latex(self._document())

    def show(self) -> None:
        """Print the summary that the command prints."""
        terminal.print_document(self._document())

    def save(self, folder: Location) -> Path:
        """Write the JSON, the page and its tables into `folder`, and return the page's path.

        An earlier result of the same kind is replaced. Any other file in the way raises InputError.
        """
        folder = Path(folder).expanduser()
        self.check_folder(folder, self._inputs)
        document = self._document()
        views = {name: draw(document) for name, draw in VIEWS.items()}
        try:
            self._write_data(folder)
            for name, text in views.items():
                write_text(folder / name, text)
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another.") from None
        return folder / "report.html"

    @classmethod
    def load(cls, folder: Location) -> Self:
        """The result that `save` wrote into `folder`. Nothing is computed again."""
        if (data := cls._saved(Path(folder).expanduser())) is None:
            raise InputError(f"{folder} holds no {cls.kind}.json that can be read. Run genfair {cls.kind}.")
        return cls(data)

    @classmethod
    def check_folder(cls, folder: Path, inputs: Iterable[Location | None] = ()) -> None:
        """Raise InputError if saving into `folder` would fail, or would replace a file that is not ours."""
        require_ours(folder, cls.kind, cls.files, cls._wrote, inputs)

    def __repr__(self) -> str:
        claims = [
            f"{each.title}: {statement.claim}"
            for each in self._document().findings
            for statement in each.statements
        ]
        return "\n  ".join([f"{type(self).__name__} of {plural(self._data['rows'], 'example')}", *claims])

    def _repr_html_(self) -> str:
        return page.fragment(self._document())

    @classmethod
    def _saved(cls, folder: Path) -> dict[str, Any] | None:
        try:
            data: dict[str, Any] = read_json(folder / f"{cls.kind}.json")
            return data if data["format"] == FORMAT and "genfair" in data["provenance"] else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if not path.is_file():
            return False
        if path.name in VIEWS:
            with path.open("rb") as file:
                return exports.signature(cls.kind).encode() in file.read(100)
        return cls._saved(path.parent) is not None

    def _write_data(self, folder: Path) -> None:
        write_json(folder / f"{self.kind}.json", self._data)

    @abstractmethod
    def _document(self) -> Document: ...


class ResultWithTable(Result):
    """A result with a table of its rows. The attribute `table_name` holds it, and it is saved as that CSV."""

    table_name: ClassVar[str]

    def __init__(self, data: dict[str, Any], inputs: Sequence[Path] = (), table: pd.DataFrame | None = None):
        super().__init__(data, inputs)
        setattr(self, self.table_name, table)

    @classmethod
    def load(cls, folder: Location) -> Self:
        data, path = super().load(folder)._data, Path(folder).expanduser() / f"{cls.table_name}.csv"
        if not (cls._wrote(path) and (columns := cls._number_columns(data))):
            return cls(data)
        table = read_table(path)
        return cls(data, table=table.frame.assign(**{name: table.numbers(name) for name in columns}))

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if path.suffix != ".csv" or not path.is_file():
            return super()._wrote(path)
        # A table can carry no signature. It is ours if it has the columns of the result beside it.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header, saved = list(map(unescape_formula, next(csv.reader(file), []))), cls._saved(path.parent)
        return saved is not None and cls._is_our_header(header, saved)

    def _write_data(self, folder: Path) -> None:
        # In this order, a command that is stopped never leaves one result's rows beside another's JSON.
        (path := folder / f"{self.table_name}.csv").unlink(missing_ok=True)
        super()._write_data(folder)
        if (table := getattr(self, self.table_name)) is not None:
            write_table(table, path)

    @staticmethod
    @abstractmethod
    def _is_our_header(header: list[str], data: dict[str, Any]) -> bool: ...

    @staticmethod
    @abstractmethod
    def _number_columns(data: dict[str, Any]) -> list[str]:
        """Empty if the table has no rows."""


def interval_columns(prefix: str, interval: Sequence[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{prefix}low": low, f"{prefix}high": high}
