"""Corpus BLEU-1 to -4, as pycocoevalcap gives them. A group's score comes from its summed counts."""

from collections.abc import Sequence

import numpy as np

from genfair.fairness import Measure
from genfair.fairness.inputs import Floats
from genfair.fairness.tally import divide
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.ngrams import HashedWords, Tokenised, chunks


def bleu(counts: Floats, smoothing: float = 0.0) -> Floats:
    """The last axis holds the reference's length, then for each order the output's n-grams and its matches.

    `smoothing` is added to both counts of every order but the first.
    """
    counts = np.concatenate([counts[..., :3], counts[..., 3:] + smoothing], axis=-1)
    precisions = divide(counts[..., 2::2], counts[..., 1::2], 0.0)
    brevity_penalty = np.exp(np.minimum(1 - divide(counts[..., 0], counts[..., 1], 0.0), 0))
    return np.asarray(brevity_penalty * precisions.prod(axis=-1) ** (1 / precisions.shape[-1]))


def _columns(order: int) -> tuple[str, ...]:
    by_order = (f"bleu_{kind}_{n}grams" for n in range(1, order + 1) for kind in ("output", "matching"))
    return "bleu_reference_length", *by_order


def _statistics(texts: Texts, names: Sequence[str]) -> Statistics:
    orders = {name: int(name[-1]) for name in names}
    highest = max(orders.values())
    counts = np.zeros((len(texts.predictions), 1 + 2 * highest))
    for rows in chunks("BLEU", texts.predictions, texts.references):
        pairs = Tokenised(HashedWords().encode, texts.predictions[rows], texts.references[rows])
        output_length, counts[rows, 0] = pairs.lengths
        for n in range(1, highest + 1):
            counts[rows, 2 * n - 1] = np.maximum(output_length - n + 1, 0)
            counts[rows, 2 * n] = pairs.matches(n)
    sentence = {f"{name}_sentence": bleu(counts[:, : 1 + 2 * n], smoothing=1) for name, n in orders.items()}
    return dict(zip(_columns(highest), counts.T, strict=True)) | sentence


METRICS = [
    Metric(
        f"bleu{order}",
        f"BLEU-{order}",
        "The n-grams of the outputs that their references have too, from counts pooled in each group.",
        _statistics,
        columns=_columns(order),
        aggregate=lambda *columns: Measure.corpus(np.column_stack(columns), bleu),
        example_column=f"bleu{order}_sentence",
        family="BLEU",
    )
    for order in (4, 1, 2, 3)
]
