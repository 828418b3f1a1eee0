"""Naming a metric or a labeler of one's own, and what is said when it is faulty."""

import math
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from genfair.config.audit import AuditSettings
from genfair.errors import InputError
from genfair.metrics.chexpert import OBSERVATIONS, load_labeler
from genfair.metrics.scorer import Scorer

PREDICTIONS, REFERENCES = ["confidential note", "two more words", ""], ["a", "b", "c"]
WORDS = "def words(predictions, references):\n    return [len(text.split()) for text in predictions]\n"


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in {"own_module", "own_helper"} - before:
        sys.modules.pop(name, None)


def scorer_of(metric, **settings):
    settings = AuditSettings.parse({"metric": metric, **settings}, "here")
    return Scorer(settings.metric, settings)


def scores(metric):
    (values,) = scorer_of(metric).statistics(PREDICTIONS, REFERENCES).values()
    return values


def identity(metric):
    scorer = scorer_of(metric)
    return scorer.identity(*scorer.metrics)


def test_a_file_a_module_an_entry_point_and_a_callable_all_name_one_function(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(WORDS)
    (package := tmp_path / "site/own-1.0.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[genfair.metrics]\nword_count = own_module:words\n")
    monkeypatch.syspath_prepend(package.parent)

    def words(predictions, references):
        return (len(text.split()) for text in predictions)

    named = {"own_module.py:words": "words", "own_module:words": "words", "word_count": "word_count"}
    for metric, name in (named | {words: "words"}).items():
        assert list(scorer_of(metric).metrics) == [name]
        assert scores(metric).tolist() == [2, 3, 0]


def test_a_file_may_import_its_neighbour_and_hides_no_module_of_its_name(tmp_path):
    (folder := tmp_path / "my metrics").mkdir()
    (folder / "own_helper.py").write_text(WORDS)
    (folder / "json.py").write_text("import json\nfrom own_helper import words\njson.dumps(1)\n")
    assert scores("my metrics/json.py:words").tolist() == [2, 3, 0]


def test_a_files_identity_follows_its_source_and_not_its_place(tmp_path):
    for name in ("first.py", "second.py"):
        (tmp_path / name).write_text(WORDS)
    before = identity("first.py:words")
    assert identity("second.py:words") == before
    (tmp_path / "first.py").write_text(WORDS.replace("len(", "2*len("))
    assert identity("first.py:words") != before
    assert scores("first.py:words").tolist() == [4, 6, 0]


def test_a_callables_identity_follows_the_values_that_it_holds():
    def over(limit):
        return lambda predictions, references: [len(text) > limit for text in predictions]

    def scaled(predictions, references, factor):
        return [factor] * len(predictions)

    class Mentions:
        def __init__(self, terms):
            self.terms = set(terms)

        def __call__(self, predictions, references):
            return [len(self.terms & set(text.split())) for text in predictions]

    for make in (over, lambda size: partial(scaled, factor=size), lambda size: Mentions("abc"[:size])):
        assert identity(make(1)) == identity(make(1)) != identity(make(2))


def test_a_callables_identity_follows_the_functions_that_it_calls():
    def typed_at_a_prompt(unit):
        names = {}
        exec(
            f"def size(text): return text.count({unit!r})\ndef own(a, b): return [size(x) for x in a]", names
        )
        return names["own"]

    assert identity(typed_at_a_prompt("mg")) == identity(typed_at_a_prompt("mg"))
    assert identity(typed_at_a_prompt("mg")) != identity(typed_at_a_prompt("ml"))


@pytest.mark.parametrize(
    "wrap", [list, tuple, np.array, pd.Series, lambda each: [np.float32(x) for x in each]]
)
def test_numbers_come_in_any_container_and_nan_is_a_row_without_a_score(wrap):
    assert scores(lambda *_: wrap([0.5, math.nan, 1])) == pytest.approx([0.5, math.nan, 1], nan_ok=True)
    assert scores(lambda *_: [True, None, np.False_]) == pytest.approx([1, math.nan, 0], nan_ok=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {}[predictions[0]]", r"raised KeyError at .*own.py, line 2"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("return (1 / len(text) for text in predictions)", "raised ZeroDivisionError"),
        ("return [1.0]", "returned 1 values for 7 predictions"),
        ("return 0.5", "returned a single float"),
        ("pass", "returned a single NoneType"),
        ("return predictions", "returned a str, not a number, for row 1"),
        ("return ['0.5'] * len(predictions)", "returned a str"),
        ("return [{'f1': 1}] * len(predictions)", "returned a dict"),
        ("return [float('inf')] * len(predictions)", "infinite"),
        ("return [None] * len(predictions)", "returned no numbers"),
        ("return (", "cannot be imported: SyntaxError"),
        ("pass\nimport absent_package", "cannot be imported: ModuleNotFoundError: .*absent_package"),
        ("pass\nown.range = 'wide'", "a range such as"),
    ],
)
def test_a_faulty_metric_is_named_by_its_trial_without_a_patients_text(tmp_path, body, message):
    (tmp_path / "own.py").write_text(f"def own(predictions, references):\n    {body}\n")
    with pytest.raises(InputError, match=f"The metric 'own.py:own' .*{message}") as raised:
        scorer_of("own.py:own").check(["confidential"] * 3)
    assert "confidential" not in str(raised.value)


