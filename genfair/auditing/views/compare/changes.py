"""A comparison's tables."""

from collections.abc import Iterator

from genfair.auditing.views.compare.verdicts import direction
from genfair.report.document import TONES, Cell, Estimate, Row, Sheet, Tone, verdict_cell
from genfair.report.wording import (
    Json,
    interval_name,
    is_built_in,
    lead_metrics,
    left_out_note,
    metric_name,
    number,
    p_value,
    span,
)

_SCORE_TONES: dict[int, Tone] = {-1: "bad", 0: "neutral", 1: "good"}
_SCORE_SIDES = ("score fell", "score rose")


def overall(data: Json) -> Sheet:
    constant = data["constant_output"]
    rows = []
    for metric, change in data["overall"].items():
        last = [number(constant[metric]) if metric in constant else ""] if constant else []
        rows.append(Row([metric_name(metric), *_cells(change), *last]))
    header = ["Metric", *_header(data), *(["Constant"] if constant else [])]
    note = "Constant: the best score of one fixed output for every patient." if constant else ""
    return Sheet("Overall score", header, rows, note)


def brief_gaps(data: Json, name: str) -> Sheet:
    rows = [
        Row([metric_name(metric), verdict_cell(result["verdict"]), *_cells(result["mfd"])])
        for metric, result in data["attributes"][name]["metrics"].items()
    ]
    return Sheet(f"Mean gap (MFD) by {name}", ["Metric", "Verdict", *_header(data)], rows, labels=2)


def brief_worst(data: Json, name: str) -> Sheet:
    rows = [
        Row([metric_name(metric), result["worst_group"]["name"] or "", *_cells(result["worst_group"])])
        for metric, result in data["attributes"][name]["metrics"].items()
    ]
    return Sheet(f"The baseline's worst group by {name}", ["Metric", "Group", *_header(data)], rows, labels=2)


def named_p(result: Json, *, is_primary: bool) -> str:
    """A study's primary test is not corrected."""
    return f"{'primary, p' if is_primary else 'p (Holm)'} {p_value(result['p_holm'])}"


def gap_plots(data: Json, name: str) -> Iterator[Sheet]:
    results, primary = data["attributes"][name]["metrics"], data.get("primary")
    question = primary and (primary["attribute"], primary["metric"])
    for suffix, metrics in _scales(list(results)):
        rows = []
        for metric in metrics:
            result = results[metric]
            test = named_p(result, is_primary=(name, metric) == question) if result["mfd"]["ci"] else ""
            verdict = verdict_cell(result["verdict"], test)
            rows.append(_plotted([metric_name(metric), verdict], result["mfd"], TONES[result["verdict"]]))
            if result["adjusted_mfd"]:
                rows.append(
                    _plotted(["", "at equal case mix"], result["adjusted_mfd"], "neutral", adjusted=True)
                )
        header = ["Metric", "Verdict", *_header(data)]
        yield Sheet(f"Mean gap (MFD) by {name}{suffix}", header, rows, labels=2, sides=("narrower", "wider"))


def group_plots(data: Json, name: str) -> Iterator[Sheet]:
    attribute = data["attributes"][name]
    for suffix, metrics in _scales(list(attribute["metrics"])):
        rows = []
        for metric in metrics:
            result = attribute["metrics"][metric]
            for position, (label, change) in enumerate(result["groups"].items()):
                remark = (
                    "not compared"
                    if label in result["left_out"]
                    else "worst before" * (label == result["worst_group"]["name"])
                )
                labels: list[Cell | str] = ["" if position else metric_name(metric), Cell(label, remark)]
                rows.append(_plotted(labels, change, _SCORE_TONES[direction(change)]))
        sizes = "; ".join(f"{label}: {group['n']:,}" for label, group in attribute["groups"].items())
        yield Sheet(
            f"Scores by {name}{suffix}",
            ["Metric", "Group", *_header(data)],
            rows,
            f"Examples in {sizes}. {left_out_note(data, attribute)}".strip(),
            labels=2,
            margin=data["settings"]["margin"],
            sides=_SCORE_SIDES,
        )


def seeds(data: Json) -> Iterator[Sheet]:
    if max(data["seeds"].values()) == 1:
        return
    for metric in lead_metrics(data["overall"]):
        changes = [
            data["overall"][metric],
            *(each["metrics"][metric]["mfd"] for each in data["attributes"].values()),
        ]
        rows = [
            Row(
                [
                    f"{side.capitalize()} {run + 1}",
                    *(number(change[f"{side}_seeds"][run]) for change in changes),
                ]
            )
            for side, count in data["seeds"].items()
            for run in range(count)
        ]
        header = ["Run", "Overall", *(f"MFD by {name}" for name in data["attributes"])]
        yield from Sheet(f"{metric_name(metric)} by run", header, rows).split()


def dropped(data: Json) -> Iterator[Sheet]:
    if not data["dropped"] or not data["dropped"]["rows"] or not data["attributes"]:
        return
    rows = []
    for name, counts in data["dropped"]["attributes"].items():
        attribute = data["attributes"][name]
        sizes = [
            (label, count, attribute["groups"].get(label, {}).get("n", 0))
            for label, count in counts["groups"].items()
        ]
        if counts["unknown"]:
            sizes.append(("unknown", counts["unknown"], attribute["unknown"]))
        rows += [
            Row(["" if at else name, label, f"{lost:,}", f"{kept:,}"])
            for at, (label, lost, kept) in enumerate(sizes)
        ]
    yield Sheet("Examples that some file lacks", ["Attribute", "Group", "Dropped", "Kept"], rows, labels=2)


def _scales(metrics: list[str]) -> list[tuple[str, list[str]]]:
    """The built-in metrics share one axis. A column of scores has its own, as its scale may differ."""
    built_in = [metric for metric in metrics if is_built_in(metric)]
    own = [(f": {metric}", [metric]) for metric in metrics if metric not in built_in]
    return [("", built_in), *own] if built_in else own


def _header(data: Json) -> list[str]:
    return ["Before", "After", "Change", interval_name(data)]


def _cells(change: Json) -> list[str]:
    return [
        number(change["baseline"]),
        number(change["treated"]),
        number(change["change"], signed=True),
        span(change["ci"], signed=True),
    ]


def _plotted(labels: list[Cell | str], change: Json, tone: Tone, *, adjusted: bool = False) -> Row:
    estimate = Estimate(change["change"], change["ci"], tone, adjusted) if change["ci"] else None
    return Row([*labels, *_cells(change)], estimate)
