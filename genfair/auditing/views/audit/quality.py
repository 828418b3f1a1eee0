"""How good an audited system is for anyone, in counts where the audit has them."""

from genfair.auditing.views import plain
from genfair.auditing.views.result_view import Json, ResultView
from genfair.data.finish_reasons import UNANSWERED
from genfair.report.document import Answer
from genfair.report.wording import number, paragraph, plural


def missed_findings(view: ResultView, attribute: str | None = None, group: str = "") -> Json | None:
    """Everyone's rate, or one group's. None if there is none, as in a shareable audit."""
    if not (clinical := view.data["clinical"]) or not plain.has_findings(view):
        return None
    errors = (clinical["attributes"][attribute][group] if attribute else clinical["overall"])["any_finding"]
    return errors["missed"] if errors and errors["missed"]["denominator"] else None


def normal_share(view: ResultView, attribute: str, group: str) -> float | None:
    """The share of a group's references that are normal studies, if the audit has it."""
    observations = view.data["clinical"]["attributes"][attribute][group]["observations"]
    errors = (observations or {}).get("No Finding")
    if not (errors and errors["missed"] and errors["invented"]):
        return None
    normal, abnormal = errors["missed"]["denominator"], errors["invented"]["denominator"]
    return float(normal / (normal + abnormal)) if normal + abnormal else None


def misses_most(view: ResultView) -> bool:
    missed = missed_findings(view)
    return bool(missed and missed["ci"] and missed["ci"][0] > 0.5)


def unanswered(view: ResultView) -> str:
    """As in "40 of 600 examples", or nothing if every row has an answer."""
    counted = view.data.get("finish_reasons")
    counts = [counted["overall"][reason] for reason in UNANSWERED] if counted else []
    if None in counts:  # Suppressed, which a count of zero never is.
        return "some examples"
    return f"{sum(counts):,} of {plural(view.data['rows'], 'example')}" if any(counts) else ""


def quality(view: ResultView, metric: str) -> Answer:
    constant, is_beaten = plain.constant_output(view, view.data["overall"])
    if missed := missed_findings(view):
        everyone = view.data["clinical"]["overall"]
        invented = everyone["any_finding"]["invented"]
        normal = everyone["observations"]["No Finding"]["invented"]
        count, stated = missed["numerator"], missed["denominator"]
        text = paragraph(
            f"That is {count:,.0f} of the {stated:,.0f} in the references." if stated >= plain.FEW else "",
            f"It invents {invented['numerator']:,.0f}, and calls {normal['numerator']:,.0f} of "
            f"{normal['denominator']:,.0f} abnormal studies normal.",
            constant if is_beaten else "",
        )
        lead = f"It misses {plain.of_findings(count, stated)}."
        return Answer(plain.HOW_GOOD, lead, text, "bad" if is_beaten or misses_most(view) else "neutral")
    if (score := view.data["overall"][metric]) is None:
        return Answer(plain.HOW_GOOD, f"It has no score on {view.metrics[metric].label}.", constant)
    text = paragraph(f"That is on {plain.gloss(view, metric)}.", constant)
    return Answer(
        plain.HOW_GOOD, f"It scores {number(score)} overall.", text, "bad" if is_beaten else "neutral"
    )
