import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from genfair.errors import InputError
from genfair.metrics import ngrams
from genfair.metrics.rouge import KINDS, rouge_scores, token_counts, untokenisable

# Few words, so that repeats and ties between subsequences are common.
PIECES = ["no", "Effusion", "effusions", "was", "lungs", "lung's", "3.5", "\n", "\n\n", "\r\n", "é", "İ", "_"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map(" ".join) | st.text(max_size=20)


def assert_equals_rouge_score(pairs):
    scorer = RougeScorer(KINDS, use_stemmer=True)
    expected = [scorer.score(reference, prediction) for prediction, reference in pairs]
    scores = rouge_scores([pair[0] for pair in pairs], [pair[1] for pair in pairs], KINDS)
    for kind in KINDS:
        assert scores[kind].tolist() == [row[kind].fmeasure for row in expected], kind


def test_worked_example():
    scores = rouge_scores(["lungs clear, no effusions"], ["No effusion. The lungs are clear."], KINDS)
    assert scores["rouge1"] == pytest.approx([2 * 4 / (4 + 6)])
    assert scores["rouge2"] == pytest.approx([2 * 1 / (3 + 5)])
    assert scores["rougeL"] == pytest.approx([2 * 2 / (4 + 6)])


@settings(max_examples=300)
@given(st.lists(st.tuples(texts, texts), max_size=6))
def test_equals_rouge_score_to_the_last_bit(pairs):
    assert_equals_rouge_score(pairs)


def test_equals_rouge_score_on_real_summaries(shared_data):
    abstracts = pd.read_json(next((shared_data / "pubmedqa").glob("*.json")), orient="index").head(40)
    assert_equals_rouge_score(
        list(zip(abstracts.CONTEXTS.map("\n".join), abstracts.LONG_ANSWER, strict=True))
    )


@pytest.mark.parametrize(("limit", "value"), [("CHUNK_ROWS", 3), ("CHUNK_CHARACTERS", 40)])
def test_chunks_do_not_change_scores(monkeypatch, limit, value):
    monkeypatch.setattr(ngrams, limit, value)
    assert_equals_rouge_score([(f"small left effusion {n}", f"effusion {n % 3} is small") for n in range(10)])


def test_lone_surrogates_are_dropped_like_other_characters():
    assert_equals_rouge_score([("no\ud800effusion", "no effusion")])


def test_unknown_kind_names_the_nearest():
    with pytest.raises(InputError, match="rougeL"):
        rouge_scores(["a"], ["a"], ["rouge-L"])


@given(st.lists(texts, max_size=4))
def test_token_counts(some):
    assert token_counts(some).tolist() == [len(DefaultTokenizer(True).tokenize(text)) for text in some]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("双肺未见异常", True),
        ("Плеврального выпота нет, CT 2", True),
        ("...", False),
        ("Épanchement pleural modéré à gauche", False),
        ("5 µm ± 2", False),
        (" \n", False),
    ],
)
def test_untokenisable(text, expected):
    assert untokenisable([text]).tolist() == [expected]


def test_importing_metrics_loads_no_slow_library():
    code = (
        "import sys, genfair.metrics.rouge, genfair.metrics.bertscore, genfair.metrics.chexpert as chexpert\n"
        "chexpert.load_labeler('rules').label(['No effusion.'])\n"
        "sys.exit(bool({'nltk', 'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
