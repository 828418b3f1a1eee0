"""Reasons to doubt a stress test. None quotes a text."""

from collections.abc import Iterator, Sequence

from genfair.report.wording import join
from genfair.robustness.judging import Judged
from genfair.robustness.pairs import Experiment

MOST_DROPPED = 0.2
LEAST_WITH_FINDINGS = 0.05


def warnings_about(experiment: Experiment, tests: Sequence[Judged]) -> Iterator[str]:
    yield from experiment.warnings
    if experiment.cohort.cluster_column is None:
        yield (
            "No column names the patients, so each case counts as one. If patients have several cases, the "
            "bounds are too narrow: name their column with --cluster."
        )
    if any((overlap := experiment.provenance["overlap"] or {}).values()):
        yield (
            f"The model was trained on {overlap['patients']:,} of these patients and "
            f"{overlap['sources']:,} of these sources, so the bounds do not speak for new patients."
        )
    if empty := _empty_outputs(experiment):
        remedy = "" if "predicted" in experiment.provenance else " If it was never made, remove the row."
        yield f"The output is empty in {empty:,} of the rows compared, and so states nothing.{remedy}"
    uses = [test.entry["verdict"] for test in tests if test.entry["removes_input"]]
    if any(test.entry["verdict"] == "pass" and not test.entry["removes_input"] for test in tests):
        if "fail" in uses:
            yield "The model makes little use of its input, so its passes show little: a constant passes too."
        elif uses and "pass" not in uses:
            yield "The model is not shown to use its input, so its passes show little: a constant passes too."
        elif not uses and "predicted" in experiment.provenance:
            yield "A model that ignores its input would pass too. Add a priority with other_patient."
    for is_so, message in (
        (_has_few_findings, "Almost no output states a chest finding, so few could flip in {}."),
        (
            _has_one_decision,
            "Every decision is the same in {}. Check 'positive', and that the model decides.",
        ),
        (_may_cancel, "Changes both ways are averaged in {}, so they may cancel. Read it by group."),
        (_loses_values, "Pairs that lack a value on one side are left out of {}, and may hide failures."),
        (
            _drops_many,
            f"The labeler dropped over {MOST_DROPPED:.0%} of the variants in {{}}: the milder remain.",
        ),
    ):
        if names := [f"'{test.entry['name']}'" for test in tests if is_so(test)]:
            yield message.format(join(names))
    for test in (test for test in tests if test.entry["verdict"] != "fail"):
        failing = [
            f"{name} {label}"
            for name, attribute in test.entry["attributes"].items()
            for label, group in attribute["groups"].items()
            if group["verdict"] == "fail" and not group["too_small"]
        ]
        if failing:
            yield f"'{test.entry['name']}' does not fail overall, but does for {join(failing)}."


def _empty_outputs(experiment: Experiment) -> int:
    reading = [one for one in experiment.pairings if one.plan.priority.needs_predictions]
    rows = {row for one in reading for pair in one.pairs for row in (pair.before, pair.after)}
    texts = experiment.outputs.text("prediction") if rows else []
    return sum(not texts[row].strip() for row in rows)


def _has_few_findings(test: Judged) -> bool:
    if not test.pairs or test.paired.priority.compares != "findings":
        return False
    return bool((test.paired.before + test.paired.after).any(axis=1).mean() < LEAST_WITH_FINDINGS)


def _has_one_decision(test: Judged) -> bool:
    decisions = {*test.paired.before.flat, *test.paired.after.flat}
    return test.paired.priority.compares == "decisions" and len(decisions) == 1


def _may_cancel(test: Judged) -> bool:
    both_ways = {"sex_swapped", "age_changed", "race_changed"} & {
        one.name for one in test.pairing.plan.perturbations
    }
    return bool(both_ways and test.pairs) and test.entry["measure"] in ("score_drop", "yes_rate_change")


def _loses_values(test: Judged) -> bool:
    return len(test.pairs) < sum(pair.curated == test.entry["curated"] for pair in test.pairing.pairs)


def _drops_many(test: Judged) -> bool:
    dropped = test.entry["left_out"]["dropped"]
    return bool(dropped > MOST_DROPPED * (dropped + len(test.pairs)))
