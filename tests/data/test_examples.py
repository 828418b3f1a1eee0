from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genfair.data.examples import load_examples
from genfair.data.splits import Leaks, assign_splits, leaks
from genfair.data.tables import read_table
from genfair.errors import InputError

HEADER = "id,source,reference,split\n"


def linked(rows):
    return read_table(pd.DataFrame(rows, columns=["patient_id", "source"]))


def test_examples_get_canonical_columns_and_keep_their_attributes(saved):
    text = "ID,Source,Reference,Split,Patient ID,Age\n 01,a,b,TRAIN,007,045Y\n02,c,d, Dev,008,\n"
    assert load_examples(saved("a.csv", text)).frame.to_dict("list") == {
        "id": ["01", "02"],
        "source": ["a", "c"],
        "reference": ["b", "d"],
        "split": ["train", "validation"],
        "patient_id": ["007", "008"],
        "Age": ["045Y", ""],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,source,referense\n1,a,b\n", "no column 'reference'. Did you mean 'referense'"),
        (HEADER + "1,a,b,test\n1,c,d,test\n", "row 3: 'id' repeats that of .*row 2"),
        (HEADER + " ,a,b,test\n", "row 2: 'id' is empty"),
        (HEADER + "1,,b,test\n2,,b,test\n", "row 2: 'source' is empty, as in 1 more"),
        (HEADER + '1,a," ",test\n', "row 2: 'reference' is empty"),
        (HEADER + "1,a,b,test\n2,a,b,holdout\n", "row 3: 'split' is empty or unknown"),
    ],
)
def test_bad_examples_get_one_message(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        load_examples(saved("a.csv", text))


def test_examples_without_splits_get_them_by_seed():
    frame = pd.DataFrame({"id": range(100), "source": [f"text {n}" for n in range(100)], "reference": "r"})
    splits = load_examples(frame).text("split")
    assert Counter(splits) == {"train": 80, "validation": 10, "test": 10}
    assert splits == load_examples(frame).text("split") != load_examples(frame, seed=1).text("split")
    assert load_examples(frame, require_split=False).find("split") is None


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=40), st.randoms())
def test_linked_rows_share_a_split_in_any_order(pairs, random):
    forms = ["clear lungs {}", " Clear\nLUNGS  {} "]
    rows = [
        (f"p{patient}" if patient else "", random.choice(forms).format(source)) for patient, source in pairs
    ]
    splits = assign_splits(linked(rows))
    for (patient, source), split in zip(pairs, splits, strict=True):
        for other, other_split in zip(pairs, splits, strict=True):
            assert split == other_split or not ((patient and patient == other[0]) or source == other[1])
    order = random.sample(range(len(rows)), len(rows))
    assert assign_splits(linked(rows).take(order)) == [splits[position] for position in order]


@pytest.mark.parametrize("seed", range(5))
def test_each_split_gets_its_share_of_the_templates(seed):
    rows = [("", f"template {n % 10}") for n in range(100)] + [("", f"text {n}") for n in range(100)]
    assert Counter(assign_splits(linked(rows), seed)[:100]) == {"train": 80, "validation": 10, "test": 10}


def test_one_more_row_moves_few_others():
    rows = [("", f"text {n}") for n in range(201)]
    before, after = assign_splits(linked(rows[:200])), assign_splits(linked(rows))
    assert sum(old != new for old, new in zip(before, after[:200], strict=True)) <= 2


def test_unknown_patients_link_nothing():
    assert Counter(assign_splits(linked([("NA", f"text {n}") for n in range(10)])))["train"] == 8


def test_a_chain_through_every_row_is_reported(caplog):
    assert len(set(assign_splits(linked([(n // 2, f"text {(n + 1) // 2}") for n in range(30)])))) == 1
    assert "30 of 30 rows are linked" in caplog.text


def test_leaks_count_distinct_test_patients_and_sources():
    rows = [
        ("a", "One", "train"),
        ("", "two", "train"),
        ("c", "three", "val"),
        ("a", "four", "test"),
        ("a", " one", "test"),
        ("", "TWO", "Test"),
        ("c", "three", "test"),
    ]
    frame = pd.DataFrame(rows, columns=["patient_id", "source", "split"])
    assert leaks(read_table(frame), None) == Leaks(patients=1, sources=2)
    assert leaks(read_table(frame.drop(columns="source")), None) == Leaks(patients=1, sources=0)