def test_the_trial_goes_on_for_a_metric_that_scores_few_rows():
    def doses(predictions, references):
        calls.append(len(references))
        return [1 if "mg" in text else math.nan for text in references]

    calls = []
    scorer_of(doses).check(["none"] * 50 + ["5 mg"])
    assert calls == [9, 103]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rougel", "Did you mean 'rougeL'"),
        ("own.py", "Add its function: own.py:NAME"),
        ("own.py:word", "there is no 'word'. Did you mean 'words'"),
        ("absent.py:words", "No such file.*absent.py"),
        ("absent_package:words", "ModuleNotFoundError"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused(tmp_path, name, message):
    (tmp_path / "own.py").write_text(WORDS)
    with pytest.raises(InputError, match=message):
        scorer_of(name)


def test_a_function_states_its_own_scale_and_the_settings_have_the_last_word():
    def errors(predictions, references):
        return [0] * len(predictions)

    errors.lower_is_better, errors.range, errors.margin = True, (0, 5), 0.5
    assert vars(scorer_of(errors).metrics["errors"].scale) == vars(errors)
    assert scorer_of(errors, margin=["0.02"]).metrics["errors"].scale.margin == 0.02
    assert scorer_of(errors, margin=[0.1, "errors=2"]).metrics["errors"].scale.margin == 2
    with pytest.raises(InputError, match="A higher ROUGE-L is better"):
        scorer_of("rougeL", lower_is_better="rougeL")


def labels(function):
    return load_labeler(AuditSettings(labeler=function).labeler).label(["wet", " ", "dry", "wet"])


def test_a_labeler_returns_dicts_or_fourteen_columns():
    expected = np.full((4, 14), np.nan)
    expected[[0, 2, 3], OBSERVATIONS.index("Edema")] = [1, -1, 1]
    by_name = labels(lambda texts: [{"Edema": 1 if text == "wet" else -1} for text in texts])
    np.testing.assert_array_equal(by_name, expected)
    np.testing.assert_array_equal(labels(lambda texts: expected[[0, 2]]), expected)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([{"Edema": 1}], "1 rows for 2 texts"),
        ([{"Oedema": 1}] * 2, "not CheXpert's observations"),
        (np.ones((2, 13)), "not CheXpert's observations"),
        ([{"Edema": 0.7}] * 2, "no label"),
        (["yes", "no"], "no table of numbers"),
    ],
)
def test_a_faulty_labeler_is_named(returned, message):
    with pytest.raises(InputError, match=f"The labeler '.*:lambda' returned .*{message}"):
        labels(lambda texts: returned)
