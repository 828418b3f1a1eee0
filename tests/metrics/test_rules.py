import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import genfair
from genfair.metrics.chexpert import OBSERVATIONS, load_labeler, rules
from genfair.metrics.chexpert.rules.terms import expand, lexicon

SHORT_NAMES = [
    "mediastinum", "cardiomegaly", "lesion", "opacity", "edema", "consolidation", "pneumonia",
    "atelectasis", "pneumothorax", "effusion", "pleural", "fracture", "device",
]  # fmt: skip
SIGNS = {1: "+", 0: "-", -1: "?"}
MISREAD = pytest.mark.xfail(strict=True, reason="beyond the rules")
ODD_LAYOUTS = [
    "edema: ", "|", "| edema | no |\n", "- [x] ", "?", "edema? ", "**", "(", "- a\n ", "edema no, ",
    "not to ", '["a",', '{"edema":', "{'", "<a>", " - ", "=", "heart:\n- a\n", "✓",
]  # fmt: skip
LABELER = load_labeler("rules")


def read_cases():
    for path in sorted((Path(__file__).parent / "sentences").glob("*.txt")):
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            if " =>" in line:  # A case may start with # as a comment does, since a heading can.
                text, expected = line.split(" =>")
                yield f"{path.stem}:{number}", text.replace("\\n", "\n"), set(expected.split())


CASES = list(read_cases())
# Wrapping and spacing are for prose. In a layout, they carry meaning.
LAYOUTS = ("layouts", "fifth", "sixth", "seventh", "blind")
ONE_LINE = [
    text for name, text, _ in CASES if "\n" not in text and ":" not in text and not name.startswith(LAYOUTS)
]
PHRASES = sorted({" ".join(phrase) for phrases, _ in lexicon() for phrase in expand(phrases)})


def mentioned(text):
    labels = LABELER.label([text])[0, 1:]
    return {SIGNS[value] + name for name, value in zip(SHORT_NAMES, labels, strict=True) if value in SIGNS}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(text, expected, id=name, marks=[MISREAD] if text.startswith("!") else [])
        for name, text, expected in CASES
    ],
)
def test_hard_sentences(text, expected):
    assert mentioned(text.removeprefix("! ")) == expected


def test_equals_the_chexpert_labeler_on_its_samples(shared_data):
    samples = pd.read_csv(shared_data / "chexpert_labeler" / "labeled_reports.csv")
    assert tuple(samples.columns[1:]) == OBSERVATIONS
    assert_array_equal(LABELER.label(samples.Reports.tolist()), samples[list(OBSERVATIONS)])


@pytest.mark.parametrize(
    ("text", "is_normal"),
    [
        ("The lungs are clear.", True),
        ("No effusion. PICC ends in the SVC.", True),
        ("Degenerative change of the spine. Calcified granuloma.", True),
        ("No free air or adenopathy.", True),
        ("Possible pneumonia.", False),
        ("Pneumoperitoneum.", False),
        ("Severe emphysema.", False),
        ("The lungs are hyperinflated.", False),
        ("Blunting of the left costophrenic angle.", False),
        ("No blunting or volume loss.", True),
        ('{"No Finding": 1, "edema": false}', True),
        ("Mild vascular congestion.", False),
    ],
)
def test_no_finding(text, is_normal):
    assert_array_equal(LABELER.label([text])[0, 0], 1 if is_normal else np.nan)


def test_positive_beats_uncertain_beats_negative():
    assert mentioned("No right effusion. Possible left effusion.") == {"?effusion"}
    assert mentioned("Left effusion. Possible right effusion. No loculated effusion.") == {"+effusion"}


def test_case_wrapping_and_spaced_punctuation_change_nothing():
    expected = LABELER.label(ONE_LINE)
    assert_array_equal(LABELER.label([text.upper() for text in ONE_LINE]), expected)
    assert_array_equal(LABELER.label([re.sub(r" (?=[a-z])", "\r\n ", text) for text in ONE_LINE]), expected)
    assert_array_equal(LABELER.label([re.sub(r"([.,;/])", r" \1 ", t.lower()) for t in ONE_LINE]), expected)


@given(st.lists(st.sampled_from(ONE_LINE), min_size=1, max_size=5))
def test_order_of_sentences_changes_nothing(sentences):
    assert mentioned("\n\n".join(sentences)) == mentioned("\n\n".join(reversed(sentences)))


@given(
    st.lists(
        st.lists(
            st.sampled_from([*PHRASES, *",,,./", *':::\n\n?|-#{}[]"', "no", "[x]"]) | st.text(max_size=3)
        ).map(" ".join),
        max_size=20,
    )
)
def test_any_text_gets_valid_labels(texts):
    labels = LABELER.label(texts)
    assert labels.shape == (len(texts), 14)
    assert np.isin(labels[~np.isnan(labels)], [1, 0, -1]).all()
    assert not (np.abs(labels[labels[:, 0] == 1, 1:13]) == 1).any()


@pytest.mark.parametrize(
    "filler",
    [" ", "\n", "\n ", "1.", "a", "no , ", "heart large and ", "history:", "not seen or ", *ODD_LAYOUTS],
)
def test_long_odd_text_is_read_to_its_end(filler):
    assert "+fracture" in mentioned(filler * (50_000 // len(filler)) + ". x. Rib fracture.")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_line_breaks_reach_the_labeler_in_an_audit(tmp_path, suffix):
    # On one line, this would deny the cardiomegaly.
    outputs = ["No effusion\nCardiomegaly", "No effusion\\nCardiomegaly"] * 20
    table = pd.DataFrame({"prediction": outputs, "reference": "Cardiomegaly.", "sex": list("FFMM" * 10)})
    path = tmp_path / f"outputs{suffix}"
    path.write_text(
        table.to_csv(index=False) if suffix == ".csv" else table.to_json(orient="records", lines=True)
    )
    result = genfair.audit(path, by="sex", metric="chexpert_recall").to_dict()
    assert result["overall"]["chexpert_recall"] == 1


def test_no_phrase_has_two_meanings():
    counts = Counter(phrase for phrases, _ in lexicon() for phrase in set(expand(phrases)))
    assert [phrase for phrase, count in counts.items() if count > 1] == []


def test_version_follows_the_rules(monkeypatch, tmp_path):
    shutil.copytree(Path(rules.__file__).parents[1], tmp_path / "copy")
    monkeypatch.setattr(rules, "__file__", str(tmp_path / "copy" / "rules" / "__init__.py"))
    assert load_labeler("rules").version == LABELER.version
    (tmp_path / "copy" / "rules" / "cues.py").write_text("DENIES_NEXT = 'no'")
    assert load_labeler("rules").version != LABELER.version
