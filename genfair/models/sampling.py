"""Sampling whose result for an example depends on its own seed alone, never on its batch or rank."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Sampler:
    """Draws `count` sequences for each seed. Sample j of example i is row i * count + j."""

    def __init__(self, seeds: Sequence[int], count: int, steps: int, temperature: float, top_k: int) -> None:
        self.count, self.steps = count, steps
        self._temperature, self._top_k = temperature, top_k
        self._draws = torch.from_numpy(np.hstack([self._stratified_draws(seed) for seed in seeds])).float()

    @classmethod
    def greedy(cls, examples: int, steps: int) -> "Sampler":
        return cls([0] * examples, count=1, steps=steps, temperature=1.0, top_k=1)

    def _stratified_draws(self, seed: int) -> np.ndarray:
        # At each step an example's samples take different slices of [0, 1). Each is still an exact sample
        # of the model, but fewer of them coincide.
        random = np.random.default_rng(seed)
        shape = (self.steps, self.count)
        return (random.random(shape).argsort(1) + random.random(shape)) / self.count

    def pick(self, logits: Tensor, step: int, rows: Tensor) -> Tensor:
        """The next token of each of `rows`, from its logits."""
        self._draws = self._draws.to(logits.device)
        best, tokens = logits.float().topk(min(self._top_k, logits.shape[-1]))
        cumulative = (best / self._temperature).softmax(-1).cumsum(-1)
        draws = self._draws[step, rows, None] * cumulative[:, -1:]
        return tokens.gather(1, (cumulative < draws).sum(-1, keepdim=True)).squeeze(1)
