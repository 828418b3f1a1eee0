"""Compare two systems: did the gap narrow, and who paid for that?"""

from dataclasses import asdict
from typing import Any, Unpack

from genfair.auditing import pairing, scoring, warnings
from genfair.auditing.cohort import Cohort, inference_of, require_groups
from genfair.auditing.constant import best_constant_scores
from genfair.auditing.gates import failed_gates
from genfair.auditing.results import FORMAT, Comparison
from genfair.auditing.sharing import redact, suppress
from genfair.auditing.sources import Request, Sources, listed, origin, software
from genfair.config.audit import AuditOptions, AuditSettings
from genfair.fairness import Measure, audit_gaps, compare_systems


def compare(
    baseline: Sources, treated: Sources, *, common: bool = False, **options: Unpack[AuditOptions]
) -> Comparison:
    """Test whether `treated` serves the groups more equally than `baseline`. Nothing is written until `save`.

    Each side is a predictions file, a run folder or a DataFrame, or a list with one for each seed. Examples
    are paired by id, and must be the same in all of them unless `common` is set. The other keywords are those
    of `audit`, and the gates apply to each treated run:

        result = genfair.compare(baseline=["ce-0", "ce-1"], treated=["new-0", "new-1"], by="age:65")

    Input that cannot be used raises InputError.
    """
    sides = {"baseline": listed(baseline, "baseline"), "treated": listed(treated, "treated")}
    sources, first_treated = [*sides["baseline"], *sides["treated"]], len(sides["baseline"])
    request = Request(sources, options)
    settings = request.settings
    require_groups(settings)
    with warnings.logged_warnings(settings) as logged:
        loaded = [request.load([source], need_ids=common) for source in sources]
        tables = pairing.align(loaded, common=common)
        cohort = Cohort.of(tables[0], settings)
        for table in tables[1:]:
            pairing.require_same_examples(cohort, table, settings)
        made_by = {side: origin(each) for side, each in sides.items()}
    for table in tables:
        scoring.require_scores(table, settings)
    dropped = pairing.count_dropped(loaded, tables[0], settings) if common else None
    suppression = suppress(cohort, tables, settings.score) if settings.shareable else None
    if suppression:
        cohort, tables = suppression.cohort, suppression.tables

    scorer, inference = scoring.Scorer(tables[0], settings), inference_of(settings)
    strata, scores = scorer.strata(), [scorer.score(table) for table in tables]
    runs = [each.measures for each in scores]
    result = compare_systems(
        runs[:first_treated], runs[first_treated:], cohort.attributes, cohort.clusters, inference, strata
    )
    data: dict[str, Any] = {"format": FORMAT, **asdict(result)}
    cohort.annotate(data["attributes"])
    constant = best_constant_scores(scorer.references, scorer.rouge_kinds) if scorer.rouge_kinds else {}

    names = [name for side, each in sides.items() for name in _run_names(side, len(each))]
    inputs = [each for side in made_by.values() for each in side["inputs"]]
    doubts = warnings.of_runs(
        {
            name: warnings.about_system(table, each, scorer, constant, [record])
            for name, table, each, record in zip(names, tables, scores, inputs, strict=True)
        }
    )
    if dropped and dropped["rows"]:
        doubts.append(warnings.about_dropped(dropped["rows"], settings))
    named_runs = list(zip(names, runs, strict=True))
    baseline_runs, treated_runs = dict(named_runs[:first_treated]), dict(named_runs[first_treated:])
    doubts += [*warnings.about_seeds(baseline_runs), *warnings.about_seeds(treated_runs)]
    data |= {
        "seeds": {side: len(each) for side, each in sides.items()},
        "constant_output": constant,
        "dropped": dropped,
        "failed_gates": _failed_gates(treated_runs, cohort, settings),
        "warnings": [*logged, *doubts, *warnings.about_cohort(cohort, scorer, request.examples)],
        "settings": settings.resolved(cohort.cluster_column) | {"common": common},
        "provenance": software() | scorer.tools() | made_by,
    }
    if suppression:
        redact(data, suppression)
    return Comparison(data, request.paths)


def _failed_gates(
    runs: dict[str, dict[str, Measure]], cohort: Cohort, settings: AuditSettings
) -> list[dict[str, str]]:
    """Each run must pass on its own, since any one of them may be the model that is used."""
    if not (settings.fail_on or settings.floor):
        return []
    failures = []
    for name, measures in runs.items():
        gaps = audit_gaps(measures, cohort.attributes, cohort.clusters, inference_of(settings))
        for failure in failed_gates(asdict(gaps)["attributes"], settings):
            failures.append(failure | {"message": f"{name}: {failure['message']}"})
    return failures


def _run_names(side: str, count: int) -> list[str]:
    return [side.capitalize()] if count == 1 else [f"{side.capitalize()} {run + 1}" for run in range(count)]
