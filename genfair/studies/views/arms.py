"""A study's tables of scores, with a row for each arm, for one attribute and metric."""

from genfair.auditing.views import cells
from genfair.auditing.views.result_view import Json
from genfair.report.document import Cell, Sheet, Tone
from genfair.report.wording import number, paragraph
from genfair.studies.views.view import ArmResult, StudyView, figures

PAIRINGS = {"mfd": "Gap of means", "wasserstein": "Wasserstein", "random_pairing": "Random pairing"}
_MOST_GROUPS = 3


def brief(view: StudyView, metric: str) -> Sheet:
    """For the terminal, which has room for few groups and no small type."""
    name = view.attribute
    labels = list(view.results[0].audit["attributes"][name]["groups"])
    shows_all = len(labels) <= _MOST_GROUPS
    header = ["Arm", "Verdict", "Overall", *(labels if shows_all else ["Worst"]), "MFD"]
    sheet = Sheet(f"{view.title(metric)} by {name}", header, labels=2)
    for arm in view.results:
        result = figures(arm.audit, name, metric)
        shown = labels if shows_all else [result["worst_group"]]
        scores = [_group_cell(arm, name, label, metric) for label in shown]
        verdict = (
            cells.verdict_cell(figures(arm.comparison, name, metric)["verdict"]) if arm.comparison else ""
        )
        sheet.add_row(
            arm.label, verdict, number(arm.audit["overall"][metric]), *scores, number(result["mfd"])
        )
    return sheet


def tables(view: StudyView, name: str, metric: str) -> list[Sheet]:
    title = f"{view.title(metric)} by {name}"
    return [table(view, title, name, metric) for table in (_levels, _changes, _groups, _pairings)]


def _levels(view: StudyView, title: str, name: str, metric: str) -> Sheet:
    header = ["Arm", "Is there a gap?", "Worst group", "Its score", "Overall", "MFD", "At equal case mix"]
    left_out = view.left_out_note(view.results[0].audit["attributes"][name])
    note = paragraph(f"Each figure has its {view.interval}.", left_out)
    sheet = Sheet(f"{title}: each arm", [*header, "Chance MFD"], note, labels=3)
    for arm in view.results:
        result = figures(arm.audit, name, metric)
        sheet.add_row(
            arm.label,
            cells.gap_verdict_cell(result),
            result["worst_group"] or "",
            _group_cell(arm, name, result["worst_group"], metric),
            cells.estimate_cell(arm.audit["overall"][metric], arm.audit["overall_cis"][metric]),
            cells.mfd_cell(result),
            cells.mfd_cell(result["adjusted"]) if view.settings["adjust"] else "",
            number(result["chance_mfd"]),
        )
    return sheet


def _changes(view: StudyView, title: str, name: str, metric: str) -> Sheet:
    header = ["Arm", "Verdict", "MFD", "Worst group", "Overall"]
    note = (
        f"Each change has its {view.interval}, which is not corrected for the number of tests. "
        "The worst group is the baseline's."
    )
    title, x_title = f"{title}: change from {view.baseline}", f"Change in MFD, with its {view.interval}"
    sheet = Sheet(title, header, note, labels=2, sides=cells.GAP_SIDES, x_title=x_title)
    for arm, comparison in view.compared.items():
        result = figures(comparison, name, metric)
        verdict = cells.change_verdict_cell(result, is_primary=(arm, name, metric) == view.primary_test)
        scores = [
            _change_cell(change, cells.GAIN_TONES[view.metrics[metric].sign * cells.direction(change)])
            for change in (result["worst_group"], comparison["overall"][metric])
        ]
        estimate = cells.plotted(result["mfd"], cells.TONES[result["verdict"]], arm)
        sheet.add_row(view.label(arm), verdict, _change_cell(result["mfd"]), *scores, estimate=estimate)
        if adjusted := result["adjusted_mfd"]:
            estimate = cells.plotted_at_equal_mix(adjusted)
            sheet.add_row("", cells.EQUAL_MIX, _change_cell(adjusted), "", "", estimate=estimate)
    return sheet


def _groups(view: StudyView, title: str, name: str, metric: str) -> Sheet:
    labels = list(view.results[0].audit["attributes"][name]["groups"])
    sheet = Sheet(f"{title}: each group", ["Arm", *labels], max_figures=5)
    for arm in view.results:
        sheet.add_row(arm.label, *(_group_cell(arm, name, label, metric) for label in labels))
    return sheet


def _pairings(view: StudyView, title: str, name: str, metric: str) -> Sheet:
    note = (
        "Wasserstein pairs the groups' examples by rank. Each distance has its change from the baseline, and "
        "no interval. These take each example's own score, even where MFD pools a group's counts."
    )
    sheet = Sheet(f"{title}: other pairings", ["Arm", *PAIRINGS.values()], note)
    for arm in view.results:
        own = figures(arm.audit, name, metric)["by_example"] or {}
        before = (arm.baseline_audit and figures(arm.baseline_audit, name, metric)["by_example"]) or {}
        sheet.add_row(arm.label, *(_with_change(own.get(key), before.get(key)) for key in PAIRINGS))
    return sheet


def by_fold(view: StudyView) -> Sheet:
    header = ["Fold", view.baseline, view.treated, "Change"]
    note = "A small sample's MFD is larger by chance, so these do not average to the pooled one."
    title, x_title = f"MFD in {view.primary_measure}, fold by fold", f"Change from {view.baseline}"
    sheet = Sheet(title, header, note, sides=cells.GAP_SIDES, x_title=x_title)
    for fold in view.data["primary"]["by_fold"]:
        label, mfd = Cell(f"Fold {fold['fold']}", f"{fold['rows']:,} examples"), fold["mfd"]
        levels = number(mfd["baseline"]), number(mfd["treated"])
        sheet.add_row(label, *levels, _change_cell(mfd), estimate=cells.plotted(mfd))
    return sheet


def by_seed(view: StudyView) -> Sheet:
    seeds, note = view.data["seeds"], "Each has its change from the baseline of that seed."
    header = ["Arm", *(f"Seed {seed}" for seed in seeds)]
    sheet = Sheet(f"MFD in {view.primary_measure}, seed by seed", header, note, max_figures=5)
    for arm, comparison in view.compared.items() if len(seeds) > 1 else ():
        mfd = figures(comparison, view.attribute, view.metric)["mfd"]
        runs = zip(view.arms[arm]["seeds"], mfd["treated_seeds"], mfd["baseline_seeds"], strict=True)
        known = {seed: _with_change(after, before) for seed, after, before in runs if after is not None}
        sheet.add_row(view.label(arm), *(known.get(seed, "") for seed in seeds))
    return sheet


def _group_cell(arm: ArmResult, name: str, label: str | None, metric: str) -> Cell:
    if label is None:
        return Cell(number(None))
    group = arm.audit["attributes"][name]["groups"][label]
    return cells.estimate_cell(group["scores"][metric], group["score_cis"][metric])


def _change_cell(change: Json, tone: Tone | None = None) -> Cell:
    return cells.estimate_cell(change["change"], change["ci"], tone, signed=True)


def _with_change(after: float | None, before: float | None) -> Cell:
    return Cell(number(after), "" if after is None or before is None else number(after - before, signed=True))
