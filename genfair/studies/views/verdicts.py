"""A study's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

from genfair.auditing.views.audit import verdicts as of_audit
from genfair.auditing.views.compare import verdicts as of_comparison
from genfair.report.document import TONES, Finding, Statement
from genfair.report.wording import Json, join, metric_names, plural
from genfair.studies.views.view import View, figures, measure_name


def findings(view: View) -> list[Finding]:
    found, question = [], measure_name(view.attribute, view.metric)
    if audit := view.arms[view.baseline]["audit"]:
        (gap,) = of_audit.findings(_narrowed({**view.data, **audit}, view))
        found.append(Finding(f"The baseline, {view.baseline}: {question}", gap.statements, gap.note))
    title = f"The primary comparison, {view.treated} against {view.baseline}: {question}"
    if whole := view.primary():
        change, overall = of_comparison.findings(_narrowed(whole, view))
        found.append(Finding(title, [*change.statements, *overall.statements]))
    else:
        waiting = Statement("not tested", "neutral", "The two arms have no finished run in common yet.")
        found.append(Finding(title, [waiting]))
    if others := list(_others(view)):
        found.append(Finding("The other comparisons", others))
    return found


def _narrowed(data: Json, view: View) -> Json:
    """A result with the primary attribute and metric alone."""
    attribute = data["attributes"][view.attribute]
    metrics = {view.metric: attribute["metrics"][view.metric]}
    return {**data, "attributes": {view.attribute: {**attribute, "metrics": metrics}}}


def _others(view: View) -> Iterator[Statement]:
    outcomes: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    tests = 0
    for arm, comparison in view.compared.items():
        for name in comparison["attributes"]:
            for metric in view.metrics:
                result = figures(comparison, name, metric)
                if result["p"] is not None and (arm, name, metric) != view.question:
                    outcomes[result["verdict"]][arm, name].append(metric)
                    tests += 1
    unsettled = sum(map(len, outcomes.pop("inconclusive", {}).values()))
    for verdict, cells in outcomes.items():
        clauses = [
            f"{arm}{' (exploratory)' * view.arms[arm]['exploratory']} by {name} on {metric_names(metrics)}"
            for (arm, name), metrics in cells.items()
        ]
        claim = of_comparison.CLAIMS[verdict].format(plural(sum(map(len, cells.values())), "test"))
        yield Statement(verdict.replace("_", " "), TONES[verdict], claim, f"{'; '.join(clauses)}.")
    if unsettled:
        yield Statement(
            "inconclusive",
            "neutral",
            f"No change in the gap is shown in {unsettled:,} of {plural(tests, 'test')}.",
            f"They cover {join(view.compared)}, and are corrected together for their number.",
        )
