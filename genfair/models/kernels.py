"""Operations that torch runs slowly on a CPU. On a GPU each is torch's own."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16
# Columns are ranked in blocks of this many.
_BLOCK = 64


def dropout(hidden: Tensor, rate: float, training: bool) -> Tensor:
    """Torch draws a double for each element, which takes an eighth of a step. Sixteen bits will do."""
    if not hidden.is_cpu or not training or not 0 < rate < 1:
        return functional.dropout(hidden, rate, training)
    # Seeded by torch, whose state gradient checkpointing restores.
    random = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = random.random_raw(hidden.numel() // 4 + 1).view(np.uint16)[: hidden.numel()]
    kept = torch.from_numpy((draws >= min(round(rate * _LEVELS), _LEVELS - 1)).view(np.uint8))
    return hidden * kept.view(hidden.shape).to(hidden.dtype).mul_(1 / (1 - rate))


class _Dropout(nn.Dropout):
    def forward(self, hidden: Tensor) -> Tensor:
        return dropout(hidden, self.p, self.training)


def replace_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, _Dropout(module.p).train(module.training))


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float, scale: float | None
) -> Tensor:
    """Attention over [rows, heads, columns, head size], with `mask` added to the scores."""
    if not queries.is_cpu:
        return functional.scaled_dot_product_attention(queries, keys, values, mask, rate, scale=scale)
    scale = queries.shape[-1] ** -0.5 if scale is None else scale
    scores = (queries if scale == 1 else queries * scale) @ keys.mT
    return dropout((scores if mask is None else scores.add_(mask)).softmax(-1), rate, True) @ values


def aligned(mask: Tensor) -> Tensor:
    """A mask whose rows start at multiples of 8. A GPU's attention would copy any other, in every layer."""
    if mask.is_cpu or (width := mask.shape[-1]) % 8 == 0:
        return mask.contiguous()
    return functional.pad(mask, (0, -width % 8)).contiguous()[..., :width]


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` highest scores and their columns. They lie in the blocks of highest maximum."""
    width = scores.shape[1]
    if not scores.is_cpu or width < 4 * count * _BLOCK:
        return scores.topk(min(count, width))
    blocks = scores.unfold(1, _BLOCK, _BLOCK).amax(-1).topk(count).indices
    columns = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    columns = torch.cat([columns, torch.arange(width - width % _BLOCK, width).expand(len(scores), -1)], 1)
    best, places = scores.gather(1, columns).topk(count)
    return best, columns.gather(1, places)


def to_autocast_dtype(hidden: Tensor) -> Tensor:
    """Cast once what autocast would cast, and keep for the backward pass, at each layer that reads it."""
    kind = hidden.device.type
    return hidden.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else hidden
