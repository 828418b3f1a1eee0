"""What a sentence of fields says: "Pneumothorax: no, edema: mild"."""

from collections.abc import Iterator
from itertools import pairwise

from genfair.metrics.chexpert.labels import NEGATIVE, POSITIVE, UNCERTAIN
from genfair.metrics.chexpert.rules.answers import Answer, answer_for_list, leading_answer
from genfair.metrics.chexpert.rules.parts import Part
from genfair.metrics.chexpert.rules.readings import Reading, parts_of, read_prose
from genfair.metrics.chexpert.rules.terms import Role, find_terms
from genfair.metrics.chexpert.rules.words import words

_BARE_ANSWERS = frozenset(words("no yes negative positive neg pos false true nil uncertain indeterminate"))
_NAMES = (Role.FINDING, Role.SUBJECT)
_CUE_ANSWERS = {"denial": Answer.NO, "resolution": Answer.NO, "hedge": Answer.UNSURE, "aside": Answer.BLANK}
# One of these can answer for another, as in "Pneumonia: no focal consolidation".
_IN_THE_LUNG = {"Lung Opacity", "Consolidation", "Pneumonia", "Atelectasis", "Edema", "Lung Lesion", "Other"}
_SHADOWS = {"Lung Opacity", "Consolidation", "Lung Lesion"}
# A hedge beside one of these is about the nature of a finding, or what to do next.
_NOT_ITS_PRESENCE = frozenset(
    words("benign malignant chronic ct antibiotics follow recommend diuresis drainage")
)
_HEALTHY = frozenset(words("clear sharp normal unremarkable intact expanded wnl"))
# "No" to a question with one of these leaves the finding there: "Is the effusion larger?"
_OF_ITS_STATE = frozenset(
    words(
        "changed change unchanged stable larger smaller worse worsened improved increased decreased position "
        "positioned correctly appropriately properly loculated"
    )
)


def read_fields(run: list[str]) -> list[Reading]:
    if not _BARE_ANSWERS.isdisjoint(run):
        run = _with_colons(run)
    if ":" not in run:
        return read_prose(run)
    return [reading for key, value in _fields(run) for reading in _read_field(key, value)]


def _with_colons(run: list[str]) -> list[str]:
    """As in "pneumothorax no, effusion yes"."""
    marked: list[str] = []
    for place, word in enumerate(run):
        # An output that was cut short can end in a "no" that answers nothing: "small effusion no".
        is_cut_short = word == "no" and place + 1 == len(run) and ":" not in marked
        if word in _BARE_ANSWERS and not is_cut_short and run[place + 1 : place + 2] in ([], [","], [";"]):
            key = marked[:-1] if marked[-1:] == [","] else marked
            terms = find_terms(key[-4:])
            if (
                terms
                and terms[-1].role in (Role.FINDING, Role.DESCRIPTION)
                and terms[-1].stop == len(key[-4:])
            ):
                marked = [*key, ":"]
        marked.append(word)
    return marked


