"""A comparison's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from genfair.auditing.views.audit.verdicts import NO_GROUPS, blind_spot_sentences
from genfair.auditing.views.cells import GAIN_TONES, direction, verdict_statement
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Finding, Statement
from genfair.report.wording import join, number, span

CLAIMS = {
    "less_fair": "The gap widened on {}.",
    "levelled_down": "The gap narrowed on {}, but a group got worse.",
    "fairer": "The gap narrowed on {}, and the worst served group gained.",
    "narrowed": "The gap narrowed on {}, but it is not shown that the worst served gained at no cost.",
    "inconclusive": "No change in the gap is shown on {}.",
}
_VERBS = {-1: "fell", 1: "rose"}


def findings(view: ResultView) -> list[Finding]:
    by_attribute = [
        Finding(f"By {name}", list(statements(view, attribute, view.metrics)), view.left_out_note(attribute))
        for name, attribute in view.data["attributes"].items()
    ]
    return [*(by_attribute or [NO_GROUPS]), Finding("Overall", list(overall(view)))]


def verdict_of(result: Json) -> str:
    """The JSON calls it inconclusive also where no test could be made."""
    return str(result["verdict"]) if result["mfd"]["ci"] else "untested"


def has_unanswered(result: Json) -> bool:
    return any(spot["kind"] == "unanswered" for spot in result.get("blind_spots", ()))


def statements(view: ResultView, attribute: Json, on_metrics: Iterable[str]) -> Iterator[Statement]:
    results, by_verdict = attribute["metrics"], defaultdict(list)
    for metric in on_metrics:
        by_verdict[verdict_of(results[metric])].append(metric)
    for verdict, claim in CLAIMS.items():
        if metrics := by_verdict[verdict]:
            lead = view.leads(metrics)[0]
            details = *_details(view, lead, results[lead]), *blind_spot_sentences(view, results, metrics)
            assumption = "" if verdict in ("inconclusive", "less_fair") else view.assumption(metrics)
            yield verdict_statement(verdict, claim.format(view.names(metrics)), *details, assumption)
    if metrics := by_verdict["untested"]:
        detail = "A test needs two groups that are large enough, and have a score in every run."
        yield verdict_statement("inconclusive", f"Nothing could be tested on {view.names(metrics)}.", detail)


def overall(view: ResultView) -> Iterator[Statement]:
    """Changes for the worse come first, then those for the better, and then those that are not shown."""
    changes, outcomes = view.data["overall"], defaultdict(list)
    for metric, change in changes.items():
        outcomes[view.metrics[metric].sign * direction(change), direction(change)].append(metric)
    for gain, moved in sorted(outcomes, key=lambda outcome: (-1, 1, 0).index(outcome[0])):
        names, lead = view.names(outcomes[gain, moved]), view.leads(outcomes[gain, moved])[0]
        detail = f"{view.metrics[lead].label} went {movement(view, changes[lead])}."
        if moved:
            reminder = "" if gain == moved else ", where lower is better"
            claim = f"The overall score {_VERBS[moved]} on {names}{reminder}."
            yield Statement(_VERBS[moved], GAIN_TONES[gain], claim, detail)
        else:
            yield verdict_statement(
                "inconclusive", f"No change in the overall score is shown on {names}.", detail
            )
    if caveat := seed_caveat(view):
        yield verdict_statement(
            "one_seed", caveat, "To judge a method, give three or more runs a side, each with its own seed."
        )


def seed_caveat(view: ResultView) -> str:
    """Empty with several seeds a side, and where the sides are two sets of patients."""
    single = [side for side, count in view.data["seeds"].items() if count == 1]
    if not single or view.settings.get("unpaired"):
        return ""
    if len(single) == 2:
        return "Training varies by chance, so this judges these two models, not the method that made them."
    return f"Training varies by chance, so one {single[0]} run judges that model, not its method."


def _details(view: ResultView, name: str, result: Json) -> Iterator[str]:
    metric, worst, adjusted = view.metrics[name], result["worst_group"], result["adjusted_mfd"]
    yield f"The mean gap (MFD) in {metric.label} went {movement(view, result['mfd'])}."
    if result["verdict"] != "inconclusive":
        if result["relative_change"] is not None:
            yield f"That is a change of {result['relative_change']:+.0%}."
        reminder = ", where lower is better" if metric.lower_is_better else ""
        moved = f"from {number(worst['baseline'])} to {number(worst['treated'])}"
        yield f"The worst served group, '{worst['name']}', went {moved}{reminder}."
        if worsened := [
            f"'{label}' ({number(change['change'], signed=True)})"
            for label, change in result["groups"].items()
            if direction(change) == -metric.sign
        ]:
            yield f"The score {_VERBS[-metric.sign]} for {join(worsened)}."
    elif direction(result["mfd"]) and not has_unanswered(result):
        yield "That does not pass the correction for testing several metrics and attributes."
    if adjusted and adjusted["ci"]:
        verb = {-1: "narrowed", 0: "went", 1: "widened"}[direction(adjusted)]
        mix = join(view.settings["adjust"])
        yield f"At an equal mix of {mix}, the gap in {metric.label} {verb} {movement(view, adjusted)}."


def movement(view: ResultView, change: Json) -> str:
    moved = f"from {number(change['baseline'])} to {number(change['treated'])}"
    if change["ci"] is None:
        return moved
    size, interval = number(change["change"], signed=True), span(change["ci"], signed=True)
    return f"{moved} (change {size}, {view.interval} {interval})"
