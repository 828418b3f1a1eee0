"""An audit's tables of scores and gaps."""

from collections.abc import Iterator

from genfair.auditing.views.audit.verdicts import clearest, excludes_zero, oriented
from genfair.report.document import Cell, Estimate, Row, Sheet, Tone, verdict_cell
from genfair.report.wording import (
    Json,
    interval_name,
    is_built_in,
    join,
    lead_metrics,
    left_out_note,
    metric_name,
    number,
    p_value,
    plural,
    span,
    unit,
)

MOST_PAIRS = 7


def overall(data: Json) -> Sheet:
    constant = data["constant_output"]
    rows = [
        Row(
            [
                metric_name(metric),
                number(score),
                *([number(constant[metric]) if metric in constant else ""] if constant else []),
            ]
        )
        for metric, score in data["overall"].items()
    ]
    return Sheet("Overall", ["Metric", "Score", *(["Best constant output"] if constant else [])], rows)


def brief_gaps(data: Json, name: str) -> Sheet:
    adjusting = bool(data["settings"]["adjust"])
    rows = [
        Row(
            [
                metric_name(metric),
                verdict_cell(result["verdict"]),
                result["worst_group"] or "",
                number(result["mfd"]),
                span(result["mfd_ci"]),
                number(result["adjusted_mfd" if adjusting else "chance_mfd"]),
            ]
        )
        for metric, result in data["attributes"][name]["metrics"].items()
    ]
    header = ["Metric", "Verdict", "Worst", "MFD", interval_name(data), "Adjusted" if adjusting else "Chance"]
    return Sheet(f"Gaps by {name}", header, rows, labels=3)


def gaps(data: Json, name: str) -> Sheet:
    results = data["attributes"][name]["metrics"]
    extras = {"adjusted": "At equal case mix", "unshared": "Unshared examples"}
    extras = {key: title for key, title in extras.items() if any(each[key] for each in results.values())}
    rows = [
        Row(
            [
                metric_name(metric),
                verdict_cell(result["verdict"], "within margin" if result["within_margin"] else ""),
                result["worst_group"] or "",
                _mfd(result),
                *(_mfd(result[key]) for key in extras),
                number(result["chance_mfd"]),
                p_value(result["p_holm"]),
                *(number(result[key]) for key in ("wasserstein", "random_pairing")),
            ]
        )
        for metric, result in results.items()
    ]
    header = ["Metric", "Verdict", "Worst group", "MFD", *extras.values(), "Chance MFD", "p (Holm)"]
    note = f"With each MFD, its {interval_name(data)}."
    if overlap := data["attributes"][name]["overlap"]:
        note += f" Examples in several groups ({overlap:,}) shrink the gaps."
    return Sheet(f"Mean gap by {name}", [*header, "Wasserstein", "Random pairing"], rows, note, labels=3)


def forests(data: Json, name: str) -> Iterator[Sheet]:
    """The built-in metrics share one axis. A column of scores has its own, as its scale may differ."""
    results = data["attributes"][name]["metrics"]
    built_in = [metric for metric in results if is_built_in(metric)]
    for metrics in (built_in, *([metric] for metric in results if metric not in built_in)):
        rows = [row for metric in metrics for row in _forest_rows(data, metric, results[metric])]
        if not rows:
            continue
        note = ""
        if any(len(results[metric]["pairs"]) > 3 for metric in metrics):
            note = f"Up to {MOST_PAIRS} groups against the best served. audit.json has every pair."
        yield Sheet(
            f"Gaps by {name}" + ("" if metrics is built_in else f": {metrics[0]}"),
            ["Metric", "Groups", "Gap", interval_name(data)],
            rows,
            note,
            labels=2,
            margin=data["settings"]["margin"],
            sides=("first is worse", "first is better"),
        )


def _forest_rows(data: Json, metric: str, result: Json) -> Iterator[Row]:
    # The other metrics' adjusted MFD is in the table of tests.
    plotted = result["adjusted"] and metric in lead_metrics(data["overall"])
    twins = result["adjusted"]["pairs"] if plotted else []
    adjusted = {frozenset((pair["a"], pair["b"])): pair for pair in twins}
    best = result["best_group"] if len(result["pairs"]) > 3 else None
    heading: Cell | str = Cell(metric_name(metric), f"best: {best}" if best else "")
    for pair in _against_best(result) if best else result["pairs"]:
        tone: Tone = "good" if max(map(abs, pair["ci"])) < data["settings"]["margin"] else "neutral"
        if result["verdict"] == "gap" and excludes_zero(pair["ci"]):
            tone = "bad"
        yield _gap_row(heading, f"{pair['a']} vs {'best' if pair['b'] == best else pair['b']}", pair, tone)
        if twin := adjusted.get(frozenset((pair["a"], pair["b"]))):
            yield _gap_row("", "at equal case mix", oriented(twin, pair["a"]), "neutral", adjusted=True)
        heading = ""


