"""The PubMed set of Cohan et al.: from a paper to its abstract. Its gigabytes are streamed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from genfair.data.datasets import medline, mesh
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row, one_line
from genfair.data.datasets.download import Download, reading
from genfair.data.datasets.splitting import split_by_patient
from genfair.data.limits import MAX_CELL_CHARACTERS
from genfair.errors import InputError
from genfair.progress import progress

# Test comes first, so that a paper that is in two files leaves training.
FILES = {"test": "test.txt", "validation": "val.txt", "train": "train.txt"}
CREDIT = "PubMed summarisation: Cohan et al., NAACL 2018. MeSH terms by NLM's indexers."
_WHERE = "Unpack pubmed-dataset.zip, which github.com/armancohan/long-summarization links to."
_WHERE_MESH = (
    "Give PubMed XML (ftp.ncbi.nlm.nih.gov/pubmed/baseline, or efetch), "
    "or a table with the columns article_id and mesh."
)
_MESH_TABLES = [f"*mesh*.{suffix}" for suffix in ("csv*", "tsv*", "json*", "parquet", "xlsx")]
# Files that a shell's * passes along with the MeSH files.
_NOT_MESH = (*FILES.values(), "vocab", "README*", "*.md5")
_MEGABYTE = 1 << 20
# A longer line is cut there, and so refused as no paper.
_LONGEST_LINE = 64 * _MEGABYTE


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    download = Download(options.sources, summary.hashes)
    files = {split: download.require(name, _WHERE) for split, name in FILES.items()}
    mesh_files = _mesh_files(download.sources)
    if not mesh_files:
        raise download.missing("A file of MeSH terms", _WHERE_MESH)
    summary.by = tuple(mesh.GROUPS)
    any_tags = False
    with closing(medline.MeshIndex([download.record(path) for path in mesh_files])) as index:
        for split, path in files.items():
            for article, body, abstract in _papers(path):
                if not body or not abstract:
                    summary.dropped["no abstract" if body else "no body"] += 1
                elif max(len(body), len(abstract)) > MAX_CELL_CHARACTERS:
                    summary.dropped[f"more than {MAX_CELL_CHARACTERS:,} characters"] += 1
                elif not index.is_new(article):
                    summary.dropped["the id of another paper"] += 1
                else:
                    tags = index.tags(article)
                    any_tags = any_tags or bool(tags)
                    example = {"id": article, "source": body, "reference": abstract, **mesh.attributes(tags)}
                    yield split_by_patient(example | {"split": split}, options.seed, options.shares)
    if not any_tags:
        raise InputError(
            "No paper has a MeSH term for sex, age or species. Check that the MeSH files cover these papers, "
            "that a table's ids are PMC ids and not PMIDs, and that | or ; parts its terms."
        )


def _mesh_files(sources: Sequence[Path]) -> list[Path]:
    """The files that the user named, and each folder's XML files and tables, in order of name."""
    found: set[Path] = set()
    for source in sources:
        if source.is_dir():
            folder = Download([source])
            found.update(folder.matches("*.xml", "*.xml.gz"), folder.matches(*_MESH_TABLES))
        elif not any(map(source.match, _NOT_MESH)):
            found.add(source)
    return sorted(found, key=lambda path: (path.name, path))


def _papers(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each paper's id, body and abstract."""
    megabytes = path.stat().st_size // _MEGABYTE
    with reading(path), path.open("rb") as file, progress(f"Reading {path.name}, MB", megabytes) as advance:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
            advance(file.tell() // _MEGABYTE - (file.tell() - len(line)) // _MEGABYTE)
            if not line.isspace():
                yield _paper(line, f"{path}, line {number}")


def _paper(line: bytes, where: str) -> tuple[str, str, str]:
    try:
        record = json.loads(line)
        article, body, abstract = record["article_id"], record["article_text"], record["abstract_text"]
        if isinstance(body, list) and isinstance(abstract, list) and article.strip():
            unwrapped = " ".join(abstract).replace("<S>", " ").replace("</S>", " ")
            return article.strip(), one_line(" ".join(body)), one_line(unwrapped)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise InputError(
        f"{where} is not a paper with article_id and the lists article_text and abstract_text. "
        "The file may be cut short: download it again."
    )
