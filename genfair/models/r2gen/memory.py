"""R2Gen's relational memory: a few slots that each token updates through attention and two gates."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from genfair.models.kernels import dropout
from genfair.models.packing import flat_tokens

Level = tuple[list[int], list[int]]
"""The tokens of one depth, and where each one's parent stands among those of the depth before."""


class RelationalMemory(nn.Module):
    """It holds bare parameters and no submodules, so that ZeRO-3 meets one call however long the targets."""

    def __init__(self, slots: int, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__()
        self._slots, self._width, self._heads, self._dropout = slots, width, heads, attention_dropout
        # The gates are the input's, then the forget gate.
        outputs = dict.fromkeys(("query", "key", "value", "output", "hidden", "update"), width)
        for name, size in (outputs | {"token_gates": 2 * width, "slot_gates": 2 * width}).items():
            bound = width**-0.5
            self.register_parameter(f"{name}_weight", nn.Parameter(torch.empty(size, width)))
            self.register_parameter(f"{name}_bias", nn.Parameter(torch.empty(size).uniform_(-bound, bound)))

    def forward(self, tokens: Tensor, levels: Sequence[Level], before: Tensor | None = None) -> Tensor:
        """The memory after each of the embedded `tokens`, as [tokens, slots, width].

        The first level's parents are rows of `before`, or else the memory that every report starts from.
        """
        order, parents = (flat_tokens(side, tokens.device) for side in zip(*levels, strict=True))
        sizes = [len(level) for level, _ in levels]
        # What depends on the token alone is computed for all depths at once.
        tokens = tokens[order, None]
        from_tokens = [
            self._apply_layer(name, tokens).split(sizes) for name in ("key", "value", "token_gates")
        ]
        memory = torch.eye(self._slots, self._width, device=tokens.device)[None] if before is None else before
        memories = []
        for own_parents, *own in zip(parents.split(sizes), *from_tokens, strict=True):
            memories.append(memory := self._step(memory[own_parents], *own))
        return torch.cat(memories)[order.argsort()]

    def _step(self, memory: Tensor, key: Tensor, value: Tensor, token_gates: Tensor) -> Tensor:
        queries = self._split_heads(self._apply_layer("query", memory))
        keys = self._split_heads(torch.cat([self._apply_layer("key", memory), key], 1))
        values = self._split_heads(torch.cat([self._apply_layer("value", memory), value], 1))
        weights = (queries @ keys.mT / math.sqrt(queries.shape[-1])).softmax(-1)
        attended = (dropout(weights, self._dropout, self.training) @ values).transpose(1, 2).flatten(2)
        proposal = memory + self._apply_layer("output", attended)
        proposal = proposal + self._apply_layer("update", self._apply_layer("hidden", proposal).relu()).relu()
        admit, keep = (token_gates + self._apply_layer("slot_gates", memory.tanh())).sigmoid().chunk(2, -1)
        return admit * proposal.tanh() + keep * memory

    def _apply_layer(self, name: str, inputs: Tensor) -> Tensor:
        return linear(inputs, getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias"))

    def _split_heads(self, slots: Tensor) -> Tensor:
        return slots.view(*slots.shape[:2], self._heads, -1).transpose(1, 2)
