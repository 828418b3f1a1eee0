"""Cases to the pairs of inputs that a model is to be asked about."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from genfair.fairness.inputs import Bools
from genfair.metrics.chexpert import Labeler
from genfair.perturbations import Case, CasePool, SkipError
from genfair.robustness.pairs import Pairing, VariantPair
from genfair.robustness.plan import PriorityPlan


class Varying:
    """Collects each distinct input once in `sides`, to which its pairs point."""

    def __init__(self, pool: CasePool, curated: Bools, seed: int) -> None:
        self._pool, self._curated, self._seed = pool, curated, seed
        self._places: dict[Case, int] = {}

    @property
    def sides(self) -> list[Case]:
        return list(self._places)

    def perturb(self, plan: PriorityPlan, scope: Bools) -> Pairing:
        pairing, cases = Pairing(plan, scope), [case for case in self._pool.cases if scope[case.row]]
        swaps = any(one.name == "other_patient" for one in plan.perturbations)
        for perturbation, case, draw in product(plan.perturbations, cases, range(plan.priority.repeats)):
            curated = bool(self._curated[case.row])
            try:
                before, after = perturbation(case, f"{self._seed} {draw}")
            except SkipError as skip:
                pairing.omit(curated, "skipped", str(skip))
            else:
                partner = self._pool.partners.get(case.row) if swaps else None
                self._add(
                    pairing, VariantPair(case.row, perturbation.label, 0, 0, curated, partner), before, after
                )
        return pairing

    def adopt(self, given: Pairing, rewrites: Sequence[dict[str, object]]) -> Pairing:
        """`given` pairs cases with rows of the user's variants, and `rewrites` has each row's changes."""
        pairing = replace(given, pairs=[])
        for pair in given.pairs:
            case = self._pool.cases[pair.case]
            self._add(pairing, pair, case, replace(case, **rewrites[pair.after]))  # type: ignore[arg-type]
        return pairing

    def drop_changed_content(self, pairings: Sequence[Pairing], labeler: Labeler) -> None:
        """A variant with other findings is another case, for which another output would be right."""
        sides, cases = self.sides, self._pool.cases

        def rewritten(pair: VariantPair) -> set[str]:
            return {sides[pair.before].source, sides[pair.after].source} - {cases[pair.case].source}

        checked = [one for one in pairings if one.plan.priority.check_content and not one.plan.removes_input]
        pairs = [pair for one in checked for pair in one.pairs if rewritten(pair)]
        texts = list({text for pair in pairs for text in (cases[pair.case].source, *rewritten(pair))})
        # An observation that is denied and one that is not mentioned are both absent.
        labels = dict(
            zip(texts, map(bytes, np.nan_to_num(labeler.label(texts)).astype(np.int8)), strict=True)
        )
        for pairing in checked:
            drawn, pairing.pairs = pairing.pairs, []
            for pair in drawn:
                if all(labels[text] == labels[cases[pair.case].source] for text in rewritten(pair)):
                    pairing.pairs.append(pair)
                else:
                    pairing.omit(pair.curated, "dropped", "the labeler reads other findings in the variant")

    def _add(self, pairing: Pairing, pair: VariantPair, before: Case, after: Case) -> None:
        if replace(after, reference=before.reference) == before:
            # It could not flip, and would only dilute the rate.
            pairing.omit(pair.curated, "unchanged", "the variant equals the original")
        else:
            first, second = (self._places.setdefault(side, len(self._places)) for side in (before, after))
            pairing.pairs.append(pair._replace(before=first, after=second))
