"""An audit's tables of clinical errors and worst cases."""

from collections.abc import Iterator

from genfair.report.document import Cell, Row, Sheet
from genfair.report.wording import UNDEFINED, Json, interval_name, labeler_note, metric_name, number, span

_F1 = {"micro_14": "Micro, 14", "macro_14": "Macro, 14", "micro_5": "Micro, 5", "macro_5": "Macro, 5"}


def clinical(data: Json) -> Iterator[Sheet]:
    everyone = data["clinical"]["overall"]
    attributes = {name: each for name, each in data["clinical"]["attributes"].items() if each}
    note = f"{labeler_note(data)} With each figure, its {interval_name(data)}."
    if everyone["observations"]:
        yield _errors(everyone, note)
        for name, groups in attributes.items():
            # An intersection's cells hold too few of any one finding to read.
            if all(len(group["parts"]) == 1 for group in data["attributes"][name]["groups"].values()):
                yield from _by_group(f"Missed findings by {name}", "missed", groups, note)
                yield from _by_group(f"Invented findings by {name}", "invented", groups, note)
    rows = [_f1_row("Everyone", "", everyone)]
    for name, groups in attributes.items():
        rows += [
            _f1_row("" if at else name, label, entry) for at, (label, entry) in enumerate(groups.items())
        ]
    note += " Macro F1 leaves out observations that neither side ever states in that group."
    yield Sheet(
        "F1 over 14 and over 5 observations", ["Attribute", "Group", *_F1.values()], rows, note, labels=2
    )


def worst_cases(data: Json) -> Sheet:
    worst = data["worst_cases"]
    rows = [
        Row(
            [
                case["id"],
                *(" | ".join(labels) or "unknown" for labels in case["groups"].values()),
                number(case["score"]),
            ]
        )
        for case in worst["cases"]
    ]
    header = ["Id", *data["attributes"], metric_name(worst["metric"])]
    tied = worst.get("tied")
    note = f"Tied with the last, and not listed: {tied:,}. scores.csv has every row." if tied else ""
    return Sheet(f"Lowest {metric_name(worst['metric'])}", header, rows, note, labels=len(header) - 1)


def _observations(entry: Json) -> Json:
    return {"All findings together": entry["any_finding"], **entry["observations"]}


def _errors(everyone: Json, note: str) -> Sheet:
    rows = [
        Row([name, _rate(errors["missed"]), _rate(errors["invented"])])
        for name, errors in _observations(everyone).items()
        if errors["missed"]["denominator"] or errors["invented"]["numerator"]
    ]
    note += " An invented No Finding is a study wrongly called normal."
    return Sheet("Errors by observation", ["Observation", "Missed", "Invented"], rows, note)


def _by_group(title: str, error: str, groups: Json, note: str) -> list[Sheet]:
    shown = "denominator" if error == "missed" else "numerator"
    columns = [_observations(entry) for entry in groups.values()]
    rows = []
    for name in columns[0]:
        rates = [column[name][error] for column in columns]
        if any(rate[shown] for rate in rates):
            rows.append(Row([name, *map(_rate, rates)]))
    return Sheet(title, ["Observation", *groups], rows, note).split(4) if rows else []


def _rate(rate: Json) -> Cell:
    if rate["score"] is None:
        return Cell(UNDEFINED)
    text = f"{rate['numerator']:,.0f} of {rate['denominator']:,.0f}: {_percent(rate['score'])}"
    return Cell(text, " to ".join(map(_percent, rate["ci"] or ())))


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def _f1_row(attribute: str, label: str, entry: Json) -> Row:
    scores = [entry["f1"][key] for key in _F1]
    return Row(
        [
            attribute,
            label,
            *(Cell(number(each["score"]), span(each["ci"]) if each["ci"] else "") for each in scores),
        ]
    )
