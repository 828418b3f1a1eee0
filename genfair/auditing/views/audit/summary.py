"""An audit's first screen."""

from dataclasses import replace

from genfair.auditing.views import plain
from genfair.auditing.views.audit import answers, discovered, gaps, subgroup
from genfair.auditing.views.audit.focus import Focus, focuses
from genfair.auditing.views.audit.next_step import name_groups, next_step, with_caution
from genfair.auditing.views.audit.quality import missed_findings, misses_most, quality, unanswered
from genfair.auditing.views.audit.verdicts import NO_GROUPS, blind_spot, what_a_test_needs
from genfair.auditing.views.cells import verdict_statement
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import IntervalChart, Statement, Summary
from genfair.report.wording import paragraph, sentence


def summary(view: ResultView) -> Summary:
    return plain.with_terms(view, _summary(view))


def _summary(view: ResultView) -> Summary:
    system = plain.with_examples(view, plain.system_name(view.provenance))
    found, unnamed = focuses(view), subgroup.clearest(view)
    # A gap between named groups was asked about beforehand, so it leads. Anything less gives way.
    if unnamed and not (found and found[0].state == "gap"):
        return _on_subgroup(view, system, unnamed, found)
    if not found:
        return _without_groups(view, system)
    focus, *others = found
    rest = plain.what_else(*subgroup.claims(view), *answers.other_attributes(others), *answers.caveats(focus))
    told = [quality(view, focus.metric), *answers.on_gaps(focus), *rest]
    return Summary(system, _headline(focus), told, next_step(focus), _chart(focus))


def _on_subgroup(view: ResultView, system: str, unnamed: Json, others: list[Focus]) -> Summary:
    metric, claim = unnamed["metric"], f"A subgroup that nobody named is served worse: '{unnamed['rule']}'."
    verdict = verdict_statement("gap", claim, "The gap is beyond chance.", _for_everyone(view))
    rest = *subgroup.claims(view, unnamed), *answers.other_attributes(others), view.assumption([metric])
    told = [quality(view, metric), *subgroup.answers(view, unnamed), *plain.what_else(*rest)]
    step = with_caution(view, subgroup.next_step(view, unnamed))
    return Summary(system, verdict, told, step, subgroup.chart(view, metric))


def _without_groups(view: ResultView, system: str) -> Summary:
    """No groups were named, and any search confirmed no subgroup beyond the margin."""
    metric, search = plain.most_telling(view), discovered.finding(view)
    if search is None:
        verdict = replace(NO_GROUPS.statements[0], detail=_for_everyone(view))
        return Summary(system, verdict, [quality(view, metric)], name_groups(view))
    first = search.statements[0]
    verdict = replace(first, detail=paragraph(first.detail, _for_everyone(view)))
    told = [quality(view, metric), *plain.what_else(search.note)]
    step = with_caution(view, subgroup.next_step(view, None))
    return Summary(system, verdict, told, step, subgroup.chart(view, metric))


def _headline(focus: Focus) -> Statement:
    view, by = focus.view, f"By {focus.name}"
    everyone = _for_everyone(view)
    margin = f"{view.margin([focus.metric])}, within which a gap is taken not to matter"
    if focus.has_gap:
        claim = f"{by}, the group '{focus.pair['a']}' is served worse than '{focus.pair['b']}'."
        if len(focus.worse_served()) > 1:
            claim = f"{by}, there are gaps, and the metrics disagree about who is served worse."
        elif focus.shortfall.ci[0] <= 0:
            claim = f"{by}, the groups are served unequally, and '{focus.pair['a']}' scores worst."
        if focus.state == "small_gap":
            detail = f"The gap is real but small: it is under {margin}."
            return Statement("small gap", "caution", claim, paragraph(detail, everyone))
        return verdict_statement(
            "gap", claim, "The gap is beyond chance.", answers.share_of_mix(focus)[1], everyone
        )
    if focus.state == "blind":
        claim = f"{by}, no gap is shown, but that does not speak for everyone."
        detail = sentence(blind_spot(focus.spots[0])) if focus.spots else ""
        if spot := focus.hidden_group:
            claim = f"{by}, {focus.hidden_clause(spot)}."
            detail = "The tests leave these patients out, so they could miss a real gap."
        return Statement("blind spot", "caution", claim, paragraph(detail, everyone))
    if focus.state == "equivalent":
        claim = f"{by}, the groups are served alike{plain.on_metrics(view, focus.metrics)}."
        detail = f"Any gap is under {margin}."
        return verdict_statement("equivalent", claim, detail, everyone)
    if focus.state == "untested":
        detail = what_a_test_needs(view)
        return verdict_statement("inconclusive", f"{by}, nothing could be tested.", detail, everyone)
    claim = f"{by}, this sample cannot tell whether any group is served worse."
    return verdict_statement("inconclusive", claim, "That is no evidence of fairness.", everyone)


def _for_everyone(view: ResultView) -> str:
    """What outweighs any verdict on gaps."""
    if count := unanswered(view):
        return f"The model gave no answer for {count}, which count as empty outputs."
    if misses_most(view) and (missed := missed_findings(view)):
        share = plain.of_findings(missed["numerator"], missed["denominator"])
        return f"Over all patients, the system misses {share}."
    if plain.constant_output(view, view.data["overall"])[1]:
        return "Overall, the system's wording does no better than one fixed text."
    return ""


def _chart(focus: Focus) -> IntervalChart:
    """Scores show who is behind. Where nobody clearly is, what matters is the gap against the margin."""
    if focus.state in ("gap", "blind", "untested"):
        behind = focus.pair["a"] if focus.has_gap else None
        return gaps.score_chart(focus.view, focus.name, focus.metric, behind)
    chart = gaps.forest(focus.view, focus.name, [focus.metric], "").chart()
    return replace(chart, note=f"The band is {focus.view.margin([focus.metric])}.")
