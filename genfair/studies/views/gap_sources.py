"""Why is there a gap? Its parts, from the arms that give one group other shares of the training rows."""

from collections.abc import Iterator

from genfair.auditing.views import cells
from genfair.auditing.views.result_view import Json
from genfair.report.document import Section, Sheet
from genfair.report.wording import number, paragraph, span
from genfair.studies.views.view import ArmResult, StudyView, figures

_KEY = "data.group_share."
_EFFECTS = {-1: "narrows the gap", 0: "is not shown to change the gap", 1: "widens the gap"}


def gap_sources(view: StudyView) -> Iterator[Section]:
    """A section for each group whose share is varied, with all else as in the baseline."""
    plain = view.arms[view.baseline]["settings"]
    by_group: dict[tuple[str, str], dict[float, ArmResult]] = {}
    for arm in filter(lambda arm: arm.comparison, view.results):
        own = view.arms[arm.name]["settings"]
        changed = [key for key in own | plain if own.get(key) != plain.get(key)]
        if f"{_KEY}share" in own and changed and all(key.startswith(_KEY) for key in changed):
            by_group.setdefault((own[f"{_KEY}by"], own[f"{_KEY}group"]), {})[own[f"{_KEY}share"]] = arm
    for (by, group), arms in by_group.items():
        for attribute in (name for name, spec in view.data["attributes"].items() if spec == by):
            yield Section(
                f"Why is there a gap by {attribute}?",
                f"These arms train on equally many rows, and differ only in the share of {group}. A larger "
                "share leaves fewer rows for the other groups. Nothing is extrapolated beyond the largest.",
                [_by_share(view, attribute, arms)],
                list(_parts(view, attribute, group, max(arms), arms[max(arms)])),
            )


def _by_share(view: StudyView, attribute: str, arms: dict[float, ArmResult]) -> Sheet:
    groups = list(next(iter(arms.values())).audit["attributes"][attribute]["groups"])
    title = f"{view.title(view.metric)}: change from {view.baseline}, by share of the training rows"
    header = ["Share", *groups, "MFD", "At equal case mix"]
    sheet = Sheet(title, header, f"Each change has its {view.interval}.")
    for share, arm in sorted(arms.items()):
        result = figures(arm.comparison or {}, attribute, view.metric)
        changes = [*map(result["groups"].get, groups), result["mfd"], result["adjusted_mfd"]]
        estimates = (cells.estimate_cell(c["change"], c["ci"], signed=True) if c else "" for c in changes)
        sheet.add_row(_percent(share), *estimates)
    return sheet


def _parts(
    view: StudyView, attribute: str, group: str, share: float, arm: ArmResult
) -> Iterator[tuple[str, str]]:
    before, after, change = (
        figures(each or {}, attribute, view.metric)
        for each in (arm.baseline_audit, arm.audit, arm.comparison)
    )
    if before["mfd"] is None or after["mfd"] is None:
        return
    doubt = "" if before["verdict"] == "gap" else "That is not shown to be a gap, so its parts may be chance."
    yield "The gap", paragraph(f"The MFD of {view.baseline} is {_mfd(before)}.", doubt)
    closed = change["mfd"]
    if before["adjusted_mfd"] is None or after["adjusted_mfd"] is None:
        yield "Case mix", "It is not known. Name what makes cases hard, as in audit: {adjust: [length]}."
    else:
        part = before["mfd"] - before["adjusted_mfd"]
        before, after, closed = before["adjusted"], after["adjusted"], change["adjusted_mfd"]
        effect = (
            f"accounts for {number(part)} of the gap" if part >= 0 else f"hides a further {number(-part)}"
        )
        yield (
            "Case mix",
            f"It {effect}. At equal case mix the MFD is {_mfd(before)}. The next two lines are at equal case "
            "mix too.",
        )
    gain = change["groups"].get(group)
    yield (
        "More data",
        paragraph(
            f"A share of {_percent(share)} {_EFFECTS[cells.direction(closed)]}: {_change(closed)}.",
            f"The score of {group} itself changes by {_change(gain)}." if gain else "",
        ),
    )
    yield "What remains", f"At that share, the MFD is still {_mfd(after)}."


def _mfd(result: Json) -> str:
    return f"{number(result['mfd'])} ({span(result['mfd_ci'])})"


def _change(change: Json) -> str:
    return f"{number(change['change'], signed=True)} ({span(change['ci'], signed=True)})"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
