import random
from collections import Counter

import pandas as pd
import pytest

from genfair.config.recipe import FoldSettings
from genfair.data.examples import load_examples


def splits(rows, index, count):
    table = load_examples(
        pd.DataFrame(rows), fold=FoldSettings(index=index, count=count, validation_share=0.2)
    )
    return dict(zip(table.text("id"), table.text("split"), strict=True))


@pytest.mark.parametrize("count", [2, 5])
def test_each_row_is_tested_once_and_never_apart_from_its_patient_or_its_source(count):
    rng = random.Random(0)
    rows = [
        {"id": str(id_), "patient_id": rng.randrange(900), "source": f"text {rng.randrange(900)}"}
        | {"reference": "clear", "split": "the table's own"}
        for id_ in range(400)
    ]
    folds = [splits(rows, index, count) for index in range(count)]
    assert {[fold[row["id"]] for fold in folds].count("test") for row in rows} == {1}
    for fold in folds:
        for key in ("patient_id", "source"):
            assert len({(row[key], fold[row["id"]]) for row in rows}) == len({row[key] for row in rows})
        rest = 400 - 400 / count
        wanted = {"test": 400 / count, "validation": 0.2 * rest, "train": 0.8 * rest}
        assert Counter(fold.values()) == pytest.approx(wanted, abs=6)
    assert splits(rows[::-1], 1, count) == folds[1]
