import json

import pytest

from genfair.data.examples import load_examples
from genfair.data.splits import Leaks, leaks
from genfair.errors import InputError
from genfair.preparation.prepare import prepare


@pytest.fixture
def write(tmp_path):
    def write(name, rows=10, split=None):
        """Ids restart at 0 in each file, and each patient has two rows."""
        lines = ["ID,patient_id,source,reference,ward" + (",split" if split else "")]
        for row in range(rows):
            cells = [str(row), f"{name}{row // 2}", f"Text {row} of {name}.", "Summary.", "North"]
            lines.append(",".join([*cells, split] if split else cells))
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines))
        return path

    return write


@pytest.fixture
def run(tmp_path):
    def run(*sources, **flags):
        summary = prepare("table", sources, tmp_path / "out", **flags)
        return load_examples(tmp_path / "out/examples.jsonl"), summary

    return run


def test_each_flag_gives_its_files_their_split(write, run, tmp_path, caplog):
    table, summary = run(
        train=[write("a.csv"), write("b.csv", split="test")],
        validation=write("c.csv", 4),
        test=[write("d.csv", 6)],
    )
    assert summary["splits"] == {"train": 20, "validation": 4, "test": 6}
    assert table.text("id")[9:11] == ["a.csv:9", "b.csv:0"]
    assert table.text("original_id")[9:11] == ["9", "0"]
    assert table.text("split in file")[9:11] == ["", "test"]
    assert "b.csv: --train takes all its rows" in caplog.text
    assert summary["options"] == {"train": ["a.csv", "b.csv"], "validation": ["c.csv"], "test": ["d.csv"]}
    assert str(tmp_path) not in (tmp_path / "out/prepare.json").read_text()


@pytest.mark.parametrize(("given", "carved"), [("test", "validation"), ("validation", "test")])
def test_a_split_that_no_file_holds_is_carved_from_training(write, run, given, carved):
    files = {"train": write("a.csv", 100), given: write("b.csv", 6)}
    table, summary = run(**files)
    assert summary["splits"] == {"train": 90, carved: 10, given: 6}
    assert len(set(zip(table.text("patient_id"), table.text("split"), strict=True))) == 53
    assert f"No file holds the {carved} split, so 10 of the 100 training rows" in summary["notes"][-1]
    assert run(**files)[0].text("split") == table.text("split") != run(**files, seed=1)[0].text("split")


@pytest.mark.parametrize(
    "names",
    [("TrainingSet.csv", "notes_dev.csv", "testset-1.csv"), ("train/x.csv", "valid/x.csv", "test/x.csv")],
)
def test_names_that_say_a_split(write, run, names):
    _, summary = run(*map(write, names, (10, 4, 6)))
    assert summary["splits"] == {"train": 10, "validation": 4, "test": 6}
    assert set(summary["sources"]) == set(names)
    assert summary["notes"][1] == f"{names[1]} is taken as the validation split, because of its name."


def test_the_name_of_a_single_file_says_nothing(write, run):
    _, summary = run(write("test.csv", 100))
    assert summary["splits"] == {"train": 80, "validation": 10, "test": 10}
    assert "notes" not in summary


def test_files_are_pooled_and_split_anew(write, run):
    assert list(run(write("a.csv", 50), write("b.csv", 50))[1]["splits"].values()) == [80, 10, 10]
    _, summary = run(write("other.csv", 50), test=write("b.csv", 50), shares="60/20/20")
    assert list(summary["splits"].values()) == [60, 20, 20]


def test_ids_that_differ_stay_and_leaks_are_counted(write, run, tmp_path, caplog):
    (tmp_path / "b.csv").write_text("id,patient_id,source,reference\nx,a.csv0,text 3 of a.csv.,Summary.\n")
    table, _ = run(train=write("a.csv"), validation=tmp_path / "b.csv")
    assert table.text("id")[-2:] == ["9", "x"]
    assert "b.csv lacks columns of the other files" in caplog.text
    run(train=write("a.csv"), validation=write("c.csv"), test=tmp_path / "b.csv")
    assert "shares 1 of its patients with training" in caplog.text
    assert "shares 1 of its sources with training" in caplog.text


@pytest.mark.parametrize(
    ("names", "flags", "message"),
    [
        (["train.csv", "more.csv"], {}, "more.csv has no 'split' column .* --shares"),
        (["train_val.csv", "test.csv"], {}, "train_val.csv has no 'split' column"),
        (["lab_test_1.csv", "lab_test_2.csv"], {}, "no file holds training rows"),
        (["a.csv", "a.csv"], {}, "given twice"),
        (["a.csv"], {"test": "absent.csv"}, "absent.csv does not exist"),
        (["a.csv"], {"test": "b.csv", "split": "ward"}, "Use one of the two ways"),
    ],
)
def test_files_whose_splits_are_not_clear(write, run, names, flags, message):
    with pytest.raises(InputError, match=message):
        run(*map(write, names), **flags)


def test_the_real_mts_dialog_files(cli, shared_data, tmp_path):
    train, test = (
        shared_data / f"mts_dialog/MTS-Dialog-{name}Set.csv" for name in ("Training", "Validation")
    )
    columns = ["--source", "dialogue", "--reference", "section_text", "--by", "section_header"]
    outcome = cli("prepare", "table", "--train", train, "--test", test, *columns, "--out", tmp_path)
    assert outcome.status == 0
    assert "No file holds the validation split" in outcome.out
    summary = json.loads((tmp_path / "prepare.json").read_text())
    assert summary["splits"] == {"train": 1081, "validation": 120, "test": 100}
    table = load_examples(tmp_path / "examples.jsonl")
    assert (len(set(table.text("section_header"))), leaks(table, cluster=None)) == (20, Leaks(0, 2))
    assert "shares 2 of its sources with training" in outcome.err
