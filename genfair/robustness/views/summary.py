"""A stress test's first screen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from genfair.auditing.views import plain
from genfair.auditing.views.cells import direction, verdict_statement
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Answer, IntervalChart, NextStep, Statement, Summary
from genfair.report.wording import join, number, paragraph, plural, span
from genfair.robustness.views import sheets
from genfair.robustness.views.sentences import bounds, figure, found_in_words, threshold

_ORDER = ("fail", "inconclusive", "pass")
_MOST_TOLD, _MOST_DRAWN = 2, 9
_TERMS = "A test changes each case's input in one way, and compares the outputs before and after, as a pair."


def summary(view: ResultView) -> Summary:
    tests = sorted(view.data["tests"], key=lambda test: _ORDER.index(test["verdict"]))
    pressing = [test for test in tests if test["verdict"] == tests[0]["verdict"]]
    answers = [*_quality(view), _what(pressing), *_who(view), _how_sure(pressing[0])]
    verdict, step = _headline(tests, pressing), _next_step(view, pressing)
    return Summary(_system(view), verdict, answers, step, _chart(view, tests), _TERMS)


def _system(view: ResultView) -> str:
    if "predicted" not in view.provenance:
        return plain.system_name(view.provenance)
    model, data = (view.provenance[key].get("name") or "unknown" for key in ("model", "data"))
    return f"{plain.model_name(model)} on {plain.short_path(data)}"


def _names(tests: Sequence[Json]) -> str:
    return plain.quoted((test["name"] for test in tests), most=3)


def _headline(tests: Sequence[Json], pressing: Sequence[Json]) -> Statement:
    verdict, total = pressing[0]["verdict"], plural(len(tests), "test")
    every = {1: "its one test", 2: "both tests"}.get(len(tests), f"all {total}")
    claim = {
        "fail": f"It fails {len(pressing)} of {total}: {_names(pressing)}.",
        "inconclusive": f"It fails no test, but {len(pressing)} of {total} cannot be settled on this sample.",
        "pass": f"It passes {every}.",
    }[verdict]
    unsettled = sum(test["verdict"] == "inconclusive" for test in tests)
    detail = {
        "fail": f"Another {unsettled} cannot be settled on this sample." if unsettled else "",
        "inconclusive": "An unsettled test is not a pass.",
        "pass": "That speaks for these changes to the input alone.",
    }[verdict]
    if failing := [test for test in tests if test["verdict"] != "fail" and _failing_groups(test)]:
        detail = paragraph(
            detail, f"On {_names(failing[:1])}, it fails for {plain.quoted(_failing_groups(failing[0]))}."
        )
    return verdict_statement(verdict, claim, detail)


def _failing_groups(test: Json) -> list[str]:
    groups = (each for attribute in test["attributes"].values() for each in attribute["groups"].items())
    return [label for label, group in groups if group["verdict"] == "fail" and not group["too_small"]]


def _quality(view: ResultView) -> Iterator[Answer]:
    tests = view.data["tests"]
    uses = {test["verdict"] for test in tests if test["removes_input"]}
    lead = "It uses its input." if uses == {"pass"} else "It is not shown to use its input." if uses else ""
    text = "No output was scored against a reference here. For that, run genfair audit."
    for test in reversed(tests):
        if test["metric"] in view.metrics and (score := test["figures"].get("score_before")) is not None:
            text = (
                f"On unchanged inputs it scores {number(score)} on {plain.gloss(view, test['metric'])}. That "
                "is a mean of single examples' scores, so it can be far from an audit's pooled figure."
            )
    if "fail" in uses:
        lead = "It makes too little use of its input."
    yield Answer(plain.HOW_GOOD, lead, text, "bad" if "fail" in uses else "neutral")


def _what(pressing: Sequence[Json]) -> Answer:
    question = {"fail": "What fails?", "inconclusive": "What is unsettled?", "pass": "What was found?"}
    told = [
        f"'{test['name']}': {found_in_words(test)}, where it must be {threshold(test)}."
        if test["pairs"]
        else f"'{test['name']}': no pair was left to test."
        for test in pressing[:_MOST_TOLD]
    ]
    more = f"Also {_names(pressing[_MOST_TOLD:])}." if pressing[_MOST_TOLD:] else ""
    return Answer(question[pressing[0]["verdict"]], "", paragraph(*told, more))


def _who(view: ResultView) -> Iterator[Answer]:
    tests = view.data["tests"]
    if not (names := list(tests[0]["attributes"])):
        yield Answer(plain.WHO, "Not checked.", "No groups were named with --by.")
        return
    gaps = [(test, each) for test in tests for each in test["attributes"].values() if each["gap"]]
    if not any(each["gap"]["pairs"] for _, each in gaps):
        yield Answer(plain.WHO, "Not tested.", f"By {join(names)}, no test could compare the groups.")
        return
    if not (shown := [(test, each) for test, each in gaps if each["gap"]["verdict"] == "gap"]):
        if all(each["gap"]["verdict"] == "equivalent" for _, each in gaps):
            untested = [
                test for test in tests if not all(each["gap"] for each in test["attributes"].values())
            ]
            caveat = f"They were not compared on {_names(untested)}." if untested else ""
            text = paragraph(f"The groups are by {join(names)}.", caveat)
            yield Answer(plain.WHO, "No group falls behind by more than the margin.", text)
        else:
            yield Answer(plain.WHO, "Not known.", f"By {join(names)}, a gap is neither shown nor ruled out.")
        return
    test, attribute = shown[0]
    pair = max(attribute["gap"]["pairs"], key=lambda each: (direction(each) != 0, abs(each["gap"])))
    found = {label: attribute["groups"][label]["estimate"] for label in (pair["a"], pair["b"])}
    size = abs if test["measure"] == "yes_rate_change" else float  # That rate may move either way.
    worse, better = sorted(found, key=lambda label: size(found[label]), reverse=test["expect"] == "below")
    text = paragraph(
        f"Its figure is {figure(test['measure'], found[worse])}, against "
        f"{figure(test['measure'], found[better])} for '{better}', which is beyond chance.",
        f"The section Groups has {plural(len(shown) - 1, 'more gap')}." if len(shown) > 1 else "",
    )
    yield Answer(plain.WHO, f"'{worse}', on '{test['name']}'.", text, "bad")
    if not (adjusted := attribute["gap"]["adjusted"]):
        yield plain.MIX_NOT_CHECKED
    elif adjusted["mfd"] is not None:
        lead = "A gap remains." if any(map(direction, adjusted["pairs"])) else "What remains could be chance."
        text = (
            f"Among cases alike in {join(view.settings['adjust'])}, the mean gap goes from "
            f"{number(attribute['gap']['mfd'])} to {number(adjusted['mfd'])} ({span(adjusted['mfd_ci'])})."
        )
        yield Answer(plain.CASE_MIX, lead, text)


def _how_sure(test: Json) -> Answer:
    lead = f"Each pass or fail holds with {100 * test['confidence']:g}% confidence, taken alone."
    if test["verdict"] == "inconclusive":
        lead = "Not sure either way."
    patients = plural(test["patients"], "patient")
    text = f"From {patients}, the true figure of '{test['name']}' could be {bounds(test['measure'], test)}."
    return Answer(plain.HOW_SURE, lead, text if test["bounds"] else "")


def _next_step(view: ResultView, pressing: Sequence[Json]) -> NextStep:
    """A result does not record where its specification was, nor every flag, so the reader gives them."""
    inputs = ["MODEL", "DATA"] if "predicted" in view.provenance else ["OUTPUTS"]
    command, same = ["genfair", "stress", *inputs, "--spec", "SPEC"], "Give the same arguments as before."
    verdict = pressing[0]["verdict"]
    if any(test.get("unanswered") for test in pressing) and verdict != "fail":
        return NextStep(
            f"Get outputs for the pairs that have no answer. {same}", [*command, "--out", "stress"]
        )
    if verdict == "fail" or any(map(_failing_groups, view.data["tests"])):
        text = f"Read the failing pairs before you rely on it. This puts patient text in pairs.csv. {same}"
        return NextStep(text, [*command, "--keep-texts", "--out", "stress-texts"])
    if verdict == "pass":
        text = f"Hold each new version to the same tests. {same}"
        return NextStep(text, [*command, "--fail-on", "inconclusive", "--out", "stress-new"])
    most = max(pressing, key=lambda test: test["patients_needed"] or 0)
    text = "Test on more patients."
    if needed := most["patients_needed"]:
        text += f" At its present figure, '{most['name']}' needs {needed:,}, and has {most['patients']:,}."
    return NextStep(f"{text} {same}", [*command, "--out", "stress-larger"])


def _chart(view: ResultView, tests: Sequence[Json]) -> IntervalChart:
    """The most pressing test, with the next ones that can share its axis."""
    ending, own = next(iter(sheets.by_scale(view, tests).items()))
    chart, hidden = sheets.overview(own[:_MOST_DRAWN], ending).chart(), len(tests) - len(own[:_MOST_DRAWN])
    return replace(chart, note=f"Not drawn: {plural(hidden, 'other test')}." if hidden else "")
