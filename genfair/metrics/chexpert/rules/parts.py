"""A sentence in parts, cut at its commas and conjunctions."""

from dataclasses import dataclass, field

from genfair.metrics.chexpert.rules.terms import Role, Term


@dataclass(slots=True)
class Part:
    joint: str  # What stands before it: "comma", "and", "or", "versus", "with" or "end".
    start: int
    stop: int
    terms: list[Term] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    in_or_list: bool = False  # An "or" joins it, or closes the run of commas that it stands in.


def split_parts(terms: list[Term], length: int) -> list[Part]:
    parts = [Part("end", 0, length)]
    for term in terms:
        part = parts[-1]
        if term.role is Role.JOINT:
            if term.start == part.start and part.joint in ("comma", "and"):  # ", or" is one joint.
                part.joint, part.start = term.kind, term.stop
            else:
                part.stop = term.start
                parts.append(Part(term.kind, term.stop, length))
            continue
        if _lacks_comma(part, term):
            part.stop = term.start
            parts.append(part := Part("comma", term.start, length))
        part.terms.append(term)
        part.roles.append(term.role)
    following = Part("end", length, length)
    for part in reversed(parts):
        continues = part.joint == "comma" and following.in_or_list and Role.CUE not in following.roles
        part.in_or_list = part.joint == "or" or (continues and Role.VERB not in part.roles)
        following = part
    return parts


def _lacks_comma(part: Part, term: Term) -> bool:
    """Dictation and model output drop commas: "no pneumothorax small left effusion"."""
    if term.kind == "there":
        return Role.FINDING in part.roles or Role.DESCRIPTION in part.roles
    if term.kind not in ("grade", "article", "heart", "mediastinum") or not part.terms:
        return False
    return part.roles[-1] is Role.FINDING and part.terms[-1].stop == term.start
