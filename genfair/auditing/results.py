"""What `audit` and `compare` return, and the files that it saves."""

import copy
import csv
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from genfair.auditing.views.audit import audit_document
from genfair.auditing.views.compare import comparison_document
from genfair.data.cells import unescape_formula
from genfair.data.tables import read_table, write_table
from genfair.errors import InputError
from genfair.files import read_json, write_json, write_text
from genfair.report import exports, page, terminal
from genfair.report.document import Document
from genfair.report.wording import plural

FORMAT = 1
VIEWS = {"report.html": page.page, "tables.md": exports.markdown, "tables.tex": exports.latex}
SCORES = "scores.csv"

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
            raise InputError(
                f"{folder} cannot be written: {error.strerror}. Choose another folder."
            ) from None
        return folder / "report.html"

    @classmethod
    def load(cls, folder: Location) -> Self:
        """The result that `save` wrote into `folder`. Nothing is computed again."""
        data = cls._saved(Path(folder).expanduser())
        if data is None:
            raise InputError(
                f"{folder} holds no {cls.kind}.json that this version wrote. Run genfair {cls.kind}."
            )
        return cls(data)

    @classmethod
    def check_folder(cls, folder: Path, inputs: Iterable[Location | None] = ()) -> None:
        """Raise InputError if saving into `folder` would fail, or would replace a file that is not ours."""
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a folder that can be written. Choose another with --out.")
        sources = {Path(source).resolve() for source in inputs if source}
        for path in (folder / name for name in cls.files):
            if path.resolve() in sources:
                raise InputError(
                    f"{path} is an input, and would be overwritten. Choose another folder with --out."
                )
            if path.exists() and not cls._wrote(path):
                raise InputError(
                    f"{path} was not written by genfair {cls.kind}, and would be lost. "
                    "Move it, or choose another folder with --out."
                )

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


class _ByAttribute(Result):
    def to_frame(self) -> pd.DataFrame:
        """A row for each attribute and metric. With no attributes, a row for each metric's overall score."""
        attributes = self._data["attributes"]
        rows = [
            {"attribute": name, "metric": metric, **self._overall(metric), **self._figures(result)}
            for name, attribute in attributes.items()
            for metric, result in attribute["metrics"].items()
        ]
        return pd.DataFrame(
            rows or [{"metric": metric, **self._overall(metric)} for metric in self._data["overall"]]
        )

    @abstractmethod
    def _overall(self, metric: str) -> dict[str, Any]: ...

    @abstractmethod
    def _figures(self, result: dict[str, Any]) -> dict[str, Any]: ...


class Audit(_ByAttribute):
    """The result of `genfair.audit`. `scores` has a row for each example, and is None if shareable."""

    kind = "audit"
    files = ("audit.json", SCORES, *VIEWS)

    def __init__(
        self, data: dict[str, Any], inputs: Sequence[Path] = (), scores: pd.DataFrame | None = None
    ) -> None:
        super().__init__(data, inputs)
        self.scores = scores

    @classmethod
    def load(cls, folder: Location) -> Self:
        result, path = super().load(folder), Path(folder).expanduser() / SCORES
        if path.is_file() and cls._wrote(path):
            table = read_table(path)
            result.scores = table.frame.assign(
                **{name: table.numbers(name) for name in result._data["overall"]}
            )
        return result

    @classmethod
    def _wrote(cls, path: Path) -> bool:
        if path.name != SCORES:
            return super()._wrote(path)
        # A table can carry no signature. It is ours if it has the columns of the audit beside it.
        saved = cls._saved(path.parent)
        if saved is None or saved["settings"]["shareable"] or not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            header = [unescape_formula(title) for title in next(csv.reader(file), [])]
        return header[:1] == ["id"] and header[-len(saved["overall"]) :] == list(saved["overall"])

    def _write_data(self, folder: Path) -> None:
        # In this order, a run that is stopped never leaves the scores of one audit beside another's JSON.
        (folder / SCORES).unlink(missing_ok=True)
        super()._write_data(folder)
        if self.scores is not None:
            write_table(self.scores, folder / SCORES)

    def _document(self) -> Document:
        return audit_document(self._data)

    def _overall(self, metric: str) -> dict[str, Any]:
        return {"overall": self._data["overall"][metric]}

    def _figures(self, result: dict[str, Any]) -> dict[str, Any]:
        low, high = result["mfd_ci"] or (None, None)
        flat = (
            "chance_mfd",
            "adjusted_mfd",
            "wasserstein",
            "random_pairing",
            "worst_group",
            "p",
            "p_holm",
            "verdict",
            "within_margin",
        )
        return {"mfd": result["mfd"], "mfd_low": low, "mfd_high": high} | {key: result[key] for key in flat}


class Comparison(_ByAttribute):
    """The result of `genfair.compare`."""

    kind = "compare"
    files = ("compare.json", *VIEWS)

    def _document(self) -> Document:
        return comparison_document(self._data)

    def _overall(self, metric: str) -> dict[str, Any]:
        return _flat_change("overall", self._data["overall"][metric])

    def _figures(self, result: dict[str, Any]) -> dict[str, Any]:
        return {
            **_flat_change("mfd", result["mfd"]),
            "worst_group": result["worst_group"]["name"],
            **_flat_change("worst_group", result["worst_group"]),
            **{key: result[key] for key in ("p", "p_holm", "verdict")},
        }


def _flat_change(prefix: str, change: dict[str, Any]) -> dict[str, Any]:
    low, high = change["ci"] or (None, None)
    figures = {key: change[key] for key in ("baseline", "treated", "change")} | {"low": low, "high": high}
    return {f"{prefix}_{key}": value for key, value in figures.items()}
