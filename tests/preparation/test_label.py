import csv
import json

import pytest

from genfair.data.tables import read_table
from genfair.metrics.chexpert import OBSERVATIONS

REPORTS = (
    'id,Report Text,age\n007,"Cardiomegaly.\nPossible edema, no effusion.",045\n008,Clear lungs.,\n009,,70\n'
)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "reports.csv"
    path.write_text(REPORTS)
    return path


@pytest.fixture
def label(cli, source):
    return lambda out, *flags: cli("label", source, "--column", "report_text", "--out", out, *flags)


def test_the_table_stays_whole_and_gains_the_observations(label, tmp_path):
    outcome = label(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert outcome.status == 0
    assert header == ["id", "Report Text", "age", *OBSERVATIONS]
    assert [row[:3] for row in rows] == list(csv.reader(REPORTS.splitlines(keepends=True)))[1:]
    assert [
        {name: cell for name, cell in zip(OBSERVATIONS, row[3:], strict=True) if cell} for row in rows
    ] == [
        {"Cardiomegaly": "1.0", "Edema": "-1.0", "Pleural Effusion": "0.0"},
        {"No Finding": "1.0"},
        {},
    ]
    assert "Labeler: rules" in outcome.out
    assert "no text get no labels: 1" in outcome.err
    assert "Clear lungs" not in outcome.out + outcome.err


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
def test_every_format_reads_back(label, tmp_path, suffix):
    assert label(tmp_path / f"out.{suffix}").status == 0
    table = read_table(tmp_path / f"out.{suffix}")
    assert table.text("id") == ["007", "008", "009"]
    assert table.numbers("Edema") == pytest.approx([-1, float("nan"), float("nan")], nan_ok=True)


def test_nested_values_survive(cli, tmp_path):
    row = {"id": 12345678901234567, "images": ["a.png", "b.png"], "text": "No edema."}
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    cli("label", tmp_path / "in.jsonl", "--column", "text", "--out", tmp_path / "out.jsonl")
    expected = row | dict.fromkeys(OBSERVATIONS) | {"No Finding": 1, "Edema": 0}
    assert json.loads((tmp_path / "out.jsonl").read_text()) == expected


def test_the_input_is_never_replaced(label, source, tmp_path):
    (tmp_path / "link.csv").symlink_to(source)
    for out in (source, tmp_path / "link.csv"):
        outcome = label(out, "--overwrite")
        assert (outcome.status, "is the input" in outcome.err) == (2, True)
    assert source.read_text() == REPORTS


def test_another_file_is_replaced_only_when_asked(label, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("mine")
    assert "--overwrite" in label(out).err
    assert out.read_text() == "mine"
    assert label(out, "--overwrite").status == 0
    assert len(read_table(out)) == 3


def test_an_existing_column_is_kept(label, source, tmp_path):
    source.write_text("report_text,pleural_effusion\nSmall effusion.,mine\n")
    outcome = label(tmp_path / "out.csv")
    assert (outcome.status, "--prefix" in outcome.err) == (2, True)
    assert label(tmp_path / "out.csv", "--prefix", "new_").status == 0
    table = read_table(tmp_path / "out.csv")
    assert (table.text("pleural_effusion"), table.text("new_Pleural Effusion")) == (["mine"], ["1.0"])


@pytest.mark.parametrize(
    ("content", "out", "flags", "message"),
    [
        ("id,findings\n1,Edema.\n", "out.csv", [], "no column 'report_text'"),
        ("id,report_text\n1,\n", "out.csv", [], "empty in every row"),
        (REPORTS, "", [], "is a folder"),
        (REPORTS, "out.csv", ["--labeler", "negbio"], "no labeler 'negbio'"),
        (REPORTS, "out.doc", ["--labeler", "chexbert"], "out.doc: end the name in"),
    ],
)
def test_bad_input(label, source, tmp_path, content, out, flags, message):
    source.write_text(content)
    outcome = label(tmp_path / out, *flags)
    assert outcome.status == 2
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == [source]
