"""The tables of a stress test."""

from collections.abc import Sequence

from genfair.auditing.views.cells import TONES, mfd_cell, verdict_cell
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Cell, Estimate, Sheet
from genfair.report.wording import UNDEFINED, number, p_value, plural
from genfair.robustness.views.sentences import bounds, figure, figure_name, is_share, measure_name, threshold

_SIDES = ("passes", "fails")
_KINDS = {
    "finding_flips_per_pair": "Findings",
    "decision_flips_per_pair": "Decisions",
    "score_drop": "Scores",
    "output_change": "Words",
}


def brief(tests: Sequence[Json]) -> Sheet:
    sheet = Sheet("Tests", ["Test", "Found", "Must be", "Patients", "Verdict"])
    for test in tests:
        figures = _found(test, test), threshold(test), f"{test['patients']:,}"
        sheet.add_row(test["name"], *figures, verdict_cell(test["verdict"]))
    return sheet


def by_scale(view: ResultView, tests: Sequence[Json]) -> dict[str, list[Json]]:
    """By the ending of a plot's title. Shares and scores from 0 to 1 share one, and other scores do not."""
    plots: dict[str, list[Json]] = {}
    for test in tests:
        metric = view.metrics.get(test["metric"])
        plots.setdefault(f": {metric.label}" if metric and metric.range != [0, 1] else "", []).append(test)
    return plots


def overview(tests: Sequence[Json], ending: str) -> Sheet:
    header = ["Test", "Found", "Must be", "Verdict"]
    sheet = Sheet(f"Distance from the threshold{ending}", header, sides=_SIDES, x_title=_x_title(tests))
    for test in tests:
        label = Cell(test["name"], measure_name(test))
        verdict = verdict_cell(test["verdict"], plural(test["patients"], "patient"))
        sheet.add_row(label, _found(test, test), threshold(test), verdict, estimate=_estimate(test, test))
    return sheet


def variants(tests: Sequence[Json]) -> list[Sheet]:
    """A sheet for each kind of comparison, with all its figures for each variant."""
    sheets: dict[str, Sheet] = {}
    for key, kind in _KINDS.items():
        for test in (test for test in tests if key in test["figures"]):
            title = f"{kind} (lower is better)" if test.get("lower_is_better") else kind
            header = ["Test", "Variant", "Pairs", *(figure_name(each, test) for each in test["figures"])]
            sheet = sheets.setdefault(title, Sheet(title, header, labels=2))
            for label, found in test["variants"].items():
                figures = [figure(each, found["figures"][each]) for each in test["figures"]]
                sheet.add_row(test["name"], label, f"{found['pairs']:,}", *figures)
    return list(sheets.values())


def findings(tests: Sequence[Json]) -> Sheet:
    sheet = Sheet("CheXpert findings that flipped, in pairs", ["Test", "Finding", "Gained", "Lost"], labels=2)
    for test in tests:
        for name, counts in sorted(test["findings"].items(), key=lambda item: -sum(item[1].values())):
            sheet.add_row(test["name"], name, f"{counts['gained']:,}", f"{counts['lost']:,}")
    return sheet


def groups(tests: Sequence[Json], name: str, ending: str) -> Sheet:
    header = ["Test", "Group", "Found", "Cases paired", "Verdict"]
    sheet = Sheet(f"By {name}{ending}", header, labels=2, sides=_SIDES, x_title=_x_title(tests))
    for test in (test for test in tests if test["pairs"]):
        attribute = test["attributes"][name]
        for label, group in attribute["groups"].items():
            cases = Cell(f"{group['cases']:,}", f"of {group['cases_asked']:,}")
            verdict = Cell("too few") if group["too_small"] else verdict_cell(group["verdict"])
            estimate = None if group["too_small"] else _estimate(test, group)
            sheet.add_row(test["name"], label, _found(test, group), cases, verdict, estimate=estimate)
        if attribute["unknown"]:
            sheet.add_row(test["name"], "unknown", "", f"{attribute['unknown']:,}", "")
    return sheet


def gaps(tests: Sequence[Json], name: str, *, adjusted: bool) -> Sheet:
    header = ["Test", "MFD", "At equal case mix", "p (Holm)", "Verdict"]
    sheet = Sheet(f"Do the groups by {name} differ?", header)
    for test in tests:
        if (gap := test["attributes"][name]["gap"]) and gap["mfd"] is not None:
            shared = Cell(UNDEFINED if adjusted else "")
            if gap["adjusted"]:
                shared = Cell(number(gap["adjusted_mfd"]), f"on {plural(gap['adjusted']['rows'], 'case')}")
            verdict = verdict_cell(gap["verdict"])
            sheet.add_row(test["name"], mfd_cell(gap), shared, p_value(gap["p_holm"]), verdict)
    return sheet


def _x_title(tests: Sequence[Json]) -> str:
    """The tables give a share in percent, but it shares this axis with scores."""
    has_shares = any(is_share(test["measure"]) for test in tests)
    return "Distance from the threshold" + (" (for a share, 0.1 is 10%)" if has_shares else "")


def _found(test: Json, found: Json) -> Cell:
    return Cell(figure(test["measure"], found["estimate"]), bounds(test["measure"], found))


def _estimate(test: Json, found: Json) -> Estimate | None:
    """Measured from the threshold, so that on every line the right side fails."""
    if found["estimate"] is None:
        return None
    sign = 1 if test["expect"] == "below" else -1
    value, *ends = (sign * (each - test["threshold"]) for each in (found["estimate"], *found["bounds"]))
    return Estimate(value, sorted(ends), TONES[found["verdict"]])
