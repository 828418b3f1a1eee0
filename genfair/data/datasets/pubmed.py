"""The PubMed set of Cohan et al.: from a paper to its abstract. Its gigabytes are streamed."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from genfair.data.datasets import medline, mesh
from genfair.data.datasets.base import Dataset, Example, Extract, Options, one_line
from genfair.data.datasets.download import Download, reading
from genfair.data.datasets.splitting import split_by_patient
from genfair.data.limits import MAX_CELL_CHARACTERS
from genfair.errors import InputError
from genfair.progress import progress

# Test comes first, so that a paper that is in two files leaves training.
FILES = {"test": "test.txt", "validation": "val.txt", "train": "train.txt"}
_WHERE = "Unpack pubmed-dataset.zip, which github.com/armancohan/long-summarization links to."
_WHERE_MESH = (
    "Give PubMed XML (ftp.ncbi.nlm.nih.gov/pubmed/baseline, or efetch), "
    "or a table with the columns article_id and mesh."
)
_MESH_TABLES = [f"*mesh*.{suffix}" for suffix in ("csv*", "tsv*", "json*", "parquet", "xlsx")]
# Files that a shell's * passes along with the MeSH files.
_NOT_MESH = (*FILES.values(), "vocab", "README*", "*.md5")
_MEGABYTE = 1 << 20


def extract(sources: Sequence[Path], options: Options) -> Extract:
    download = Download(sources)
    files = {split: download.require(name, _WHERE) for split, name in FILES.items()}
    mesh_files = _mesh_files(download.sources)
    if not mesh_files:
        raise download.missing("A file of MeSH terms", _WHERE_MESH)
    dropped: Counter[str] = Counter()

    def examples() -> Iterator[Example]:
        with closing(medline.MeshIndex()) as index:
            with progress("Reading MeSH files", len(mesh_files)) as advance:
                for path in mesh_files:
                    index.add(download.record(path))
                    advance(1)
            yield from _examples(files, index, dropped)

    split = split_by_patient(examples(), options.seed, options.shares)
    return Extract(split, dropped, download.hashes, by=tuple(mesh.GROUPS))


def _mesh_files(sources: Sequence[Path]) -> list[Path]:
    """The files that the user named, and each folder's XML files and tables, in order of name."""
    found: set[Path] = set()
    for source in sources:
        if source.is_dir():
            folder = Download([source])
            found.update(
                folder.matches(*(f"*{suffix}" for suffix in medline.XML)), folder.matches(*_MESH_TABLES)
            )
        elif not any(map(source.match, _NOT_MESH)):
            found.add(source)
    return sorted(found, key=lambda path: (path.name, path))


def _examples(
    files: Mapping[str, Path], index: medline.MeshIndex, dropped: Counter[str]
) -> Iterator[Example]:
    any_tags = False
    for split, path in files.items():
        for article, body, abstract in _papers(path):
            if not body or not abstract:
                dropped["no abstract" if body else "no body"] += 1
            elif max(len(body), len(abstract)) > MAX_CELL_CHARACTERS:
                dropped[f"more than {MAX_CELL_CHARACTERS:,} characters"] += 1
            elif not index.is_new(article):
                dropped["the id of another paper"] += 1
            else:
                tags = index.tags(article)
                any_tags = any_tags or bool(tags)
                texts = {"source": body, "reference": abstract}
                yield {"id": article, **texts, **mesh.attributes(tags), "split": split}
    if not any_tags:
        raise InputError(
            "No paper has a MeSH term for sex, age or species. Check that the MeSH files cover these papers, "
            "that a table's ids are PMC ids and not PMIDs, and that | or ; parts its terms."
        )


def _papers(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each paper's id, body and abstract."""
    with (
        reading(path),
        path.open("rb") as file,
        progress(f"Reading {path.name}, MB", path.stat().st_size // _MEGABYTE) as advance,
    ):
        done = 0
        for number, line in enumerate(file, 1):
            advance((done + len(line)) // _MEGABYTE - done // _MEGABYTE)
            done += len(line)
            if not line.isspace():
                yield _paper(line, f"{path}, line {number}")


def _paper(line: bytes, where: str) -> tuple[str, str, str]:
    try:
        record = json.loads(line)
        article, body, abstract = record["article_id"], record["article_text"], record["abstract_text"]
        if isinstance(body, list) and isinstance(abstract, list) and article.strip():
            unwrapped = " ".join(abstract).replace("<S>", " ").replace("</S>", " ")
            return article.strip(), one_line(" ".join(body)), one_line(unwrapped)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        f"{where} is not a paper with article_id and the lists article_text and abstract_text. "
        "The file may be cut short: download it again."
    )


DATASET = Dataset(
    extract,
    options=(),
    credit="PubMed summarisation: Cohan et al., NAACL 2018. MeSH terms by NLM's indexers.",
)
