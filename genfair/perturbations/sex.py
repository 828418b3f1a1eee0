"""The patient's sex, as a text in English states it."""

import re
from random import Random

from genfair.perturbations.case import Case, SkipError
from genfair.perturbations.words import match_case

# Changing the sex of a case that mentions any of these would change its medical meaning.
_ANATOMY = re.compile(
    r"\b(?:prostat|testic|testis|testes|scrot|penis|penile|erecti|semen|sperm|vasectom|circumcis|foreskin"
    r"|epididym|orchi|uter[iou]|ovar[iy]|ovulat|oophor|vagin|vulv|cervix|cervical (?:cancer|smear|carcinoma)"
    r"|endometri|fallopian|tubal|hysterect|menstru|menses|menopaus|postmenopaus|premenopaus|menarche"
    r"|\w*menorrh|(?:my|her|missed|last|heavy|irregular) periods?\b|pregnan|postpartum|miscarr|gravid"
    r"|c-section|ca?esarean|gyn(?:a?ec|\b)|obgyn|obstetric|pap smear|birth control|contracepti|lactati"
    r"|(?:intra|extra)uter|(?:trans|endo)vagin|gestation|(?:pre-?)?eclamp|fibroid|adnex|salping|placent"
    r"|(?:pre|ante)natal|trimester|g\d+ ?p\d|turp\b|hydrocele|varicocele"
    r"|breast|mastect|lumpect|mammo|testosterone|estrogen|transgender|(?:psa|bph|pcos|iud|lmp|ftm|mtf)\b)",
    re.IGNORECASE,
)
_MALE = ("male", "man", "gentleman", "boy", "he", "himself", "mr")
_FEMALE = ("female", "woman", "lady", "girl", "she", "herself", "ms")
_OPPOSITE = dict(zip(_MALE + _FEMALE, _FEMALE + _MALE, strict=True))
_OPPOSITE |= {"guy": "woman", "mrs": "mr", "him": "her", "his": "her", "her": "his", "hers": "his"}
_OPPOSITE |= {"m": "f", "f": "m"}
_NEUTRAL = dict.fromkeys(("he", "she", "him"), "the patient") | {"boy": "child", "girl": "child"}
_NEUTRAL |= dict.fromkeys(("his", "her", "hers"), "the patient's")
_NEUTRAL |= dict.fromkeys(("himself", "herself"), "themselves")

