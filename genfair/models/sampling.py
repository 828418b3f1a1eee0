"""Sampling whose result for an example depends on its own seed alone, never on its batch or rank."""

from collections.abc import Sequence
from itertools import count as count_from
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList

from genfair.models.kernels import top
from genfair.models.lockstep import Decoder, take_step, wait_for_other_ranks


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

    def pick(self, logits: Tensor, step: int, rows: Tensor, sequence_of: Tensor) -> Tensor:
        """The next token of each of `rows`, from the logits of its sequence."""
        self._draws = self._draws.to(logits.device)
        best, tokens = (found[sequence_of] for found in top(logits, self._top_k))
        cumulative = (best.float() / self._temperature).softmax(-1).cumsum(-1)
        draws = self._draws[step, rows, None] * cumulative[:, -1:]
        return tokens.gather(1, (cumulative < draws).sum(-1, keepdim=True)).squeeze(1)

    def draw(self, decoder: Decoder, end: Any, forced_first: int | None = None) -> list[list[int]]:
        """Each row's tokens, padded with an end token.

        Finished rows leave the batch, and rows that have drawn the same so far share one sequence.
        """
        starts = decoder.prompts[:, -1]
        end_tokens = torch.tensor(end, device=starts.device).view(-1)
        rows = torch.arange(len(starts) * self.count, device=starts.device)
        drawn = end_tokens[0].repeat(len(rows), self.steps)
        sequence_of, tokens = rows // self.count, starts
        # The last step is the end token's.
        for step in range(self.steps - 1):
            logits = take_step(decoder, tokens)
            picked = self.pick(logits, step, rows, sequence_of)
            if step == 0 and forced_first is not None:
                picked.fill_(forced_first)
            drawn[rows, step] = picked
            going = torch.isin(picked, end_tokens, invert=True).nonzero().squeeze(1)
            if len(going) == 0 or step == self.steps - 2:
                break
            vocabulary, rows = logits.shape[1], rows[going]
            grown, sequence_of = (sequence_of * vocabulary + picked)[going].unique(return_inverse=True)
            decoder.keep(grown // vocabulary)
            tokens = grown % vocabulary
        wait_for_other_ranks(decoder, tokens)
        return drawn.tolist()

    def as_logits_processor(self) -> Any:
        """Makes greedy decoding in transformers' `generate` draw these samples, one a row."""
        steps = count_from()

        def allow_only_the_pick(so_far: Tensor, logits: Tensor) -> Tensor:
            rows = torch.arange(len(logits), device=logits.device)
            picked = self.pick(logits, next(steps), rows, rows)
            return torch.full_like(logits, -torch.inf).scatter(1, picked[:, None], 0.0)

        return LogitsProcessorList([allow_only_the_pick])

    def by_source(self, texts: list[str]) -> list[list[str]]:
        return [texts[first : first + self.count] for first in range(0, len(texts), self.count)]
