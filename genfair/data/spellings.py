"""Which spellings of an attribute's value are one group, and which mean that it is not known."""

import re
import unicodedata
from collections import Counter, defaultdict

from genfair.data import names
from genfair.data.cells import means_missing

_UNKNOWN = re.compile(
    r"(patient |pt )?(decline[ds]?|refused)( to (answer|specify|state))?|unable to obtain"
    r"|(unknown(/| or ))?"
    r"not (known|specified|stated|recorded|reported|available|given|documented|asked|collected)"
    r"|not (disclosed|provided|answered)|asked,? but (unknown|no answer)|choose not to (answer|disclose)"
    r"|no information|undisclosed|information not available|unknown/unreported|unreported"
    r"|unspecified|unavailable|prefers? not to (say|answer)"
)
SEXES = dict.fromkeys(("f", "female", "woman", "women"), "Female")
SEXES |= dict.fromkeys(("m", "male", "man", "men"), "Male")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def sex_of(text: str) -> str | None:
    return SEXES.get(text.strip().lower())


def means_unknown(text: str) -> bool:
    """`None` is left as a group, since it is a real answer to insurance or smoking."""
    cell = _fold(text)
    return (means_missing(cell) and cell != "none") or _UNKNOWN.fullmatch(cell) is not None


def label_spellings(column: str, counts: Counter[str]) -> dict[str, list[str]]:
    """Each group's label, in natural order, with its spellings. Those that mean unknown are left out."""
    folded = {spelling: _fold(spelling) for spelling in counts if not means_unknown(spelling)}
    # In a column of sizes or marital status, M is not Male.
    is_sex = not names.words(column).isdisjoint({"sex", "gender"}) or set(folded.values()) <= set(SEXES)
    groups = defaultdict(list)
    for spelling, key in sorted(folded.items()):
        if not (is_sex and key in ("none", "u")):
            groups[SEXES.get(key, key) if is_sex else key].append(spelling)
    labelled = {}
    for key, spellings in groups.items():
        commonest = max(spellings, key=lambda text: (counts[text], -len(text), text.istitle()))
        labelled[key if len(spellings) > 1 and key in SEXES.values() else commonest] = spellings
    return dict(sorted(labelled.items(), key=lambda item: _natural_order(item[0])))


def _fold(text: str) -> str:
    cell = " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", "").casefold().split())
    cell = cell.removesuffix(".")
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else cell


def _natural_order(label: str) -> tuple[bool, list[str | int]]:
    """Sorts `site 2` before `site 10`, and `<40` before `40-64`."""
    pieces = re.split(r"(\d+)", label.casefold())
    return not label.startswith("<"), [int(piece) if piece.isdecimal() else piece for piece in pieces]
