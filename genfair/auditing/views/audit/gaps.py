"""An audit's tables of scores and gaps."""

from collections.abc import Iterator
from dataclasses import replace

from genfair.auditing.views.audit.verdicts import clearest, oriented
from genfair.auditing.views.cells import (
    EQUAL_MIX,
    direction,
    estimate_cell,
    gain_sides,
    gap_verdict_cell,
    mfd_cell,
)
from genfair.auditing.views.plain import about
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Cell, Estimate, IntervalChart, Sheet, Tone
from genfair.report.wording import join, number, p_value, paragraph, plural, span

MOST_PAIRS = 7
_LONGEST_NAME = 20  # That fits under an axis.


def overall(view: ResultView) -> Sheet:
    sheet = Sheet("Overall", ["Metric", "Score", "Best constant output"])
    constant = view.data["constant_output"]
    for metric, score in view.data["overall"].items():
        sheet.add_row(
            view.title(metric), number(score), number(constant[metric]) if metric in constant else ""
        )
    return sheet


def brief_gaps(view: ResultView, name: str) -> Sheet:
    beside = "Adjusted" if view.settings["adjust"] else "Chance"
    sheet = Sheet(f"Gaps by {name}", ["Metric", "Verdict", "Worst", "MFD", view.interval, beside], labels=3)
    for metric, result in view.data["attributes"][name]["metrics"].items():
        labels = view.metrics[metric].label, gap_verdict_cell(result), result["worst_group"] or ""
        other_mfd = result["adjusted_mfd" if view.settings["adjust"] else "chance_mfd"]
        sheet.add_row(*labels, number(result["mfd"]), span(result["mfd_ci"]), number(other_mfd))
    return sheet


def gaps(view: ResultView, name: str) -> Sheet:
    attribute = view.data["attributes"][name]
    results = attribute["metrics"]
    extras = {"adjusted": "At equal case mix", "unshared": "Unshared examples"}
    extras = {key: title for key, title in extras.items() if any(each[key] for each in results.values())}
    header = ["Metric", "Verdict", "Worst group", "MFD", *extras.values(), "Chance MFD", "p (Holm)"]
    note = f"Each MFD has its {view.interval}."
    if attribute["overlap"]:
        note += f" Examples in several groups ({attribute['overlap']:,}) shrink the gaps."
    sheet = Sheet(f"Mean gap by {name}", [*header, "Wasserstein", "Random pairing"], note, labels=3)
    for metric, result in results.items():
        labels = view.metrics[metric].label, gap_verdict_cell(result), result["worst_group"] or ""
        mfds = [mfd_cell(each) for each in (result, *(result[key] for key in extras))]
        distances = number(result["wasserstein"]), number(result["random_pairing"])
        sheet.add_row(*labels, *mfds, number(result["chance_mfd"]), p_value(result["p_holm"]), *distances)
    return sheet


def forests(view: ResultView, name: str) -> Iterator[Sheet]:
    for ending, metrics in view.axes():
        yield forest(view, name, metrics, ending)


def forest(view: ResultView, name: str, metrics: list[str], ending: str) -> Sheet:
    """The gaps between pairs of groups, on metrics that share a scale."""
    results, scale, note = view.data["attributes"][name]["metrics"], view.metrics[metrics[0]], ""
    if any(len(results[metric]["pairs"]) > 3 for metric in metrics):
        note = f"Up to {MOST_PAIRS} groups are set against the best served. audit.json has every pair."
    firsts = {pair["a"] for metric in metrics for pair in results[metric]["pairs"]}
    is_named = len(firsts) == 1 and len(min(firsts)) <= _LONGEST_NAME
    whose = f"'{min(firsts)}'" if is_named else "the group named first"
    sheet = Sheet(
        f"Gaps by {name}{ending}",
        ["Metric", "Groups", "Gap", view.interval],
        note,
        labels=2,
        band=scale.margin,
        sides=gain_sides(scale.sign),
        x_title=f"Gap for {whose}, with its {view.interval}",
    )
    for metric in metrics:
        _add_pairs(sheet, view, metric, results[metric])
    return sheet


