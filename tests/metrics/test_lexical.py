"""BLEU, CIDEr and term F1, against plain slow versions and pycocoevalcap's figures."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genfair
from genfair.config.audit import AuditSettings
from genfair.metrics import cider, ngrams
from genfair.metrics.labels import lead_metrics
from genfair.metrics.scorer import Scorer
from testbed.released_outputs import released_tables

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BLEU = ["bleu1", "bleu2", "bleu3", "bleu4"]
# From pycocoevalcap 1.2: Bleu(4), then Cider. The two raw files were lower-cased and spaced for it.
PYCOCOEVALCAP = {
    "aamn": [0.4663585003, 0.3040667044, 0.2119670272, 0.1550815137, 0.3367191843],
    "cvt2distilgpt2": [0.4727593374, 0.2983404818, 0.2148491608, 0.1625229044, 0.5240898161],
    "moerad": [0.4215777661, 0.2935831422, 0.2148667927, 0.1624144530, 0.4664376335],
    "mrgrl_qwen": [0.3706384752, 0.2307643858, 0.1561790768, 0.1110953934, 0.1962075389],
}

# Few words, so that long n-grams are often shared and repeated.
texts = st.lists(st.sampled_from(["no", "x-xxxx", "."]), max_size=14).map(" ".join)
pairs = st.lists(st.tuples(texts, texts), min_size=1, max_size=6)


def scored(names, pairs, corpus=None):
    """Each metric's overall score, and each one's scores by example."""
    scorer = Scorer(names, AuditSettings())
    statistics = scorer.statistics([pair[0] for pair in pairs], [pair[1] for pair in pairs], corpus=corpus)
    by_example = [metric.by_example(statistics).tolist() for metric in scorer.metrics.values()]
    return [measure.overall for measure in scorer.measures(statistics).values()], by_example


def grams(text, n):
    words = text.split()
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def plain_bleu(pairs, order, smoothing=0):
    product = 1.0
    for n in range(1, order + 1):
        added = smoothing if n > 1 else 0
        matches = sum((grams(output, n) & grams(stated, n)).total() for output, stated in pairs) + added
        if not matches:
            return 0.0
        product *= matches / (sum(grams(output, n).total() for output, _ in pairs) + added)
    length, expected = (sum(len(pair[side].split()) for pair in pairs) for side in (0, 1))
    return product ** (1 / order) * min(1, math.exp(1 - expected / length))


def plain_cider(output, stated, corpus):
    def vector(text, n):
        return {
            gram: count * math.log(len(corpus) / max(1, sum(gram in grams(each, n) for each in corpus)))
            for gram, count in grams(text, n).items()
        }

    total = 0.0
    for n in range(1, 5):
        ours, theirs = vector(output, n), vector(stated, n)
        if norms := math.hypot(*ours.values()) * math.hypot(*theirs.values()):
            total += sum(min(ours.get(gram, 0), weight) * weight for gram, weight in theirs.items()) / norms
    return 10 * total / 4 * math.exp(-((len(output.split()) - len(stated.split())) ** 2) / 72)


@settings(max_examples=150)
@given(pairs)
def test_bleu_equals_the_plain_version(pairs):
    overall, by_example = scored(BLEU, pairs)
    for order in (1, 2, 3, 4):
        assert overall[order - 1] == pytest.approx(plain_bleu(pairs, order))
        assert by_example[order - 1] == pytest.approx([plain_bleu([pair], order, 1) for pair in pairs])
    assert scored(["bleu2"], pairs)[0] == [overall[1]]


@settings(max_examples=150)
@given(pairs, st.none() | st.lists(texts, min_size=1, max_size=5))
def test_cider_equals_the_plain_version_with_any_corpus(pairs, corpus):
    expected = [plain_cider(*pair, corpus or [stated for _, stated in pairs]) for pair in pairs]
    assert scored(["cider"], pairs, corpus)[1][0] == pytest.approx(expected)


@pytest.mark.parametrize("system", PYCOCOEVALCAP)
def test_released_outputs_score_as_in_pycocoevalcap(shared_data, system):
    # An audit would first take a reasoning block off one of Qwen's outputs, which the peer scored whole.
    table, scorer = released_tables(shared_data)[system], Scorer([*BLEU, "cider"], AuditSettings())
    measures = scorer.measures(scorer.statistics(list(table.prediction), list(table.reference)))
    assert [each.overall for each in measures.values()] == pytest.approx(PYCOCOEVALCAP[system], abs=1e-9)


def test_a_group_has_its_own_corpus_bleu_and_everyones_cider_weights(tmp_path):
    random = np.random.default_rng(0)
    words = [" ".join(random.choice(list("abcd"), random.integers(1, 20))) for _ in range(60)]
    table = pd.DataFrame({"prediction": words[:30], "reference": words[30:], "sex": ["F", "M"] * 15})
    genfair.audit(table, by="sex", metric=["bleu4", "cider"]).save(tmp_path)
    scores = json.loads((tmp_path / "audit.json").read_text())["attributes"]["sex"]["groups"]["F"]["scores"]
    own = list(zip(words[:30:2], words[30::2], strict=True))
    expected = np.mean([plain_cider(*pair, words[30:]) for pair in own])
    assert scores == pytest.approx({"bleu4": plain_bleu(own, 4), "cider": expected})


def test_chunks_change_no_score(monkeypatch):
    pairs = [(f"a small left effusion {n % 4}", f"{n % 3} a small left effusion {n % 2}") for n in range(10)]
    whole = scored([*BLEU, "cider"], pairs)
    cider._document_frequencies.cache_clear()
    monkeypatch.setattr(ngrams, "CHUNK_ROWS", 3)
    assert scored([*BLEU, "cider"], pairs) == whole


def test_a_corpus_is_counted_once():
    cider._document_frequencies.cache_clear()
    for output in ("no effusion", "clear"):
        scored(["cider"], [(output, "no effusion")], corpus=["no effusion", "clear lungs"])
    assert cider._document_frequencies.cache_info().misses == 1


def test_no_word_is_rare_in_a_corpus_of_one_text():
    assert scored(["cider"], [("the lungs are clear", "the lungs are clear")])[0] == [0.0]


def test_a_perfect_output_tops_the_range():
    same = [(text, text) for text in ("the lungs are clear", "a small left effusion \ud800")]
    assert scored(["bleu4", "cider"], same)[0] == pytest.approx([1, 10])


def test_no_rows_have_no_score():
    assert scored(["bleu4", "cider", "term_f1"], []) == ([None] * 3, [[]] * 3)


@pytest.mark.parametrize(
    ("raw", "spaced"),
    [
        ("No effusion,  or EDEMA.\nClear..", "no effusion , or edema . clear . ."),
        ('A nodule (3.5 cm): "stable"?', 'a nodule ( 3.5 cm ) : " stable " ?'),
        ("x-xxxx xxxx- <unk> .</think> ... it's", "x-xxxx xxxx- <unk> .</think> ... it's"),
    ],
)
def test_raw_text_is_lower_cased_and_spaced(raw, spaced):
    words = ngrams.HashedWords()
    assert words.encode(raw) == words.encode(spaced)
    assert len(words.encode(raw)) == len(spaced.split())


@given(st.text('a.("-', min_size=1, max_size=6))
def test_a_token_is_never_split_again(word):
    tokens = ngrams.split_punctuation(word)
    assert "".join(tokens) == word
    assert [ngrams.split_punctuation(token) for token in tokens] == [[token] for token in tokens]


def test_bleu4_leads_its_family():
    assert lead_metrics([*BLEU, "cider"]) == ["bleu4", "cider"]


@pytest.mark.parametrize(
    ("output", "stated", "expected"),
    [
        ("fever; rash", "Rash;FEVER", 1),
        ("fever; fever;; rash;", "fever; pain; chills", 2 / 5),
        (" injection  site\npain ", "Injection site pain", 1),
        ("site pain", "injection site pain", 0),
        ("fever, rash", "fever; rash", 0),
        ("", "fever", 0),
        ("fever", " ; ", 0),
        ("", ";", 1),
    ],
)
def test_term_f1(output, stated, expected):
    assert scored(["term_f1"], [(output, stated), ("a", "b")]) == ([expected / 2], [[expected, 0]])
