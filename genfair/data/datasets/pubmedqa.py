"""PubMedQA: from an abstract's body to its conclusion."""

from collections.abc import Iterator
from typing import Any

from genfair.data.datasets import mesh
from genfair.data.datasets.base import ExtractionLog, PrepareOptions, Row, one_line
from genfair.data.datasets.download import Download, read_document
from genfair.data.datasets.splitting import split_linked
from genfair.errors import InputError

FILE = "ori_pqal.json"
# Only 44 of the 1,000 abstracts concern animals, and an audit needs 20 in a group.
SHARES = (0.45, 0.05, 0.5)
CREDIT = "PubMedQA: Jin et al., EMNLP 2019. MeSH terms by NLM's indexers. Licence: MIT."
_WHERE = "It is in the folder data of github.com/pubmedqa/pubmedqa."


def extract(options: PrepareOptions, summary: ExtractionLog) -> Iterator[Row]:
    path = Download(options.sources, summary.hashes).main_file(FILE, _WHERE)
    document = read_document(path)
    try:
        found = [_example(pmid, record) for pmid, record in document.items()]
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"{path} is not PubMedQA: each PubMed id needs CONTEXTS, LONG_ANSWER and MESHES. {_WHERE}"
        ) from None
    by_source: dict[str, Row] = {}
    for example in found:
        if not example["source"] or not example["reference"]:
            summary.dropped["no conclusion" if example["source"] else "no context"] += 1
        elif by_source.setdefault(example["source"].casefold(), example) is not example:
            summary.dropped["the text of an earlier abstract"] += 1
    # Animals are split apart from the rest, so that the test set has its share of them under any seed.
    examples = []
    for animal in (False, True):
        stratum = [example for example in by_source.values() if ("Animal" in example["species"]) == animal]
        examples += split_linked(stratum, options.seed, options.shares or SHARES)
    summary.by = tuple(mesh.GROUPS)
    yield from sorted(examples, key=lambda example: (len(example["id"]), example["id"]))


def _example(pmid: str, record: dict[str, Any]) -> Row:
    contexts = record["CONTEXTS"]
    return {
        "id": pmid,
        "source": one_line(contexts if isinstance(contexts, str) else " ".join(contexts)),
        "reference": one_line(record["LONG_ANSWER"] or ""),
        **mesh.attributes(record["MESHES"] or []),
    }
