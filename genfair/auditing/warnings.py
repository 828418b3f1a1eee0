"""Reasons to doubt a result. No warning quotes a text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from genfair.auditing.cohort import Cohort
from genfair.auditing.finish_reasons import about_finish_reasons, count_finish_reasons
from genfair.auditing.scoring import TableScorer
from genfair.auditing.sharing import SMALLEST_CELL
from genfair.auditing.views.audit.verdicts import blind_spot
from genfair.auditing.views.metrics import metric_names
from genfair.config.audit import DEFAULT_MARGIN, AuditSettings
from genfair.data import names
from genfair.data.columns import patient_column, patient_ids
from genfair.data.finish_reasons import unanswered_rows
from genfair.data.splits import leaks
from genfair.data.tables import Source, Table, read_table
from genfair.fairness import Measure
from genfair.metrics import clinical, rouge
from genfair.metrics.chexpert import IS_FINDING
from genfair.progress import collect_warnings, warn
from genfair.report.wording import join

TEMPLATES = 5
LEAST_SHARE_WITH_FINDINGS = 0.15
LEAST_SUPPORT = 0.8
MOST_MARGINS_BETWEEN_SEEDS = 5
MOST_VARIETY_BETWEEN_SEEDS = 5
_METHOD_KEYS = ("method", "gamma", "margin", "rank_weight", "candidates")


@contextmanager
def from_reading(settings: AuditSettings, earlier: Iterable[str] = ()) -> Iterator[list[str]]:
    """Collect the readers' warnings. They hold paths and small counts, so a shareable result logs them."""
    with collect_warnings(enabled=not settings.shareable) as messages:
        for message in earlier:
            warn(message)
        yield messages


def about_cohort(cohort: Cohort, scorer: TableScorer, examples: Source | None) -> Iterator[str]:
    settings, table = scorer.settings, cohort.table
    if cohort.cluster_column is None and (settings.by or settings.discover):
        yield (
            "No column names the patients, so each row counts as one. If patients have several rows, "
            "the intervals are too narrow: name their column with --cluster."
        )
    if settings.cluster and (settings.by or settings.discover) and (patients := _divided_patients(cohort)):
        yield (
            f"'{settings.cluster}' puts some patients in several clusters ({_count(patients, settings)}), "
            "so the intervals may be too narrow. Give each row an id of its own, and leave out --cluster."
        )
    if scorer.in_family(rouge.FAMILY) and (lost := int(rouge.untokenisable(scorer.references).sum())):
        yield _untokenisable(lost, "references", table, settings)
    if scorer.in_family(clinical.FAMILY):
        share = scorer.tools.observations(scorer.references)[:, IS_FINDING].any(axis=1).mean()
        if share < LEAST_SHARE_WITH_FINDINGS:
            yield (
                f"Under {LEAST_SHARE_WITH_FINDINGS:.0%} of the references state a chest finding, so the "
                "CheXpert figures mostly reward saying none. Unless these are chest X-ray reports, leave "
                "them out with --metric rougeL."
            )
    if table.find("split"):
        trained = sum(names.split_of(text) == "train" for text in table.text("split"))
        share = _of(trained, table, settings)
        if examples is None:
            if trained:
                yield f"Training rows are audited too ({share}), so scores are too high."
            yield from _overlap(asdict(leaks(table, settings.cluster)), settings)
        elif trained:
            # A released model was usually trained on a split of its own.
            yield (
                f"The examples' own split has some of these rows under train ({share}). "
                "That matters only if the model was trained on that split."
            )
        else:
            yield from _overlap(asdict(leaks(read_table(examples), settings.cluster)), settings)


