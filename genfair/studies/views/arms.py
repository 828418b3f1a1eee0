"""A study's tables of scores: a row an arm, for one attribute and metric."""

from collections.abc import Iterator, Sequence

from genfair.auditing.views.compare.changes import named_p
from genfair.auditing.views.compare.verdicts import direction
from genfair.report.document import TONES, Cell, Estimate, Row, Sheet, Tone, verdict_cell
from genfair.report.wording import Json, interval_name, left_out_note, number, span
from genfair.studies.views.view import Line, View, figures, measure_name

PAIRINGS = {"mfd": "No pairing", "wasserstein": "Wasserstein", "random_pairing": "Random pairing"}
_SCORE_TONES: dict[int, Tone | None] = {-1: "bad", 0: None, 1: "good"}
_MOST_GROUPS = 3


def brief(view: View, metric: str) -> Sheet:
    """For the terminal, which has room for few groups and no small type."""
    name = view.attribute
    groups = list(view.lines[0].audit["attributes"][name]["groups"])
    rows = []
    for line in view.lines:
        result, change = figures(line.audit, name, metric), line.comparison
        shown = groups if len(groups) <= _MOST_GROUPS else [result["worst_group"]]
        scores = [_group_cell(line, name, label, metric).text for label in shown]
        change = change and figures(change, name, metric)
        verdict = verdict_cell(change["verdict"]) if change else ""
        overall, mfd = number(line.audit["overall"][metric]), number(result["mfd"])
        rows.append(Row([line.label, verdict, overall, *scores, mfd]))
    header = ["Arm", "Verdict", "Overall", *(groups if len(groups) <= _MOST_GROUPS else ["Worst"]), "MFD"]
    return Sheet(measure_name(name, metric), header, rows, labels=2)


def levels(view: View, name: str, metric: str) -> Sheet:
    adjusting, rows = bool(view.data["settings"]["adjust"]), []
    for line in view.lines:
        result, audit = figures(line.audit, name, metric), line.audit
        adjusted = result["adjusted"] or {"mfd": None, "mfd_ci": None}
        cells: list[Cell | str] = [
            line.label,
            verdict_cell(result["verdict"], "within margin" * result["within_margin"]),
            result["worst_group"] or "",
            _group_cell(line, name, result["worst_group"], metric),
            _estimate(audit["overall"][metric], audit["overall_cis"][metric]),
            _estimate(result["mfd"], result["mfd_ci"]),
            *([_estimate(adjusted["mfd"], adjusted["mfd_ci"])] if adjusting else []),
            number(result["chance_mfd"]),
        ]
        rows.append(Row(cells))
    header = ["Arm", "Is there a gap?", "Worst group", "Its score", "Overall", "MFD"]
    header += [*(["At equal case mix"] if adjusting else []), "Chance MFD"]
    left_out = left_out_note(view.data, view.lines[0].audit["attributes"][name])
    note = f"With each figure, its {interval_name(view.data)}. {left_out}".strip()
    return Sheet(f"{measure_name(name, metric)}: each arm", header, rows, note, labels=3)


def changes(view: View, name: str, metric: str) -> Sheet:
    rows = []
    for arm, comparison in view.compared.items():
        result = figures(comparison, name, metric)
        test = named_p(result, is_primary=(arm, name, metric) == view.question)
        scores = [_score_change(result["worst_group"]), _score_change(comparison["overall"][metric])]
        labels = [view.label(arm), verdict_cell(result["verdict"], test)]
        plotted = _plotted(result["mfd"], TONES[result["verdict"]])
        rows.append(Row([*labels, _change(result["mfd"]), *scores], plotted))
        if adjusted := result["adjusted_mfd"]:
            plotted = _plotted(adjusted, "neutral", adjusted=True)
            rows.append(Row(["", "at equal case mix", _change(adjusted), "", ""], plotted))
    return Sheet(
        f"{measure_name(name, metric)}: change from {view.baseline}",
        ["Arm", "Verdict", "MFD", "Worst group", "Overall"],
        rows,
        f"With each change, its {interval_name(view.data)}, which is not corrected for the number of tests. "
        "The worst group is the baseline's.",
        labels=2,
        sides=("narrower", "wider"),
    )


