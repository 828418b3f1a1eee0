"""What a leaderboard shows, in plain sentences."""

from collections.abc import Iterator
from dataclasses import replace

from genfair.auditing.views import commands, plain
from genfair.auditing.views.audit.verdicts import blind_spot, clearest
from genfair.auditing.views.cells import verdict_statement
from genfair.auditing.views.leaderboard.standings import Figure, Standings
from genfair.auditing.views.leaderboard.tables import quality_against_gap
from genfair.auditing.views.result_view import Json
from genfair.report.document import Answer, Finding, NextStep, Statement, Summary
from genfair.report.wording import join, number, paragraph, plural

Test = tuple[str, str]  # A metric and an attribute.
_VERDICTS = ("gap", "inconclusive", "equivalent")
_MOST_COUNTS = 4


def summary(view: Standings) -> Summary:
    """The ranks are on the most telling metric and the first attribute. A gap is told wherever it lies."""
    metric, attribute = plain.most_telling(view), next(iter(view.attributes), None)
    lead, text = _leader(view, "overall", metric)
    ranked_on = f"These ranks are on {plain.gloss(view, metric)}."
    answers = [*_missed(view), Answer("Which scores best?", lead, f"{text} {ranked_on}")]
    if attribute:
        pressing, *others = _most_pressing(view)
        gap = _gaps(view, *pressing)
        answers += [
            Answer("And for its worst group?", *_leader(view, "worst_group", metric, attribute)),
            Answer(f"Which has the smallest gap by {attribute}?", *_leader(view, "mfd", metric, attribute)),
            Answer(f"Which have a gap by {pressing[1]}?", gap.claim, gap.detail, gap.tone),
            *plain.what_else(*_what_else(view, pressing, others)),
        ]
    screen = Summary(
        system=plural(len(view.entrants), "system"),
        verdict=_disagreement(view) or _headline(view, metric),
        answers=answers,
        next_step=_next_step(view, metric, attribute),
        chart=quality_against_gap(view, metric, attribute) if attribute else None,
    )
    return plain.with_terms(view, screen)


def findings(view: Standings) -> list[Finding]:
    by_attribute = [
        Finding(f"By {name}", [_gaps(view, metric, name) for metric in view.leads()])
        for name in view.attributes
    ]
    return [Finding("Overall", [_quality(view, metric) for metric in view.leads()]), *by_attribute]


def _missed(view: Standings) -> Iterator[Answer]:
    """A rank says which system is ahead, and not whether any is good enough to use."""
    counts = {name: each for name, each in view.finding_counts().items() if name in view.entrants}
    if not counts:
        return
    by_missed: dict[int, list[str]] = {}
    for name, each in counts.items():
        by_missed.setdefault(each["missed"], []).append(name)
    fewest, stated = min(by_missed), counts[view.entrants[0]]["stated"]
    share = plain.of_findings(fewest, stated)
    lead = f"At best, a system misses {share}." if len(by_missed) > 1 else f"Each system misses {share}."
    clauses = [
        f"{plain.quoted(names)} {'misses' if len(names) == 1 else 'each miss'} {missed:,}"
        for missed, names in by_missed.items()
    ]
    if len(clauses) > _MOST_COUNTS:
        clauses[_MOST_COUNTS - 1 :] = [f"the others miss up to {max(by_missed):,}"]
    text = f"Of the {stated:,} in the references, {'; '.join(clauses)}."
    if invented := counts[best := by_missed[fewest][0]]["invented"]:  # Stating everything would miss nothing.
        text += f" '{best}' also invents {invented:,}."
    yield Answer("How good are they?", lead, text, "bad" if fewest > stated / 2 else "neutral")


def _most_pressing(view: Standings) -> list[Test]:
    """For each attribute, the test to tell of: a gap before an open question, and that before "alike"."""

    def urgency(test: Test) -> int:
        return min(_VERDICTS.index(view.result(name, *test)["verdict"]) for name in view.entrants)

    tests = []
    for attribute in view.attributes:
        most = min(urgency((metric, attribute)) for metric in view.metrics)
        metrics = [metric for metric in view.metrics if urgency((metric, attribute)) == most]
        tests.append((plain.most_telling(view, metrics), attribute))
    return sorted(tests, key=urgency)


def _what_else(view: Standings, pressing: Test, others: list[Test]) -> Iterator[str]:
    for metric, attribute in others:
        claim = _gaps(view, metric, attribute).claim
        yield f"By {attribute}, {claim[0].lower()}{claim[1:]}"
    name = pressing[1]
    yield view.left_out_note(view.systems[view.entrants[0]]["attributes"][name], name)


def _headline(view: Standings, metric: str) -> Statement:
    """The best system overall can still fail a group."""
    statement = _quality(view, metric)
    if statement.label != "best":
        return statement
    [best] = view.could_lead("overall", metric)
    unequal = [
        attribute
        for attribute in view.attributes
        if any(view.result(best, each, attribute)["verdict"] == "gap" for each in view.metrics)
    ]
    if not unequal:
        return statement
    detail = paragraph(f"But it has a gap by {join(unequal)}.", statement.detail)
    return replace(statement, tone="caution", detail=detail)


def _quality(view: Standings, metric: str) -> Statement:
    leaders, label = view.could_lead("overall", metric), view.metrics[metric].label
    if view.constant in leaders:
        claim = f"No system is shown to beat one constant output on {label}."
        return Statement("no better", "bad", claim, "On this metric, their order says little of their worth.")
    if len(leaders) == 1 and len(view.in_order("overall", metric)) > 1:
        claim = f"'{leaders[0]}' scores best on {label}, beyond chance."
        return Statement("best", "good", claim, view.assumption([metric]))
    detail = f"{plain.quoted(leaders)} could each be." if len(leaders) > 1 else ""
    return verdict_statement("inconclusive", f"No system is shown to be the best on {label}.", detail)


