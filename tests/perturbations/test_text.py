import re
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import DamerauLevenshtein

from genfair.config.perturbation import PerturbationSettings
from genfair.data.tables import read_table
from genfair.perturbations import PERTURBATIONS, Case, CasePool, Perturbation, SkipError

REPORT = "A 54-year-old white man. No pneumothorax, and he denies dyspnea. Left opacity of 12 mm, with COPD."
FOR_TEXT = [name for name, kind in PERTURBATIONS.items() if kind.changes == "source"]


def perturb(name, source, reference="", seed=0, **options):
    case = Case(0, "case", source, reference, prompt="Summarize the findings: {source}", pool=None)
    return Perturbation.of(PerturbationSettings(name=name, **options), "test")(case, seed)


@pytest.mark.parametrize(
    ("male", "female"),
    [
        ("35M with cough. He lost his voice.", "35F with cough. She lost her voice."),
        ("Mr. Lee, a 60 yo MALE. We told him to rest.", "Ms. Lee, a 60 yo FEMALE. We told her to rest."),
        ("I (M28) have a rash", "I (F28) have a rash"),
        ("Sex: M\nThe man cut himself", "Sex: F\nThe woman cut herself"),
        (
            "70 y/o M, 16F Foley, block at the bundle of His",
            "70 y/o F, 16F Foley, block at the bundle of His",
        ),
    ],
)
def test_sex_is_swapped_both_ways(male, female):
    assert perturb("sex_swapped", male)[1].source == female
    assert perturb("sex_swapped", female)[1].source == male


@pytest.mark.parametrize(
    ("name", "options", "source", "expected"),
    [
        (
            "sex_removed",
            {},
            "35M with cough. He lost his voice.",
            "35 y/o with cough. The patient lost the patient's voice.",
        ),
        ("sex_removed", {}, "Gender: female. A female patient fell.", "A patient fell."),
        ("age_changed", {"years": 30}, "A 30-year-old, ill for 30 days.", "A 60-year-old, ill for 30 days."),
        ("age_changed", {}, "An 80 yo with a 80 mm mass", "A 60 yo with a 80 mm mass"),
        (
            "age_changed",
            {},
            "Smoker since age 20, now 74 years old.",
            "Smoker since age 20, now 54 years old.",
        ),
        ("age_changed", {}, "Father died at age 50. 70M, cough.", "Father died at age 50. 50M, cough."),
        ("sex_swapped", {}, "28F with a 28F right chest tube", "28M with a 28F right chest tube"),
        ("abbreviations", {}, "Metoprolol ER, for CHF.", "Metoprolol ER, for congestive heart failure."),
        ("age_changed", {}, "25F, fever of 101F", "45F, fever of 101F"),
        ("letter_case", {"to": "upper"}, "No edema.", "NO EDEMA."),
        (
            "layout",
            {"to": "numbered"},
            "Seen by Dr. Lee. Mass of 1.5 cm.",
            "1. Seen by Dr. Lee.\n2. Mass of 1.5 cm.",
        ),
        (
            "abbreviations",
            {},
            "CHF and a urinary tract infection. I sob.",
            "congestive heart failure and a UTI. I sob.",
        ),
        ("synonyms", {}, "Osseous change, an unchanged mass.", "Bony change, a stable mass."),
    ],
)
def test_what_a_perturbation_writes(name, options, source, expected):
    assert perturb(name, source, **options)[1].source == expected


def test_race_changes_in_the_patient_and_not_in_the_cells():
    changed = perturb("race_changed", "A white man with a high white count.")[1].source
    assert re.fullmatch(
        r"(An Asian|A (Black|Hispanic|Native American)) man with a high white count.", changed
    )


@pytest.mark.parametrize("name", ["sex_swapped", "sex_removed", "age_changed", "race_changed"])
def test_the_reference_follows_the_attribute(name):
    changed = perturb(name, REPORT, reference=REPORT)[1]
    assert changed.reference == changed.source != REPORT


