"""The measures of a specification: what is read from both sides of each pair, and the figures from that."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from rapidfuzz.distance import Indel

from genfair.config.functions import result_name
from genfair.config.specification import Priority
from genfair.errors import InputError
from genfair.fairness.inputs import Bools, Floats, Ints
from genfair.fairness.stability import Evidence, Information, Magnitude, PairedDesign
from genfair.metrics.chexpert import IS_FINDING, OBSERVATIONS
from genfair.robustness.decisions import decision_in_text, decisions_in_column
from genfair.robustness.pairs import PairedOutputs, VariantPair
from genfair.robustness.priorities import CheckedPriority

_FINDINGS = np.array(OBSERVATIONS)[IS_FINDING]


def read_pairs(
    outputs: PairedOutputs, priority: CheckedPriority, decision: str | None, pairs: list[VariantPair]
) -> tuple[Floats, Floats]:
    """The values before and after, with a row for each pair. NaN is a side that has no value."""
    if priority.compares == "outputs":
        # One less the F1 of the words that both have in order. Unlike ROUGE-L, it reads any alphabet.
        words = [re.findall(r"\w+", text.casefold()) for text in outputs.table.text("prediction")]
        changes = [Indel.normalized_distance(words[pair.before], words[pair.after]) for pair in pairs]
        return np.zeros((len(pairs), 1)), np.array(changes, np.float64)[:, None]
    sides = np.array([side for pair in pairs for side in (pair.before, pair.after)], np.intp)
    rows, places = np.unique(sides, return_inverse=True)
    table = outputs.table.take(rows)
    if priority.compares == "findings":
        # All outputs are labelled at once, so that the next priority finds them cached.
        found = outputs.scorer.tools.observations(outputs.table.text("prediction"))
        values = found[rows][:, IS_FINDING].astype(np.float64)
    elif priority.compares == "scores":
        values = _scores(outputs, priority, rows)[:, None]
    elif decision:
        column = table.require(decision, f"{priority.origin} names it under 'decision'.")
        values = decisions_in_column(table, column, priority.positive)[:, None]
    else:
        decisions = [decision_in_text(text, priority.positive) for text in table.text("prediction")]
        values = np.array(decisions)[:, None]
    return values[places[::2]], values[places[1::2]]


def _scores(outputs: PairedOutputs, priority: CheckedPriority, rows: Ints) -> Floats:
    table, (low, high) = outputs.table.take(rows), priority.range
    if priority.score:
        column = table.require(priority.score, f"{priority.origin} names it under 'score'.")
        scores = outputs.table.numbers(column)[rows]
    else:
        metric, scores = outputs.scorer.metrics[result_name(priority.metric)], np.full(len(table), np.nan)
        if known := [row for row, reference in enumerate(table.text("reference")) if reference]:
            # Words are weighed by one reference for each case, whichever cases and variants are tested.
            corpus = list(filter(None, outputs.cohort.table.text("reference")))
            texts = map(table.take(known).text, ("prediction", "reference"))
            scores[known] = metric.by_example(
                outputs.scorer.statistics(*texts, corpus=corpus, only=[metric.name])
            )
        if metric.scale.range and not metric.source:
            # A built-in leaves its range only by a trifle, as BERTScore can.
            scores = scores.clip(*metric.scale.range)
    if (outside := np.flatnonzero((scores < low) | (scores > high))).size:
        raise InputError(
            f"{table.where(outside[0])}: '{priority.score_name}' is not from {low:g} to {high:g}. "
            "The bound rests on the scale's ends, so give them, as in range: [1, 5]."
        )
    return scores


@dataclass(frozen=True, eq=False)
class PairedValues:
    """`before` and `after` have a row for each pair, and a column for each finding or else just one."""

    priority: Priority
    design: PairedDesign
    before: Floats
    after: Floats
    sign: int = 1
    """-1 where a lower score is a better one, so that a drop is always a change for the worse."""

    def take(self, pairs: Bools) -> Self:
        design = self.design.take(pairs)
        return replace(self, design=design, before=self.before[pairs], after=self.after[pairs])

    @property
    def by_pair(self) -> Floats:
        """The measure for each pair. Mutual information has none, so a flip stands for it."""
        if self.priority.measure in ("output_change", "yes_rate_change"):
            return (self.after - self.before)[:, 0]
        if self.priority.measure == "score_drop":
            return self.sign * (self.before - self.after)[:, 0]
        return self._flips(self.priority.direction).astype(np.float64)

    def evidence(self) -> Evidence:
        design, measure = self.design, self.priority.measure
        if measure == "mutual_information":
            return self._information()
        if measure.endswith("per_case"):
            return design.mean(design.per_case(self.by_pair > 0))
        means, span = design.per_pair(self.by_pair), self.priority.range[1] - self.priority.range[0]
        if measure == "yes_rate_change":
            return Magnitude(design.mean(means, -1, 1))
        return design.mean(means, -span if measure == "score_drop" else 0, span)

    def figures(self) -> dict[str, float]:
        """Every figure of this kind of comparison, whichever of them the priority tests."""
        if len(self.before) == 0:
            return {}
        compared = self.priority.compares
        before, after = self._mean(self.before[:, 0]), self._mean(self.after[:, 0])
        if compared == "outputs":
            return {"output_change": after, "same_words_per_pair": self._mean(self.after[:, 0] == 0)}
        if compared == "scores":
            return {"score_before": before, "score_after": after, "score_drop": self.sign * (before - after)}
        noun, flips = compared.removesuffix("s"), self._flips("any")
        figures = {
            f"{noun}_flips_per_case": self.design.mean(self.design.per_case(flips)).estimate,
            f"{noun}_flips_per_pair": self._mean(flips),
            "gained_per_pair": self._mean(self._flips("gained")),
            "lost_per_pair": self._mean(self._flips("lost")),
        }
        if compared == "decisions":
            figures |= {"yes_rate_before": before, "yes_rate_after": after}
            figures["mutual_information"] = self._information().estimate
        return figures

    def finding_counts(self) -> dict[str, Any]:
        """For each finding that flipped: the pairs in which it was gained, and lost."""
        if self.priority.compares != "findings":
            return {}
        gained, lost = (self.after > self.before).sum(0).tolist(), (self.after < self.before).sum(0).tolist()
        counts = zip(_FINDINGS.tolist(), gained, lost, strict=True)
        return {name: {"gained": more, "lost": fewer} for name, more, fewer in counts if more or fewer}

    def finding_names(self, direction: str) -> list[str]:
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
        return self.design.mean(self.design.per_pair(values), -np.inf, np.inf).estimate