def _disagreement(view: Standings) -> Statement | None:
    """Where each system is shown to be beaten on some metric, the first metric must not crown one."""
    leaders = {metric: view.could_lead("overall", metric) for metric in view.leads()}
    leaders = {metric: names for metric, names in leaders.items() if names}
    if any(all(name in names for names in leaders.values()) for name in view.systems):
        return None
    sides = "; ".join(f"'{names[0]}' on {view.metrics[metric].label}" for metric, names in leaders.items())
    return verdict_statement(
        "disagree", "The metrics disagree about which system is best.", f"In this sample, it is {sides}."
    )


def _leader(view: Standings, figure: Figure, metric: str, attribute: str | None = None) -> tuple[str, str]:
    ranks = {
        name: view.rank(name, figure, metric, attribute) for name in view.in_order(figure, metric, attribute)
    }
    if not (tied := [name for name, rank in ranks.items() if rank and rank["rank"] == 1]):
        return "None could be ranked.", f"That needs scores for groups of at least {view.smallest_group}."
    first = tied[0]
    subject, overall = f"'{first}'" if len(tied) > 1 else "It", number(view.systems[first]["overall"][metric])
    text = f"{subject} scores {overall} overall."
    if attribute and figure == "mfd":
        mfd = number(view.result(first, metric, attribute)["mfd"])
        text = f"{subject} has an MFD of {mfd}, and scores {overall} overall."
    elif attribute:
        worst = view.result(first, metric, attribute)["worst_group"]
        text = f"{subject} scores {number(view.worst_score(first, metric, attribute))} for '{worst}'."
    rivals = [name for name in view.could_lead(figure, metric, attribute) if name not in tied]
    is_beaten = figure == "mfd" and first not in view.could_lead("overall", metric)
    unranked = [name for name in view.entrants if ranks[name] is None]
    text = paragraph(
        text,
        f"{plain.quoted(rivals)} could be as good." if rivals else "",
        f"{plain.quoted(unranked)} could not be ranked." if unranked else "",
        "A small gap can mean that everyone is served badly." if is_beaten else "",
    )
    if len(tied) > 1:
        return f"{plain.quoted(tied)} tie.", text
    return f"'{first}', in this sample." if rivals else f"'{first}'.", text


def _gaps(view: Standings, metric: str, attribute: str) -> Statement:
    results = {name: view.result(name, metric, attribute) for name in view.entrants}
    gap, open_, alike = (
        [name for name, result in results.items() if result["verdict"] == verdict] for verdict in _VERDICTS
    )
    label = view.metrics[metric].label
    equal = f"The groups are served alike by {plain.quoted(alike)}." if alike and (gap or open_) else ""
    unknown = (
        f"The sample cannot tell for {plain.quoted(open_)}, which is no evidence of fairness."
        if open_
        else ""
    )
    details = paragraph(equal, unknown, *_blind_spots(view, metric, attribute))
    if gap:
        verb = "has" if len(gap) == 1 else "have"
        claim = f"{plain.quoted(gap)} {verb} a gap on {label}."
        if len(gap) == len(results) > 1:
            claim = f"Every system has a gap on {label}."
        worse = _worse_served({name: results[name] for name in gap}, view.metrics[metric].sign)
        return verdict_statement("gap", claim, worse, details, view.assumption([metric]))
    if open_:
        return verdict_statement("inconclusive", f"No system is shown to have a gap on {label}.", details)
    return verdict_statement("equivalent", f"Every system serves the groups alike on {label}.")


def _worse_served(results: Json, sign: int) -> str:
    systems: dict[str, list[str]] = {}
    for name, result in results.items():
        systems.setdefault(clearest(result, sign)["a"], []).append(name)
    if len(systems) == 1:
        return f"The group '{next(iter(systems))}' is served worse."
    return paragraph(
        *(f"'{group}' is served worse by {plain.quoted(own)}." for group, own in systems.items())
    )


def _blind_spots(view: Standings, metric: str, attribute: str) -> Iterator[str]:
    systems: dict[str, list[str]] = {}
    for name in view.entrants:
        for spot in view.result(name, metric, attribute)["blind_spots"]:
            systems.setdefault(blind_spot(spot), []).append(name)
    for clause, names in systems.items():
        yield f"Under {plain.quoted(names)}, {clause}."


def _next_step(view: Standings, metric: str, attribute: str | None) -> NextStep:
    leaders = view.could_lead("overall", metric)
    if _disagreement(view):
        return NextStep("Decide which metric matters for your use, and run it again with that one alone.")
    if view.constant in leaders:
        return NextStep(
            "Do not choose by this ranking. Rank on a metric that a constant output cannot match."
        )
    if attribute is None:
        return NextStep(
            "Run it again with groups, such as --by sex or --by age:65, to see whom each system fails."
        )
    best = [name for name in view.could_lead("worst_group", metric, attribute) if name in leaders]
    if not best:
        return NextStep(
            "No system leads both overall and for its worst served group. Decide which matters more."
        )
    record = view.provenance["inputs"][view.entrants.index(best[0])]
    text = (
        f"Audit '{best[0]}' on its own, to see whom it fails. No system is shown to beat it, overall or "
        "for its worst served group."
    )
    return commands.audit_alone(view, record, text, "audit")