def _against_best(result: Json) -> list[Json]:
    """Of many pairs, the widest gaps to the best served group, and the gap that the verdict quotes."""
    best = result["best_group"]
    pairs = [
        oriented(pair, pair["a" if pair["b"] == best else "b"])
        for pair in result["pairs"]
        if best in (pair["a"], pair["b"])
    ]
    shown = sorted(pairs, key=lambda pair: pair["gap"])[:MOST_PAIRS]
    quoted = oriented(clearest(result), clearest(result)["b"])
    return [*shown, quoted] if result["verdict"] == "gap" and quoted not in shown else shown


def _gap_row(metric: Cell | str, label: str, pair: Json, tone: Tone, *, adjusted: bool = False) -> Row:
    cells = [metric, label, number(pair["gap"], signed=True), span(pair["ci"], signed=True)]
    return Row(cells, Estimate(pair["gap"], pair["ci"], tone, adjusted))


def scores(data: Json, name: str, *, brief: bool = False) -> Sheet:
    attribute = data["attributes"][name]
    metrics = lead_metrics(data["overall"]) if brief else list(data["overall"])
    rows = []
    for label, group in attribute["groups"].items():
        size = plural(group["clusters"], unit(data)) if data["settings"]["cluster"] else ""
        cells = [Cell(f"{label}{' *' * group['too_small']}"), Cell(f"{group['n']:,}", size)]
        for metric in metrics:
            result, interval = attribute["metrics"][metric], group["score_cis"][metric]
            is_worst = result["verdict"] == "gap" and result["worst_group"] == label
            cells.append(
                Cell(
                    number(group["scores"][metric]),
                    span(interval) if interval else "",
                    "bad" if is_worst else None,
                )
            )
        rows.append(Row(cells))
    notes = ["* Too small to compare." * any(group["too_small"] for group in attribute["groups"].values())]
    if not brief:
        notes = [f"With each score, its {interval_name(data)}.", left_out_note(data, attribute), *notes]
    notes += [
        f"Read as {label}: {join(map(repr, spellings))}." for label, spellings in attribute["merged"].items()
    ]
    header = ["Group", "Examples", *map(metric_name, metrics)]
    return Sheet(f"Scores by {name}", header, rows, " ".join(filter(None, notes)))


def grids(data: Json, name: str) -> Iterator[Sheet]:
    """An intersection, with its last column across the top."""
    groups = {tuple(group["parts"]): group for group in data["attributes"][name]["groups"].values()}
    if not groups or len(next(iter(groups))) < 2:
        return
    downs = list(dict.fromkeys(parts[:-1] for parts in groups))
    acrosses = _merged_order([[parts[-1] for parts in groups if parts[:-1] == down] for down in downs])
    for metric in lead_metrics(data["overall"]):
        known = [group["scores"][metric] for group in groups.values() if not group["too_small"]]
        known = [score for score in known if score is not None]
        rows = [
            Row(
                [
                    ", ".join(down),
                    *(_grid_cell(groups.get((*down, across)), metric, known) for across in acrosses),
                ]
            )
            for down in downs
        ]
        yield from Sheet(f"{metric_name(metric)} by {name}", ["", *acrosses], rows).split(8)


def _merged_order(orders: list[list[str]]) -> list[str]:
    """One order of all labels that follows each row's own, though a row may lack some."""
    merged: list[str] = []
    for order in orders:
        for position, label in enumerate(order):
            if label not in merged:
                later = [merged.index(each) for each in order[position + 1 :] if each in merged]
                merged.insert(min(later, default=len(merged)), label)
    return merged


def _grid_cell(group: Json | None, metric: str, known: list[float]) -> Cell:
    if group is None:
        return Cell("", shade=0.0)
    score, size = group["scores"][metric], f"n = {group['n']:,}"
    if group["too_small"] or score is None:
        return Cell(number(score), f"{size}, too few", shade=0.0)
    # Shaded by the share of the best score that is lost, so that a trifling difference stays pale.
    lost = (max(known) - score) / (max(map(abs, known)) or 1)
    return Cell(number(score), size, shade=min(2 * lost, 1.0))


def _mfd(result: Json | None) -> Cell:
    if result is None or result["mfd"] is None:
        return Cell(number(None))
    return Cell(number(result["mfd"]), span(result["mfd_ci"]))
