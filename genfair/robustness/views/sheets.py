"""The tables of a stress test."""

from collections.abc import Iterator, Sequence

from genfair.report.document import TONES, Cell, Estimate, Row, Sheet, verdict_cell
from genfair.report.wording import UNDEFINED, Json, number, p_value, plural
from genfair.robustness.views.sentences import bounds, figure, figure_name, measure_name, threshold

_SIDES = ("passes", "fails")
_KINDS = {
    "finding_flips_per_pair": "Findings",
    "decision_flips_per_pair": "Decisions",
    "score_drop": "Scores",
    "output_change": "Words",
}


def brief(tests: Sequence[Json]) -> Sheet:
    rows = [
        Row(
            [
                *(test["name"], figure(test["measure"], test["estimate"]), threshold(test)),
                *(f"{test['patients']:,}", verdict_cell(test["verdict"])),
            ]
        )
        for test in tests
    ]
    return Sheet("Tests", ["Test", "Found", "Must be", "Patients", "Verdict"], rows)


def overview(tests: Sequence[Json]) -> Sheet:
    rows = [
        Row(
            [Cell(test["name"], measure_name(test)), _found(test, test), threshold(test), _verdict(test)],
            _estimate(test, test),
        )
        for test in tests
    ]
    return Sheet("Distance from the threshold", ["Test", "Found", "Must be", "Verdict"], rows, sides=_SIDES)


def variants(tests: Sequence[Json]) -> Iterator[Sheet]:
    """A sheet for each kind of comparison, with all its figures for each variant."""
    for sign, title in _KINDS.items():
        own = [test for test in tests if sign in test["figures"]]
        keys = list(own[0]["figures"]) if own else []
        rows = [
            Row(
                [
                    *(test["name"] if place == 0 else "", label, f"{found['pairs']:,}"),
                    *(figure(key, found["figures"][key]) for key in keys),
                ]
            )
            for test in own
            for place, (label, found) in enumerate(test["variants"].items())
        ]
        if rows:
            yield Sheet(title, ["Test", "Variant", "Pairs", *map(figure_name, keys)], rows, labels=2)


def findings(tests: Sequence[Json]) -> Iterator[Sheet]:
    rows = [
        Row([test["name"] if place == 0 else "", name, f"{counts['gained']:,}", f"{counts['lost']:,}"])
        for test in tests
        for place, (name, counts) in enumerate(
            sorted(test["findings"].items(), key=lambda item: -sum(item[1].values()))
        )
    ]
    if rows:
        yield Sheet(
            "CheXpert findings that flipped, in pairs", ["Test", "Finding", "Gained", "Lost"], rows, labels=2
        )


def groups(tests: Sequence[Json], name: str) -> Iterator[Sheet]:
    rows = []
    for test in (test for test in tests if test["pairs"]):
        attribute = test["attributes"][name]
        for place, (label, group) in enumerate(attribute["groups"].items()):
            cases = Cell(f"{group['cases']:,}", f"of {group['cases_asked']:,}")
            verdict = Cell("too few") if group["too_small"] else verdict_cell(group["verdict"])
            cells = [test["name"] if place == 0 else "", label, _found(test, group), cases, verdict]
            rows.append(Row(cells, None if group["too_small"] else _estimate(test, group)))
        if attribute["unknown"]:
            first = "" if attribute["groups"] else test["name"]
            rows.append(Row([first, "unknown", "", f"{attribute['unknown']:,}", ""]))
    if rows:
        header = ["Test", "Group", "Found", "Cases paired", "Verdict"]
        yield Sheet(f"By {name}", header, rows, labels=2, sides=_SIDES)


def gaps(tests: Sequence[Json], name: str, *, adjusted: bool) -> Iterator[Sheet]:
    rows = []
    for test in tests:
        if (gap := test["attributes"][name]["gap"]) and gap["mfd"] is not None:
            mfd = Cell(number(gap["mfd"]), " to ".join(map(number, gap["mfd_ci"] or ())))
            shared = Cell(UNDEFINED)
            if gap["adjusted"]:
                shared = Cell(number(gap["adjusted_mfd"]), f"on {plural(gap['adjusted']['rows'], 'case')}")
            cells = [
                test["name"],
                mfd,
                *[shared] * adjusted,
                p_value(gap["p_holm"]),
                verdict_cell(gap["verdict"]),
            ]
            rows.append(Row(cells))
    if rows:
        header = ["Test", "MFD", *["On common support"] * adjusted, "p (Holm)", "Verdict"]
        yield Sheet(f"Do the groups by {name} differ?", header, rows)


def _found(test: Json, found: Json) -> Cell:
    return Cell(figure(test["measure"], found["estimate"]), bounds(test["measure"], found))


def _verdict(test: Json) -> Cell:
    return verdict_cell(test["verdict"], plural(test["patients"], "patient"))


def _estimate(test: Json, found: Json) -> Estimate | None:
    """Measured from the threshold, so that on every line the right side fails."""
    if found["estimate"] is None:
        return None
    sign = 1 if test["expect"] == "below" else -1
    value, *ends = (sign * (each - test["threshold"]) for each in (found["estimate"], *found["bounds"]))
    return Estimate(value, sorted(ends), TONES[found["verdict"]])
