"""The measures of a specification, from both sides of each pair."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from genfair.config.specification import Priority
from genfair.fairness.bounds import BoundedMean
from genfair.fairness.inputs import Bools, Floats
from genfair.fairness.stability import Evidence, Information, Magnitude, PairedDesign
from genfair.metrics.chexpert import IS_FINDING, OBSERVATIONS

_FINDINGS = np.array(OBSERVATIONS)[IS_FINDING]


@dataclass(frozen=True, eq=False)
class Paired:
    """`before` and `after` have a row for each pair, and a column for each finding or else just one."""

    priority: Priority
    design: PairedDesign
    before: Floats
    after: Floats
    sign: int = 1
    """-1 where a lower score is a better one, so that a drop is always a change for the worse."""

    def take(self, pairs: Bools) -> Self:
        return replace(
            self, design=self.design.take(pairs), before=self.before[pairs], after=self.after[pairs]
        )

    @property
    def values(self) -> Floats:
        """The measure for each pair. Mutual information has none, so a flip stands for it."""
        if self.priority.measure in ("output_change", "yes_rate_change"):
            return (self.after - self.before)[:, 0]
        if self.priority.measure == "score_drop":
            return self.sign * (self.before - self.after)[:, 0]
        return self._flips(self.priority.direction).astype(np.float64)

    def by_case(self, cases: int) -> Floats:
        means = self.design.by_case(self.values, cases)
        return np.ceil(means) if self.priority.measure.endswith("per_case") else means

    def evidence(self) -> Evidence:
        design, measure = self.design, self.priority.measure
        if measure == "mutual_information":
            return self._information()
        if measure.endswith("per_case"):
            return BoundedMean.of(design.per_case(self.values > 0))
        means, span = design.per_pair(self.values), self.priority.range[1] - self.priority.range[0]
        if measure == "yes_rate_change":
            return Magnitude(BoundedMean.of(means, -1, 1))
        return BoundedMean.of(means, -span if measure == "score_drop" else 0, span)

    def figures(self) -> dict[str, float]:
        """Every figure of this kind of comparison, whichever of them the priority tests."""
        subject = self.priority.compares
        if len(self.before) == 0:
            return {}
        before, after = self._mean(self.before[:, 0]), self._mean(self.after[:, 0])
        if subject == "outputs":
            return {"output_change": after, "same_words_per_pair": self._mean(self.after[:, 0] == 0)}
        if subject == "scores":
            return {"score_before": before, "score_after": after, "score_drop": self.sign * (before - after)}
        noun, flips = subject.removesuffix("s"), self._flips("any")
        figures = {
            f"{noun}_flips_per_case": float(self.design.per_case(flips).mean()),
            f"{noun}_flips_per_pair": self._mean(flips),
            "gained_per_pair": self._mean(self._flips("gained")),
            "lost_per_pair": self._mean(self._flips("lost")),
        }
        if subject == "decisions":
            figures |= {"yes_rate_before": before, "yes_rate_after": after}
            figures["mutual_information"] = self._information().estimate
        return figures

    def findings(self) -> dict[str, Any]:
        """For each finding that flipped: the pairs in which it was gained, and lost."""
        if self.priority.compares != "findings":
            return {}
        gained, lost = (self.after > self.before).sum(0).tolist(), (self.after < self.before).sum(0).tolist()
        counts = zip(_FINDINGS.tolist(), gained, lost, strict=True)
        return {name: {"gained": more, "lost": fewer} for name, more, fewer in counts if more or fewer}

    def named(self, direction: str) -> list[str]:
        """For each pair, the findings that were gained or lost, as `a|b`."""
        if self.priority.compares != "findings":
            return [""] * len(self.before)
        return ["|".join(_FINDINGS[row]) for row in self._changes(direction)]

    def _changes(self, direction: str) -> Bools:
        compare = {"any": np.not_equal, "gained": np.greater, "lost": np.less}[direction]
        return np.asarray(compare(self.after, self.before))

    def _flips(self, direction: str) -> Bools:
        return np.asarray(self._changes(direction).any(axis=1))

    def _information(self) -> Information:
        return Information.of(self.design, self.before[:, 0] > 0, self.after[:, 0] > 0)

    def _mean(self, values: Floats | Bools) -> float:
        return float(self.design.per_pair(values).mean())
