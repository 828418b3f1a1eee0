"""The total loss of each example, which the step differentiates."""

from inspect import signature

import torch
from torch import Tensor

from genfair.config.recipe import ObjectiveSettings
from genfair.training.losses import find_loss


def example_losses(
    cross_entropy: Tensor, log_probs: Tensor, lengths: Tensor, quality: Tensor, settings: ObjectiveSettings
) -> tuple[Tensor, Tensor]:
    """Each example's cross-entropy, plus `rank_weight` times the loss on its candidates.

    Args:
        cross_entropy: [examples], the mean over each reference's tokens.
        log_probs: [examples, candidates], the sum over each candidate's tokens.
        lengths: [examples, candidates], in tokens.
        quality: [examples, candidates], higher being better. NaN marks padding.
        settings: the recipe's `objective`.

    Returns:
        The losses, and the losses on the candidates alone, both [examples].
    """
    scores = log_probs / lengths**settings.length_penalty
    ranking, used = torch.zeros_like(cross_entropy), uses_candidates(quality, settings)
    if used.any():
        loss = find_loss(settings.loss)
        options = {key: getattr(settings, key) for key in list(signature(loss).parameters)[2:]}
        ranking[used] = loss(scores[used], quality[used], **options)
    return cross_entropy + settings.rank_weight * ranking, ranking


def uses_candidates(quality: Tensor, settings: ObjectiveSettings) -> Tensor:
    """[examples]: whether the loss reads an example's candidates. It does if their qualities differ."""
    differ = (quality[:, :, None] > quality[:, None, :]).flatten(1).any(1)
    return differ & settings.ranks_candidates