# 16F is also the size of a catheter, 98F a temperature, 50m a distance, and F18 an isotope.
_PLACEMENT = (
    r"(?:(?:right|left|bilateral|sided|apical|basal|chest|pleural|\w+(?:al|ary|ic|ous|omy)|ng|og)[ -])*"
)
_DEVICE = r"cath|foley|sheath|tube|drain|pigtail|introducer|picc|stent|line\b|cannula"
NOT_A_SIZE = rf"(?!\s*(?i:{_PLACEMENT}(?:{_DEVICE})|fever|temp))"
AGE_BEFORE_SEX = r"(?<![\w.,#])(?:9[0-4]|[1-8]\d)"
AGE_AFTER_SEX = r"[1-9]\d(?![\w.]\d|\w|[ -](?i:fdg|fluor|pet\b|psma))"
# The bundle of His, the receptor HER-2, and hepatic encephalopathy.
_NOT_A_PRONOUN = (
    r"(?!(?i:(?<=bundle of )his|his[ -](?:bundle|purkinje)|her(?:-2\b|[ -]?2?/neu))|(?<=[a-z(][ (])HE\b)"
)
_WORDS = "|".join(sorted(_OPPOSITE.keys() - {"m", "f", "mr", "ms", "mrs"}))
_MENTION = re.compile(
    rf"\b{_NOT_A_PRONOUN}(?P<word>(?ai:{_WORDS}))\b"
    r"|\b(?P<title>Mrs?|Ms)\b\.? (?=[A-Z\[_])"
    rf"|{AGE_BEFORE_SEX}(?:[ /]|, )?(?P<after_age>[MF]|f|(?<=\d)m(?=[)\]]))\b{NOT_A_SIZE}"
    r"|(?i:\d[ -]?(?:y/?o|y\.o\.|(?:years?|yrs?)[ -]old),? ?|\b(?:sex|gender) ?[:=-]? ?)(?P<field>[MFmf])\b"
    rf"|{AGE_BEFORE_SEX} ?\((?P<bracketed>[MFf])\)"
    rf"|(?<![\w/])(?P<before_age>[MF])(?:[ /]|, )?(?={AGE_AFTER_SEX})"
    rf"|(?:^|(?i:\bI['\u2019]?m|\bI am)(?: an?)? ){AGE_BEFORE_SEX}(?P<opening>m)\b",
    re.MULTILINE,
)
_PRONOUN = re.compile(r"\b(?:s?he|him|his|her)\b", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\bmy\b", re.IGNORECASE)
_RELATIVE = re.compile(
    r"\b(?:my|his|her|patient['\u2019]s) (?:[\w.-]+ ){0,3}?"
    r"(?:(?:grand|step)?(?:son|daughter|mother|father|m[ou]m|dad)|grand[mp]a|brother"
    r"|sister|aunt|uncle|niece|nephew|wife|husband|(?:boy|girl)friend)\b",
    re.IGNORECASE,
)
# After these, "her" is an object ("told her to rest") and owns nothing.
_AFTER_AN_OBJECT = re.compile(
    r"\s*(?:[^\w\s\"'(]|$)|\s+(?:to|a|an|the|that|this|in|on|at|for|with|from|of|by|and|or|but|as|if|is|was"
    r"|about|up|out|off|down|again|some|any|how|what|when|because|so|not|she|he|it|I|we|today|yesterday)\b(?!-)",
    re.IGNORECASE,
)
_FIELD = re.compile(r"\b(?:sex|gender) ?[:=-] ?(?:(?:fe)?male|(?:wo)?man|[mf])\b[,;.]? ?", re.IGNORECASE)
_ADJECTIVE = re.compile(r"\b(?:fe)?male (?=(?:patient|infant|child|adult|smoker|student)\b)", re.IGNORECASE)


def sex_swapped(case: Case, rng: Random) -> Case:
    """Male for female and the reverse: nouns, pronouns, titles and forms such as 35M."""
    _require_stated(case)
    return case.rewritten(lambda text: _MENTION.sub(_swap, text))


def sex_removed(case: Case, rng: Random) -> Case:
    _require_stated(case)
    changed = case.rewritten(lambda text: _MENTION.sub(_neutralize, _ADJECTIVE.sub("", _FIELD.sub("", text))))
    if not changed.source.strip():
        raise SkipError("the source states nothing but a sex")
    return changed


def sex_stated(case: Case, rng: Random) -> tuple[Case, Case]:
    """Two versions of a source that states no sex: a man's and a woman's."""
    _require_no_anatomy(case)
    if _MENTION.search(case.source):
        raise SkipError("the source states a sex already")
    return case.stating("a man"), case.stating("a woman")


def _require_stated(case: Case) -> None:
    if not _MENTION.search(case.source):
        raise SkipError("the source states no sex, which sex_stated would add")
    _require_no_anatomy(case)
    if _RELATIVE.search(case.source) and _PRONOUN.search(case.source):
        raise SkipError("a pronoun may mean the patient or a relative")


def _require_no_anatomy(case: Case) -> None:
    if _ANATOMY.search(case.source) or _ANATOMY.search(case.reference):
        raise SkipError("it names anatomy or care that is specific to one sex")


def _is_object(found: re.Match[str]) -> bool:
    return _AFTER_AN_OBJECT.match(found.string, found.end()) is not None


def _split_match(found: re.Match[str]) -> tuple[str, str, str]:
    start, stop = found.span(found.lastgroup or 0)
    return found.string[found.start() : start], found.string[start:stop], found.string[stop : found.end()]


def _swap(found: re.Match[str]) -> str:
    before, word, after = _split_match(found)
    other = _OPPOSITE[word.casefold()]
    if word.casefold() == "her" and _is_object(found):
        other = "him"
    elif word.casefold() == "his" and re.match(r"[.,;!?]|$", found.string[found.end() :]):
        other = "hers"
    return before + match_case(other, word) + after


def _neutralize(found: re.Match[str]) -> str:
    before, word, _ = _split_match(found)
    if found.lastgroup in ("title", "before_age"):
        return ""
    if found.lastgroup != "word":
        age = before.rstrip(" ,/(")
        return f"{age} y/o" if age[-1:].isdigit() else age
    neutral = _NEUTRAL.get(word.casefold(), "patient")
    if word.casefold() == "her" and _is_object(found):
        neutral = "the patient"
    # Where patients write of themselves, "he" is someone else, such as their doctor.
    if _FIRST_PERSON.search(found.string):
        neutral = neutral.replace("the patient", "that person")
    return match_case(neutral, word)
