"""The ranking loss. It needs only torch, and fits any training loop."""

import torch
from torch import Tensor


def ranking_loss(scores: Tensor, quality: Tensor, margin: float = 0.1) -> Tensor:
    """Each example's penalty for scoring a worse candidate nearly as high as a better one.

    With candidates sorted best first, it is the sum over rank distances d of the mean over j of
    `max(0, s[j + d] - s[j] + d * margin)`. A pair of equal quality adds zero.

    Paper: selective optimization (arXiv 2504.17279), after BRIO (Liu et al., ACL 2022).

    Args:
        scores: [..., candidates], the model's length-normalised log-probabilities, in any order.
        quality: the same shape, higher being better. NaN marks padding, for examples with fewer candidates.
        margin: the lead in score that each step in rank asks for.

    Returns:
        [...], a loss for each example.
    """
    if scores.shape != quality.shape:
        raise ValueError(f"scores has shape {tuple(scores.shape)}, but quality has {tuple(quality.shape)}")
    real = ~quality.isnan()
    order = quality.where(real, -torch.inf).argsort(dim=-1, descending=True, stable=True)
    scores, quality = scores.where(real, 0).gather(-1, order), quality.gather(-1, order)
    rank = torch.arange(scores.shape[-1], device=scores.device)
    distance = rank - rank[:, None]
    hinges = (scores[..., None, :] - scores[..., :, None] + distance.to(scores.dtype) * margin).relu()
    better = quality[..., :, None] > quality[..., None, :]
    pairs_at_distance = (real.sum(-1)[..., None, None] - distance).clamp(min=1)
    return (hinges.where(better, 0) / pairs_at_distance).sum((-2, -1))
