"""RadEval's metrics: the real package where it needs no model, and a stand-in for its models elsewhere."""

import json
import warnings
from importlib import metadata

import nltk
import pandas as pd
import pytest

import genfair
from genfair.metrics import radeval as adapter
from genfair.metrics.registry import load_metric

TABLE = pd.DataFrame(
    {
        "prediction": ["the lungs are clear today", "small left effusion", "", "no acute disease is seen"],
        "reference": ["the lungs are clear", "a small right effusion", "clear", "no acute disease is seen"],
        "sex": ["F", "M", "F", "M"],
    }
)


@pytest.fixture
def radeval(monkeypatch):
    monkeypatch.setattr(nltk, "download", lambda *_, **__: True)  # Importing RadEval would fetch a tokeniser.
    adapter._evaluator.cache_clear()
    yield pytest.importorskip("radeval")
    adapter._evaluator.cache_clear()


@pytest.fixture
def replace_model(radeval, monkeypatch):
    """Put a function in the place of one metric's model. RadEval's own code around it still runs."""
    from radeval.metrics._registry import get_metric_class

    def replace(metric, scorer):
        monkeypatch.setattr(
            get_metric_class(metric), "__init__", lambda self: setattr(self, "_scorer", scorer)
        )

    return replace


def by_row(*names, folder):
    genfair.audit(TABLE, by="sex", metric=list(names)).save(folder)
    return pd.read_csv(folder / "scores.csv"), json.loads((folder / "audit.json").read_text())


def test_its_rouge_is_genfairs_and_its_bleu_its_own(radeval, tmp_path):
    filters = list(warnings.filters)
    scores, result = by_row("radeval:rougeL", "radeval:rouge1", "radeval:bleu", "rougeL", folder=tmp_path)
    assert list(scores["radeval:rougeL"]) == pytest.approx(list(scores["rougeL"]))
    # The first output has 4 of 5 words, 3 of 4 pairs, 2 of 3 triples and 1 of 2 runs of four.
    assert list(scores["radeval:bleu"]) == pytest.approx([0.2**0.25, 0, 0, 1], abs=1e-4)
    assert result["provenance"]["metrics"]["radeval:bleu"]["identity"] == {
        "radeval": metadata.version("radeval")
    }
    assert ("ignore", None, Warning, None, 0) not in [
        each for each in warnings.filters if each not in filters
    ]


def test_every_metric_of_the_package_is_known_or_refused(radeval):
    from radeval.metrics._registry import METRIC_REGISTRY

    assert {*adapter._KNOWN, *adapter._SEND_TEXT_AWAY} == set(METRIC_REGISTRY)


def test_radgraph_is_the_partial_score_unless_another_is_named(replace_model, tmp_path):
    replace_model("radgraph", lambda refs, hyps: (None, [[level] * len(refs) for level in (0.9, 0.5, 0.1)]))
    _, result = by_row("radeval:radgraph", "radeval:radgraph_complete", folder=tmp_path)
    assert result["overall"] == pytest.approx({"radeval:radgraph": 0.5, "radeval:radgraph_complete": 0.1})


def test_a_lower_radcliq_is_better(replace_model, tmp_path):
    class Model:
        def predict(self, refs, hyps):
            return None, pd.Series([0.5 + ("effusion" in text) for text in refs])

    replace_model("radcliq", Model())
    table = pd.concat([TABLE] * 20, ignore_index=True)
    genfair.audit(table, by="sex", metric="radeval:radcliq").save(tmp_path)
    found = json.loads((tmp_path / "audit.json").read_text())["attributes"]["sex"]["metrics"]
    assert found["radeval:radcliq"]["worst_group"] == "M"


def test_a_failure_quotes_no_text(replace_model):
    def fail(refs, hyps):
        raise IndexError(refs[0])

    replace_model("bleu", fail)
    with pytest.raises(genfair.InputError, match="'bleu' raised IndexError") as error:
        genfair.audit(TABLE, metric="radeval:bleu")
    assert "lungs" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rouge", "Name one of these: radeval:rouge1, radeval:rouge2, radeval:rougeL"),
        ("radgrph", "Did you mean 'radgraph'"),
        ("radfact_ct_f1", "would send patients' texts to an outside service"),
    ],
)
def test_a_name_that_is_not_one_local_score_is_refused(radeval, name, message):
    with pytest.raises(genfair.InputError, match=message):
        genfair.audit(TABLE, metric=f"radeval:{name}")


def test_without_the_package_the_extra_is_named(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(genfair.InputError, match=r"pip install 'genfair\[radeval\]'"):
        load_metric("radeval:green")
