"""Reasons to doubt a stress test. None quotes a text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from genfair.auditing.finish_reasons import about_finish_reasons
from genfair.report.wording import join
from genfair.robustness.pairs import PairedOutputs
from genfair.robustness.verdicts import StressTest

MOST_DROPPED = 0.2
LEAST_WITH_FINDINGS = 0.05
_BOTH_WAYS = ("sex_swapped", "age_changed", "race_changed")


def warnings_about(outputs: PairedOutputs, tests: Sequence[StressTest]) -> Iterator[str]:
    yield from outputs.warnings
    yield from about_finish_reasons(outputs.finish_reasons)
    if outputs.cohort.cluster_column is None:
        yield (
            "No column names the patients, so each case counts as one. If patients have several cases, the "
            "bounds are too narrow: name their column with --cluster."
        )
    if any((overlap := outputs.provenance["overlap"] or {}).values()):
        yield (
            f"The model was trained on {overlap['patients']:,} of these patients and "
            f"{overlap['sources']:,} of these sources, so the bounds do not speak for new patients."
        )
    if empty := _count_empty(outputs):
        remedy = "" if "predicted" in outputs.provenance else " If it was never made, remove the row."
        yield f"The output is empty in {empty:,} of the rows compared, and so states nothing.{remedy}"
    uses = [test.entry["verdict"] for test in tests if test.entry["removes_input"]]
    if any(test.entry["verdict"] == "pass" and not test.entry["removes_input"] for test in tests):
        if "fail" in uses:
            yield "The model makes little use of its input, so its passes show little: a constant passes too."
        elif uses and "pass" not in uses:
            yield "The model is not shown to use its input, so its passes show little: a constant passes too."
        elif not uses and "predicted" in outputs.provenance:
            yield "A model that ignores its input would pass too. Add a priority with other_patient."
    concerned = defaultdict(list)
    for test in tests:
        for message in _about_test(test):
            concerned[message].append(f"'{test.entry['name']}'")
    for message, names in concerned.items():
        yield message.format(join(names))
    for test in tests:
        failing = [
            f"{name} {label}"
            for name, attribute in test.entry["attributes"].items()
            for label, group in attribute["groups"].items()
            if group["verdict"] == "fail" and not group["too_small"]
        ]
        if failing and test.entry["verdict"] != "fail":
            yield f"'{test.entry['name']}' does not fail overall, but does for {join(failing)}."


def _about_test(test: StressTest) -> Iterator[str]:
    """Each message has a slot for the names of all the tests that it concerns."""
    priority, before, after = test.priority, test.values.before, test.values.after
    if (
        test.pairs
        and priority.compares == "findings"
        and (before + after).any(1).mean() < LEAST_WITH_FINDINGS
    ):
        yield "Almost no output states a chest finding, so few could flip in {}."
    if priority.compares == "decisions" and len({*before.flat, *after.flat}) == 1:
        yield "Every decision is the same in {}. Check 'positive', and that the model decides."
    goes_both_ways = any(each.name in _BOTH_WAYS for each in priority.perturbations)
    if test.pairs and goes_both_ways and priority.measure in ("score_drop", "yes_rate_change"):
        yield "Changes both ways are averaged in {}, so they may cancel. Read it by group."
    if test.incomplete:
        yield "Pairs that lack a value on one side are left out of {}, and may hide failures."
    dropped = test.entry["left_out"]["dropped"]
    if dropped > MOST_DROPPED * (dropped + len(test.pairs)):
        yield (
            f"The labeler dropped over {MOST_DROPPED:.0%} of the variants in {{}}, so the "
            "test may speak only for the milder changes."
        )


def _count_empty(outputs: PairedOutputs) -> int:
    pairings = [pairing for pairing in outputs.pairings if pairing.priority.needs_predictions]
    rows = {row for pairing in pairings for pair in pairing.pairs for row in (pair.before, pair.after)}
    texts = outputs.table.text("prediction") if rows else []
    return sum(not texts[row].strip() for row in rows if not outputs.unanswered[row])