def _fields(run: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    colons = [place for place, word in enumerate(run) if word == ":"]
    key, start = run[: colons[0]], colons[0] + 1
    *before, last = parts_of(key)
    stated = {role for part in before for role in part.roles} & {Role.DETAIL, Role.VERB, Role.CUE}
    if stated and last.joint in ("comma", "end") and Role.FINDING in last.roles:
        yield [], key[: last.start]  # "Small effusion, pneumothorax: none".
        key = key[last.start :]
    for previous, colon in pairwise(colons):
        offset = _start_of_key(run[previous + 1 : colon])
        if offset is not None and (offset or not _needs_its_heading(key, run[previous + 1 : colon])):
            yield key, run[start : previous + 1 + offset]
            key, start = run[previous + 1 + offset : colon], colon + 1
        elif offset is not None or (start == previous + 1 and colon - start == 1):
            key, start = key + run[start:colon], colon + 1  # "Heart: enlarged: no".
    yield key, run[start:]


def _needs_its_heading(heading: list[str], key: list[str]) -> bool:
    return not read_prose(key) and not read_prose(heading)


def _start_of_key(between: list[str]) -> int | None:
    """Where one field's value ends and the next one's key begins. None if no key is there."""
    breaks = [place + 1 for place, word in enumerate(between) if word in (",", ";")]
    start = breaks[-1] if breaks else 0
    names = [term for term in find_terms(between[start:]) if term.role in (*_NAMES, Role.DESCRIPTION)]
    if breaks:
        return start if names or answer_for_list(between[start:]) else None
    named = [term for term in names if term.role in _NAMES]
    if not named:
        return 0 if names else None
    start = named[-1].start
    for term in reversed(names):  # "Enlarged cardiomediastinum", but not the "normal" of the field before.
        if term.stop == start and (term.role is Role.SUBJECT or (term.kind == "large" and term.start)):
            start = term.start
    return start


def _read_field(key: list[str], value: list[str]) -> list[Reading]:
    while value and value[-1] in (",", ";"):
        value = value[:-1]
    if key[:1] in (["can"], ["could"]) and key[1:2] in (["you"], ["we"]):
        key = key[2:]
    if key[-1:] in (["confidence"], ["side"], ["laterality"], ["location"]) and value:  # "effusion_side".
        return read_prose(value) if leading_answer(value)[0] else read_prose([*key, ",", *value])
    named = read_prose(key)
    if not named:
        return _read_under_heading(key, value)
    if not value:
        return named if _is_statement(key) else []
    answer, length = leading_answer(value)
    if answer:
        # "No effusion: absent" says one thing twice, where "Heart normal: no" contradicts its key.
        repeats = answer is Answer.NO and value[0] not in ("no", "n", "false", "0", "nope", "not")
        kept = [reading for reading in named if repeats and reading.value == NEGATIVE]
        return (kept or _answered(key, named, answer)) + read_prose(value[length:])
    if value[0] in ("nil", "negative") or value[:2] in (
        ["no", "there"],
        ["no", "the"],
        ["no", "it"],
        ["no", "i"],
    ):
        rest = value if value[1:2] == ["for"] else value[1:]
        return _answered(key, named, Answer.NO) + read_prose(rest)
    said, parts = read_prose(value), parts_of(value)
    has_cue = any(reading.value != POSITIVE for reading in named) and "/" not in key and "or" not in key
    if has_cue and _is_statement(key) and key[0] not in ("is", "are", "does", "has"):
        return named + said  # "No effusion: the angles are sharp".
    observations = {reading.observation for reading in named}
    if observations & {reading.observation for reading in said} and not _is_graded(parts[0]):
        return said + (named if _has_grade(key) else [])
    answer = _implied_answer(observations, value, parts)
    is_healthy = answer is Answer.NO and all(reading.value == NEGATIVE for reading in named)
    return said + (named if is_healthy else _answered(key, named, answer))


def _read_under_heading(key: list[str], value: list[str]) -> list[Reading]:
    """The key names no finding: "Heart: enlarged", "Absent: edema, effusion"."""
    if answer := answer_for_list(key):
        said = read_prose(value)
        kept = [reading for reading in said if reading.value == NEGATIVE]
        return kept + _answered([], [reading for reading in said if reading.value != NEGATIVE], answer)
    answer, length = leading_answer(value)
    if answer in (Answer.NO, Answer.YES) and length < len(value):
        return read_prose([*key, *value[length + 1 :]])
    first = parts_of(value)[0]
    # In "Heart and pleura: large effusion", the heart is not large.
    stands_alone = Role.FINDING in first.roles and any(term.kind == "large" for term in first.terms)
    is_place = all(term.role is not Role.CUE for term in find_terms(key))
    return read_prose(value if stands_alone and is_place else [*key, ":", *value])


def _implied_answer(observations: set[str], value: list[str], parts: list[Part]) -> Answer:
    """What a value in prose says of its key: "no definite signs", "may be present at the left base"."""
    if value[-2:] == ["if", "any"] or value[-1] in ("likely", "possibly", "probably"):
        return Answer.UNSURE
    if value[0] in ("present", "yes", "positive"):
        return Answer.YES
    if len(parts) > 1 and parts[0].stop == 1 and value[0] in ("left", "right"):  # "Right, none".
        parts = parts[1:]
    first, is_device = parts[0], observations == {"Support Devices"}
    others = {name for term in first.terms for name in term.observations}
    if is_device and any(term.kind == "removal" for term in first.terms):
        return Answer.NO
    if _is_graded(first) and not any(term.kind == "hedge" and term.looks != "next" for term in first.terms):
        return Answer.YES
    if Role.CHANGE in first.roles or (others - {"Other"} and not others | observations <= _IN_THE_LUNG):
        return Answer.YES
    cue = next((term for term in first.terms if term.role is Role.CUE), None)
    if cue is None or (cue.first_word == "without" and cue.start):
        return Answer.NO if not is_device and _HEALTHY.intersection(value[: first.stop]) else Answer.YES
    answer = _CUE_ANSWERS.get(cue.kind, Answer.YES)
    if is_device:
        about_it = cue.first_word != "not" or cue.looks == "last"
        return Answer.NO if answer is Answer.NO and about_it and first.terms[0].kind != "tip" else Answer.YES
    if answer is Answer.UNSURE:  # In "Opacity: likely atelectasis", only the cause is in doubt.
        is_cause = (others and observations <= _SHADOWS) or not _NOT_ITS_PRESENCE.isdisjoint(value)
        return Answer.YES if is_cause else answer
    # "None on the right, small on the left".
    return Answer.YES if answer is Answer.NO and any(map(_is_graded, parts[1:])) else answer


def _answered(key: list[str], named: list[Reading], answer: Answer) -> list[Reading]:
    if answer is Answer.BLANK:
        return []
    return [reading._replace(value=_label(key, reading, answer)) for reading in named]


def _label(key: list[str], reading: Reading, answer: Answer) -> float:
    if answer is Answer.UNSURE:
        return UNCERTAIN
    if not {"excluded", "exclude", "ruled", "rule"}.isdisjoint(key):  # "Can pneumonia be excluded?"
        return NEGATIVE if answer is Answer.YES else UNCERTAIN
    if answer is Answer.YES:
        return reading.value
    if reading.value == NEGATIVE:  # "Is the heart normal in size? No."
        return POSITIVE
    is_asked_of_state = not _OF_ITS_STATE.isdisjoint(key) and reading.observation != "Cardiomegaly"
    return reading.value if is_asked_of_state else NEGATIVE


def _is_graded(part: Part) -> bool:
    """Gives a size to a finding that it does not name: "small on the left"."""
    has_size = any(term.kind in ("grade", "large") for term in part.terms[:2])
    return has_size and Role.FINDING not in part.roles and part.roles[0] is not Role.CUE


def _has_grade(key: list[str]) -> bool:
    return any(term.kind == "grade" for term in find_terms(key))


def _is_statement(key: list[str]) -> bool:
    """As "there is a small effusion" is, where "effusion" only names a field."""
    return any(term.role in (Role.VERB, Role.CUE) or term.kind == "grade" for term in find_terms(key))
