"""The one thing to do next that a comparison's evidence supports, with its command."""

from genfair.auditing.views import plain
from genfair.auditing.views.audit.next_step import adjust_for
from genfair.auditing.views.commands import audit_alone, compare_command, files
from genfair.auditing.views.compare.summary import Change
from genfair.auditing.views.result_view import ResultView
from genfair.report.document import NextStep
from genfair.report.wording import paragraph

ENOUGH_SEEDS = 3
REPORT_THE_GAIN = "Report that the worst served gained, but claim nothing for the gap."


def next_step(view: ResultView, change: Change | None) -> NextStep:
    baseline, treated = (files(view, view.provenance[side], side.upper()) for side in ("baseline", "treated"))
    if change is None:
        command = compare_command(view, baseline, treated, "comparison-by-group", by=["COLUMN"])
        return NextStep(plain.NAME_GROUPS, command)
    is_unpaired = view.settings.get("unpaired")
    if change.has_unanswered:
        text = "Get outputs for the examples that have no answer, and compare again."
        return NextStep(text, compare_command(view, baseline, treated, "comparison-answered"))
    if is_unpaired and not view.settings["adjust"] and change.verdict != "untested":
        adjust, which = adjust_for(view)
        text = paragraph(
            "Check whether the cases changed, before you read this as a change in the system.", which
        )
        return NextStep(text, compare_command(view, baseline, treated, "comparison-adjusted", adjust=adjust))
    if change.other_move_at_equal_mix:
        text = (
            "Do not read the raw gap as news of the system, since the cases may have changed too. Report "
            "the change at an equal mix beside it, and check how much of a gap there is now."
        )
        return _audit_treated(view, text)
    if change.verdict in ("less_fair", "levelled_down"):
        action = "report this as a gain in fairness" if is_unpaired else "adopt it as a fix for the gap"
        reason = "the gap widened" if change.verdict == "less_fair" else "a group is now worse off"
        question = f"why '{change.worst_now()}' is left behind"
        if lost := change.groups(-1):
            question = f"what now goes wrong for {plain.quoted(lost)}"
        return _audit_treated(view, f"Do not {action}, since {reason}. Find out {question}.")
    if not is_unpaired and min(len(baseline), len(treated)) == 1 and change.verdict != "untested":
        for side, runs in (("BASELINE", baseline), ("TREATED", treated)):
            runs += [f"{side}_{number + 1}" for number in range(len(runs), ENOUGH_SEEDS)]
        text = "Claim nothing for the method yet. Train each side with three seeds, and compare them all."
        return NextStep(text, compare_command(view, baseline, treated, "comparison-of-seeds"))
    if change.verdict == "fairer":
        return _audit_treated(view, "Check how much of a gap is left, and what the system still gets wrong.")
    claim = "Claim neither a change nor the lack of one."
    if change.verdict == "narrowed":
        claim = "Report a narrower gap, but no gain in fairness."
    elif change.lifts_worst:
        claim = REPORT_THE_GAIN
    text = f"{claim} To settle it, compare outputs for more patients (BASELINE and TREATED)."
    return NextStep(text, compare_command(view, ["BASELINE"], ["TREATED"], "comparison-larger"))


def _audit_treated(view: ResultView, text: str) -> NextStep:
    return audit_alone(view, view.provenance["treated"]["inputs"][0], text, "audit-treated", "TREATED")
