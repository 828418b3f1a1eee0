"""A study's first screen, which is about its primary comparison."""

from collections.abc import Iterator
from dataclasses import replace

from genfair.auditing.views import plain
from genfair.auditing.views.audit import verdicts as of_audit
from genfair.auditing.views.cells import verdict_statement
from genfair.auditing.views.commands import flags
from genfair.auditing.views.compare import summary as of_comparison
from genfair.auditing.views.compare.next_step import REPORT_THE_GAIN
from genfair.auditing.views.result_view import ResultView
from genfair.report.document import NextStep, Summary
from genfair.report.wording import paragraph
from genfair.studies.views.verdicts import other_comparisons
from genfair.studies.views.view import StudyView

_RERUN = ["genfair", "study", "STUDY", "--out", "DIR"]
_PLACES = "STUDY is this study's file, and DIR its folder."


def summary(view: StudyView) -> Summary:
    system, data = (
        f"{view.treated} against {view.baseline}",
        view.arms[view.baseline]["settings"].get("data.path"),
    )
    system = f"{system} on {plain.short_path(data)}" if data else system
    if (primary := view.primary()) is None:
        verdict = verdict_statement("not_tested", "The two arms have no finished run in common yet.")
        return Summary(system, verdict, [], _next_step(view, None))
    change = of_comparison.Change(
        ResultView(primary | {"warnings": view.data["warnings"]}), view.attribute, view.metric
    )
    verdict, answers = of_comparison.headline(change), of_comparison.answers(change)
    verdict = replace(verdict, detail=paragraph(verdict.detail, *_standing(view)))
    answers += plain.what_else(*_what_else(view), *of_comparison.caveats(change))
    step, sides = _next_step(view, change), of_comparison.sides(view.baseline, view.treated)
    screen = Summary(system, verdict, answers, step, of_comparison.chart(change), sides)
    return plain.with_terms(change.view, screen)


def _is_finished(view: StudyView) -> bool:
    return all(run["status"] == "finished" for run in view.data["runs"])


def _standing(view: StudyView) -> Iterator[str]:
    if not _is_finished(view):
        yield "This is provisional, as some runs are not finished."
    if view.data["split"] == "validation":
        yield "This is validation data, which can choose an idea but not confirm it."


def _what_else(view: StudyView) -> Iterator[str]:
    attribute = view.arms[view.baseline]["audit"]["attributes"][view.attribute]
    claim = next(of_audit.statements(view, attribute, [view.metric])).claim
    yield f"Under {view.baseline}, {claim[0].lower()}{claim[1:]}"
    if claims := [each.claim for each in other_comparisons(view)]:
        yield f"Of the other arms, attributes and metrics: {paragraph(*claims)}"


def _next_step(view: StudyView, change: of_comparison.Change | None) -> NextStep:
    is_validation = view.data["split"] == "validation"
    on_validation = [*_RERUN, "--validation-only"]
    if not _is_finished(view):
        return NextStep(f"Finish the runs. {_PLACES}", on_validation if is_validation else _RERUN)
    verdict = change.verdict if change else "untested"
    lifts_worst = verdict == "inconclusive" and change is not None and change.lifts_worst
    is_promising = lifts_worst or verdict in ("fairer", "narrowed")
    if is_validation and is_promising:
        return NextStep(f"Once the design is settled, score the test rows, once. {_PLACES}", _RERUN)
    if len(view.arms[view.treated]["seeds"]) == 1 and is_promising:
        text = f"Claim nothing for the method yet. List three seeds in the study, and rerun it. {_PLACES}"
        return NextStep(text, _RERUN)
    if verdict == "fairer" or lifts_worst:
        text = paragraph(
            REPORT_THE_GAIN if lifts_worst else "",
            f"Confirm it on patients from elsewhere (DATA), with a run of {view.treated} as MODEL.",
        )
        return NextStep(text, ["genfair", "evaluate", "MODEL", "DATA", *flags(view), "--out", "elsewhere"])
    text = (
        f"Do not claim that {view.treated} is fairer. Try other arms or more seeds, on validation rows alone."
    )
    return NextStep(f"{text} {_PLACES}", on_validation)
