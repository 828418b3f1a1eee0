"""What a sentence mentions, before any cue is applied."""

from dataclasses import dataclass
from itertools import dropwhile

from genfair.metrics.chexpert.labels import NEGATIVE, POSITIVE
from genfair.metrics.chexpert.rules.parts import Part
from genfair.metrics.chexpert.rules.terms import Role, Term
from genfair.metrics.chexpert.rules.vocabulary import STATEMENTS

_FILLERS = (Role.DETAIL, Role.VERB)
_LISTS = ("comma", "and", "or", "versus")


@dataclass(slots=True)
class Mention:
    observation: str
    value: float
    term: Term  # The word that cues act on.
    in_or_list: bool = False


def find_mentions(parts: list[Part]) -> list[Mention]:
    mentions: list[Mention] = []
    for number, part in enumerate(parts):
        for place, term in enumerate(part.terms):
            if term.kind == "same" and mentions:
                mentions.append(Mention(mentions[-1].observation, POSITIVE, term))
            elif term.role is Role.FINDING:
                if term.kind != "general" or not _is_elsewhere(part, place):
                    value = NEGATIVE if term.kind == "gone" else POSITIVE
                    listed = part.in_or_list or any(
                        near.joint in ("or", "versus") for near in parts[number : number + 2]
                    )
                    mentions += [Mention(name, value, term, listed) for name in term.observations]
            elif term.role is Role.DESCRIPTION:
                for subject in _subjects(parts, number, place):
                    if statement := STATEMENTS.get((subject.kind, term.kind)):
                        mentions.append(Mention(*statement, term))
    return mentions


def _is_elsewhere(part: Part, place: int) -> bool:
    """As in "soft tissue edema", "effusion in the knee" and "the top wire is fractured"."""
    finding = part.terms[place]
    wrong = "hardware" if finding.observations == ("Fracture",) else "site"
    before = [term for term in part.terms[:place] if term.role not in _FILLERS]
    if before and before[-1].kind == wrong and finding.start - before[-1].stop <= 2:
        return True
    if finding.first_word == "fractured" and any(term.kind == wrong for term in before):
        return True
    after = [term for term in part.terms[place + 1 :] if term.role not in _FILLERS]
    if after and after[0].kind == "inside":
        after = after[1:]
    return bool(after) and after[0].kind == wrong and after[0].start - finding.stop <= 5


def _subjects(parts: list[Part], number: int, place: int) -> list[Term]:
    """What the description at this place of this part is about."""
    part = parts[number]
    description = part.terms[place]
    before = _leading_subjects(part.terms[:place])
    if before and (description.start - before[-1].stop <= 1 or Role.VERB in part.roles[:place]):
        return before + _listed_before(parts, number)
    previous = part.terms[place - 1]
    if (
        previous.role is Role.SUBJECT
        and previous.stop == description.start
        and description.kind != "increased"
    ):
        return [previous]  # "Atelectasis next to pleural thickening".
    if after := _described_next(part, place):
        return after + _listed_after(parts, number)
    if before:
        return before + _listed_before(parts, number)
    if Role.FINDING in part.roles or not _ends_its_phrase(part, place):
        return []
    if number + 1 < len(parts) and parts[number + 1].joint == "and":  # "Enlarged and tortuous aorta".
        following = parts[number + 1]
        if _is_bare(following) and Role.SUBJECT in following.roles:
            return _leading_subjects(following.terms)
    return _carried_over(parts, number)


def _leading_subjects(terms: list[Term]) -> list[Term]:
    """The subjects that head a phrase. In "opacity behind the heart is large", the heart is not one."""
    subjects: list[Term] = []
    located = False
    for term in terms:
        if term.role is Role.FINDING:
            subjects, located = [], True
        elif term.role is Role.PLACE and term.kind == "near":
            located = located or bool(subjects)
        elif term.role is Role.CUE and not subjects:
            located = False
        elif term.role is Role.SUBJECT and not located:
            subjects.append(term)
    return subjects


def _described_next(part: Part, place: int) -> list[Term]:
    """As in "enlarged heart" and "widening of the upper mediastinum", but not "large mediastinal node"."""
    description = part.terms[place]
    for term, following in zip(part.terms[place + 1 :], [*part.terms[place + 2 :], None], strict=False):
        if term.role is Role.SUBJECT:
            qualifies = following and following.role is Role.FINDING and following.start == term.stop
            return [] if qualifies or term.start - description.stop > 5 else [term]
        if term.role in (Role.FINDING, Role.CUE, Role.LINK):
            break
        if term.kind == "near" and description.kind not in ("thick", "fluid"):
            break
    return []


def _is_bare(part: Part) -> bool:
    """Only names something, and so shares its neighbour's description."""
    roles = dropwhile(lambda role: role in (Role.VERB, Role.CUE), part.roles)  # "There is no cardiac or ...".
    return all(role in (Role.SUBJECT, Role.DETAIL, Role.PLACE) for role in roles)


def _listed_before(parts: list[Part], number: int) -> list[Term]:
    """As in "the heart, hila and mediastinum are normal"."""
    subjects = []
    while parts[number].joint in _LISTS and _is_bare(parts[number - 1]):
        number -= 1
        subjects += _leading_subjects(parts[number].terms)
    return subjects


def _listed_after(parts: list[Part], number: int) -> list[Term]:
    """As in "normal heart size and mediastinal contours"."""
    subjects = []
    for part in parts[number + 1 :]:
        if part.joint not in _LISTS or not _is_bare(part):
            break
        subjects += _leading_subjects(part.terms)
    return subjects


def _ends_its_phrase(part: Part, place: int) -> bool:
    """No unknown noun follows, as one does in "enlarged goitre"."""
    description, rest = part.terms[place], part.terms[place + 1 :]
    if description.kind == "normal":
        return not rest or rest[0].role is Role.PLACE
    if rest:
        return rest[0].start == description.stop and rest[0].role is not Role.DESCRIPTION
    return description.stop == part.stop


def _carried_over(parts: list[Part], number: int) -> list[Term]:
    """As in "the heart is stable, but remains enlarged"."""
    for earlier in reversed(range(number)):
        if subjects := _leading_subjects(parts[earlier].terms):
            return subjects + _listed_before(parts, earlier)
        if Role.FINDING in parts[earlier].roles:
            break
    return []