def about_system(
    table: Table,
    measures: Mapping[str, Measure],
    scorer: TableScorer,
    inputs: Sequence[Mapping[str, Any]],
    cohort: Cohort | None = None,
) -> Iterator[str]:
    settings = scorer.settings
    yield from about_finish_reasons(count_finish_reasons(table, cohort, settings.shareable))
    if unanswered_rows(table).any():
        yield "Rows with no answer are scored as empty outputs, and rule out a verdict of alike or fairer."
    if settings.text_metrics:
        yield from _about_outputs(table, scorer)
    if beaten := [
        kind for kind, best in scorer.constant_output.items() if measures[kind].numerator.mean() <= best
    ]:
        yield (
            f"One constant output for everyone scores as well or better on {metric_names(beaten)}. "
            "Small gaps may mean only that the model ignores its input."
        )
    for name, measure in measures.items():
        if missing := int(np.count_nonzero(~measure.scored)):
            yield f"Rows with no '{name}' are left out of it ({_of(missing, table, settings)})."
        is_off_scale = measure.limits != (0, 1) and measure.scale.range != (0, 1)
        if is_off_scale and measure.scale.margin == DEFAULT_MARGIN and not settings.margin_for(name):
            yield f"'{name}' is not on the scale of 0 to 1 that the default margin is for. Set --margin."
    overlaps = [each["overlap"] for each in inputs if each["overlap"]]
    totals = {key: sum(each.get(key) or 0 for each in overlaps) for key in ("patients", "sources")}
    yield from _overlap(totals, settings)


def about_statistics(data: Mapping[str, Any], settings: AuditSettings) -> Iterator[str]:
    needed = 0
    for name, attribute in data["attributes"].items():
        results = attribute["metrics"].values()
        needed = max(needed, *(result["resamples_needed"] or 0 for result in results))
        for metric, result in attribute["metrics"].items():
            for spot in result["blind_spots"]:
                if spot["kind"] == "blanks":
                    yield f"On '{metric}' by {name}, {blind_spot(spot)}."
        tested = sum(group["n"] for group in attribute["groups"].values() if not group["too_small"])
        supports = [each["adjusted"]["rows"] for each in results if each["adjusted"] and each["pairs"]]
        if supports and max(supports) < LEAST_SUPPORT * (tested - attribute["overlap"]):
            yield (
                f"By {name}, only {max(supports) / tested:.0%} of the rows lie in strata that all groups "
                "share. The adjusted gaps speak for those alone: try fewer --adjust columns."
            )
    if needed:
        yield (
            f"With {settings.resamples:,} resamples, no gap in a mean can pass the correction over so many "
            f"tests. Give --resamples {needed} or more."
        )


def about_seeds(runs: Mapping[str, Mapping[str, Measure]]) -> Iterator[str]:
    """`runs` are those of one side. Copies would pass for seeds that agree, and narrow every interval."""
    alike = defaultdict(list)
    for name, measures in runs.items():
        parts = (part for each in measures.values() for part in (each.numerator, each.denominator))
        alike[b"".join(part.tobytes() for part in parts)].append(name)
    for copies in alike.values():
        if len(copies) > 1:
            yield (
                f"{join(copies)} have the same scores on every example, so luck between seeds is "
                "understated. Give each run once."
            )


def about_unlike_seeds(
    side: str,
    runs: Sequence[Mapping[str, Measure]],
    outputs: Sequence[Sequence[str]],
    inputs: Sequence[Mapping[str, Any]],
) -> Iterator[str]:
    """Different systems that are given as seeds would have their differences taken for luck."""
    trained = [each["training"] for each in inputs if each["training"]]
    causes = [key for key in _METHOD_KEYS if len({repr(each.get(key)) for each in trained}) > 1]
    for name, measure in runs[0].items():
        scores = [score for run in runs if (score := run[name].overall) is not None]
        if scores and np.ptp(scores) > MOST_MARGINS_BETWEEN_SEEDS * measure.scale.margin:
            causes.append(f"'{name}' (from {min(scores):.3g} to {max(scores):.3g})")
            break
    distinct = [len(set(texts)) for texts in outputs]
    if distinct and max(distinct) > MOST_VARIETY_BETWEEN_SEEDS * min(distinct):
        causes.append("how many distinct outputs they write")
    if causes:
        yield (
            f"The {side} runs look like different systems, and not seeds of one: they differ in "
            f"{join(causes)}. Compare each system on its own."
        )


