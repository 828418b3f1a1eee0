"""The subgroups that `--discover` proposed, and what the held-out patients say of them."""

from collections.abc import Iterable, Iterator

from genfair.auditing.views import cells
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Cell, Estimate, Finding, Section, Sheet, Statement
from genfair.report.wording import join, number, p_value, paragraph, plural, span

TITLE = "Subgroups that nobody named"
_DERIVED = {"length": "the words", "findings": "the chest findings"}
_WITHHELD = "Its figures are withheld, since subtraction could trace them to a few patients."


def confirmed(view: ResultView) -> list[Json]:
    """The clearest first."""
    return [each for each in view.data.get("discovered", ()) if each["verdict"] == "gap"]


def derived_terms(subgroups: Iterable[Json], explained: Iterable[Json] = ()) -> str:
    """What these rules mean by `length` or `findings`, unless the `explained` rules have the same term.

    A result does not record whether a column had that name.
    """

    def columns(rules: Iterable[Json]) -> set[str]:
        return {name for rule in rules for each in rule["conditions"] for name in each["column"].split("+")}

    used = columns(subgroups) - columns(explained)
    meanings = [f"'{name}' counts {what} in the reference" for name, what in _DERIVED.items() if name in used]
    return f"Here {join(meanings)}, unless your file has such a column." if meanings else ""


def finding(view: ResultView) -> Finding | None:
    return Finding(TITLE, list(_statements(view)), _search(view)) if view.data.get("discovery") else None


def section(view: ResultView) -> Section:
    if not view.data.get("discovery"):
        return Section(TITLE)
    intro = paragraph(
        _search(view),
        f"Scores and gaps are from the held-out {view.unit}s alone, so the search has not inflated them.",
        "A gap is the subgroup's score less that of all others. A rule describes, and shows no cause.",
        derived_terms(view.data["discovered"]),
    )
    return Section(TITLE, intro, list(_sheets(view)))


def _search(view: ResultView) -> str:
    search = view.data["discovery"]
    return (
        f"{plural(search['rules'], 'rule')} on {join(view.settings['discover'])} were searched among "
        f"{plural(search['searched_clusters'], view.unit)}, and the worst served were tested on the other "
        f"{search['held_out_clusters']:,}."
    )


def _statements(view: ResultView) -> Iterator[Statement]:
    by_rule: dict[str, list[Json]] = {}
    for each in confirmed(view):
        by_rule.setdefault(each["rule"], []).append(each)
    for rule, found in by_rule.items():
        metrics = [each["metric"] for each in found]
        claim = f"The subgroup '{rule}' is served worse on {view.names(metrics)}."
        yield cells.verdict_statement("gap", claim, *_details(view, found[0]), view.assumption(metrics))
    if by_rule:
        return
    if not view.data["discovered"]:
        fewest = plural(view.data["discovery"]["min_group"], view.unit)
        detail = f"A rule needs {fewest} with a score inside it and outside it, in each half of the sample."
        yield cells.verdict_statement("inconclusive", "No subgroup could be searched for.", detail)
        return
    detail = "That is no evidence of fairness. It can miss a small subgroup, or one that no rule names."
    yield cells.verdict_statement("inconclusive", "The search confirmed no badly served subgroup.", detail)


def _details(view: ResultView, found: Json) -> Iterator[str]:
    if found["ci"] is None:
        yield _WITHHELD
        return
    size = span(sorted(map(abs, found["ci"])))
    yield (
        f"It has {plural(found['clusters'], view.unit)}. Among those held out of the search, its "
        f"{view.title(found['metric'])} is {number(found['score'])}, against {number(found['others'])} for "
        f"all others: a gap of {number(abs(found['gap']))} ({view.interval} {size})."
    )
    if found["within_margin"]:
        yield f"The gap is real but small: it lies within {view.margin([found['metric']])}."
    mix = join(view.settings["adjust"])
    if found["adjusted_ci"]:
        is_worse = cells.direction({"ci": found["adjusted_ci"]}) == cells.direction(found)
        outcome = "it is still served worse" if is_worse else "it is not shown to be served worse"
        yield f"At an equal mix of {mix}, {outcome}."
    elif mix:
        yield f"It has too few cases with the same {mix} as the others to adjust for that."


def _sheets(view: ResultView) -> Iterator[Sheet]:
    header = ["Metric", "Rule", "Verdict", view.units, "Score", "Others", "Gap", "At equal case mix"]
    for ending, metrics in view.axes():
        scale = view.metrics[metrics[0]]
        sheet = Sheet(
            f"Proposed subgroups{ending}",
            header,
            labels=3,
            band=scale.margin,
            sides=cells.gain_sides(scale.sign),
            x_title="The subgroup's score less that of all others",
        )
        for metric in metrics:
            for each in (each for each in view.data["discovered"] if each["metric"] == metric):
                title, tone = view.title(metric), cells.TONES[each["verdict"]]
                line = Estimate(each["gap"], each["ci"], tone, label=each["rule"], heading=title)
                sheet.add_row(title, each["rule"], *_figures(each), estimate=line if each["ci"] else None)
        yield sheet


def _figures(found: Json) -> list[Cell]:
    if found["n"] is None:
        return [cells.verdict_cell(found["verdict"]), Cell("withheld"), *[Cell("")] * 4]
    adjusted = cells.estimate_cell(found["adjusted_gap"], found["adjusted_ci"], signed=True)
    return [
        cells.verdict_cell(found["verdict"], f"p (Holm) {p_value(found['p_holm'])}"),
        Cell(f"{found['clusters']:,}", f"{found['held_out_clusters']:,} held out"),
        Cell(number(found["score"])),
        Cell(number(found["others"])),
        cells.estimate_cell(found["gap"], found["ci"], signed=True),
        adjusted if found["adjusted_ci"] else Cell(""),
    ]
