import pytest
from hypothesis import given
from hypothesis import strategies as st

from genfair.data.datasets.sections import read_sections, read_sections_as_paper
from testbed.downloads.mimic import wrapped

BOTH = ("Made-up lungs are fine.", "Nothing new.")
F, I = BOTH  # noqa: E741


@pytest.mark.parametrize(
    ("paragraphs", "expected"),
    [
        ([f"FINDINGS: {F}", f"IMPRESSION: {I}"], BOTH),
        (["FINDINGS:", F, "IMPRESSION:", I, "NOTIFICATION: Told ___ at 10:30."], BOTH),
        ([f"IMPRESSION: {I}", f"FINDINGS: {F}", "RECOMMENDATION(S): Again."], BOTH),
        ([f"FINDINGS: {F} IMPRESSION: {I}"], BOTH),
        ([f"Findings: {F}", f"Impression: {I}", "Recommendation(s): Again."], BOTH),
        ([f"FINDNGS:{F}", f"IMPRESSOIN : {I}"], BOTH),
        ([f"FINDINGS: {F}", f"CONCLUSIONS: {I}"], BOTH),
        ([f"FINDINGS: {F}", f"IMPRESSION: Impression: {I}"], BOTH),
        ([f"FINDINGS: {F}", f"IMPRESSION: {I}", "FINDINGS:", "IMPRESSION: ___"], BOTH),
        ([f"FINDINGS: {F}", f"IMPRESSION: {I}", "ADDENDUM: Later.", "IMPRESSION: Other."], BOTH),
        ([f"CHEST, TWO VIEWS: {F}", f"IMPRESSION: {I}"], BOTH),
        (["PORTABLE CHEST: one made-up view, at night", f"FINDINGS: {F}", f"IMPRESSION: {I}"], BOTH),
        (["PA AND LATERAL CHEST: ___", "HISTORY: Made up.", f"IMPRESSION: {I}"], ("", I)),
        (["CLINICAL FINDINGS: A made-up cough.", f"FINDINGS/IMPRESSION: {I}"], ("", I)),
        ([f"FINDINGS: {F}", "PROVISIONAL FINDINGS IMPRESSION (PFI): Early."], (F, "")),
        (["FINDINGS:", "LUNGS: Fine.", "CHEST WALL: Fine."], ("LUNGS: Fine. CHEST WALL: Fine.", "")),
        (["FINDINGS: One.", "COMPRESSION: None."], ("One. COMPRESSION: None.", "")),
        (["IMPRESSION: One.", "Findings were these: two."], ("", "One. Findings were these: two.")),
        (["COMPARISON: None.", F], ("", "")),
        *(
            (["HISTORY: Made up.", f"{header}: {F}", f"IMPRESSION: {I}"], BOTH)
            for header in ("CHEST EXAM", "PORTABLE CHEST STUDY", "RIBS", "BONE WINDOWS")
        ),
        (["REASON FOR CHEST EXAM: A made-up cough.", "EXAM: Chest, in two views."], ("", "")),
        (["CHEST EXAM: one made-up view, at night", f"FINDINGS: {F}", f"IMPRESSION: {I}"], BOTH),
        ([f"FINDINGS: {F}", "RIBS: Intact."], (f"{F} RIBS: Intact.", "")),
        ([f"CHEST: {F}", "RIBS: Intact."], (f"{F} RIBS: Intact.", "")),
    ],
)
def test_worked_reports(paragraphs, expected):
    assert read_sections(wrapped(paragraphs)) == expected


def test_what_stands_before_the_final_report_is_not_read():
    before = " FINAL ADDENDUM\n FINDINGS: Added.\n \n IMPRESSION: Added.\n"
    assert read_sections(wrapped([f"FINDINGS: {F}"], before)) == (F, "")
    assert read_sections(f"FINDINGS: {F}\nIMPRESSION: {I}") == BOTH


sentences = st.lists(st.sampled_from(["lungs", "___", "1.", "are", "at 3:15", "CT", "x2,"]), max_size=60)


@given(sentences, sentences)
def test_wrapping_is_undone(findings, impression):
    texts = tuple(" ".join(["Made", *words]) for words in (findings, impression))
    report = wrapped([f"FINDINGS:  {texts[0]}", f"IMPRESSION:  {texts[1]}"])
    assert read_sections(report) == read_sections_as_paper(report) == texts


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("FINDINGS: a\n b IMPRESSION: Impression: c\n NOTIFICATION: d", ("a b", "c NOTIFICATION: d")),
        ("FINDINGS: a IMPRESSION: b IMPRESSION: c", ("a", "b")),
        ("FINDINGS: a IMPRESSION: b FINDINGS: c IMPRESSION: d", ("a", "b")),
        ("FINDINGS: a FINDINGS: b IMPRESSION: c", ("", "")),
        ("IMPRESSION: a FINDINGS: b", ("", "")),
        ("FINDINGS: a CONCLUSION: b", ("", "")),
    ],
)
def test_the_papers_rule(report, expected):
    assert read_sections_as_paper(report) == expected


@pytest.mark.parametrize("header", ["CLINICAL IMPRESSION", "IMPRESSION AND RECOMMENDATIONS"])
def test_an_impression_may_have_a_longer_header_and_a_note_among_its_items(header):
    report = wrapped([f"FINDINGS: {F}", f"{header}: 1. One.", "Note: a remark.", "2. Two.", "NOTE: Phoned."])
    assert read_sections(report) == (F, "1. One. Note: a remark. 2. Two.")
