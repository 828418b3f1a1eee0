"""Articles' MeSH check tags by PMC id, from NLM's PubMed XML or from a table."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from genfair.data.cells import list_items
from genfair.data.columns import identifiers
from genfair.data.datasets.base import one_line
from genfair.data.datasets.download import reading
from genfair.data.datasets.mesh import check_tags
from genfair.data.formats.reading import open_bytes, suffix_of
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.progress import progress

_IDS = ("article_id", "pmcid", "pmc", "id")
_TERMS = ("mesh", "mesh_terms", "meshes", "mesh_term", "mesh_headings", "terms", "term")
_PMC = re.compile(r"(?:PMC)?(\d{1,12})(?:\.\d+)?", re.IGNORECASE)
# Not any ArticleId: those under ReferenceList are of the papers that it cites.
_OWN_PMC = "PubmedData/ArticleIdList/ArticleId[@IdType='pmc']"
_DESCRIPTORS = "MedlineCitation/MeshHeadingList/MeshHeading/DescriptorName"


class MeshIndex:
    """Kept in a temporary file, since all of PubMed has millions of such articles."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE tags (pmc INTEGER PRIMARY KEY, tags TEXT)")
        self._database.execute("CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID")
        with progress("Reading MeSH files", len(paths)) as advance:
            for path in paths:
                records = _from_xml(path) if suffix_of(path) == ".xml" else _from_table(path)
                rows = ((number, "|".join(tags)) for number, tags in records)
                # A later record of an article replaces an earlier one, as NLM's update files intend.
                self._database.executemany("INSERT OR REPLACE INTO tags VALUES (?, ?)", rows)
                advance(1)

    def tags(self, article: str) -> list[str]:
        found = self._database.execute(
            "SELECT tags FROM tags WHERE pmc = ?", [_pmc_number(article)]
        ).fetchone()
        return found[0].split("|") if found and found[0] else []

    def is_new(self, article: str) -> bool:
        """True the first time that it is asked about an article."""
        return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [article]).rowcount == 1

    def close(self) -> None:
        self._database.close()


def _pmc_number(pmc: str) -> int | None:
    found = _PMC.fullmatch(pmc.strip())
    return int(found[1]) if found else None


def _from_xml(path: Path) -> Iterator[tuple[int, frozenset[str]]]:
    with reading(path), open_bytes(path) as file:
        try:
            for article in _articles(path, file):
                number = _pmc_number(article.findtext(_OWN_PMC, ""))
                if number and (terms := [name.text or "" for name in article.iterfind(_DESCRIPTORS)]):
                    yield number, check_tags(terms)
        except ElementTree.ParseError as error:
            raise InputError(
                f"{path}, line {error.position[0]} is not valid XML. Download the file again, "
                "and keep each answer of efetch in a file of its own."
            ) from None


def _articles(path: Path, file: IO[bytes]) -> Iterator[ElementTree.Element]:
    """Each article, which is freed once it has been read."""
    events = ElementTree.iterparse(file, ("start", "end"))
    _, root = next(events)
    if root.tag != "PubmedArticleSet":
        raise InputError(f"{path} is not PubMed XML, whose root is PubmedArticleSet. Leave it out.")
    for event, element in events:
        if element.tag == "PubmedArticle" and event == "end":
            yield element
            root.clear()


def _from_table(path: Path) -> Iterator[tuple[int, frozenset[str]]]:
    """A row holds one term or several, and an article may have several rows."""
    table = read_table(path, expected=[*_IDS, *_TERMS])
    remedy = "A table of MeSH terms needs the columns article_id (the PMC id) and mesh."
    ids, terms = table.require_any(_IDS, remedy), table.require_any(_TERMS, remedy)
    tags: dict[int, frozenset[str]] = {}
    for text, cell in zip(identifiers(table, ids), table.text(terms), strict=True):
        if number := _pmc_number(text):
            items = list_items(one_line(cell.replace(";", "|")))
            tags[number] = tags.get(number, frozenset()) | check_tags(items)
    yield from tags.items()
