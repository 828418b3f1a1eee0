"""GenFair's own parsers give a result or an InputError for any input. GENFAIR_FUZZ_SEEDS=100 tries more."""

import gzip
import io
import json
import os
from contextlib import suppress
from random import Random

import pandas as pd
import pytest

from genfair.config.audit import AuditSettings
from genfair.data.datasets.sections import read_sections, read_sections_as_paper
from genfair.data.groups import group_rows
from genfair.data.outputs import read_answers
from genfair.data.predictions import load_predictions
from genfair.data.tables import read_table, table_hash
from genfair.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:<unknown>", "error::RuntimeWarning")

WORDS = "id prediction reference sex age text split train test columns data role content generated_text"
NAMES = [*WORDS.split(), "Sex", "", " ", "\ud800", "7"]
MARKS = "\"',;|\t\n\r []{}:=+-*?.%<>\\/\0\ufeff\u0663\u00b2\u2212\u2265\u0301\ud800"
NUMBERS = [
    "0",
    "65",
    "1,234",
    "1.5",
    "1e999",
    "1.2E+15",
    "nan",
    "inf",
    "9" * 400,
    "9" * 5000,
    "0x" + "f" * 5000,
]
MARKUP = [
    "<think>",
    "</think>",
    "<|end|>",
    "</s>",
    "\\n",
    "\\ud800",
    "\\d",
    "['",
    "']",
    "[{'a': ",
    "}]",
    "```",
]
PIECES = [*NAMES, *MARKS, *NUMBERS, *MARKUP, "F", "mimic", " years", " to ", "over", "None", "..."]
HEADERS = [
    "FINDINGS:",
    "IMPRESSION:",
    "FINAL REPORT",
    "ADDENDUM",
    "CHEST EXAM:",
    "RIBS:",
    "\n",
    ". ",
    "_" * 20,
]
ROWS = pd.DataFrame(
    {"id": ["1", "2"], "prediction": ["A, b.", "C\nd"], "reference": "E.", "sex": ["F", "M"], "age": [40, 70]}
)


@pytest.fixture(params=range(int(os.environ.get("GENFAIR_FUZZ_SEEDS", "1"))))
def random(request):
    return Random(request.param)


def text(random, pieces=PIECES, most=4):
    return "".join(random.choices(pieces, k=random.randint(0, most)))


def value(random, depth=2):
    kind, size = random.random(), range(random.randint(0, 3))
    if depth and kind < 0.25:
        return [value(random, depth - 1) for _ in size]
    if depth and kind < 0.5:
        return {random.choice(NAMES): value(random, depth - 1) for _ in size}
    return text(random) if kind < 0.8 else random.choice([None, True, 65, -0.5, 10**400, 1e308, float("inf")])


def mutated(random, content):
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(content) + 1)
        piece = text(random, most=2).encode(errors="surrogatepass")
        content = content[:start] + piece + content[start + random.choice([0, 0, 1, 5, 50]) :]
    return content


def use(table):
    """What an audit does with a table. Whatever it gets can be written to a file."""
    table_hash(table)
    for column in table.frame.columns:
        "".join([column, *table.text(column)]).encode()
        with suppress(InputError):
            table.numbers(column)
    for spec in ("sex", "age:65"):
        with suppress(InputError):
            "".join(group_rows(table, spec).names).encode()


def read(path):
    with suppress(InputError):
        use(read_table(path))
        use(load_predictions([path], examples=ROWS))


def test_damaged_text_files(random, saved):
    orients = ("records", "split", "columns", "index")
    files = [("a.csv", ROWS.to_csv(index=False)), ("a.jsonl", ROWS.to_json(orient="records", lines=True))] * 3
    files += [("a.json", ROWS.to_json(orient=orient)) for orient in orients]
    for _ in range(120):
        name, content = random.choice(files)
        read(saved(random.choice([name, name, "a.txt"]), mutated(random, content.encode())))


def test_damaged_binary_files(random, saved):
    ROWS.to_excel(book := io.BytesIO())
    files = {"a.xlsx": book.getvalue(), "a.parquet": ROWS.to_parquet()}
    files["a.csv.gz"] = gzip.compress(ROWS.to_csv().encode(), mtime=0)
    for name in [*files] * 12:
        content = bytearray(files[name])
        content[random.randrange(len(content))] = random.randrange(256)
        read(saved(name, bytes(content)))


def test_json_of_any_shape(random, saved):
    for _ in range(40):
        records = [row | {random.choice([*row, *NAMES]): value(random)} for row in ROWS.to_dict("records")]
        split = {"columns": [value(random), "sex"], "data": [[value(random), value(random)]]}
        for document in (value(random, 3), records, split):
            read(saved("a.json", json.dumps(document)))


def test_outputs_printed_in_a_cell(random, saved):
    table = read_table(saved("a.csv", "prediction\nText.\n"))
    for _ in range(500):
        cell = random.choice([text(random, most=8), f"['{text(random)}']", f"[{{'a': {text(random)}}}]"])
        cell = random.choice([cell, repr([value(random)]), f"[{{'content': {text(random, most=1)}}}]"])
        with suppress(InputError):
            read_answers(table.with_columns({"prediction": [cell]}), "prediction")[0].encode()


def test_numbers_and_ages(random):
    table, pieces = read_table(ROWS), [*NUMBERS, *",.-+%<> e", "y", " months", " to ", "\u0663", "\u00b2"]
    for _ in range(250):
        cells = table.with_columns({"age": [text(random, pieces, 3), text(random, pieces, 1)]})
        with suppress(InputError):
            group_rows(cells, "age:40,65")
        with suppress(InputError):
            cells.numbers("age")


def test_flags(random):
    table = read_table(ROWS)
    for _ in range(500):
        spec = (
            random.choice(["", "sex", "sex:", "age:", "sex+age:"]) + text(random) + random.choice(["", "=*"])
        )
        with suppress(InputError):
            "".join(group_rows(table, spec).names).encode()
        with suppress(InputError):
            AuditSettings.parse({random.choice(["floor", "margin"]): f"rougeL={text(random)}"}, "here")


def test_report_sections(random):
    for _ in range(500):
        report = text(random, PIECES + HEADERS * 10, 30)
        assert len(read_sections(report)) == len(read_sections_as_paper(report)) == 2


@pytest.mark.parametrize(
    "piece",
    [
        " ",
        "1",
        "1,",
        "'",
        "['",
        "<think>",
        "<|",
        "A",
        "_",
        "-",
        "\n",
        "\nCHEST: a b c",
        ". FINDINGS",
        "RECOMMENDATION. ",
    ],
)
def test_a_long_repetition_does_not_make_a_pattern_backtrack(saved, piece):
    """A pattern that takes quadratic time would run for minutes here."""
    table = read_table(saved("a.csv", "prediction\nText.\n"))
    for start, end in (("", "!"), ("1", "!"), ("['", "]")):
        cell = start + piece * (90_000 // len(piece)) + end
        cells = table.with_columns({"prediction": [cell], "sex": [cell], "age": [cell]})
        use(cells)
        read_sections(cell)
        with suppress(InputError):
            read_answers(cells, "prediction")
