from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from genfair.config.audit import AuditSettings
from genfair.config.recipe import CandidateSettings
from genfair.metrics import consensus
from genfair.metrics.consensus import most_agreed
from genfair.metrics.quality import Quality

WORDS = ["no", "small", "left", "effusion", "edema"]
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


def choose(metric, *samples, **audit):
    quality = Quality(CandidateSettings(quality=metric), AuditSettings(**audit))
    return most_agreed(samples, quality, [row[0] for row in samples])


@given(st.lists(st.lists(texts, min_size=5, max_size=5), min_size=1, max_size=4))
def test_the_choice_has_the_highest_mean_rouge_against_the_samples(samples):
    scorer = RougeScorer(["rougeL"], use_stemmer=True)
    for chosen, row in zip(choose("rougeL", *samples), samples, strict=True):
        means = {text: fmean(scorer.score(other, text)["rougeL"].fmeasure for other in row) for text in row}
        assert means[chosen] == pytest.approx(max(means.values()))


def test_terms_are_blended_into_a_set_that_no_sample_has():
    samples = ["Fever; Rash; cough", "fever; rash; itch", "fever; rash; pain", "fever; rash; chills"]

    def mean_f1(terms):
        return fmean(2 * len(terms & own) / (len(terms) + len(own)) for own in sets)

    sets = [set(sample.lower().split("; ")) for sample in samples]
    subsets = [set(each) for size in range(1, 7) for each in combinations(set().union(*sets), size)]
    assert max(subsets, key=mean_f1) == {"fever", "rash"}
    assert choose("term_f1", samples) == ["Fever; Rash"]


def test_blended_terms_keep_the_order_of_the_samples_and_not_that_of_their_counts():
    samples = ["cough; fever; itch", "chills; cough; fever", "cough; fever; pain", "fever; rash"]
    assert choose("term_f1", samples) == ["cough; fever"]


def test_a_metric_that_counts_errors_is_made_small():
    def distance(predictions, references):
        return [abs(int(one) - int(other)) for one, other in zip(predictions, references, strict=True)]

    assert choose(distance, ["1", "1", "5", "8", "9"], lower_is_better=["distance"]) == ["5"]


def test_empty_and_unscored_samples_do_not_decide():
    def same_dose(predictions, references):
        pairs = zip(predictions, references, strict=True)
        return [float(ours == theirs) if theirs[0].isdigit() else None for ours, theirs in pairs]

    rows = [["", ""], ["", "", "5 mg"], ["none", "none", "none", "2 mg", "5 mg", "5 mg"], ["b", "a", "a"]]
    assert choose(same_dose, *rows) == ["", "5 mg", "5 mg", "a"]


def test_the_choice_does_not_depend_on_how_sources_are_grouped(monkeypatch):
    samples = [[" ".join(WORDS[i % 5 : (i * j) % 6]) for j in range(6)] for i in range(9)]
    together = choose("cider", *samples)
    monkeypatch.setattr(consensus, "_PAIRS_AT_ONCE", 1)
    assert choose("cider", *samples) == together
    assert len(set(together)) > 2
