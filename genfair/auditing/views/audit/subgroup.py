"""An audit's first screen, where its news is a subgroup that `--discover` found."""

from collections.abc import Iterator

from genfair.auditing.views import plain
from genfair.auditing.views.audit import discovered
from genfair.auditing.views.audit.focus import Shortfall
from genfair.auditing.views.audit.next_step import IN_A_FILE
from genfair.auditing.views.commands import audit_command, files
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Answer, Estimate, IntervalChart, NextStep
from genfair.report.wording import join, number, paragraph, plural, span


def clearest(view: ResultView) -> Json | None:
    """The confirmed subgroup to quote, unless all are within their margins."""
    return next((each for each in discovered.confirmed(view) if not each["within_margin"]), None)


def claims(view: ResultView, told: Json | None = None) -> list[str]:
    """What the search found, but for the subgroup that the headline has told of."""
    finding = discovered.finding(view)
    found = [each.claim for each in finding.statements] if finding else []
    others = [claim for claim in found if not (told and f"'{told['rule']}'" in claim)]
    return [*others, discovered.derived_terms(discovered.confirmed(view), [told] if told else [])]


def answers(view: ResultView, found: Json) -> Iterator[Answer]:
    sign, sure = view.metrics[found["metric"]].sign, f"Confirmed on {view.unit}s that the search never saw."
    terms = discovered.derived_terms([found])
    if found["ci"] is None:
        text = paragraph(terms, "Its figures are withheld for privacy.")
        yield Answer(plain.WHO, f"'{found['rule']}'.", text, "bad")
        yield Answer(plain.HOW_SURE, sure)
        return
    raw = Shortfall.of(found, sign)
    text = paragraph(
        terms,
        f"The subgroup has {plural(found['clusters'], view.unit)}. In the half that was held out of the "
        f"search, its {view.title(found['metric'])} is {number(found['score'])}, against "
        f"{number(found['others'])} for all others.",
    )
    yield Answer(plain.WHO, f"'{found['rule']}', by {number(raw.size)}.", text, "bad")
    text = f"The gap could be {span(raw.ci)} ({view.interval}). A rule describes, and shows no cause."
    yield Answer(plain.HOW_SURE, sure, text)
    if not (mix := join(view.settings["adjust"])):
        yield plain.MIX_NOT_CHECKED
    elif not found["adjusted_ci"]:
        yield Answer(plain.CASE_MIX, "Not known.", f"It has too few cases with the same {mix} as the others.")
    else:
        adjusted = Shortfall.of({"gap": found["adjusted_gap"], "ci": found["adjusted_ci"]}, sign)
        lead = "A gap remains." if adjusted.ci[0] > 0 else "No gap is shown to remain."
        text = f"Among cases alike in {mix}, the gap is {number(adjusted.size)} ({span(adjusted.ci)})."
        yield Answer(plain.CASE_MIX, lead, text)


def next_step(view: ResultView, found: Json | None) -> NextStep:
    if found is None:
        text = f"Do not take this for fairness. Put new patients' outputs {IN_A_FILE}"
        return NextStep(text, audit_command(view, [*files(view, view.provenance), "MORE"], "audit-pooled"))
    # The rule was chosen on these rows, so a test of it by name on them would overstate its gap.
    text = (
        f"Read the cases of '{found['rule']}'. Then mark such cases in a column (COLUMN) of later outputs "
        "(NEW), to test them by name. The rows that were searched would overstate the gap."
    )
    changes = {"by": [*view.settings["by"], "COLUMN"], "discover": []}
    return NextStep(text, audit_command(view, ["NEW"], "audit-named", **changes))


def chart(view: ResultView, metric: str) -> IntervalChart:
    lines = [
        Estimate(
            each["gap"], each["ci"], "bad" if each["verdict"] == "gap" else "neutral", label=each["rule"]
        )
        for each in view.data["discovered"]
        if each["metric"] == metric and each["ci"]
    ]
    x_title = f"Its score less that of all others, with its {view.interval}"
    return IntervalChart(f"{view.title(metric)} in the subgroups that were tested", x_title, lines)
