"""Limits hold while a file is read. Each file is damaged far past its fault, so reading on would show."""

import gzip
import json

import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest

from genfair.data import limits, tables
from genfair.data.datasets.download import csv_rows, read_document
from genfair.data.formats import bounded_text
from genfair.data.tables import read_table
from genfair.errors import InputError

CSV, JSONL = "id,prediction\n1,", '{"id": 0}\n{"prediction": '
CELL, LINE, DOCUMENT = "more than 1,000,000 char", "more than 3,000,000 char", "more than 6,000,000 char"


@pytest.fixture
def endless(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 3_000_000)
    monkeypatch.setattr(limits, "MAX_DOCUMENT_CHARACTERS", 6_000_000)

    def save(name, start, piece):
        block = piece * (2_000_000 // len(piece) or 1)
        content = gzip.compress(start.encode()) + gzip.compress(block.encode(), 1) * 6
        return saved(f"{name}.gz", content + b"not gzip")

    return save


@pytest.mark.parametrize(
    ("name", "start", "piece", "cause"),
    [
        ("a.csv", CSV, "a", f"line 2 has {LINE}"),
        ("a.csv", CSV + '"', "a" * 99 + "\n", f"row 2: a cell has {CELL}"),
        ("a.csv", CSV, '"' + "a" * 99 + '\n",', f"row 2 has {LINE}"),
        ("a.csv", CSV, "," * 20_000 + "\n", "row 2 has more than 2,000 columns"),
        ("a.jsonl", JSONL + '"', "a", f"line 2 has {LINE}"),
        ("a.jsonl", "", json.dumps({"a": ["a" * 600_000] * 2}) + "\n", f"row 1: a cell has {CELL}"),
        ("a.json", '[{"prediction": "', "a", CELL),
        ("a.json", '[{"prediction": "', 'a\\"\\\\\n', CELL),
        ("a.json", "[", '{"id": "a"},', DOCUMENT),
        ("a.json", "", "[", DOCUMENT),
        ("a.txt", "", "a", f"line 1 has {LINE}"),
        ("a.lines", "", "a" * 1_000_001 + "\n", f"row 1 has {CELL}"),
    ],
    ids=range(12),
)
def test_a_file_is_refused_before_its_end(endless, name, start, piece, cause):
    with pytest.raises(InputError, match=cause):
        read_table(endless(name, start, piece))


def test_a_data_sets_own_files_are_bounded_too(endless, saved):
    with pytest.raises(InputError, match=LINE):
        list(csv_rows(endless("a.csv", CSV, "a")))
    with pytest.raises(InputError, match=CELL):
        read_document(endless("a.json", '["', "a"))
    with pytest.raises(InputError, match="damaged"):
        read_document(saved("deep.json", "[" * 100_000))


@pytest.mark.parametrize("block", [1, 2, 3, 7])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_a_file_is_read_whole_wherever_its_sample_and_blocks_end(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 90 + block)
    monkeypatch.setattr(bounded_text, "_BLOCK_CHARACTERS", block)
    texts = ['a"b', "c\\", '\\"d', "e"] * 20
    frame, path = pd.DataFrame({"id": range(80), "text": texts}), tmp_path / name
    if name == "a.csv":
        frame.to_csv(path, index=False)
    else:
        path.write_text(frame.to_json(orient="records", lines=name == "a.jsonl") + " " * 80)
    assert read_table(path).text("text") == texts


def test_a_huge_cell_of_parquet_or_a_workbook_is_never_unpacked(tmp_path, monkeypatch):
    pd.DataFrame({"text": ["a" * 5_000_000]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"text": ["a" * 30_000]}).to_excel(tmp_path / "a.xlsx")
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "read")
    monkeypatch.delattr(openpyxl, "load_workbook")
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 20_000)
    monkeypatch.setattr("genfair.data.formats.workbook._BLOCK_BYTES", 1000)
    for name in ("a.parquet", "a.xlsx"):
        with pytest.raises(InputError, match=f"a cell has {CELL}"):
            read_table(tmp_path / name)


def test_a_list_in_a_data_frame_has_the_same_limits():
    deep = "a"
    for _ in range(2000):
        deep = [deep]
    for cell, cause in ((deep, "nested more than 32"), (["a" * 600_000] * 2, CELL)):
        with pytest.raises(InputError, match=cause):
            read_table(pd.DataFrame({"sex": pd.Series(["F", cell], dtype=object)}))


def test_a_file_that_fills_the_memory_is_named(monkeypatch):
    def fill(*arguments):
        raise MemoryError

    monkeypatch.setattr(tables, "read_file", fill)
    with pytest.raises(InputError, match=r"a\.csv does not fit in memory"):
        read_table("a.csv")
