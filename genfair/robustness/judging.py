"""Pairs to tests: a verdict for each priority, decision and set."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from genfair.auditing.cohort import Cohort
from genfair.fairness.inputs import Bools
from genfair.fairness.stability import Claim, PairedDesign
from genfair.robustness.cells import curated_rows
from genfair.robustness.measures import Paired
from genfair.robustness.pairs import Omission, Omitted, Pairing, VariantPair
from genfair.robustness.reading import Reader
from genfair.robustness.views.sentences import statement


@dataclass(frozen=True, eq=False)
class Judged:
    """One test: its entry in stress.json, and the pairs behind it."""

    entry: dict[str, Any]
    pairing: Pairing
    pairs: list[VariantPair]
    paired: Paired
    scope: Bools
    """The cases that it asks about."""


def judge(pairing: Pairing, cohort: Cohort, reader: Reader) -> Iterator[Judged]:
    plan, priority = pairing.plan, pairing.plan.priority
    sets = {pair.curated for pair in pairing.pairs} | {omission.curated for omission in pairing.omitted}
    in_curated_set = curated_rows(cohort.table)
    for decision in dict.fromkeys(priority.decision) or [None]:
        for curated in sorted(sets):
            drawn = [pair for pair in pairing.pairs if pair.curated == curated]
            rows = np.array([(pair.before, pair.after) for pair in drawn], np.intp).reshape(-1, 2)
            before, after = reader.read(plan, decision, rows[:, 0], rows[:, 1])
            known = ~np.isnan(before + after).any(axis=1)
            pairs = [drawn[place] for place in np.flatnonzero(known)]
            paired = Paired(
                priority, _design(pairs, cohort), before[known], after[known], reader.sign(priority)
            )
            missing = Omission(curated, "unpaired", f"one side has no {priority.compares.removesuffix('s')}")
            omitted = pairing.omitted + Counter({missing: len(drawn) - len(pairs)})
            entry = _describe(pairing, decision, curated) | outcome(paired, plan.claim)
            entry["lower_is_better"] = paired.sign < 0
            entry["patients_needed"] = _patients_needed(paired, plan.claim, entry)
            entry |= _left_out({key: count for key, count in omitted.items() if key.curated == curated})
            entry |= {"findings": paired.findings(), "variants": _by_variant(pairs, paired)}
            scope = pairing.scope & (in_curated_set == curated)
            scope[paired.design.case] = True
            yield Judged(entry | {"statement": statement(entry)}, pairing, pairs, paired, scope)


def outcome(paired: Paired, claim: Claim) -> dict[str, Any]:
    """The verdict on these pairs, with its figures."""
    found: dict[str, Any] = {"verdict": "inconclusive", "estimate": None, "bounds": None}
    if len(paired.before):
        evidence = paired.evidence()
        bounds = evidence.bounds(1 - claim.confidence)
        found = {"verdict": claim.verdict(bounds), "estimate": evidence.estimate, "bounds": list(bounds)}
    return found | paired.design.sizes | {"figures": paired.figures()}


def _design(pairs: list[VariantPair], cohort: Cohort) -> PairedDesign:
    cases = np.array([pair.case for pair in pairs], np.intp)
    partners = np.array([pair.case if pair.partner is None else pair.partner for pair in pairs], np.intp)
    # Two patients who swap inputs give the same two outputs, so they count once.
    return PairedDesign(
        cases, cohort.clusters[cases], np.minimum(cohort.clusters[cases], cohort.clusters[partners])
    )


def _describe(pairing: Pairing, decision: str | None, curated: bool) -> dict[str, Any]:
    plan, priority = pairing.plan, pairing.plan.priority
    column = f": {decision}" if len(priority.decision) > 1 else ""
    return {
        "name": priority.name + column + (" (curated)" if curated else ""),
        "priority": priority.name,
        "curated": curated,
        "under": [one.label for one in plan.perturbations] or list(priority.variant),
        "removes_input": plan.removes_input,
        "measure": priority.measure,
        "direction": priority.direction,
        "metric": priority.score_name,
        "decision": decision,
        "threshold": priority.threshold,
        "expect": plan.claim.expect,
        "confidence": priority.confidence,
    }


def _patients_needed(paired: Paired, claim: Claim, entry: dict[str, Any]) -> int | None:
    if entry["verdict"] != "inconclusive" or not entry["pairs"]:
        return None
    units = claim.units_needed(paired.evidence(), entry["units"])
    return units and math.ceil(units * entry["patients"] / entry["units"])


def _left_out(omitted: dict[Omission, int]) -> dict[str, Any]:
    totals = {kind: sum(n for key, n in omitted.items() if key.kind == kind) for kind in get_args(Omitted)}
    reasons = [{"kind": key.kind, "reason": key.reason, "count": n} for key, n in sorted(omitted.items())]
    return {"left_out": totals, "reasons": reasons}


def _by_variant(pairs: list[VariantPair], paired: Paired) -> dict[str, Any]:
    labels = np.array([pair.variant for pair in pairs], dtype=object)
    parts = {label: paired.take(labels == label) for label in dict.fromkeys(labels)}
    return {label: part.design.sizes | {"figures": part.figures()} for label, part in parts.items()}