def score_chart(view: ResultView, name: str, metric: str, behind: str | None) -> IntervalChart:
    """Each group's score. Of many groups: the worst served, the best served, and any that is pointed out."""
    attribute, sign = view.data["attributes"][name], view.metrics[metric].sign
    result, groups = attribute["metrics"][metric], attribute["groups"]
    spots = {spot["group"]: spot for spot in result.get("blind_spots", ()) if spot["kind"] == "worse"}
    scores = {label: score for label, each in groups.items() if (score := each["scores"][metric]) is not None}
    compared = sorted(scores.keys() - result["left_out"], key=lambda label: (sign * scores[label], label))
    shown = (
        {*compared[: MOST_PAIRS - 1], *compared[-1:], *spots, behind}
        if len(scores) > MOST_PAIRS
        else set(scores)
    )
    adjusted = result["adjusted"]["scores"] if result["adjusted_mfd"] is not None and len(shown) <= 3 else {}
    estimates = []
    for label in (label for label in scores if label in shown):
        tone: Tone = "bad" if label == behind else "caution" if label in spots else "neutral"
        size = f"{groups[label]['clusters']:,}{', too few' if label in result['left_out'] else ''}"
        interval = groups[label]["score_cis"][metric]
        estimates.append(Estimate(scores[label], interval, tone, label=f"{label} ({size})"))
        if label in adjusted:
            estimates.append(Estimate(adjusted[label], None, "neutral", secondary=True, label=EQUAL_MIX))
    if unknown := spots.get(None):
        estimates.append(Estimate(unknown["score"], unknown["ci"], "caution", label="unknown"))
    hidden = len(scores.keys() - shown)
    return IntervalChart(
        f"{view.title(metric)} by {name}",
        f"Score, with its {view.interval}",
        [replace(each, text=number(each.value)) for each in estimates],
        reference=view.data["overall"][metric],
        note=paragraph(
            f"Brackets give the number of {view.unit}s. The line is everyone's score.",
            f"Not drawn: {plural(hidden, 'other group')}." if hidden else "",
        ),
    )


def _add_pairs(sheet: Sheet, view: ResultView, metric: str, result: Json) -> None:
    best = result["best_group"] if len(result["pairs"]) > 3 else None
    heading = Cell(view.title(metric), f"best: {best}" if best else "")
    # The other metrics' adjusted MFD is in the table of tests.
    adjusted = result["adjusted"]["pairs"] if result["adjusted"] and metric in view.leads() else []

    def add(label: str, pair: Json, tone: Tone, *, secondary: bool = False) -> None:
        figures = number(pair["gap"], signed=True), span(pair["ci"], signed=True)
        sheet.add_row(heading, label, *figures, estimate=Estimate(pair["gap"], pair["ci"], tone, secondary))

    for pair in _against_best(result, view.metrics[metric].sign) if best else result["pairs"]:
        tone: Tone = "good" if max(map(abs, pair["ci"])) < view.metrics[metric].margin else "neutral"
        if result["verdict"] == "gap" and direction(pair):
            tone = "bad"
        add(f"{pair['a']} vs {'best' if pair['b'] == best else pair['b']}", pair, tone)
        for other in adjusted:
            if {other["a"], other["b"]} == {pair["a"], pair["b"]}:
                add(EQUAL_MIX, oriented(other, pair["a"]), "neutral", secondary=True)


def _against_best(result: Json, sign: int) -> list[Json]:
    """Of many pairs, the widest gaps to the best served group, and the gap that the verdict quotes."""
    best = result["best_group"]
    pairs = [
        oriented(pair, pair["a" if pair["b"] == best else "b"])
        for pair in result["pairs"]
        if best in (pair["a"], pair["b"])
    ]
    shown, quoted = sorted(pairs, key=lambda pair: sign * pair["gap"])[:MOST_PAIRS], clearest(result, sign)
    return [*shown, quoted] if result["verdict"] == "gap" and quoted not in shown else shown


