"""An audit's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from genfair.auditing.views.cells import direction, verdict_statement
from genfair.auditing.views.plain import about
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Finding, Statement
from genfair.report.wording import join, number, plural, span

_NOT_TESTED = verdict_statement(
    "not_tested",
    "No groups were named, so there are overall scores only.",
    "To test for gaps, name a column: --by sex, --by age:40,65 or --by sex+age:65.",
)
NO_GROUPS = Finding("No groups", [_NOT_TESTED])


def findings(view: ResultView) -> list[Finding]:
    return [
        Finding(f"By {name}", list(statements(view, attribute, view.metrics)), view.left_out_note(attribute))
        for name, attribute in view.data["attributes"].items()
    ] or [NO_GROUPS]


def oriented(pair: Json, first: str) -> Json:
    """The pair with `first` as its `a`."""
    if pair["a"] == first:
        return pair
    return {"a": pair["b"], "b": pair["a"], "gap": -pair["gap"], "ci": [-pair["ci"][1], -pair["ci"][0]]}


def clearest(result: Json, sign: int) -> Json:
    """The widest gap that its own interval shows, with the worse served group first.

    A small group may score worst by chance while the real gap lies between two others.
    """
    pair = max(result["pairs"], key=lambda each: (direction(each) != 0, abs(each["gap"])))
    return oriented(pair, pair["b"] if sign * pair["gap"] > 0 else pair["a"])


def statements(view: ResultView, attribute: Json, on_metrics: Iterable[str]) -> Iterator[Statement]:
    results, worse, others = attribute["metrics"], defaultdict(list), defaultdict(list)
    for metric in on_metrics:
        result = results[metric]
        if result["verdict"] == "gap":
            worse[clearest(result, view.metrics[metric].sign)["a"]].append(metric)
        elif result.get("blind_spots") and result["pairs"]:
            others["blind"].append(metric)
        else:
            others[result["verdict"] if result["pairs"] else "untested"].append(metric)
    for group, metrics in worse.items():
        claim = f"The group '{group}' is served worse on {view.names(metrics)}."
        details = *_gap_details(view, attribute, metrics), *blind_spot_sentences(view, results, metrics)
        yield verdict_statement("gap", claim, *details, view.assumption(metrics))
    if len(worse) > 1:
        sides = "; ".join(f"'{group}' on {view.names(metrics)}" for group, metrics in worse.items())
        detail = f"It is {sides}. Decide which matters for your use before acting on one."
        yield verdict_statement("disagree", "The metrics disagree about who is worse served.", detail)
    elif opposed := [metric for metric in others["inconclusive"] if results[metric]["best_group"] in worse]:
        group = results[opposed[0]]["best_group"]
        detail = f"The group '{group}' scores best on {view.names(opposed)}, though that could be chance."
        yield verdict_statement("disagree", "The metrics may disagree about who is worse served.", detail)
    if metrics := others["equivalent"]:
        detail = f"Every gap is shown to lie within {view.margin(metrics)}."
        # The direction decides whether those who are not compared count as worse served.
        assumption = view.assumption(metrics) if view.left_out_note(attribute) else ""
        claim = f"The groups are served alike on {view.names(metrics)}."
        yield verdict_statement("equivalent", claim, detail, assumption)
    if metrics := others["inconclusive"]:
        claim = f"This sample cannot tell whether there is a gap on {view.names(metrics)}."
        yield verdict_statement("inconclusive", claim, *_inconclusive_details(view, results, metrics))
    if metrics := others["blind"]:
        claim = f"No gap is shown on {view.names(metrics)}, but that does not speak for everyone."
        yield verdict_statement("inconclusive", claim, *blind_spot_sentences(view, results, metrics))
    if metrics := others["untested"]:
        claim = f"Nothing could be tested on {view.names(metrics)}."
        yield verdict_statement("inconclusive", claim, what_a_test_needs(view))


def what_a_test_needs(view: ResultView) -> str:
    return f"A test needs two groups that each have a score and at least {view.smallest_group}."


def blind_spot(spot: Json) -> str:
    """As a clause."""
    if spot["kind"] == "unanswered":
        return "some rows got no answer from the model"
    if spot["kind"] == "blanks":
        who = f"the group '{spot['group']}' has" if spot["group"] else "patients of unknown group have"
        return f"{who} more rows without a score than the others, and they may differ"
    who = f"the group '{spot['group']}' is too small to compare, and" if spot["group"] else ""
    if spot["kind"] == "lost":
        return (
            f"{who or 'the rows of unknown group'} plainly got worse ({number(spot['score'], signed=True)})"
        )
    scores = f"{who} scores" if who else "the rows of unknown group score"
    return f"{scores} {number(spot['score'])}, which is plainly worse than every group that is compared"


def blind_spot_sentences(view: ResultView, results: Json, metrics: list[str]) -> list[str]:
    """Those of the leading metric that has any. The first release recorded none."""
    blind = [metric for metric in metrics if results[metric].get("blind_spots")]
    return [
        f"On {view.metrics[lead].label}, {blind_spot(spot)}."
        for lead in (view.leads(blind)[:1] if blind else [])
        for spot in results[lead]["blind_spots"]
    ]


def _gap_details(view: ResultView, attribute: Json, metrics: list[str]) -> Iterator[str]:
    lead = view.leads(metrics)[0]
    result = attribute["metrics"][lead]
    pair = clearest(result, view.metrics[lead].sign)
    worse, better = (number(attribute["groups"][pair[side]]["scores"][lead]) for side in ("a", "b"))
    size = pair if pair["gap"] > 0 else oriented(pair, pair["b"])
    yield (
        f"Its {view.title(lead)} is {worse}, against {better} for '{pair['b']}': a gap of "
        f"{number(size['gap'])} ({view.interval} {span(size['ci'])})."
    )
    if small := [metric for metric in metrics if attribute["metrics"][metric]["within_margin"]]:
        yield f"On {view.names(small)} the gap is real but small: it lies within {view.margin(small)}."
    adjusted, mix = result["adjusted"], join(view.settings["adjust"])
    if adjusted and adjusted["mfd"] is None:
        yield f"The groups have too few cases with the same {mix} to adjust for that."
    elif adjusted:
        outcome = "and a gap remains" if any(map(direction, adjusted["pairs"])) else "which could be chance"
        yield (
            f"At an equal mix of {mix}, the mean gap (MFD) in {view.metrics[lead].label} goes from "
            f"{number(result['mfd'])} to {number(adjusted['mfd'])} ({span(adjusted['mfd_ci'])}), {outcome}."
        )


def _inconclusive_details(view: ResultView, results: Json, metrics: list[str]) -> Iterator[str]:
    lead = view.leads(metrics)[0]
    metric, result = view.metrics[lead], results[lead]
    yield "That is no evidence of fairness."
    if uncorrected := [name for name in metrics if results[name]["p"] < view.settings["alpha"]]:
        yield f"A gap on {view.names(uncorrected)} does not pass the correction for many tests."
    if result["detectable_gap"] is not None:
        yield f"A gap in {metric.label} under {number(result['detectable_gap'])} could be missed."
    if needed := result["patients_needed"]:
        yield f"Settling it to within {metric.margin:g} would take about {plural(about(needed), view.unit)}."
