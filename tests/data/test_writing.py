import csv
import json
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genfair.data.tables import read_table, write_table
from genfair.errors import InputError

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".jsonl", ".json", ".parquet", ".xlsx"]
RISKY = ["=1+1", "+a", "-a", "@a", " =a", "'=a", '="7"', "007", "-5", "'quoted", "a\x0cb", "_x0041_", "#N/A"]
TEXTS = st.text("ab=+-@'\",;|\t\n0.\xe9", min_size=1).filter(str.strip)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_written_table_reads_back(tmp_path, suffix):
    scores = np.linspace(-1, 1, len(RISKY))
    scores[0] = np.nan
    ages = [45, ">89", None] + [30] * (len(RISKY) - 3)
    frame = pd.DataFrame(
        {"id": RISKY, "score": scores, "age": ages, "sex": [["F", "M"]] * len(RISKY), "n": 10**17 + 1}
    )
    write_table(frame, tmp_path / f"a{suffix}")
    table = read_table(tmp_path / f"a{suffix}")
    assert table.text("id") == RISKY
    np.testing.assert_allclose(table.numbers("score"), scores, rtol=1e-15)
    assert table.text("age")[:3] == ["45", ">89", ""]
    assert table.text("sex")[0] == "F|M"
    assert table.text("n")[0] == "100000000000000001"
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
@settings(max_examples=100)
@given(texts=st.lists(TEXTS, min_size=1, max_size=5))
def test_any_text_reads_back(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    write_table(pd.DataFrame({"id": texts, "prediction": texts}), path)
    assert read_table(path).frame.to_dict("list") == {"id": texts, "prediction": texts}


def test_csv_has_no_live_formula_and_keeps_its_numbers(tmp_path):
    write_table(
        pd.DataFrame({"=title": ["=1+1", "-1.0", "-1+1"], "score": [-0.5, 1, np.nan]}), tmp_path / "a.csv"
    )
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["'=title", "score"], ["'=1+1", "-0.5"], ["-1.0", "1.0"], ["'-1+1", ""]]


def test_a_workbook_has_no_live_formula_and_keeps_its_numbers(tmp_path):
    write_table(pd.DataFrame({"id": ["=1+1"], "score": [np.float32(-0.5)]}), tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), (-0.5, "n")]


def test_a_workbook_keeps_dates_as_dates_unless_that_would_change_them(tmp_path):
    kept = [datetime(2024, 2, 29), pd.Timestamp("2180-07-23 14:05:59"), time(8, 30)]
    changed = [datetime(1899, 12, 31), datetime(2024, 1, 1, microsecond=7), pd.Timestamp("2024", tz="UTC")]
    frame = pd.DataFrame({"id": range(7), "seen": [*kept, *changed, pd.NaT]})
    write_table(frame, tmp_path / "a.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["B"][1:]]
    assert cells == [*kept, *map(str, changed), None]
    assert read_table(tmp_path / "a.xlsx").text("seen") == read_table(frame).text("seen")


def test_json_has_null_for_every_kind_of_missing(tmp_path):
    write_table(pd.DataFrame({"a": [np.nan], "b": [pd.NA], "c": [pd.NaT], "d": [None]}), tmp_path / "a.jsonl")
    assert json.loads((tmp_path / "a.jsonl").read_text()) == dict.fromkeys("abcd")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.xlsx"
    write_table(pd.DataFrame({"id": ["old"]}), path)
    with pytest.raises(InputError, match="row 2 does not fit"):
        write_table(pd.DataFrame({"id": ["x" * 40_000]}), path)
    assert read_table(path).text("id") == ["old"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.doc", "a", "a.gz", "a.parquet.gz", "a.xlsx.gz"])
def test_an_unknown_suffix_names_the_known(tmp_path, name):
    with pytest.raises(InputError, match=r"end the name in \.csv"):
        write_table(pd.DataFrame({"id": [1]}), tmp_path / name)
