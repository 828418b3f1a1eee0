"""A comparison's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

from genfair.auditing.views.audit.verdicts import NO_GROUPS
from genfair.report.document import TONES, Finding, Statement, Tone
from genfair.report.wording import (
    Json,
    interval_name,
    join,
    lead_metrics,
    left_out_note,
    metric_name,
    metric_names,
    number,
    span,
)

CLAIMS = {
    "less_fair": "The gap widened on {}.",
    "levelled_down": "The gap narrowed on {}, but a group got worse.",
    "fairer": "The gap narrowed on {}, and the worst served group gained.",
    "narrowed": "The gap narrowed on {}, but it is not shown that the worst served gained at no cost.",
    "inconclusive": "No change in the gap is shown on {}.",
}


def findings(data: Json) -> list[Finding]:
    by_attribute = [
        Finding(f"By {name}", list(_statements(data, attribute)), left_out_note(data, attribute))
        for name, attribute in data["attributes"].items()
    ]
    return [*(by_attribute or [NO_GROUPS]), Finding("Overall", [*_overall(data), *_seeds(data)])]


def direction(change: Json) -> int:
    """1 for a rise that the interval shows, -1 for a fall, and otherwise 0."""
    return 0 if change["ci"] is None else (change["ci"][0] > 0) - (change["ci"][1] < 0)


def _movement(data: Json, change: Json) -> str:
    moved = f"from {number(change['baseline'])} to {number(change['treated'])}"
    if change["ci"] is None:
        return moved
    size, interval = number(change["change"], signed=True), span(change["ci"], signed=True)
    return f"{moved} (change {size}, {interval_name(data)} {interval})"


def _statements(data: Json, attribute: Json) -> Iterator[Statement]:
    results, by_verdict = attribute["metrics"], defaultdict(list)
    for metric, result in results.items():
        by_verdict[result["verdict"] if result["mfd"]["ci"] else "untested"].append(metric)
    for verdict, claim in CLAIMS.items():
        if metrics := by_verdict[verdict]:
            lead = lead_metrics(metrics)[0]
            detail = _detail(data, lead, results[lead]) + _case_mix(data, results[lead])
            yield Statement(
                verdict.replace("_", " "), TONES[verdict], claim.format(metric_names(metrics)), detail
            )
    if metrics := by_verdict["untested"]:
        yield Statement(
            "inconclusive",
            "neutral",
            f"Nothing could be tested on {metric_names(metrics)}.",
            "A test needs two groups that are large enough, and have a score in every run.",
        )


def _detail(data: Json, metric: str, result: Json) -> str:
    sentences = [f"The mean gap (MFD) in {metric_name(metric)} went {_movement(data, result['mfd'])}."]
    if result["verdict"] == "inconclusive":
        if direction(result["mfd"]):
            sentences.append("That does not pass the correction for testing several metrics and attributes.")
        return " ".join(sentences)
    if result["relative_change"] is not None:
        sentences.append(f"That is a change of {result['relative_change']:+.0%}.")
    worst = result["worst_group"]
    sentences.append(
        f"The worst served group, '{worst['name']}', went from {number(worst['baseline'])} to "
        f"{number(worst['treated'])}."
    )
    fallen = [
        f"'{label}' ({number(each['change'], signed=True)})"
        for label, each in result["groups"].items()
        if direction(each) < 0
    ]
    if fallen:
        sentences.append(f"The score fell for {join(fallen)}.")
    return " ".join(sentences)


def _case_mix(data: Json, result: Json) -> str:
    adjusted = result["adjusted_mfd"]
    if not adjusted or adjusted["ci"] is None:
        return ""
    verb = {-1: "narrowed", 0: "went", 1: "widened"}[direction(adjusted)]
    mix = join(data["settings"]["adjust"])
    return f" At an equal mix of {mix}, the gap {verb} {_movement(data, adjusted)}."


def _overall(data: Json) -> Iterator[Statement]:
    outcomes: dict[int, tuple[str, Tone, str]] = {
        -1: ("fell", "bad", "The overall score fell on {}."),
        1: ("rose", "good", "The overall score rose on {}."),
        0: ("inconclusive", "neutral", "No change in the overall score is shown on {}."),
    }
    for sign, (label, tone, claim) in outcomes.items():
        if metrics := [metric for metric, change in data["overall"].items() if direction(change) == sign]:
            lead = lead_metrics(metrics)[0]
            detail = f"{metric_name(lead)} went {_movement(data, data['overall'][lead])}."
            yield Statement(label, tone, claim.format(metric_names(metrics)), detail)


def _seeds(data: Json) -> Iterator[Statement]:
    single = [side for side, count in data["seeds"].items() if count == 1]
    if len(single) == 2:
        claim = "With one seed a side, this concerns these two models, not the method."
    elif single:
        claim = f"With one {single[0]} seed, this concerns that model, not its method."
    else:
        return
    yield Statement(
        "one seed", "caution", claim, "Another seed could differ: give three or more runs a side."
    )
