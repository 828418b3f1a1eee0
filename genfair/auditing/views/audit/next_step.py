"""The one thing to do next that an audit's evidence supports, with its command."""

from genfair.auditing.views import plain
from genfair.auditing.views.audit.focus import Focus
from genfair.auditing.views.audit.quality import misses_most, unanswered
from genfair.auditing.views.commands import audit_command, compare_command, files
from genfair.auditing.views.result_view import ResultView
from genfair.report.document import NextStep
from genfair.report.wording import join, paragraph, plural

IN_A_FILE = "in another file (MORE), and audit them together with these."
_MOST_NAMED = 3


def name_groups(view: ResultView) -> NextStep:
    command = audit_command(view, files(view, view.provenance), "audit-by-group", by=["COLUMN"])
    return NextStep(plain.NAME_GROUPS, command)


def next_step(focus: Focus) -> NextStep:
    return with_caution(focus.view, _step(focus))


def with_caution(view: ResultView, step: NextStep) -> NextStep:
    caution = "Do not rely on it for any group while it misses most findings." if misses_most(view) else ""
    return NextStep(paragraph(caution, step.text), step.command)


def adjust_for(view: ResultView) -> tuple[list[str], str]:
    """What to try as `--adjust`, and a sentence for where only the reader can know."""
    if not view.settings["metric"]:
        return ["COLUMN"], "COLUMN says how hard each case is."
    return ["findings", "length"] if plain.has_findings(view) else ["length"], ""


def _step(focus: Focus) -> NextStep:
    view = focus.view
    own = files(view, view.provenance)
    if unanswered(view):
        text = "Find out why those examples got no answer, and for whom. Get their outputs, then audit again."
        return NextStep(text, audit_command(view, own, "audit-answered"))
    if focus.state == "gap":
        return _after_a_gap(focus, own)
    if focus.state == "blind":
        return _after_a_blind_spot(focus, own)
    if plain.constant_output(view, view.data["overall"])[1]:
        text = (
            "A system that ignores its input can have small gaps, so test that first. MODEL is the model, "
            "DATA its examples, and SPEC is summarization or report_generation."
        )
        return NextStep(text, ["genfair", "stress", "MODEL", "DATA", "--spec", "SPEC", "--out", "stress"])
    if focus.state in ("equivalent", "small_gap"):
        if step := _fill_in_groups(focus, own, "This speaks for under half of the examples."):
            return step
        text = (
            f"By {focus.name}, no gap needs mending{plain.on_metrics(view, focus.metrics)}, if gaps within "
            f"{view.margin([focus.metric])} are acceptable in your use. Hold each new version's outputs "
            "(NEW) to the same test."
        )
        return NextStep(text, audit_command(view, ["NEW"], "audit-new", fail_on=["not-equivalent"]))
    ask = paragraph(_patients_needed(focus), f"Put new patients' outputs {IN_A_FILE}")
    return _more_patients(focus, own, "Claim neither a gap nor fairness.", ask)


def _more_patients(focus: Focus, own: list[str], lead: str, ask: str) -> NextStep:
    """Labelling the patients at hand costs less than finding new ones, so it comes first."""
    command = audit_command(focus.view, [*own, "MORE"], "audit-pooled")
    return _fill_in_groups(focus, own, lead) or NextStep(f"{lead} {ask}", command)


def _fill_in_groups(focus: Focus, own: list[str], lead: str) -> NextStep | None:
    """Only where most rows have no group."""
    unknown, rows = focus.attribute["unknown"], focus.view.data["rows"]
    if not unknown or unknown <= rows / 2:
        return None
    text = (
        f"{lead} Fill in the {focus.name} of the {unknown:,} examples that have none, and audit again, "
        "before you collect more patients."
    )
    return NextStep(text, audit_command(focus.view, own, "audit-filled"))


def _after_a_gap(focus: Focus, own: list[str]) -> NextStep:
    view, group, adjusted = focus.view, f"'{focus.pair['a']}'", focus.at_equal_mix
    if not view.settings["adjust"]:
        adjust, which = adjust_for(view)
        text = paragraph("Find out how much of the gap is case mix, since that decides the remedy.", which)
        return NextStep(text, audit_command(view, own, "audit-adjusted", adjust=adjust))
    if adjusted is None or focus.is_cause_open:
        lead = f"Treat the gap for {group} as real, and its cause as open."
        ask = f"Find patients whose kinds of case occur in every group. Put their outputs {IN_A_FILE}"
        return _more_patients(focus, own, lead, ask)
    remedy = f"Improve the system for {group}, for example with more of their cases in training."
    if adjusted.size < focus.shortfall.size / 2:
        remedy = f"{group} still gets the worse outputs, so improve the system on their kinds of case."
    if len(focus.worse_served()) > 1:
        remedy = "Decide which metric matters for your use, and improve the system on it."
    text = f"{remedy} Then test the new outputs (NEW) against these."
    # Several files are pooled by an audit, but would be seeds in a comparison.
    return NextStep(text, compare_command(view, own if len(own) == 1 else ["POOLED"], ["NEW"], "comparison"))


def _after_a_blind_spot(focus: Focus, own: list[str]) -> NextStep:
    view, spot = focus.view, focus.spots[0]
    if spot["kind"] == "worse" and spot["group"]:
        ask = f"A test needs {view.smallest_group} in that group. Put outputs for more of them {IN_A_FILE}"
        return _more_patients(focus, own, f"Read the cases of '{spot['group']}' now.", ask)
    lacking = f"{view.metrics[focus.metric].label} score" if spot["kind"] == "blanks" else focus.name
    text = f"Fill in the {lacking} of the rows that have none, and audit again."
    return NextStep(text, audit_command(view, own, "audit-filled"))


def _patients_needed(focus: Focus) -> str:
    view, needed = focus.view, focus.result["patients_needed"]
    if not needed:
        return ""
    short = [
        (count, group["clusters"], label)
        for label, group in focus.attribute["groups"].items()
        if not group["too_small"]
        and (count := group.get("patients_needed", {}).get(focus.metric))
        and count > group["clusters"]
    ]
    settling = f"Settling it to within {view.metrics[focus.metric].margin:g} would take about"
    if not short:
        return f"{settling} {plural(plain.about(needed), view.unit)}, against {view.data['clusters']:,} here."
    short.sort(key=lambda each: each[1] / each[0])
    needs = join(
        f"{plural(plain.about(count), view.unit)} for '{label}' (now {has:,})"
        for count, has, label in short[:_MOST_NAMED]
    )
    others = f", and more for {plural(rest, 'other group')}" if (rest := len(short[_MOST_NAMED:])) else ""
    return f"{settling} {needs}{others}."
