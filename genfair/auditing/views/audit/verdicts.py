"""An audit's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

from genfair.report.document import Finding, Statement
from genfair.report.wording import (
    Json,
    interval_name,
    join,
    lead_metrics,
    left_out_note,
    metric_name,
    metric_names,
    number,
    plural,
    span,
    unit,
)

NO_GROUPS = Finding(
    "No groups",
    [
        Statement(
            "not tested",
            "neutral",
            "No groups were named, so there are overall scores only.",
            "To test for gaps, name a column: --by sex, --by age:40,65 or --by sex+age:65.",
        )
    ],
)


def findings(data: Json) -> list[Finding]:
    return [
        Finding(f"By {name}", list(_statements(data, attribute)), left_out_note(data, attribute))
        for name, attribute in data["attributes"].items()
    ] or [NO_GROUPS]


def oriented(pair: Json, first: str) -> Json:
    """The pair with `first` as its `a`."""
    if pair["a"] == first:
        return pair
    return {"a": pair["b"], "b": pair["a"], "gap": -pair["gap"], "ci": [-pair["ci"][1], -pair["ci"][0]]}


def excludes_zero(interval: list[float]) -> bool:
    return interval[0] > 0 or interval[1] < 0


def clearest(result: Json) -> Json:
    """The widest gap that its own interval shows, with the better group first.

    A small group may score lowest by chance while the real gap lies between two others.
    """
    pair = max(result["pairs"], key=lambda each: (excludes_zero(each["ci"]), abs(each["gap"])))
    return oriented(pair, pair["a"] if pair["gap"] > 0 else pair["b"])


def _statements(data: Json, attribute: Json) -> Iterator[Statement]:
    results = attribute["metrics"]
    worse, others = defaultdict(list), defaultdict(list)
    for metric, result in results.items():
        if result["verdict"] == "gap":
            worse[clearest(result)["b"]].append(metric)
        else:
            others[result["verdict"] if result["pairs"] else "untested"].append(metric)
    for group, metrics in worse.items():
        yield _gap(data, attribute, group, metrics)
    if worse:
        yield from _disagreement(results, worse, others["inconclusive"])
    if metrics := others["equivalent"]:
        yield Statement(
            "equivalent",
            "good",
            f"The groups are served alike on {metric_names(metrics)}.",
            f"Every gap is shown to lie within the margin of {data['settings']['margin']:g}.",
        )
    if metrics := others["inconclusive"]:
        yield _inconclusive(data, results, metrics)
    if metrics := others["untested"]:
        least = plural(data["settings"]["min_group"], unit(data))
        yield Statement(
            "inconclusive",
            "neutral",
            f"Nothing could be tested on {metric_names(metrics)}.",
            f"A test needs two groups that each have a score and at least {least}.",
        )


def _gap(data: Json, attribute: Json, group: str, metrics: list[str]) -> Statement:
    lead = lead_metrics(metrics)[0]
    result = attribute["metrics"][lead]
    pair = clearest(result)
    low, high = (number(attribute["groups"][pair[side]]["scores"][lead]) for side in "ba")
    sentences = [
        f"Its {metric_name(lead)} is {low}, against {high} for '{pair['a']}': a gap of {number(pair['gap'])} "
        f"({interval_name(data)} {span(pair['ci'])})."
    ]
    if small := [metric for metric in metrics if attribute["metrics"][metric]["within_margin"]]:
        margin = data["settings"]["margin"]
        sentences.append(f"On {metric_names(small)} the gap is real but small: within {margin:g}.")
    if result["adjusted"]:
        sentences.append(_case_mix(data, result))
    return Statement(
        "gap", "bad", f"The group '{group}' is served worse on {metric_names(metrics)}.", " ".join(sentences)
    )


def _case_mix(data: Json, result: Json) -> str:
    adjusted, mix = result["adjusted"], join(data["settings"]["adjust"])
    if adjusted["mfd"] is None:
        return f"The groups share too few cases of like {mix} to adjust for that."
    remains = any(excludes_zero(pair["ci"]) for pair in adjusted["pairs"])
    return (
        f"At an equal mix of {mix}, the mean gap (MFD) goes from {number(result['mfd'])} to "
        f"{number(adjusted['mfd'])} ({span(adjusted['mfd_ci'])}), "
        f"{'and a gap remains' if remains else 'which could be chance'}."
    )


def _disagreement(results: Json, worse: dict[str, list[str]], unsettled: list[str]) -> Iterator[Statement]:
    if len(worse) > 1:
        sides = "; ".join(f"'{group}' on {metric_names(metrics)}" for group, metrics in worse.items())
        yield Statement(
            "disagree",
            "caution",
            "The metrics disagree about who is worse served.",
            f"It is {sides}. Decide which matters for your use before acting on one.",
        )
    elif opposed := [metric for metric in unsettled if results[metric]["best_group"] in worse]:
        yield Statement(
            "disagree",
            "caution",
            "The metrics may disagree about who is worse served.",
            f"The group '{next(iter(worse))}' scores highest on {metric_names(opposed)}, though that could "
            "be chance.",
        )


def _inconclusive(data: Json, results: Json, metrics: list[str]) -> Statement:
    lead = lead_metrics(metrics)[0]
    result, sentences = results[lead], ["That is no evidence of fairness."]
    if alone := [metric for metric in metrics if results[metric]["p"] < data["settings"]["alpha"]]:
        sentences.append(f"A gap on {metric_names(alone)} does not pass the correction for many tests.")
    if result["detectable_gap"] is not None:
        sentences.append(
            f"A gap in {metric_name(lead)} under {number(result['detectable_gap'])} could be missed."
        )
    if needed := result["patients_needed"]:
        about = plural(round(needed, 2 - len(str(needed))), unit(data))
        sentences.append(f"Settling it to within {data['settings']['margin']:g} would take about {about}.")
    return Statement(
        "inconclusive",
        "neutral",
        f"This sample cannot tell whether there is a gap on {metric_names(metrics)}.",
        " ".join(sentences),
    )
