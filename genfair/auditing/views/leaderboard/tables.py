"""A leaderboard's tables and its plot."""

from genfair.auditing.views import cells
from genfair.auditing.views.leaderboard.standings import Standings
from genfair.auditing.views.result_view import Json
from genfair.report.document import Cell, Chart, Point, Sheet
from genfair.report.wording import UNDEFINED, number


def standing(view: Standings, metric: str, attribute: str | None) -> Sheet:
    header, title, note = ["System", "Overall", "Rank"], view.title(metric), ""
    if attribute:
        header += ["Worst group", "Its rank", "MFD", "Rank by MFD", "Verdict", "MFD at equal mix"]
        title += f" by {attribute}"
        note = view.left_out_note(view.systems[view.entrants[0]]["attributes"][attribute])
    sheet = Sheet(title, header, note)
    for name in view.in_order("overall", metric):
        system = view.systems[name]
        row = [
            cells.estimate_cell(system["overall"][metric], system["overall_cis"][metric]),
            _rank(view.rank(name, "overall", metric)),
        ]
        if attribute:
            result = view.result(name, metric, attribute)
            row += [
                Cell(number(view.worst_score(name, metric, attribute)), result["worst_group"] or ""),
                _rank(view.rank(name, "worst_group", metric, attribute)),
                cells.mfd_cell(result),
                _rank(view.rank(name, "mfd", metric, attribute)),
                cells.gap_verdict_cell(result),
                cells.mfd_cell(result["adjusted"]) if result["adjusted"] else Cell(""),
            ]
        sheet.add_row(name, *row)
    return sheet


def brief(view: Standings, metric: str, attribute: str | None) -> Sheet:
    """For the terminal, with each figure and its rank in one column. The verdicts follow in words."""
    full = standing(view, metric, attribute)
    names = ["Overall", "Worst group", "MFD"] if attribute else ["Overall"]
    sheet = Sheet(full.title, ["System", *(f"{name}, rank" for name in names)])
    for system, *own in (row.cells[: 1 + 2 * len(names)] for row in full.rows):
        pairs = zip(own[::2], own[1::2], strict=True)
        sheet.add_row(system, *(f"{figure.text}, {rank.text}" for figure, rank in pairs))
    return sheet


def clinical_errors(view: Standings) -> Sheet:
    note = "These are counts in this sample, with no test of their differences. No Finding is not counted."
    sheet = Sheet("CheXpert findings missed and invented", ["System", "Missed", "Invented"], note)
    for name, counts in view.finding_counts().items():
        sheet.add_row(name, f"{counts['missed']:,} of {counts['stated']:,}", f"{counts['invented']:,}")
    return sheet


def by_group(view: Standings, metric: str, attribute: str) -> Sheet:
    sizes = view.systems[view.entrants[0]]["attributes"][attribute]["groups"]
    header = ["System", *(f"{label} ({group['clusters']:,})" for label, group in sizes.items())]
    note = f"Brackets give the number of {view.unit}s."
    sheet = Sheet(f"{view.title(metric)} in each group by {attribute}", header, note, max_figures=5)
    for name in view.in_order("overall", metric):
        groups = view.systems[name]["attributes"][attribute]["groups"].values()
        scores = (
            cells.estimate_cell(group["scores"][metric], group["score_cis"][metric]) for group in groups
        )
        sheet.add_row(name, *scores)
    return sheet


def quality_against_gap(view: Standings, metric: str, attribute: str) -> Chart:
    points = []
    for name in view.in_order("overall", metric):
        system, result = view.systems[name], view.result(name, metric, attribute)
        if result["mfd"] is not None:
            quality, tone = system["overall"][metric], cells.TONES[result["verdict"]]
            points.append(
                Point(name, result["mfd"], quality, tone, result["mfd_ci"], system["overall_cis"][metric])
            )
    corner = "lower" if view.metrics[metric].lower_is_better else "upper"
    return Chart(
        f"Quality against gap: {view.metrics[metric].label} by {attribute}",
        f"Mean gap (MFD) by {attribute}",
        f"Overall {view.title(metric)}",
        points,
        origin=False,
        note=f"The {corner} left is best. An orange diamond is a system whose gap is beyond chance.",
    )


def _rank(rank: Json | None) -> Cell:
    if rank is None:
        return Cell(UNDEFINED)
    best, worst = rank["ci"]
    return Cell(f"{rank['rank']} ({best}-{worst})" if best < worst else str(rank["rank"]))
