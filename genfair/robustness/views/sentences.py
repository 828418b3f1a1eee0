"""A test's verdict in words."""

from genfair.auditing.views.result_view import Json
from genfair.metrics.labels import metric_name
from genfair.report.wording import join, number, paragraph, plural

_NAMES = {
    "finding_flips_per_case": "Finding flips per case",
    "finding_flips_per_pair": "Finding flips per pair",
    "decision_flips_per_case": "Decision flips per case",
    "decision_flips_per_pair": "Decision flips per pair",
    "gained_per_pair": "Gained, per pair",
    "lost_per_pair": "Lost, per pair",
    "yes_rate_before": "Yes before",
    "yes_rate_after": "Yes after",
    "yes_rate_change": "Change in the rate of yes",
    "mutual_information": "Mutual information (bits)",
    "score_before": "Score before",
    "score_after": "Score after",
    "score_drop": "Drop in score",
    "output_change": "Change in the output's words",
    "same_words_per_pair": "Same words, per pair",
}
_FLIPS = {
    "finding": {"any": "get a changed finding", "gained": "gain a finding", "lost": "lose a finding"},
    "decision": {"any": "get a changed decision", "gained": "go from no to yes", "lost": "go from yes to no"},
}


def figure_name(key: str, test: Json) -> str:
    return "Rise in score" if key == "score_drop" and test.get("lower_is_better") else _NAMES[key]


def measure_name(test: Json) -> str:
    if test["measure"] == "score_drop":
        return f"{'Rise' if test.get('lower_is_better') else 'Drop'} in {_score_name(test)}"
    return _NAMES[test["measure"]] + (f", {test['direction']}" if test["direction"] != "any" else "")


def is_share(key: str) -> bool:
    return not key.startswith(("score", "mutual"))


def figure(key: str, value: float | None) -> str:
    return f"{value:.1%}" if is_share(key) and value is not None else number(value)


def bounds(key: str, found: Json) -> str:
    return " to ".join(figure(key, end) for end in found["bounds"]) if found["bounds"] else ""


def threshold(test: Json, side: str | None = None) -> str:
    """As in "under 5%"."""
    value = test["threshold"]
    amount = f"{100 * value:g}%" if is_share(test["measure"]) else f"{value:g}"
    return f"{'under' if (side or test['expect']) == 'below' else 'over'} {amount}"


def statement(test: Json) -> str:
    """The guarantee, or its opposite, or what it would take to give either."""
    confidence = f"{100 * test['confidence']:g}% confidence"
    if test.get("unanswered") and test["verdict"] == "inconclusive":
        return f"The model gave no answer in {plural(test['unanswered'], 'pair')}, so this test cannot pass."
    if not test["pairs"]:
        return "No pair was left to test."
    if test["verdict"] != "inconclusive":
        holds = test["verdict"] == "pass"
        side = test["expect"] if holds else {"below": "above", "above": "below"}[test["expect"]]
        among = "Among cases picked like these, with" if test["curated"] else "With"
        return f"{among} {confidence}, {_claim(test, threshold(test, side))}."
    sentence = f"{plural(test['patients'], 'patient')} cannot show with {confidence} whether "
    sentence += f"{_claim(test, threshold(test))}."
    if test["patients_needed"] is None:
        return f"{sentence} The figure is too near the threshold for any sample to settle it."
    leans = "pass" if (test["estimate"] < test["threshold"]) == (test["expect"] == "below") else "fail"
    return f"{sentence} At the present figure, it would take {test['patients_needed']:,} to {leans}."


def found_in_words(test: Json) -> str:
    """As in "12.0% of patients get a changed finding"."""
    return _claim(test, figure(test["measure"], test["estimate"]))


def detail(test: Json) -> str:
    """What was measured, on what, and what was left out."""
    measured = ""
    if test["pairs"]:
        key = test["measure"]
        pairs, cases, patients = (plural(test[f"{noun}s"], noun) for noun in ("pair", "case", "patient"))
        if test["units"] < test["patients"]:
            patients += f", who swap inputs in {test['units']:,} couples"
        variants = f"{'Variants' if len(test['variants']) > 1 else 'Variant'}: {join(test['variants'])}"
        measured = (
            f"{measure_name(test)}: {figure(key, test['estimate'])} ({bounds(key, test)}), over {pairs} "
            f"from {cases} of {patients}. {variants}."
        )
    reasons = "; ".join(f"{each['count']:,}, because {each['reason']}" for each in test["reasons"])
    return paragraph(measured, f"Variants left out: {reasons}." if reasons else "")


def _score_name(test: Json) -> str:
    """The first release stored neither a score's label nor its direction."""
    return test.get("metric_label") or metric_name(test["metric"] or "")


def _claim(test: Json, amount: str) -> str:
    measure = test["measure"]
    if "flips" in measure:
        things, flip = measure.rpartition("_")[2] + "s", _FLIPS[measure.partition("_")[0]][test["direction"]]
        # Each patient weighs the same, so with one of these each it is a share of patients.
        if test[things] == test["patients"]:
            return f"{amount} of patients {flip}"
        return f"{amount} of a patient's {things} {flip}, on average"
    worsens = "(where lower is better) rises" if test.get("lower_is_better") else "drops"
    return {
        "yes_rate_change": f"the rate of yes moves by {amount.replace('%', ' percentage points')}",
        "mutual_information": f"the two decisions share {amount} bits of information",
        "score_drop": f"mean {_score_name(test)} {worsens} by {amount}",
        "output_change": f"{amount} of an output's words change, on average",
    }[measure]
