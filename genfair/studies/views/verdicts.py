"""A study's verdicts in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator

from genfair.auditing.views.audit import verdicts as of_audit
from genfair.auditing.views.cells import verdict_statement
from genfair.auditing.views.compare import verdicts as of_comparison
from genfair.auditing.views.result_view import ResultView
from genfair.report.document import Finding, Statement
from genfair.report.wording import join, plural
from genfair.studies.views.view import StudyView


def findings(view: StudyView) -> Iterator[Finding]:
    if audit := view.arms[view.baseline]["audit"]:
        attribute, title = audit["attributes"][view.attribute], f"The baseline, {view.baseline}"
        statements = list(of_audit.statements(view, attribute, [view.metric]))
        yield Finding(f"{title}: {view.primary_measure}", statements, view.left_out_note(attribute))
    statements = [verdict_statement("not_tested", "The two arms have no finished run in common yet.")]
    if primary := view.primary():
        gap = of_comparison.statements(view, primary["attributes"][view.attribute], [view.metric])
        statements = [*gap, *of_comparison.overall(ResultView(primary))]
    title = f"The primary comparison, {view.treated} against {view.baseline}"
    yield Finding(f"{title}: {view.primary_measure}", statements)
    if others := list(other_comparisons(view)):
        yield Finding("The other comparisons", others)


def other_comparisons(view: StudyView) -> Iterator[Statement]:
    # By verdict, the metrics that reached it for each arm and attribute.
    outcomes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for arm, comparison in view.compared.items():
        label = f"{arm} (exploratory)" if view.arms[arm]["exploratory"] else arm
        for name, attribute in comparison["attributes"].items():
            for metric, result in attribute["metrics"].items():
                if result["p"] is not None and (arm, name, metric) != view.primary_test:
                    outcomes[result["verdict"]][f"{label} by {name}"].append(metric)
    counts = {verdict: sum(map(len, places.values())) for verdict, places in outcomes.items()}
    outcomes.pop("inconclusive", None)
    for verdict, places in outcomes.items():
        detail = "; ".join(f"{place} on {view.names(metrics)}" for place, metrics in places.items())
        claim = of_comparison.CLAIMS[verdict].format(plural(counts[verdict], "test"))
        yield verdict_statement(verdict, claim, f"{detail}.")
    if unsettled := counts.get("inconclusive"):
        tests = plural(sum(counts.values()), "test")
        claim = f"In {unsettled:,} of {tests}, no change in the gap is shown."
        if not outcomes:
            claim = f"No change in the gap is shown in {'any of ' if unsettled > 1 else ''}the {tests}."
        detail = f"They cover {join(view.compared)}, and are corrected together for their number."
        yield verdict_statement("inconclusive", claim, detail)