def groups(view: View, name: str, metric: str) -> Iterator[Sheet]:
    labels = list(view.lines[0].audit["attributes"][name]["groups"])
    rows = [
        Row([line.label, *(_group_cell(line, name, label, metric) for label in labels)])
        for line in view.lines
    ]
    if labels:
        yield from Sheet(f"{measure_name(name, metric)}: each group", ["Arm", *labels], rows).split()


def pairings(view: View, name: str, metric: str) -> Sheet:
    rows = []
    for line in view.lines:
        own = figures(line.audit, name, metric)["by_example"] or {}
        before = line.baseline_audit and figures(line.baseline_audit, name, metric)["by_example"]
        cells = [
            Cell(number(own.get(key)), number(own[key] - before[key], signed=True) if own and before else "")
            for key in PAIRINGS
        ]
        rows.append(Row([line.label, *cells]))
    note = "With each distance, its change from the baseline. These have no interval."
    if metric.startswith("chexpert"):
        note += " They take each example's own score, where MFD pools a group's counts."
    return Sheet(f"{measure_name(name, metric)}: other pairings", ["Arm", *PAIRINGS.values()], rows, note)


def by_fold(view: View) -> Iterator[Sheet]:
    rows = [
        Row(
            [
                Cell(f"Fold {each['fold']}", f"{each['rows']:,} examples"),
                *(number(each["mfd"][side]) for side in ("baseline", "treated")),
                _change(each["mfd"]),
            ],
            _plotted(each["mfd"], "neutral"),
        )
        for each in view.data["primary"]["by_fold"]
    ]
    if rows:
        yield Sheet(
            f"MFD in {measure_name(view.attribute, view.metric)}, fold by fold",
            ["Fold", view.baseline, view.treated, "Change"],
            rows,
            "A small sample's MFD is larger by chance, so these do not average to the pooled one.",
            sides=("narrower", "wider"),
        )


def by_seed(view: View) -> Iterator[Sheet]:
    seeds, rows = view.data["seeds"], []
    for arm, comparison in view.compared.items():
        mfd = figures(comparison, view.attribute, view.metric)["mfd"]
        differences = {
            seed: Cell(number(after), number(after - before, signed=True))
            for seed, before, after in zip(
                view.arms[arm]["seeds"], mfd["baseline_seeds"], mfd["treated_seeds"], strict=True
            )
            if None not in (before, after)
        }
        rows.append(Row([view.label(arm), *(differences.get(seed, "") for seed in seeds)]))
    if rows and len(seeds) > 1:
        title = f"MFD in {measure_name(view.attribute, view.metric)}, seed by seed"
        note = "With each, its change from the baseline of that seed."
        yield from Sheet(title, ["Arm", *(f"Seed {seed}" for seed in seeds)], rows, note).split()


def _group_cell(line: Line, name: str, label: str | None, metric: str) -> Cell:
    if label is None:
        return Cell(number(None))
    group = line.audit["attributes"][name]["groups"][label]
    return _estimate(group["scores"][metric], group["score_cis"][metric])


def _estimate(value: float | None, interval: Sequence[float] | None) -> Cell:
    return Cell(number(value), span(interval) if interval else "")


def _change(change: Json, tone: Tone | None = None) -> Cell:
    interval = span(change["ci"], signed=True) if change["ci"] else ""
    return Cell(number(change["change"], signed=True), interval, tone)


def _score_change(change: Json) -> Cell:
    return _change(change, _SCORE_TONES[direction(change)])


def _plotted(change: Json, tone: Tone, *, adjusted: bool = False) -> Estimate | None:
    return Estimate(change["change"], change["ci"], tone, adjusted) if change["ci"] else None
