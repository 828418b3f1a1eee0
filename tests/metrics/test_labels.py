import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score

from genfair.errors import InputError
from genfair.metrics.chexpert import OBSERVATIONS, load_labeler, positives
from genfair.metrics.chexpert.labels import example_f1, label_once


def names(row):
    return [name for name, present in zip(OBSERVATIONS, row, strict=True) if present]


def test_an_uncertain_report_is_never_no_finding():
    labels = load_labeler("rules").label(["Possible pneumonia. No effusion.", "No effusion."])
    assert [names(row) for row in positives(labels, "positive")] == [["Pneumonia"], ["No Finding"]]
    assert [names(row) for row in positives(labels, "negative")] == [[], ["No Finding"]]


def test_worked_example_of_f1():
    labeler = load_labeler("rules")
    predicted = labeler.label(["Cardiomegaly and edema.", "Clear lungs.", "Clear lungs.", "", ""])
    reference = labeler.label(["Cardiomegaly.", "No effusion.", "Edema.", "Clear lungs.", ""])
    scores = example_f1(positives(predicted, "positive"), positives(reference, "positive"))
    assert scores == pytest.approx([2 / 3, 1, 0, 0, 1])


@given(arrays(bool, (1, 14)), arrays(bool, (1, 14)))
def test_f1_equals_scikit_learn(predicted, reference):
    expected = f1_score(reference[0], predicted[0], zero_division=1)
    assert example_f1(predicted, reference) == pytest.approx([expected])


def test_each_distinct_text_is_labelled_once():
    calls = []

    def by_length(texts):
        calls.append(texts)
        return np.array([[len(text)] * 14 for text in texts])

    assert_array_equal(label_once(["ab", "c", " ", "ab"], by_length)[:, 0], [2, 1, np.nan, 2])
    assert label_once([], by_length).shape == (0, 14)
    assert calls == [["ab", "c"]]


def test_wrong_choices_are_refused():
    with pytest.raises(InputError, match="Did you mean 'chexbert'"):
        load_labeler("chexpert")
    with pytest.raises(InputError, match="--labeler chexbert"):
        load_labeler("rules", "chexbert.pth")
    with pytest.raises(InputError, match="not 'ignore'"):
        positives(np.zeros((1, 14)), "ignore")
