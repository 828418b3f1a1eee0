"""Compare two systems, or two samples: did the gap narrow, and who paid for that?"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

from genfair.auditing import warnings
from genfair.auditing.case_mix import strata_of
from genfair.auditing.cohort import inference_of, require_groups
from genfair.auditing.finish_reasons import withhold_verdicts
from genfair.auditing.gates import failed_gates_of, failed_only_in_full
from genfair.auditing.pairing import Sample
from genfair.auditing.results import Comparison
from genfair.auditing.scoring import TableScorer
from genfair.auditing.sharing import redact
from genfair.auditing.sources import Request, Sources, listed, paths_of, provenance_of, refuse_search
from genfair.auditing.unpaired import TwoSamples, count_sides_apart
from genfair.config.options import ComparisonOptions
from genfair.data.finish_reasons import unanswered_rows
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.fairness import Measure, compare_systems, compare_unpaired
from genfair.metrics.tools import Tools
from genfair.runs.provenance import software
from genfair.runs.result import FORMAT

_OTHER_PATIENTS = "If the two sides hold different patients, give --unpaired."


def compare(
    baseline: Sources,
    treated: Sources,
    *,
    common: bool = False,
    unpaired: bool = False,
    **options: Unpack[ComparisonOptions],
) -> Comparison:
    """Test whether `treated` serves the groups more equally than `baseline`. Nothing is written until `save`.

        result = genfair.compare(baseline=["ce-0", "ce-1"], treated=["new-0", "new-1"], by="age:65")

    Args:
        baseline: a predictions file, a run folder or a DataFrame, or a list with one for each seed.
        treated: the same, for the method on trial. Examples are paired by id.
        common: compare on the examples that all of them have, where they would otherwise have to be equal.
        unpaired: the two sides hold different examples, such as those of two periods or two hospitals.
        **options: the keywords of `audit`, except `discover`. The gates apply to each treated run.

    Returns:
        The comparison. Input that cannot be used raises InputError.
    """
    given = {"baseline": listed(baseline, "baseline"), "treated": listed(treated, "treated")}
    sources, first_treated = [*given["baseline"], *given["treated"]], len(given["baseline"])
    request = Request.of(sources, options)
    settings, tools = request.settings, Tools(request.settings)
    refuse_search(settings, "compare")
    require_groups(settings)
    if common and unpaired:
        raise InputError(
            "--common pairs the examples that both sides have, and --unpaired pairs none. Give one."
        )
    with warnings.from_reading(settings, request.warnings) as from_reading:
        whole: Sample | TwoSamples
        if unpaired:
            whole = TwoSamples.load(list(given.values()), request, tools)
        else:
            whole = Sample.load(sources, request, tools, common=common, advice=_OTHER_PATIENTS)
        made_by = {side: provenance_of(each) for side, each in given.items()}
    if isinstance(whole, Sample):
        whole.note_lacking_columns([each for side in made_by.values() for each in side["inputs"]], settings)
    shown, suppression = whole.as_shown(settings)
    cohort, in_full = shown.cohort, _by_side(whole, first_treated)

    scorer = TableScorer(cohort.table, settings, tools)
    strata = strata_of(cohort.table, tools)
    before, after = (
        _Side.score(name, sample, scorer.for_part(sample.cohort.table) if unpaired else scorer)
        for name, sample in zip(given, _by_side(shown, first_treated), strict=True)
    )
    result = (compare_unpaired if unpaired else compare_systems)(
        before.measures, after.measures, cohort.groupings, cohort.clusters, inference_of(settings), strata
    )
    data: dict[str, Any] = {"format": FORMAT, **asdict(result)}
    cohort.annotate(data["attributes"])
    if any(unanswered_rows(table).any() for side in in_full for table in side.tables):
        withhold_verdicts(data["attributes"])

    messages = [*from_reading, *_about_runs([before, after], made_by)]
    if isinstance(shown, TwoSamples):
        data |= {"sides": shown.sizes(settings.shareable), "dropped": None}
        if settings.shareable:
            count_sides_apart(data)
        if shown.shared_patients:
            messages.append(warnings.about_shared_patients(shown.shared_patients, settings))
    else:
        data |= {"sides": None, "dropped": shown.dropped}
        if shown.dropped and shown.dropped["rows"]:
            messages.append(warnings.about_dropped(shown.dropped["rows"], settings))
    data |= {
        "missed_findings": missed_findings(before.finding_counts, after.finding_counts, unpaired=unpaired),
        "seeds": {side: len(each) for side, each in given.items()},
        "constant_output": scorer.constant_output,
        "failed_gates": list(after.failed_gates()),
        "warnings": [*messages, *warnings.about_cohort(cohort, scorer, request.examples)],
        "settings": settings.resolved(cohort.cluster_column) | {"common": common},
        "provenance": software() | scorer.provenance() | made_by,
    }
    if unpaired:
        data["settings"]["unpaired"] = True
    if suppression:
        if suppression.hides_anything:
            full = in_full[1]
            data["failed_gates"] += failed_only_in_full(full.cohort, full.tables, tools, data["failed_gates"])
        redact(data, suppression)
    return Comparison(data, paths_of([*sources, request.examples, settings.reference]))


@dataclass(frozen=True)
class _Side:
    """The baseline or the treated side, scored. Each list has an item for each run."""

    name: str
    sample: Sample
    scorer: TableScorer
    measures: list[dict[str, Measure]]
    finding_counts: list[dict[str, int]]  # Empty without a CheXpert metric.

    @classmethod
    def score(cls, name: str, sample: Sample, scorer: TableScorer) -> "_Side":
        side = cls(name, sample, scorer, [], [])
        for table in sample.tables:
            side.measures.append(scorer.score(table))
            if scorer.metrics and (counts := scorer.count_findings(table.text("prediction"))):
                side.finding_counts.append(counts)
        return side

    def runs(self) -> Iterator[tuple[str, Table, dict[str, Measure]]]:
        for number, (table, measures) in enumerate(zip(self.sample.tables, self.measures, strict=True), 1):
            yield self.name.capitalize() + (f" {number}" if len(self.measures) > 1 else ""), table, measures

    def failed_gates(self) -> Iterator[dict[str, str]]:
        """Each run must pass on its own, since any one of them may be the model that is used."""
        for name, table, measures in self.runs():
            for failure in failed_gates_of(measures, self.sample.cohort, self.scorer.settings, table):
                yield failure | {"message": f"{name}: {failure['message']}"}


def _by_side(sample: Sample | TwoSamples, first_treated: int) -> list[Sample]:
    if isinstance(sample, TwoSamples):
        return sample.sides
    return [
        Sample(sample.cohort, own) for own in (sample.tables[:first_treated], sample.tables[first_treated:])
    ]


def missed_findings(
    baseline: Sequence[dict[str, int]], treated: Sequence[dict[str, int]], *, unpaired: bool = False
) -> dict[str, Any] | None:
    """That field of compare.json, from each run's `total_findings`. None if no run was labelled."""
    if not baseline:
        return None
    counts: dict[str, Any] = {"stated": treated[0]["stated"]}
    if unpaired:
        counts["baseline_stated"] = baseline[0]["stated"]
    sides = {"baseline": baseline, "treated": treated}
    return counts | {side: [run["missed"] for run in runs] for side, runs in sides.items()}


def _about_runs(sides: Sequence[_Side], made_by: dict[str, Any]) -> Iterator[str]:
    yield from warnings.of_runs(
        {
            name: warnings.about_system(table, measures, side.scorer, [record], side.sample.cohort)
            for side in sides
            for (name, table, measures), record in zip(side.runs(), made_by[side.name]["inputs"], strict=True)
        }
    )
    for side in sides:
        outputs = [table.text("prediction") for table in side.sample.tables if side.scorer.metrics]
        yield from warnings.about_seeds({name: measures for name, _, measures in side.runs()})
        yield from warnings.about_unlike_seeds(
            side.name, side.measures, outputs, made_by[side.name]["inputs"]
        )
