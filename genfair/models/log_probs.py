"""The log-probabilities of chosen tokens, without a float32 copy of all the logits."""

from typing import Any

import torch
from torch import Tensor

# Logits to take at a time: what fits a CPU's cache, or keeps a GPU busy.
_ON_CPU, _ON_GPU = 2**18, 2**26


def token_log_probs(logits: Tensor, rows: Tensor, tokens: Tensor, means: bool) -> tuple[Tensor, Tensor]:
    """`logits.log_softmax(-1)[rows, tokens]`, and the mean of each of those rows if `means`, else zeros."""
    found: tuple[Tensor, Tensor] = _LogProbs.apply(logits, rows, tokens, means)  # type: ignore[no-untyped-call]
    return found


def _chunk(logits: Tensor) -> int:
    return max((_ON_CPU if logits.is_cpu else _ON_GPU) // logits.shape[1], 1)


def _sum_by_row(values: Tensor, rows: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_put_((rows,), values, accumulate=True)[:, None]


class _LogProbs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, rows: Tensor, tokens: Tensor, means: bool) -> tuple[Tensor, Tensor]:
        exact = torch.promote_types(logits.dtype, torch.float32)
        # A softmax's peak gives the normaliser, and torch's is faster than its logsumexp.
        parts = logits.split(_chunk(logits))
        peaks = [part.amax(1).to(exact) - part.log_softmax(1, dtype=exact).amax(1) for part in parts]
        norms = torch.cat(peaks)[rows]
        ctx.save_for_backward(logits, rows, tokens)
        ctx.means = means
        mean = torch.cat([part.mean(1, dtype=exact) for part in parts])[rows] - norms if means else norms * 0
        return logits[rows, tokens].to(exact) - norms, mean

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor, None, None, None]:
        (logits, rows, tokens), (of_token, of_mean) = ctx.saved_tensors, given
        of_softmax = -_sum_by_row(of_token + of_mean if ctx.means else of_token, rows, len(logits))
        of_each_logit = _sum_by_row(of_mean, rows, len(logits)) / logits.shape[1]
        gradient, size = torch.empty_like(logits), _chunk(logits)
        chunk_of, within = rows // size, rows % size
        for number, first in enumerate(range(0, len(logits), size)):
            span, inside = slice(first, first + size), chunk_of == number
            part = logits[span].softmax(1, dtype=of_token.dtype).mul_(of_softmax[span])
            if ctx.means:
                part += of_each_logit[span]
            # This is added before rounding, since for a likely token the two terms nearly cancel.
            gradient[span] = part.index_put_((within * inside, tokens), of_token * inside, accumulate=True)
        return gradient, None, None, None
