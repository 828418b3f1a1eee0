"""What an audit's first screen answers about its most pressing test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from genfair.auditing.views import plain
from genfair.auditing.views.audit.focus import Focus
from genfair.auditing.views.audit.quality import missed_findings, normal_share
from genfair.auditing.views.audit.verdicts import blind_spot
from genfair.auditing.views.result_view import Json
from genfair.report.document import Answer
from genfair.report.wording import join, number, paragraph, plural, sentence, span

_WITH_NO_FINDING = ("chexpert_f1", "chexpert_recall", "chexpert_precision")


def on_gaps(focus: Focus) -> list[Answer]:
    if focus.state == "blind" and (spot := focus.hidden_group):
        return list(_on_hidden_group(focus, spot))
    return [_who(focus), _how_sure(focus), _case_mix(focus)] if focus.result["pairs"] else []


def _metric(focus: Focus) -> str:
    """Explained, unless the answer on quality has done so, as it does without counts of findings."""
    view = focus.view
    return plain.gloss(view, focus.metric) if missed_findings(view) else view.title(focus.metric)


def _on_hidden_group(focus: Focus, spot: Json) -> Iterator[Answer]:
    view, groups = focus.view, focus.attribute["groups"]
    who, size = f"Those of unknown {focus.name}", plural(focus.attribute["unknown"], "example")
    low, high = view.metrics[focus.metric].range or spot["ci"]
    interval = [max(low, spot["ci"][0]), min(high, spot["ci"][1])]
    if spot["group"]:
        interval = groups[spot["group"]]["score_cis"][focus.metric] or interval  # As the figure has it.
        who, size = f"'{spot['group']}'", plural(groups[spot["group"]]["clusters"], view.unit)
    compared = [
        each["scores"][focus.metric]
        for label, each in groups.items()
        if label not in focus.result["left_out"]
    ]
    text = (
        f"They score {number(spot['score'])} on {_metric(focus)}. No group that was tested scores worse than "
        f"{number(min(compared, key=lambda score: focus.sign * score))}."
    )
    yield Answer(plain.WHO, f"{who}, it seems.", text, "caution")
    text = f"It rests on {size}, whose true score could be {span(interval)}."
    if focus.result["pairs"]:
        text += " Between the tested groups, no gap is shown."
    yield Answer(plain.HOW_SURE, "A clear warning, but no formal test.", text)
    yield replace(plain.MIX_NOT_CHECKED, lead="Not checked for them.")


def _who(focus: Focus) -> Answer:
    view, groups, sides = focus.view, focus.attribute["groups"], (focus.pair["a"], focus.pair["b"])
    worse, better = (
        f"{number(groups[side]['scores'][focus.metric])} for '{side}' "
        f"({plural(groups[side]['clusters'], view.unit)})"
        for side in sides
    )
    sentences = [f"The score on {_metric(focus)} is {worse}, against {better}."]
    if len(focus.result["pairs"]) > 1:
        sentences.append(f"The mean gap (MFD) is {number(focus.result['mfd'])}.")
    sentences.append(_missed_by_group(focus))
    if focus.has_gap:
        lead = f"'{sides[0]}', by {number(focus.shortfall.size)}."
        opposed = {group: metrics for group, metrics in focus.worse_served().items() if group != sides[0]}
        sentences += [f"On {view.names(metrics)}, it is '{group}'." for group, metrics in opposed.items()]
        return Answer(plain.WHO, lead, paragraph(*sentences), "bad" if focus.state == "gap" else "caution")
    leads = {
        "equivalent": f"No group falls behind by more than {view.metrics[focus.metric].margin:g}.",
        "blind": "No tested group is shown to be.",
    }
    return Answer(plain.WHO, leads.get(focus.state, "Not known."), paragraph(*sentences))


def _missed_by_group(focus: Focus) -> str:
    """A group can score worse and still have no more of its findings missed, which a clinician must know."""
    a, b = focus.pair["a"], focus.pair["b"]
    first, second = (missed_findings(focus.view, focus.name, side) for side in (a, b))
    if not (first and second):
        return ""
    own, other = f"{first['score']:.0%}", f"{second['score']:.0%}"
    if not focus.has_gap or first["score"] > second["score"]:
        return f"It misses {own} of findings for '{a}' and {other} for '{b}'."
    reason = "the score counts more than missed findings"
    if focus.metric in _WITH_NO_FINDING:
        fewer, more = (normal_share(focus.view, focus.name, side) for side in (a, b))
        if fewer is not None and more is not None and round(fewer, 2) < round(more, 2):
            reason = (
                "the score also rewards getting normal studies right, and it has fewer "
                f"({fewer:.0%}, against {more:.0%})"
            )
    missed = f"no larger share of its findings is missed ({own}, against {other})"
    return f"'{a}' scores worse though {missed}: {reason}."


def _how_sure(focus: Focus) -> Answer:
    view, result, (low, high) = focus.view, focus.result, focus.shortfall.ci
    worse, interval = f"'{focus.pair['a']}'", f"{view.interval} on {view.metrics[focus.metric].label}"
    could_be = f"{worse} could be anywhere from {number(-low)} ahead to {number(high)} behind ({interval})."
    if low > 0:
        could_be = f"{worse} is between {number(low)} and {number(high)} behind ({interval})."
    if focus.has_gap:
        lead = f"Beyond chance ({plain.corrected_p(result, view.tests_made)})."
        agreement = plain.agreement(view, focus.worse_served()[focus.pair["a"]])
        return Answer(plain.HOW_SURE, lead, paragraph(could_be, agreement))
    if focus.state == "equivalent":
        text = paragraph(could_be, plain.agreement(view, focus.metrics))
        return Answer(plain.HOW_SURE, "The sample is large enough to show it.", text)
    if low > 0:
        could_be = f"Taken alone, {could_be} That does not pass the correction for many tests."
    if focus.state == "blind":
        return Answer(plain.HOW_SURE, "Not sure for everyone.", could_be)
    alike = [metric for metric, each in focus.attribute["metrics"].items() if each["verdict"] == "equivalent"]
    settled = f"On {view.names(alike)}, the groups are shown to be alike." if alike else ""
    return Answer(plain.HOW_SURE, "Not sure either way.", paragraph(could_be, settled))


def _case_mix(focus: Focus) -> Answer:
    if not (mix := join(focus.view.settings["adjust"])):
        return plain.MIX_NOT_CHECKED
    if not (adjusted := focus.at_equal_mix):
        return Answer(plain.CASE_MIX, "Not known.", f"The groups have too few cases with the same {mix}.")
    text = f"Among cases alike in {mix}, the gap is {number(adjusted.size)} ({span(adjusted.ci)})"
    if adjusted.ci[0] <= 0 <= adjusted.ci[1]:
        outcome = "which could be chance"
    elif not focus.has_gap:
        outcome = "with no correction for many tests"
    elif adjusted.ci[0] > 0:
        outcome = "so a gap remains"
    else:
        outcome = f"so '{focus.pair['a']}' is then ahead"
    lead = share_of_mix(focus)[0] if focus.has_gap else "There is no shown gap to explain."
    others = (replace(focus, metric=name) for name in focus.view.leads(focus.metrics) if name != focus.metric)
    remains = [
        each.metric for each in others if focus.has_gap and (own := each.at_equal_mix) and own.ci[0] > 0
    ]
    names = join(plain.gloss(focus.view, name, with_range=False) for name in remains)
    elsewhere = f"On {names}, a gap remains." if remains and adjusted.ci[0] <= 0 else ""
    return Answer(plain.CASE_MIX, lead, paragraph(f"{text}, {outcome}.", elsewhere))


def share_of_mix(focus: Focus) -> tuple[str, str]:
    """How much of a gap is case mix: in a few words, and as a sentence for the headline."""
    raw, adjusted = focus.shortfall.size, focus.at_equal_mix
    if adjusted is None or raw <= 0:
        return "Not known.", ""
    if focus.is_cause_open:
        return "The data allow all of it, or none.", ""
    share = round(1 - adjusted.size / raw, 1)
    amount = "little or none" if share <= 0 else "about all" if share >= 1 else f"about {share:.0%}"
    return sentence(f"{amount} of it"), f"Case mix accounts for {amount} of it."


def other_attributes(others: Sequence[Focus]) -> Iterator[str]:
    attributes = defaultdict(list)
    for other in others:
        attributes[_clause(other)].append(other.name)
    for clause, names in attributes.items():
        yield f"By {join(names)}, {clause}."


def caveats(focus: Focus) -> Iterator[str]:
    view = focus.view
    for spot in focus.spots[1:] if focus.state == "blind" else focus.spots:  # The headline has the first.
        yield sentence(blind_spot(spot))
    yield view.left_out_note(focus.attribute, focus.name)
    if focus.has_gap or (focus.result["pairs"] and view.left_out_note(focus.attribute)):
        yield view.assumption([focus.metric])


def _clause(focus: Focus) -> str:
    on = plain.on_metrics(focus.view, focus.metrics)
    if focus.has_gap:
        groups = list(focus.worse_served())
        worse = f"{plain.quoted(groups)} {'is' if len(groups) == 1 else 'are each'} served worse{on}"
        return worse if focus.state == "gap" else f"{worse}, within the margin"
    if focus.state == "blind" and (spot := focus.hidden_group):
        return focus.hidden_clause(spot)
    return {
        "blind": "no gap is shown, but that does not speak for everyone",
        "inconclusive": "a gap is neither shown nor ruled out",
        "equivalent": f"the groups are served alike{on}",
        "untested": "nothing could be tested",
    }[focus.state]
