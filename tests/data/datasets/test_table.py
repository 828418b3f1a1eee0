import shutil
from random import Random

import pytest

from genfair.data.examples import load_examples
from genfair.data.splits import Leaks, leaks
from genfair.errors import InputError
from genfair.preparation.prepare import prepare
from testbed.downloads.parts import read_examples, write_image

NOTES = """Accession,MRN,Findings,Impression,Source,Sex,Age,Fold
007,p1,Made-up one.,One.,North,F,71,dev
008,p1, ,Two.,North,F,71,dev
009,NA,Made-up three.,None,South,,,TEST
010,p2,Made-up four.,,South,M,30,train
"""
COLUMNS = {"id": "accession", "patient": "mrn", "source": "findings", "reference": "impression"}


@pytest.fixture
def run(tmp_path):
    def run(content, name="notes.csv", **flags):
        (tmp_path / name).write_text(content)
        summary = prepare("table", [tmp_path / name], tmp_path / "out", **flags)
        return read_examples(tmp_path / "out"), summary

    return run


def test_columns_are_mapped_and_the_rest_kept(run, caplog):
    examples, summary = run(NOTES, **COLUMNS, split="fold")
    assert examples["007"] == {
        "id": "007",
        "patient_id": "p1",
        "source": "Made-up one.",
        "reference": "One.",
        "split": "validation",
        "Accession": "007",
        "source in file": "North",
        "Sex": "F",
        "Age": "71",
    }
    assert [examples["009"][name] for name in ("patient_id", "reference", "Sex", "split")] == [
        None,
        "None",
        None,
        "test",
    ]
    assert summary["dropped"] == {"no reference": 1, "no source": 1}
    assert summary["groups"]["age"]["65+"] == {"train": 0, "validation": 1, "test": 0}
    assert "row 3 is the first to be dropped with no source" in caplog.text


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffNotes, exported today\n\n" + NOTES.replace(",", ";").replace("\n", "\r\n") + ";;;;;;;\r\n",
        NOTES.replace(" ", "\xa0").replace("One.", "One.\0"),
        f"```csv\n{NOTES}```\n",
    ],
    ids=["spreadsheet", "odd characters", "fenced"],
)
def test_a_file_as_people_save_it(run, saved):
    (examples, summary), clean = (run(content, **COLUMNS, split="fold") for content in (saved, NOTES))
    assert (examples, summary["dropped"]) == (clean[0], clean[1]["dropped"])


def test_rows_are_numbered_and_split_without_leaks(run, tmp_path):
    rows = "".join(f"Text {row % 190}.,Summary.,{row // 2},train\n" for row in range(200))
    content = "source,target,subject_id,split\n" + rows
    assert run(content)[1]["splits"]["train"] == 200
    examples, summary = run(content, shares="50/0/50")
    assert list(examples) == [str(row) for row in range(1, 201)]
    assert summary["splits"] == pytest.approx({"train": 100, "validation": 0, "test": 100}, abs=2)
    assert leaks(load_examples(tmp_path / "out/examples.jsonl"), None) == Leaks(0, 0)


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ("x/a  1.png,x/b.png", ["front", "side"]),
        ("x/a  1.png|x\\b.png,", ["front", "side"]),
        ("\"['x/a  1.png', 'x/b.png']\",other", ["front"]),
    ],
)
def test_images(run, tmp_path, row, columns):
    paths = [tmp_path / "x/a  1.png", tmp_path / "x/b.png"]
    for path in paths:
        write_image(path, Random(0))
    content = f"id,front,side,reference\n1,{row},One.\n2,x/absent.png,,Two.\n3,NA,,Three.\n"
    examples, summary = run(content, images=columns)
    assert examples["1"]["images"] == list(map(str, paths))
    assert summary["dropped"] == {"a missing image file": 1, "no images": 1}

    (tmp_path / "root").mkdir()
    shutil.move(tmp_path / "x", tmp_path / "root")
    with pytest.raises(InputError, match=r"none of its images .* --image-root"):
        run(content, images=columns)
    assert run(content, images=columns, image_root=tmp_path / "root")[0]["1"]["images"][1] == str(
        tmp_path / "root/x/b.png"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"source": "finding"}, "Did you mean 'Findings'"),
        ({"reference": None}, "with --reference"),
        ({"reference": "findings"}, "both the source and the reference"),
        ({"id": "mrn"}, "row 3: 'MRN' repeats that of"),
        ({"split": "sex"}, "row 2: 'split' is empty or unknown"),
        ({"split": "fold", "shares": "80/10/10"}, "Give one of them"),
        ({"by": ["age"]}, "need bands"),
        ({"image_root": "."}, "no use without images"),
    ],
)
def test_bad_input(run, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        run(NOTES, **COLUMNS | flags)
    assert not (tmp_path / "out").exists()


def test_nothing_left(run):
    with pytest.raises(InputError, match="No example is left after dropping 1 with no reference"):
        run("id,source,reference\n1,Text.,\n")


def test_ages_that_fit_no_band_do_not_stop_it(run, caplog):
    _, summary = run("source,reference,age,site\nOne.,One.,60-69,North\n")
    assert (summary["rows"], summary["groups"]) == (1, {})
    assert "spans two bands" in caplog.text
    assert list(run("source,reference,site\nOne.,One.,North\n", by=["Site"])[1]["groups"]["Site"]) == [
        "North",
        "unknown",
    ]


def test_the_file_being_read_is_not_overwritten(run, tmp_path):
    run(NOTES, **COLUMNS)
    with pytest.raises(InputError, match="is an input, and would be overwritten"):
        prepare("table", [tmp_path / "out/examples.jsonl"], tmp_path / "out")


def test_the_real_covid_collection(cli, shared_data, tmp_path):
    columns = ["--images", "image", "--reference", "target"]
    outcome = cli("prepare", "table", shared_data / "covid_cxr/examples.csv", *columns, "--out", tmp_path)
    assert outcome.status == 0
    table = load_examples(tmp_path / "examples.jsonl")
    assert (len(table), len(set(table.text("patient_id"))), leaks(table, None)) == (215, 128, Leaks(0, 0))
