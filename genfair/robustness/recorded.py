"""With no model: outputs or decisions that were already made for each variant."""

from collections.abc import Sequence
from typing import Any

from genfair.auditing.cohort import Cohort
from genfair.auditing.sources import provenance_of
from genfair.config.audit import AuditSettings
from genfair.config.stress import StressSettings
from genfair.data import names
from genfair.data.columns import checked_texts, refuse_footer, unique_ids
from genfair.data.tables import Source, Table, read_table
from genfair.errors import InputError
from genfair.robustness.cells import spelling
from genfair.robustness.pairs import Experiment
from genfair.robustness.plan import PriorityPlan
from genfair.robustness.variants import Variants


def recorded(
    data: Source, plans: Sequence[PriorityPlan], settings: StressSettings, audit: AuditSettings
) -> Experiment:
    for plan in plans:
        if plan.perturbations:
            raise InputError(
                f"{plan.origin}: a perturbation needs a model to predict it. Give MODEL before the table, or "
                "name the table's own variants under 'variant'."
            )
        if spelling(settings.original) in map(spelling, plan.priority.variant):
            raise InputError(f"{plan.origin}: '{settings.original}' is the original. Name the others alone.")
    id_columns = (audit.id or "id").split("+")
    table = read_table(data, [*id_columns, settings.variant])
    refuse_footer(table)
    variants = Variants.of(table, id_columns, settings.variant)
    originals = variants.rows(settings.original, "--original")
    # A case's patient and groups are those of its original: a variant may state others.
    own = table.take(originals)
    cases = own.with_columns({"id": [variants.ids[row] for row in originals]} | _displaced_id(own))
    unique_ids(cases, "id", "A case has one original. If several columns name a case, give --id as A+B.")
    pairings = [variants.pair(plan, cases, variants.curated[originals]) for plan in plans]
    for pairing in pairings:
        pairing.pairs = [pair._replace(before=originals[pair.case]) for pair in pairing.pairs]
    texts: dict[str, list[str]] = {}
    if any(plan.priority.needs_predictions for plan in plans):
        remedy = "Name the outputs with --prediction, or a column of the table under 'decision' or 'score'."
        texts["prediction"] = _texts(table, audit.prediction, names.PREDICTION, remedy)
    if any(plan.priority.needs_references for plan in plans):
        stated = _texts(table, audit.reference, names.REFERENCE, "Name the references with --reference.")
        shared = {variants.ids[row]: stated[row] for row in originals}
        texts["reference"] = [
            text.strip() or shared.get(id_, "") for id_, text in zip(variants.ids, stated, strict=True)
        ]
        cases = cases.with_columns({"reference": [stated[row] for row in originals]})
    elif audit.reference:  # --adjust may read them too.
        cases = cases.with_columns({"reference": checked_texts(own, audit.reference)})
    cohort, warnings = Cohort.of(cases, audit), list(variants.warnings(plans, settings.original))
    return Experiment(cohort, table.with_columns(texts), pairings, provenance_of([data]), warnings)


def _displaced_id(table: Table) -> dict[str, Any]:
    return {names.FILE_ID: table.text("id")} if table.find("id") else {}


def _texts(table: Table, named: str | None, usual: Sequence[str], remedy: str) -> list[str]:
    return checked_texts(table, table.require(named or next(filter(table.find, usual), usual[0]), remedy))
