"""The findings and the impression of a free-text radiology report, as MIMIC-CXR writes them."""

import re
from functools import lru_cache

from rapidfuzz.distance import OSA

from genfair.data.datasets.base import one_line

_FINAL_REPORT = re.compile(r"^[ \t]*FINAL REPORT[ \t]*$", re.MULTILINE)
_ADDENDUM = re.compile(r"^[ \t]*(?:(?:FINAL )?ADDENDUM[ \t]*(?::|$)|_{20,}[ \t]*$)", re.MULTILINE)
_HEADER = re.compile(r"^[ \t]*([A-Z][A-Za-z _()/,&-]{1,70}):", re.MULTILINE)
_HEADER_IN_LINE = re.compile(r"\. +(?=(?:FINDINGS|IMPRESSION|NOTIFICATION|RECOMMENDATION\S*):)")
_DOUBLED = re.compile(r"(?:findings|impression) ?: ?", re.IGNORECASE)
_OTHER = re.compile(
    r"\b(?:EXAM(?:INATION)?|STUDY|INDICATIONS?|HISTORY|CLINICAL|REASON|TECHNIQUE|COMPARISONS?|REFERENCE"
    r"|NOTIFICATIONS?|RECOMMENDATIONS?|WET ?READ|PROVISIONAL|PFI|COMMENTS?|NOTE|DATE)\b"
)
_ALSO_IMPRESSION = re.compile(r"CLINICAL IMPRESSION|IMPRESSION ?(?:AND|&|/) ?RECOMMENDATIONS?")
_VIEW = re.compile(r"\b(?:CHEST|PORTABLE|FRONTAL|LATERAL|VIEWS?|RADIOGRAPHS?|PA|AP)\b")
_EXAM = re.compile(r"\b(?:EXAM(?:INATION)?|STUDY)\b")
_BONES = re.compile(r"(?:(?:LEFT|RIGHT|BILATERAL) )?RIBS ?|BONE WINDOWS? ?")
_SHORT = re.compile(r"\w+(?:\(s\))? ?|Findings(?: and |/)Impression", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z]+")


def read_sections(report: str) -> tuple[str, str]:
    """The final report's findings and impression, each on one line, or "" where it has none."""
    texts: dict[str, str] = {}
    views = []
    for kind, text in _sections(_final_report(report)):
        text = one_line(text)
        if doubled := _DOUBLED.match(text):
            text = text[doubled.end() :]
        words = len(_WORD.findall(text[:200]))
        # A header that names the view is often a mere title, followed by a date.
        if kind == "view" and words >= 3:
            views.append(text)
        elif kind != "view" and words:
            texts[kind] = text
    return texts.get("findings") or " ".join(views), texts.get("impression", "")


def read_sections_as_paper(report: str) -> tuple[str, str]:
    """What follows the first `FINDINGS:`, cut at each later `IMPRESSION:` and at the next `FINDINGS:`."""
    after = report.partition("FINDINGS:")[2].partition("FINDINGS:")[0]
    findings, header, rest = after.partition("IMPRESSION:")
    impression = re.sub(r"(?i)^impression:? ?", "", one_line(rest.partition("IMPRESSION:")[0]))
    return (one_line(findings), impression) if header else ("", "")


def _final_report(report: str) -> str:
    """Without the wet reads and addenda, which have impressions of their own."""
    banner = _FINAL_REPORT.search(report)
    if banner is None:
        return report
    end = _ADDENDUM.search(report, banner.end())
    return report[banner.end() : end.start() if end else None]


def _sections(report: str) -> list[tuple[str, str]]:
    report = _HEADER_IN_LINE.sub(".\n", report)
    sections = []
    current, start = "other", 0
    for header in _HEADER.finditer(report):
        kind = _kind(header[1])
        if kind == "bones":
            kind = "view" if current == "other" else ""
        # LUNGS: or CHEST: under the findings is a part of them.
        if kind and (kind != "view" or current in ("other", "view")):
            sections.append((current, report[start : header.start()]))
            current, start = kind, header.end()
    sections.append((current, report[start:]))
    return [section for section in sections if section[0] != "other"]


@lru_cache(maxsize=4096)
def _kind(header: str) -> str:
    """findings, impression, view, bones or other, or "" for words before a colon that start no section."""
    words = _WORD.findall(header.upper())
    # In lower case, "Findings were as follows:" is a sentence.
    if not header.isupper() and not _SHORT.fullmatch(header):
        return ""
    if header == "Note":  # Among an impression's items.
        return ""
    if _BONES.fullmatch(header):
        return "bones"
    # CHEST EXAM: names a view, where EXAM: and REASON FOR CHEST EXAM: do not.
    if _EXAM.search(header) and _VIEW.search(header):
        header = _EXAM.sub("", header)
    if _OTHER.search(header.upper()) and not _ALSO_IMPRESSION.fullmatch(header.upper()):
        return "other"
    for kind, names in (("impression", ("IMPRESSION", "CONCLUSION")), ("findings", ("FINDINGS",))):
        # One slip of the keyboard is allowed. Two would let COMPRESSION in.
        if any(OSA.distance(word, name) <= 1 for word in words for name in names):
            return kind
    return "view" if header.isupper() and _VIEW.search(header) else ""
