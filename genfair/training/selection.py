"""Selection: which of a batch's examples a step learns from. It needs only torch."""

import math
from fractions import Fraction

import torch
from torch import Tensor


def selective_loss(losses: Tensor, gamma: float) -> Tensor:
    """The mean of the `ceil(gamma * B)` highest of a batch's B example losses, ties broken by position.

    Paper: selective optimization (arXiv 2504.17279).

    Args:
        losses: [B], a loss for each example.
        gamma: the share of the examples to keep, above 0 and at most 1.

    Returns:
        A scalar.
    """
    if losses.ndim != 1 or not 0 < gamma <= 1:
        raise ValueError("selective_loss takes one loss an example, and a gamma above 0 and at most 1")
    count = max(1, math.ceil(_exact_share(gamma, len(losses))))
    return losses[losses.argsort(descending=True, stable=True)[:count]].mean()


def micro_batch_selective_loss(losses: Tensor, gamma: float, size: int) -> Tensor:
    """The variant in the paper's code, which selects among each `size` examples and rounds down."""
    parts = losses.split(size)
    counts = [max(1, math.floor(_exact_share(gamma, len(part)))) for part in parts]
    means = [selective_loss(part, count / len(part)) for part, count in zip(parts, counts, strict=True)]
    return torch.stack(means) @ losses.new_tensor(counts) / sum(counts)


def _exact_share(gamma: float, count: int) -> Fraction:
    # In floats, 0.28 * 25 is above 7.
    return Fraction(gamma).limit_denominator() * count
