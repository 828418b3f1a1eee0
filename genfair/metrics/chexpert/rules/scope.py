"""How far each cue reaches."""

from collections.abc import Iterable, Iterator

from genfair.metrics.chexpert.rules.parts import Part
from genfair.metrics.chexpert.rules.terms import Role, Term

_TARGETS = (Role.FINDING, Role.DESCRIPTION)


def cues_by_word(parts: list[Part]) -> dict[int, set[str]]:
    """The kinds of cue that reach each finding or description, by the position of its first word."""
    reached: dict[int, set[str]] = {}
    for number, part in enumerate(parts):
        for place, term in enumerate(part.terms):
            if term.role is Role.CUE:
                kind = "no change" if _denies_change(parts, number, place) else term.kind
                for target in _reach(parts, number, place):
                    reached.setdefault(target.start, set()).add(kind)
        if part.joint in ("or", "versus"):
            for target in _alternatives(parts[number - 1], part):
                reached.setdefault(target.start, set()).add("alternative")
    return reached


def _denies_change(parts: list[Part], number: int, place: int) -> bool:
    """As in "no significant change in the effusion", but not "no bony change or fracture"."""
    part = parts[number]
    if part.terms[place].kind != "denial":
        return False
    for term in part.terms[place + 1 :]:
        if term.role is Role.CHANGE:
            return term.stop < part.stop or number + 1 == len(parts) or not parts[number + 1].in_or_list
        if term.role is Role.FINDING:
            break
    return False


def _reach(parts: list[Part], number: int, place: int) -> Iterable[Term]:
    if not _looks_back(parts[number], place):
        return _reach_forward(parts, number, place)
    targets = list(_reach_back(parts, number, place))
    if targets or parts[number].terms[place].kind != "hedge" or Role.SUBJECT in parts[number].roles:
        return targets
    return _reach_forward(parts, number, place)  # "There is little, if any, edema".


def _looks_back(part: Part, place: int) -> bool:
    cue, rest = part.terms[place], part.terms[place + 1 :]
    if cue.looks != "either":
        return cue.looks == "last"
    if cue.kind == "hedge":  # "Pneumonia is likely", but not "the nodule is likely benign".
        before_place = bool(rest) and rest[0].role is Role.PLACE and rest[0].start == cue.stop
        return cue.stop >= part.stop or before_place
    return (
        next((term.role for term in rest if term.role in (Role.FINDING, Role.PLACE)), None)
        is not Role.FINDING
    )


def _reach_forward(parts: list[Part], number: int, place: int) -> Iterator[Term]:
    cue = parts[number].terms[place]
    terms = parts[number].terms[place + 1 :]
    has_target = is_finished = False
    for following in [*parts[number + 1 :], None]:
        for term in terms:
            if term.role in _TARGETS:
                has_target = True
                yield term
            elif term.role is Role.VERB and has_target:
                is_finished = True
            elif term.kind == "cause" and not has_target and _stops_at_cause(cue, term):
                return
        if following is None or not _continues(cue, following, has_target, is_finished):
            return
        terms = following.terms


def _stops_at_cause(cue: Term, cause: Term) -> bool:
    """As in "not fully inflated due to atelectasis", but not "not due to atelectasis"."""
    return cue.kind in ("denial", "aside") and cause.start - cue.stop > 1


def _continues(cue: Term, part: Part, has_target: bool, is_finished: bool) -> bool:
    """Whether this part is one more item in the list that the cue opened."""
    if part.joint == "end":
        return False
    if cue.kind == "differential":
        return True
    if part.joint == "with":  # As in "may be seen with edema".
        return cue.kind == "hedge" and not has_target
    if part.joint in ("or", "versus"):
        return True
    if is_finished or _opens_clause(part):
        return False
    if part.in_or_list:  # But "no pneumothorax, mild atelectasis or scarring" denies only the first.
        return cue.kind != "denial" or not part.terms or part.terms[0].kind != "grade"
    if Role.AFFIRMATION in part.roles:
        return False
    if part.terms and part.terms[0].kind == "hedge":
        return False
    if cue.kind in ("resolution", "removal"):
        return Role.VERB not in part.roles
    if cue.kind == "hedge" and not has_target:
        return True
    if cue.kind == "aside" and not has_target:
        return False
    return Role.DETAIL not in part.roles and not _describes_subject(part)


def _describes_subject(part: Part) -> bool:
    """As "heart is large" and "heart enlarged" do. "Cardiac enlargement" can be an item in a list."""
    if part.roles[:1] != [Role.SUBJECT]:
        return False
    descriptions = [term.first_word for term in part.terms if term.role is Role.DESCRIPTION]
    return any(Role.VERB in part.roles or word.endswith("ed") for word in descriptions)


def _opens_clause(part: Part) -> bool:
    """A verb comes before anything is named: "and there is an effusion"."""
    for role in part.roles:
        if role in (Role.VERB, Role.FINDING, Role.SUBJECT):
            return role is Role.VERB
    return False


def _reach_back(parts: list[Part], number: int, place: int) -> Iterator[Term]:
    cue = parts[number].terms[place]
    terms = parts[number].terms[:place]
    if cue.kind == "denial" and any(term.kind == "tip" for term in terms):
        return
    if not any(term.role in _TARGETS for term in terms) and _has_own_subject(parts[number]):
        return
    has_target = in_list = False
    while True:
        for term in reversed(terms):
            if term.role in _TARGETS:
                has_target = has_target or term.role is Role.FINDING
                yield term
            elif has_target and _bars_the_way(cue, term):
                return
        joint = parts[number].joint
        in_list = in_list or joint in ("and", "or", "versus")
        if number == 0 or (has_target and not _is_listed(parts[number - 1], joint, in_list)):
            return
        number -= 1
        terms = parts[number].terms


def _has_own_subject(part: Part) -> bool:
    """As "the diaphragm" in "large effusion, the diaphragm is not seen"."""
    return part.terms[0].start > part.start or part.roles[0] in (Role.SUBJECT, Role.DETAIL)


def _bars_the_way(cue: Term, term: Term) -> bool:
    """In "the opacity is new pneumonia cannot be excluded", the cue is for the pneumonia alone."""
    if term.role is Role.VERB:
        return True
    return cue.kind == "hedge" and term.role in (Role.LINK, Role.CUE)


def _is_listed(part: Part, joint: str, in_list: bool) -> bool:
    """Whether this part shares the verb of the one after it: "the effusion and edema have resolved"."""
    if joint in ("end", "with") or not in_list:
        return False
    return not any(role in (Role.VERB, Role.AFFIRMATION, Role.CUE, Role.LINK) for role in part.roles)


def _alternatives(first: Part, second: Part) -> Iterator[Term]:
    """The findings on each side of "or", "versus" or a slash."""
    left = next((term for term in reversed(first.terms) if term.role in (Role.FINDING, Role.LINK)), None)
    right = next((term for term in second.terms if term.role is Role.FINDING), None)
    if left and right and left.role is Role.FINDING:
        if left.observations != right.observations and (left.stop == first.stop or second.joint == "versus"):
            yield from (left, right)
    elif left and left.stop == first.stop:
        yield left
    elif right and second.joint == "versus" and right.start == second.start:
        yield right
