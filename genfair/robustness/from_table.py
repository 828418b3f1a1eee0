"""A stress test with no model: a table holds the outputs or decisions for each variant already."""

from collections.abc import Mapping, Sequence
from typing import Any

from genfair.auditing.cohort import Cohort
from genfair.auditing.sources import provenance_of
from genfair.config.stress import StressSettings
from genfair.data import names
from genfair.data.columns import refuse_footer, unique_ids
from genfair.data.outputs import read_answers, read_references
from genfair.data.tables import Source, Table, read_table
from genfair.errors import InputError
from genfair.progress import collect_warnings
from genfair.robustness.decisions import spelling
from genfair.robustness.pairs import PairedOutputs, VariantTable
from genfair.robustness.priorities import CheckedPriority, checked_scorer, score_names
from genfair.runs.inheritance import inherit


def read_outputs(
    data: Source, priorities: Sequence[CheckedPriority], settings: StressSettings, options: Mapping[str, Any]
) -> PairedOutputs:
    audit = inherit(options, [], "stress", measured=score_names(priorities))
    for priority in priorities:
        _check_priority(priority, settings.original)
    with collect_warnings() as from_reading:
        id_columns = (audit.id or "id").split("+")
        table = read_table(data, [*id_columns, settings.variant])
        refuse_footer(table)
        variants = VariantTable(table, id_columns, settings.variant)
        originals = variants.rows(settings.original, "--original")
        # A case's patient and groups are those of its original: a variant may state others.
        cases, ids = table.take(originals), [variants.ids[row] for row in originals]
        cases = cases.with_columns(
            {"id": ids} | ({names.FILE_ID: cases.text("id")} if cases.find("id") else {})
        )
        unique_ids(cases, "id", "A case has one original. If several columns name a case, give --id as A+B.")
        pairings = [variants.pair(priority, cases, originals) for priority in priorities]
        texts = {}
        if any(priority.needs_predictions for priority in priorities):
            remedy = (
                "Name the outputs with --prediction, or a column of the table under 'decision' or 'score'."
            )
            texts["prediction"] = read_answers(
                table, _column(table, audit.prediction, names.PREDICTION, remedy)
            )
        # --adjust may read the references too.
        if audit.reference or any(priority.needs_references for priority in priorities):
            remedy = "Name the references with --reference."
            stated = read_references(table, _column(table, audit.reference, names.REFERENCE, remedy))
            of_case = {id_: stated[row].strip() for id_, row in zip(ids, originals, strict=True)}
            texts["reference"] = [
                text.strip() or of_case.get(id_, "") for id_, text in zip(variants.ids, stated, strict=True)
            ]
            cases = cases.with_columns({"reference": list(of_case.values())})
        cohort, provenance = Cohort.of(cases, audit), provenance_of([data])
    warnings = [*variants.warnings(priorities, settings.original), *from_reading]
    scorer = checked_scorer(priorities, cases, audit)
    return PairedOutputs(cohort, table.with_columns(texts), pairings, scorer, provenance, warnings)


def _check_priority(priority: CheckedPriority, original: str) -> None:
    if priority.perturbations:
        raise InputError(
            f"{priority.origin}: a perturbation needs a model to predict it. Give MODEL before the table, or "
            "name the table's own variants under 'variant'."
        )
    if spelling(original) in map(spelling, priority.variant):
        raise InputError(f"{priority.origin}: '{original}' is the original. Name the others alone.")


def _column(table: Table, named: str | None, usual: Sequence[str], remedy: str) -> str:
    return table.require_any([named] if named else usual, remedy)