def scores(view: ResultView, name: str, *, brief: bool = False) -> Sheet:
    attribute = view.data["attributes"][name]
    metrics, groups = list(view.metrics), attribute["groups"]
    if brief:
        # CheXpert F1 leads its family, but it also rewards normal studies, and so can hide missed findings.
        metrics = list(dict.fromkeys([*view.leads(), *view.metrics.keys() & {"chexpert_findings_f1"}]))
    notes = [] if brief else [f"Each score has its {view.interval}.", view.left_out_note(attribute)]
    if any(group["too_small"] for group in groups.values()):
        notes.append("* Too small to compare.")
    for metric in metrics:
        counts = {
            label: (group.get("scored") or {}).get(metric, group["n"]) for label, group in groups.items()
        }
        if fewer := [
            f"{count:,} in {label}" for label, count in counts.items() if count < groups[label]["n"]
        ]:
            notes.append(f"Fewer examples have a score on {view.metrics[metric].label}: {join(fewer)}.")
    for label, spellings in attribute["merged"].items():
        notes.append(f"Read as {label}: {join(map(repr, spellings))}.")
    header = ["Group", "Examples", *map(view.title, metrics)]
    sheet = Sheet(f"Scores by {name}", header, paragraph(*notes), max_figures=7)
    for label, group in groups.items():
        cells = [
            Cell(f"{group['n']:,}", plural(group["clusters"], view.unit) if view.settings["cluster"] else "")
        ]
        for metric in metrics:
            result = attribute["metrics"][metric]
            tone: Tone | None = (
                "bad" if result["verdict"] == "gap" and result["worst_group"] == label else None
            )
            cells.append(estimate_cell(group["scores"][metric], group["score_cis"][metric], tone))
        sheet.add_row(f"{label} *" if group["too_small"] else label, *cells)
    return sheet


def patients_needed(view: ResultView, name: str) -> Sheet:
    """For the metrics that are left open. The first release did not count them by group."""
    attribute, units = view.data["attributes"][name], view.units
    metrics = [
        metric for metric, result in attribute["metrics"].items() if result["verdict"] == "inconclusive"
    ]
    header = ["Group", f"{units} now", *(view.metrics[metric].label for metric in metrics)]
    note = "About how many each group needs, to settle its gaps to within the metric's margin."
    sheet = Sheet(f"{units} needed by {name}", header, note, max_figures=7)
    for label, group in attribute["groups"].items():
        if any(needed := [group.get("patients_needed", {}).get(metric) for metric in metrics]):
            sheet.add_row(
                label, f"{group['clusters']:,}", *(f"{about(each):,}" if each else "" for each in needed)
            )
    return sheet


def grids(view: ResultView, name: str) -> Iterator[Sheet]:
    """An intersection, with its last column across the top."""
    groups = {tuple(group["parts"]): group for group in view.data["attributes"][name]["groups"].values()}
    if len(next(iter(groups))) < 2:
        return
    rows = list(dict.fromkeys(parts[:-1] for parts in groups))
    columns = _merged_order([[parts[-1] for parts in groups if parts[:-1] == row] for row in rows])
    for metric in view.leads():
        compared = [group["scores"][metric] for group in groups.values() if not group["too_small"]]
        known, sign = [score for score in compared if score is not None], view.metrics[metric].sign
        sheet = Sheet(f"{view.title(metric)} by {name}", ["", *columns], max_figures=8)
        for row in rows:
            cells = [_grid_cell(groups.get((*row, column)), metric, known, sign) for column in columns]
            sheet.add_row(", ".join(row), *cells)
        yield sheet


def _merged_order(orders: list[list[str]]) -> list[str]:
    """One order of all labels that follows each row's own, though a row may lack some."""
    merged: list[str] = []
    for order in orders:
        for position, label in enumerate(order):
            if label not in merged:
                later = [merged.index(each) for each in order[position + 1 :] if each in merged]
                merged.insert(min(later, default=len(merged)), label)
    return merged


def _grid_cell(group: Json | None, metric: str, known: list[float], sign: int) -> Cell:
    if group is None:
        return Cell("", shade=0.0)
    score, size = group["scores"][metric], f"n = {group['n']:,}"
    if group["too_small"] or score is None:
        return Cell(number(score), f"{size}, too few", shade=0.0)
    # Shaded by the shortfall as a share of the largest score, so that a trifling difference stays pale.
    shortfall = max(sign * (other - score) for other in known) / (max(map(abs, known)) or 1)
    return Cell(number(score), size, shade=min(2 * shortfall, 1.0))