def of_runs(by_run: Mapping[str, Iterable[str]], every: str = "Every run") -> list[str]:
    """Each warning once, after the names of the runs that it concerns."""
    runs = defaultdict(list)
    for name, messages in by_run.items():
        for message in messages:
            runs[message].append(name)
    return [
        f"{every if len(concerned) == len(by_run) else join(concerned)}: {message}"
        for message, concerned in runs.items()
    ]


def about_dropped(rows: int, settings: AuditSettings) -> str:
    return (
        f"Examples that some file lacks are left out ({_count(rows, settings)}). "
        "If a system skipped the hard ones, this comparison flatters it."
    )


def about_shared_patients(patients: int, settings: AuditSettings) -> str:
    return (
        f"Some patients have rows on both sides ({_count(patients, settings)}), and the intervals allow for "
        "that. If both sides hold the same examples, leave out --unpaired, since pairing them shows more."
    )


def _divided_patients(cohort: Cohort) -> int:
    patients = patient_ids(cohort.table, patient_column(cohort.table))
    meetings = set(zip(patients, cohort.clusters.tolist(), strict=True))
    return sum(count > 1 for count in Counter(patient for patient, _ in meetings if patient).values())


def _about_outputs(table: Table, scorer: TableScorer) -> Iterator[str]:
    settings, outputs = scorer.settings, table.text("prediction")
    answers = compress(outputs, ~unanswered_rows(table))
    if empty := sum(not text.strip() for text in answers):
        has_own_metric = any(each.source for each in scorer.metrics.values())
        score = "are scored as they are" if has_own_metric else "score 0"
        yield f"Some outputs have no word or are empty, and {score} ({_of(empty, table, settings)})."
    if scorer.in_family(rouge.FAMILY) and (lost := int(rouge.untokenisable(outputs).sum())):
        yield _untokenisable(lost, "outputs", table, settings)
    if outputs == scorer.references:
        yield "Every output equals its reference. Check --prediction and --reference."
    # References can be templated too, so outputs have collapsed only if they are far more so.
    (templates, share), (_, usual) = _templated(outputs), _templated(scorer.references)
    if share >= 0.5 and share >= usual + 0.2 and len(outputs) >= 4 * templates:
        texts = "one text makes" if templates == 1 else f"{templates} texts make"
        yield (
            f"The outputs have collapsed to templates: {texts} up {share:.0%} of them, "
            f"where the {TEMPLATES} commonest references make up {usual:.0%}."
        )


def _templated(texts: Sequence[str]) -> tuple[int, float]:
    """How many the commonest few texts are, and their share, whatever their case and spacing."""
    counts: Counter[str] = Counter()
    for text, count in Counter(texts).items():
        counts[" ".join(text.casefold().split())] += count
    commonest = counts.most_common(TEMPLATES)
    return len(commonest), sum(count for _, count in commonest) / len(texts)


def _untokenisable(count: int, kind: str, table: Table, settings: AuditSettings) -> str:
    return (
        f"ROUGE cannot tokenise some {kind} ({_of(count, table, settings)}): it reads only a-z and 0-9, so "
        "their scores mean little. For other scripts, use --metric bertscore with a multilingual model."
    )


def _overlap(counts: Mapping[str, int], settings: AuditSettings) -> Iterator[str]:
    if shared := [f"{kind}: {_count(count, settings)}" for kind, count in counts.items() if count]:
        yield f"Test data is also in training ({', '.join(shared)}), so the scores are too high."


def _of(count: int, table: Table, settings: AuditSettings) -> str:
    return f"{_count(count, settings)} of {len(table):,}"


def _count(count: int, settings: AuditSettings) -> str:
    return f"fewer than {SMALLEST_CELL}" if settings.shareable and count < SMALLEST_CELL else f"{count:,}"
