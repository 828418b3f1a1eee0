"""A comparison's first screen. A study's is made of the same parts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from genfair.auditing.views import cells, plain
from genfair.auditing.views.audit.verdicts import NO_GROUPS, blind_spot
from genfair.auditing.views.compare.verdicts import has_unanswered, movement, seed_caveat, verdict_of
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Answer, Estimate, IntervalChart, Statement, Tone
from genfair.report.wording import join, number, paragraph, plural, sentence

# The most pressing first. So good news heads a page only if there is no bad news.
_CLAUSES = {
    "less_fair": "the gap widened",
    "levelled_down": "the gap narrowed but a group got worse",
    "fairer": "the gap narrowed and the worst served gained",
    "narrowed": "the gap narrowed",
    "inconclusive": "no change in the gap is shown",
    "untested": "nothing could be tested",
}
_MOVES = {-1: "the gap narrowed", 0: "no change is shown", 1: "the gap widened"}
_MOST_NAMED, _MOST_DRAWN = 3, 8


@dataclass(frozen=True)
class Change:
    """The test that the first screen is about."""

    view: ResultView
    name: str
    metric: str

    @classmethod
    def most_pressing(cls, view: ResultView) -> Self | None:
        for verdict in _CLAUSES:
            for name in view.data["attributes"]:
                if metrics := _by_verdict(view, name).get(verdict):
                    return cls(view, name, plain.most_telling(view, metrics))
        return None

    @property
    def result(self) -> Json:
        found: Json = self.view.data["attributes"][self.name]["metrics"][self.metric]
        return found

    @property
    def verdict(self) -> str:
        return verdict_of(self.result)

    @property
    def has_unanswered(self) -> bool:
        return has_unanswered(self.result)

    @property
    def other_move_at_equal_mix(self) -> str:
        """Between two samples, what the gap did at one case mix, if the raw gap did something else."""
        adjusted = self.result["adjusted_mfd"]
        if not (self.view.settings.get("unpaired") and adjusted and adjusted["ci"]):
            return ""
        moved = cells.direction(adjusted)
        is_news = moved or self.verdict != "inconclusive"
        return _MOVES[moved] if is_news and moved != cells.direction(self.result["mfd"]) else ""

    @property
    def lifts_worst(self) -> bool:
        """Whether the worst served group is shown to gain, and no group to lose, whatever the gap did."""
        worst = self.result["worst_group"]["name"]
        return worst in self.groups(1) and not self.groups(-1) and not self.has_unanswered

    def gain(self, change: Json) -> int:
        """1 if its interval shows a change for the better, -1 if for the worse, and otherwise 0."""
        return self.view.metrics[self.metric].sign * cells.direction(change)

    def groups(self, gain: int) -> list[str]:
        return [
            label for label, each in self.result["groups"].items() if each["ci"] and self.gain(each) == gain
        ]

    def worst_now(self) -> str:
        groups, sign = self.result["groups"], self.view.metrics[self.metric].sign
        return min(self.by_interest(), key=lambda label: sign * groups[label]["treated"])

    def by_interest(self) -> list[str]:
        """Those who lost, then the worst served, then those who gained, and then the others."""
        worst = [self.result["worst_group"]["name"]]
        return list(filter(None, dict.fromkeys([*self.groups(-1), *worst, *self.groups(1), *self.groups(0)])))


def headline(change: Change) -> Statement:
    by, worst, lost = f"By {change.name}", change.result["worst_group"], change.groups(-1)
    is_unanimous = len(_by_verdict(change.view, change.name)) == 1
    gap = "the gap" if is_unanimous else f"the gap in {change.view.metrics[change.metric].label}"
    claims = {
        "fairer": f"{by}, {gap} narrowed, and the worst served group, '{worst['name']}', gained.",
        "levelled_down": f"{by}, {gap} narrowed, but quality fell for {plain.quoted(lost)}.",
        "narrowed": f"{by}, {gap} narrowed, but it is not shown that the worst served gained at no cost.",
        "less_fair": f"{by}, {gap} widened.",
        "inconclusive": f"{by}, no change in {gap} is shown.",
        "untested": f"{by}, nothing could be tested.",
    }
    if change.lifts_worst:
        gained = (
            f"the worst served group, '{worst['name']}', gained in {change.view.metrics[change.metric].label}"
        )
        claims["inconclusive"] = f"{by}, {gained}, but no change in the gap is shown."
    details = []
    if at_equal_mix := change.other_move_at_equal_mix:
        details.append(f"At an equal case mix, however, {at_equal_mix}.")
    if change.verdict == "levelled_down":
        outcome = {-1: "lost too", 0: "is not shown to gain", 1: "gained"}[change.gain(worst)]
        details.append(f"The worst served group, '{worst['name']}', {outcome}.")
    elif lost:
        details.append(f"Quality fell for {plain.quoted(lost)}.")
    if change.has_unanswered:
        details.append("Some examples got no answer, which rules out a verdict of fairer.")
    elif change.verdict == "inconclusive":
        details.append("That does not show that the gap stayed the same.")
    if moves := [
        f"{change.view.names(own)} got {word}" for word, own in _overall(change.view, change.metric).items()
    ]:
        details.append(f"Overall, {', but '.join(moves)}.")
    verdict = change.verdict.replace("untested", "inconclusive")
    statement = cells.verdict_statement(verdict, claims[change.verdict], *details, seed_caveat(change.view))
    return replace(statement, tone="caution") if at_equal_mix and statement.tone != "bad" else statement


def sides(before: str, after: str) -> str:
    return f"Before is {before}, and after is {after}."


def without_groups(view: ResultView) -> tuple[Statement, list[Answer]]:
    verdict = replace(NO_GROUPS.statements[0], detail=seed_caveat(view))
    return verdict, [_quality(view, plain.most_telling(view))]


def answers(change: Change) -> list[Answer]:
    found = [_quality(change.view, change.metric)]
    if change.verdict != "untested":
        found += [_who(change), _how_sure(change), _case_mix(change)]
    return found


def other_tests(change: Change) -> Iterator[str]:
    view, attributes = change.view, defaultdict(list)
    for name in view.data["attributes"]:
        by_verdict = _by_verdict(view, name)
        if name == change.name:
            del by_verdict[change.verdict]
        shown = [verdict for verdict in by_verdict if verdict not in ("inconclusive", "untested")]
        if not shown and name != change.name:  # Every other attribute gets at least a word.
            shown = list(by_verdict)[:1]
        for verdict in shown:
            attributes[f"{_CLAUSES[verdict]}{plain.on_metrics(view, by_verdict[verdict])}"].append(name)
    for clause, names in attributes.items():
        yield f"By {join(names)}, {clause}."


def caveats(change: Change) -> Iterator[str]:
    for spot in change.result.get("blind_spots", ()):
        if spot["kind"] != "unanswered":
            yield sentence(blind_spot(spot))
    yield change.view.left_out_note(change.view.data["attributes"][change.name], change.name)
    if change.groups(1) or change.groups(-1):
        yield change.view.assumption([change.metric])


def chart(change: Change) -> IntervalChart:
    view, metric, shown = change.view, change.view.metrics[change.metric], change.by_interest()[:_MOST_DRAWN]
    lines = [(label, each) for label, each in change.result["groups"].items() if label in shown]
    estimates = [
        Estimate(
            each["change"],
            each["ci"],
            cells.GAIN_TONES[change.gain(each)],
            label=label,
            text=f"{number(each['baseline'])} → {number(each['treated'])}",
        )
        for label, each in [*lines, ("Everyone", view.data["overall"][change.metric])]
        if each["ci"]
    ]
    hidden = len(change.result["groups"]) - len(lines)
    return IntervalChart(
        f"What each group gained or lost: {metric.label} by {change.name}",
        f"Change, with its {view.interval}",
        estimates,
        band=metric.margin,
        sides=cells.gain_sides(metric.sign),
        note=paragraph(
            f"The band is {view.margin([change.metric])}, within which a change is taken not to matter.",
            f"Not drawn: {plural(hidden, 'other group')}." if hidden else "",
        ),
    )


def _by_verdict(view: ResultView, name: str) -> dict[str, list[str]]:
    results = view.data["attributes"][name]["metrics"]
    metrics = {
        verdict: [each for each in results if verdict_of(results[each]) == verdict] for verdict in _CLAUSES
    }
    return {verdict: own for verdict, own in metrics.items() if own}


def _overall(view: ResultView, metric: str) -> dict[str, list[str]]:
    """Of this metric and the leading ones, those that got "better" overall and those that got "worse"."""
    gains = {
        name: view.metrics[name].sign * cells.direction(view.data["overall"][name])
        for name in (metric, *view.leads())
    }
    moved = {
        word: [name for name in gains if gains[name] == gain] for word, gain in (("better", 1), ("worse", -1))
    }
    return {word: names for word, names in moved.items() if names}


def _quality(view: ResultView, metric: str) -> Answer:
    overall = view.data["overall"]
    moved = _overall(view, metric)
    constant, is_beaten = plain.constant_output(
        view, {name: each["treated"] for name, each in overall.items()}
    )
    lead = f"{next(iter(moved)).capitalize()} than before." if moved else "No change is shown overall."
    if len(moved) > 1:
        lead = "Better in some ways, and worse in others."
    sentences = [f"Overall, {plain.gloss(view, metric)} went {movement(view, overall[metric])}."]
    tone: Tone = "bad" if is_beaten or "worse" in moved else "good" if moved else "neutral"
    if (counts := view.data.get("missed_findings")) and counts["stated"] and plain.has_findings(view):
        before, after = (fmean(counts[side]) for side in ("baseline", "treated"))
        lead = f"It now misses {plain.of_findings(after, counts['stated'])}."
        earlier = f"{before:,.0f}"
        if "baseline_stated" in counts:
            earlier += f" of {counts['baseline_stated']:,}"
        exactly = f"That is {after:,.0f} of {counts['stated']:,}, against {earlier} before."
        sentences.insert(0, exactly if counts["stated"] >= plain.FEW else f"It missed {earlier} before.")
        tone = "bad" if is_beaten or after > counts["stated"] / 2 else "neutral"
    elif (
        plain.has_findings(view)
        and (recall := overall.get("chexpert_recall"))
        and recall["treated"] is not None
    ):
        missed = plain.in_ten(1 - recall["treated"])
        sentences.append(f"It misses {missed} observations, and may miss far more of the abnormal ones.")
    for name in (name for name in moved.get("worse", ()) if name != metric):
        size = number(overall[name]["change"], signed=True)
        sentences.append(f"{plain.gloss(view, name, with_range=False)} changed by {size}.")
    return Answer(plain.HOW_GOOD, lead, paragraph(*sentences, constant if is_beaten else ""), tone)


def _who(change: Change) -> Answer:
    groups, gained, lost = change.result["groups"], change.groups(1), change.groups(-1)
    # A gain on one metric must not hide who paid for it on another.
    others = [replace(change, metric=name) for name in change.view.leads() if name != change.metric]
    losses = [
        f"On {change.view.metrics[each.metric].label}, {plain.quoted(paid)} lost."
        for each in others
        if (paid := [label for label in each.groups(-1) if label not in lost])
    ]
    gains_elsewhere = any(each.groups(1) for each in others)
    where = f" on {change.view.metrics[change.metric].label}" if gains_elsewhere else ""
    lead = paragraph(
        f"{plain.quoted(gained)} gained." if gained else f"No gain is shown{where}.",
        f"{plain.quoted(lost)} lost." if lost else "",
        *losses,
        "" if lost or losses else "No loss is shown.",
    )
    moves = [
        f"'{label}' went from {number(groups[label]['baseline'])} to {number(groups[label]['treated'])}"
        for label in change.by_interest()[:_MOST_NAMED]
    ]
    before, after = change.result["worst_group"]["name"], change.worst_now()
    now = "still does" if after == before else f"'{after}' does now"
    worst = f"'{before}' scored worst before, and {now}."
    text = f"On {change.view.title(change.metric)}, {join(moves)}. {worst}"
    return Answer(
        "Who gained, and who lost?", lead, text, "bad" if lost else "caution" if losses else "neutral"
    )


def _how_sure(change: Change) -> Answer:
    view, result = change.view, change.result
    sentences = [f"The mean gap (MFD) went {movement(view, result['mfd'])}."]
    if change.verdict == "inconclusive":
        lead = "Not sure whether the gap changed."
        if cells.direction(result["mfd"]) and not change.has_unanswered:
            sentences.append("That does not pass the correction for many tests.")
    elif "primary" in view.data:
        lead = f"Beyond chance ({plain.corrected_p(result, 1)}, in the test named beforehand)."
    else:
        lead = f"Beyond chance ({plain.corrected_p(result, view.tests_made)})."
        sentences.append(plain.agreement(view, _by_verdict(view, change.name)[change.verdict]))
    if min(view.data["seeds"].values()) > 1:
        sentences.append("The interval allows for luck between seeds.")
    if loss := _largest_loss(change):  # The answer above has told of it, so the question is about it too.
        is_open = change.verdict == "inconclusive"
        on_gap = "No change in the gap is shown." if is_open else f"The change in the gap is {lead.lower()}"
        lead, sentences = loss, [on_gap, *sentences]
    return Answer(plain.HOW_SURE, lead, paragraph(*sentences))


def _largest_loss(change: Change) -> str:
    if not (lost := change.groups(-1)):
        return ""
    groups = change.result["groups"]
    label = max(lost, key=lambda each: abs(groups[each]["change"]))
    least, most = (number(end) for end in sorted(map(abs, groups[label]["ci"])))
    verb = "lost most:" if len(lost) > 1 else "lost"
    return f"'{label}' {verb} between {least} and {most} ({change.view.interval})."


def _case_mix(change: Change) -> Answer:
    view, adjusted = change.view, change.result["adjusted_mfd"]
    if not (mix := join(view.settings["adjust"])):
        if view.settings.get("unpaired"):
            return Answer(
                plain.CASE_MIX, "Not checked.", "The two sides may have different cases.", "caution"
            )
        return plain.MIX_NOT_CHECKED
    if not (adjusted and adjusted["ci"]):
        return Answer(plain.CASE_MIX, "Not known.", f"The groups have too few cases with the same {mix}.")
    moved = cells.direction(adjusted)
    text = f"Among cases alike in {mix}, the gap went {movement(view, adjusted)}."
    return Answer(plain.CASE_MIX, f"At an equal mix, {_MOVES[moved]}.", text, cells.GAIN_TONES[-moved])
