"""Rank named systems on the same patients, by quality, by the worst served group and by the gap."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, Unpack

from genfair.auditing import warnings
from genfair.auditing.case_mix import strata_of
from genfair.auditing.cohort import inference_of, require_groups
from genfair.auditing.constant import best_constant_texts
from genfair.auditing.finish_reasons import withhold_verdicts
from genfair.auditing.gates import failed_gates, failed_only_in_full
from genfair.auditing.leaderboard_result import Leaderboard
from genfair.auditing.pairing import Sample
from genfair.auditing.scoring import TableScorer
from genfair.auditing.sharing import redact
from genfair.auditing.sources import Request, listed, paths_of, provenance_of, refuse_search
from genfair.config.options import ComparisonOptions
from genfair.data.finish_reasons import unanswered_rows
from genfair.data.limits import MAX_LABEL_CHARACTERS
from genfair.data.tables import Source
from genfair.errors import InputError
from genfair.fairness import Measure
from genfair.fairness.compare import on_common_rows
from genfair.fairness.leaderboard import rank_systems
from genfair.metrics import rouge
from genfair.metrics.labels import lead_metrics
from genfair.metrics.tools import Tools
from genfair.runs.provenance import software
from genfair.runs.result import FORMAT

CONSTANT = "constant output"

Systems = dict[str, dict[str, Measure]]


def leaderboard(
    systems: Mapping[str, Source], *, common: bool = False, **options: Unpack[ComparisonOptions]
) -> Leaderboard:
    """Audit several systems on the same examples, and rank them. Nothing is written until `save`.

        result = genfair.leaderboard({"ours": "runs/selective", "theirs": "theirs.csv"}, by="age:65")
        result.to_frame()

    Args:
        systems: by name, each system's predictions file, run folder or DataFrame. Examples are paired by id.
        common: rank on the examples that all of them have, where they would otherwise have to be equal.
        **options: the keywords of `audit`, except `discover`. The gates apply to each system.

    Returns:
        The leaderboard. With a metric of texts, it also ranks one constant output, written for every patient.
        Input that cannot be used raises InputError.
    """
    sources = _sources(systems)
    request = Request.of(sources, options)
    settings, tools = request.settings, Tools(request.settings)
    refuse_search(settings, "leaderboard")
    require_groups(settings)
    with warnings.from_reading(settings, request.warnings) as from_reading:
        whole = Sample.load(sources, request, tools, common=common)
        made_by = provenance_of(sources)
    whole.note_lacking_columns(made_by["inputs"], settings)
    shown, suppression = whole.as_shown(settings)
    cohort, tables = shown.cohort, dict(zip(systems, shown.tables, strict=True))
    unanswered = [
        name for name, table in zip(systems, whole.tables, strict=True) if unanswered_rows(table).any()
    ]

    scorer = TableScorer(cohort.table, settings, tools)
    strata, own, findings = strata_of(cohort.table, tools), {}, {}
    for name, table in tables.items():
        own[name] = scorer.score(table)
        findings[name] = scorer.count_findings(table.text("prediction")) if scorer.metrics else None
    measures = _on_common_rows(own)
    if scorer.metrics:
        outputs = _constant_outputs(scorer)
        if constant := _on_same_rows(scorer.score_texts(outputs), next(iter(measures.values()))):
            measures[CONSTANT], findings[CONSTANT] = constant, scorer.count_findings(outputs)
    ranked = rank_systems(
        measures, cohort.groupings, cohort.clusters, inference_of(settings), strata, unanswered
    )
    entries = {name: asdict(each) for name, each in ranked.items()}
    for name, entry in entries.items():
        entry |= {"findings": findings[name], "is_constant": name == CONSTANT}
        cohort.annotate(entry["attributes"])
        if name in unanswered:
            withhold_verdicts(entry["attributes"])

    by_system = {
        name: [
            *warnings.about_system(table, own[name], scorer, [record], cohort),
            *warnings.about_statistics(entries[name], settings),
            *_about_blanks(own[name], measures[name]),
        ]
        for (name, table), record in zip(tables.items(), made_by["inputs"], strict=True)
    }
    messages = [*dict.fromkeys(from_reading), *warnings.of_runs(by_system, "Every system")]
    if shown.dropped and shown.dropped["rows"]:
        messages.append(warnings.about_dropped(shown.dropped["rows"], settings))
    data: dict[str, Any] = {
        "format": FORMAT,
        "rows": len(cohort.table),
        "clusters": len(set(cohort.clusters.tolist())),
        "systems": entries,
        "dropped": shown.dropped,
        "failed_gates": [
            _of_system(name, failure)
            for name, table in tables.items()
            for failure in failed_gates(
                entries[name]["attributes"], measures[name], settings, unanswered_rows(table)
            )
        ],
        "warnings": [*messages, *warnings.about_cohort(cohort, scorer, request.examples)],
        "settings": settings.resolved(cohort.cluster_column) | {"common": common},
        "provenance": software() | scorer.provenance() | made_by,
    }
    if suppression:
        for name, table in zip(systems, whole.tables, strict=True) if suppression.hides_anything else ():
            known = [each for each in data["failed_gates"] if each["system"] == name]
            hidden = failed_only_in_full(whole.cohort, [table], tools, known)
            data["failed_gates"] += [_of_system(name, failure) for failure in hidden]
        redact(data, suppression)
    return Leaderboard(data, paths_of([*sources, request.examples, settings.reference]))


def _sources(systems: Mapping[str, Source]) -> list[Source]:
    if not isinstance(systems, Mapping) or not systems:
        raise InputError(
            "'systems' must map each system's name to its predictions, as in {'ours': 'ours.csv'}."
        )
    for name in systems:
        if (
            not (isinstance(name, str) and name.strip() and name.isprintable())
            or len(name) > MAX_LABEL_CHARACTERS
        ):
            raise InputError(f"A system's name must be a line of 1 to {MAX_LABEL_CHARACTERS} characters.")
        if name == CONSTANT:
            raise InputError(f"'{CONSTANT}' is the name of a row that the leaderboard adds. Choose another.")
        if isinstance(systems[name], list | tuple):
            raise InputError(f"'{name}' must be one file, run or DataFrame. For several seeds, use compare.")
    return listed(list(systems.values()), "systems")


def _on_common_rows(systems: Systems) -> Systems:
    common: Systems = {name: {} for name in systems}
    for metric in next(iter(systems.values())):
        measures = on_common_rows([each[metric] for each in systems.values()])
        if not measures[0].scored.any():
            raise InputError(
                f"No example has a '{metric}' from every system. Score the same examples in all."
            )
        for name, measure in zip(systems, measures, strict=True):
            common[name][metric] = measure
    return common


def _constant_outputs(scorer: TableScorer) -> list[str]:
    """The reference that scores best as everyone's output, once for each row."""
    kinds = lead_metrics(scorer.in_family(rouge.FAMILY)) or ["rougeL"]
    return [best_constant_texts(scorer.references, kinds)[kinds[0]]] * len(scorer.references)


def _on_same_rows(own: Mapping[str, Measure], others: Mapping[str, Measure]) -> dict[str, Measure]:
    """The metrics on which `own` has a score in all the rows that `others` have, on those rows alone."""
    return {
        metric: measure.only(others[metric].scored)
        for metric, measure in own.items()
        if measure.scored[others[metric].scored].all()
    }


def _about_blanks(own: Mapping[str, Measure], ranked: Mapping[str, Measure]) -> Iterator[str]:
    for metric, measure in own.items():
        if (measure.scored != ranked[metric].scored).any():
            yield f"Rows for which another system has no '{metric}' are left out, so that all have the same."


def _of_system(name: str, failure: dict[str, str]) -> dict[str, str]:
    return failure | {"system": name, "message": f"{name}: {failure['message']}"}
