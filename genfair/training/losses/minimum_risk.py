"""Minimum risk training, which raises the expected quality of the candidates."""

import torch
from torch import Tensor


def minimum_risk_loss(scores: Tensor, quality: Tensor) -> Tensor:
    """Each example's expected cost, under the model's distribution renormalised over the candidates.

    It is the sum over candidates j of `softmax(s)[j] * cost[j]`. A candidate's cost is how far its quality
    falls short of the best one's, so adding a constant to a metric changes neither loss nor selection.

    Paper: Minimum Risk Training for Neural Machine Translation (Shen et al., ACL 2016). The normalisation by
    length takes the place of the paper's sharpness, alpha.

    Args:
        scores: [..., candidates], the model's length-normalised log-probabilities, in any order.
        quality: the same shape, higher being better. NaN marks padding, for examples with fewer candidates.

    Returns:
        [...], a loss for each example, in the units of `quality`.
    """
    real = ~quality.isnan()
    probabilities = scores.where(real, -torch.inf).softmax(-1)
    cost = quality.where(real, -torch.inf).amax(-1, keepdim=True) - quality
    return (probabilities * cost.where(real, 0)).sum(-1)
