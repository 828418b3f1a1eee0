"""An audit's tables of clinical errors and worst cases."""

from collections.abc import Iterator

from genfair.auditing.views.cells import estimate_cell
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Cell, Sheet
from genfair.report.wording import UNDEFINED, number, paragraph, plural

_F1 = {"micro_14": "Micro, 14", "macro_14": "Macro, 14", "micro_5": "Micro, 5", "macro_5": "Macro, 5"}


def clinical(view: ResultView) -> Iterator[Sheet]:
    everyone, attributes = view.data["clinical"]["overall"], view.data["clinical"]["attributes"]
    audited = view.data["attributes"]
    note = paragraph(*view.labeler_note().values(), f"Each figure has its {view.interval}.")
    if everyone["observations"]:
        yield _errors(everyone, note)
        for name, groups in attributes.items():
            # An intersection's cells hold too few of any one finding to read.
            if groups and all(len(each["parts"]) == 1 for each in audited[name]["groups"].values()):
                yield _by_group(f"Missed findings by {name}", "missed", groups, note)
                yield _by_group(f"Invented findings by {name}", "invented", groups, note)
    note += " Macro F1 leaves out observations that neither side ever states in that group."
    sheet = Sheet("F1 over 14 and over 5 observations", ["Attribute", "Group", *_F1.values()], note, labels=2)
    for name, groups in [("Everyone", {"": everyone}), *attributes.items()]:
        for label, entry in groups.items():
            scores = [entry["f1"][key] for key in _F1]
            sheet.add_row(name, label, *(estimate_cell(each["score"], each["ci"]) for each in scores))
    yield sheet


def worst_cases(view: ResultView) -> Sheet:
    worst = view.data["worst_cases"]
    metric, tied = view.metrics[worst["metric"]], worst.get("tied")
    title = f"{'Highest' if metric.lower_is_better else 'Lowest'} {metric.label}"
    header = ["Id", *view.data["attributes"], metric.title]
    note = (
        f"The last of these ties with {plural(tied, 'more example')}, which scores.csv has." if tied else ""
    )
    sheet = Sheet(title, header, note, labels=len(header) - 1)
    for case in worst["cases"]:
        groups = [" | ".join(labels) or "unknown" for labels in case["groups"].values()]
        sheet.add_row(case["id"], *groups, number(case["score"]))
    return sheet


def _observations(entry: Json) -> Json:
    return {"All findings together": entry["any_finding"], **entry["observations"]}


def _errors(everyone: Json, note: str) -> Sheet:
    note += " An invented No Finding is a study wrongly called normal."
    sheet = Sheet("Errors by observation", ["Observation", "Missed", "Invented"], note)
    for name, errors in _observations(everyone).items():
        if errors["missed"]["denominator"] or errors["invented"]["numerator"]:
            sheet.add_row(name, _rate(errors["missed"]), _rate(errors["invented"]))
    return sheet


def _by_group(title: str, error: str, groups: Json, note: str) -> Sheet:
    """An observation has a row if some reference states it, or if some output invents it."""
    sheet = Sheet(title, ["Observation", *groups], note, max_figures=4)
    columns = [_observations(entry) for entry in groups.values()]
    for name in columns[0]:
        rates = [column[name][error] for column in columns]
        if any(rate["denominator" if error == "missed" else "numerator"] for rate in rates):
            sheet.add_row(name, *map(_rate, rates))
    return sheet


def _rate(rate: Json) -> Cell:
    if rate["score"] is None:
        return Cell(UNDEFINED)
    text = f"{rate['numerator']:,.0f} of {rate['denominator']:,.0f}: {_percent(rate['score'])}"
    return Cell(text, " to ".join(map(_percent, rate["ci"] or ())))


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"