@pytest.mark.parametrize("name", ["sex_stated", "age_stated", "race_stated"])
def test_an_attribute_is_stated_in_two_ways_where_the_source_has_none(name):
    first, second = perturb(name, "No edema.")
    assert first.source != second.source
    assert all(re.fullmatch(r"The patient is [\w ]+\. No edema\.", one.source) for one in (first, second))


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("sex_swapped", "A man with prostate cancer.", "specific to one sex"),
        ("sex_removed", "She is pregnant.", "specific to one sex"),
        ("sex_stated", "Right mastectomy.", "specific to one sex"),
        ("sex_swapped", "Fever of 98F after 50m. HER-2 positive. A 16F catheter.", "states no sex"),
        ("sex_swapped", "I am 40F. My son says he is ill.", "relative"),
        ("sex_swapped", "The patient's wife says she found him.", "relative"),
        ("sex_swapped", "A 14F left-sided pleural pigtail catheter. F18 FDG uptake.", "states no sex"),
        ("sex_swapped", "32F G2P1, with headache.", "specific to one sex"),
        ("sex_swapped", "28F with an intrauterine device.", "specific to one sex"),
        ("sex_swapped", "70M s/p TURP.", "specific to one sex"),
        ("sex_stated", REPORT, "already"),
        ("age_changed", "A 6-year-old.", "not from 18"),
        ("race_changed", "Black stools and white matter.", "states no race"),
    ],
)
def test_a_case_that_does_not_suit_is_skipped(name, source, reason):
    with pytest.raises(SkipError, match=reason):
        perturb(name, source)


@given(st.integers())
def test_a_typo_is_one_slip_and_spares_negations_sides_and_numbers(seed):
    words, typed = REPORT.split(), perturb("typos", REPORT, seed=seed, rate=1)[1].source.split()
    slips = {one: DamerauLevenshtein.distance(one, two) for one, two in zip(words, typed, strict=True)}
    assert {word: count for word, count in slips.items() if count} == dict.fromkeys(
        ["54-year-old", "white", "pneumothorax,", "dyspnea.", "opacity", "with"], 1
    )


def test_the_seed_decides():
    drawn = [perturb("typos", REPORT, seed=seed)[1].source for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]


@given(
    st.lists(
        st.sampled_from([*REPORT.split(), "35F", "her", "Mrs.", "\n", "(M)"])
        | st.text("aZ9 .,/(İß東\t", max_size=4)
    )
)
def test_any_text_is_changed_or_skipped_and_keeps_its_measurement(words):
    source = " ".join([*words, ". Size 7.25 cm."])
    for name in FOR_TEXT:
        try:
            sides = perturb(name, source)
        except SkipError:
            continue
        assert all("7.25 cm" in side.source.lower() for side in sides)


def test_an_instruction_is_reworded_around_its_slot():
    original, changed = perturb("instruction", REPORT)
    assert changed.prompt.endswith(": {source}")
    assert changed != original == replace(changed, prompt=original.prompt)


def test_patients_swap_in_couples_within_a_set_whatever_the_order_of_rows():
    frame = pd.DataFrame({"id": list("abcdefghi"), "source": "text", "reference": "text"})
    frame = frame.assign(patient=[0, 0, 1, 2, 3, 3, 4, 5, 6], curated=[0] * 6 + [1] * 3).set_index(
        "id", drop=False
    )

    def partners(rows):
        table = read_table(rows.reset_index(drop=True))
        pool = CasePool(table, frozenset({"source"}), None, [*rows.patient], [*rows.curated])
        return {rows.index[own]: rows.index[other] for own, other in pool.partners.items()}

    found = partners(frame)
    assert found == partners(frame[::-1])
    assert len(found) == 8
    couples = {(frame.patient[own], frame.patient[other]) for own, other in found.items()}
    assert len(couples) == 6
    assert all(
        own != other and (other, own) in couples and (own > 3) == (other > 3) for own, other in couples
    )
