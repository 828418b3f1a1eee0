from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genfair.data.tables import read_table
from genfair.errors import InputError


def numbers(*cells):
    return read_table(pd.DataFrame({"score": cells})).numbers("score")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.5", " -2 ", "1e-3", ".25", "+3", "\u22121.5"], [0.5, -2, 0.001, 0.25, 3, -1.5]),
        (["0,5", "1,234", "1,5E-03"], [0.5, 1.234, 0.0015]),
        (["0.5", "1,234"], [0.5, 1234]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "1\xa0234.5", "1'234.5"], [1234.5] * 3),
        (["1.234", "2"], [1.234, 2]),
        (["45%", "12,5 %"], [0.45, 0.125]),
        (["", "NA", "n/a", "NaN", "None", None, "1"], [nan] * 6 + [1]),
        ([1, None, 2.5], [1, nan, 2.5]),
        ([True, "FALSE"], [1, 0]),
    ],
)
def test_numbers_as_they_are_written(cells, values):
    np.testing.assert_array_equal(numbers(*cells), values)


@pytest.mark.parametrize("cell", ["Zebulon", "inf", inf, "1e999", "1,2,3", "1_0", "#DIV/0!"])
def test_anything_else_is_refused_with_its_row(cell):
    with pytest.raises(InputError, match="row 1: 'score' is not a finite number") as caught:
        numbers(1, cell)
    assert "Zebulon" not in str(caught.value)


@pytest.mark.parametrize("cells", [["2", "1,234"], ["0,5", "1,234", "0.5"]])
def test_a_comma_that_could_be_either_is_not_guessed(cells):
    with pytest.raises(InputError, match=r"row 1: .* decimals or thousands"):
        numbers(*cells)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_any_float_reads_back_exactly_with_either_mark(values, mark):
    values = [0.5, *values]
    assert numbers(*(repr(value).replace(".", mark) for value in values)).tolist() == values
