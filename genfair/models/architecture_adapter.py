"""How an architecture joins an encoder-decoder's submodules, with attention left to the caller.

Tokens are flat, [tokens, width], so nothing but attention sees padding. An adapter depends on the names of
submodules, which checkpoints fix, and not on the arguments of transformers' layers, which change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

SelfAttention = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""(layer, queries, keys, values) to the attended values."""
CrossAttention = Callable[[int, Tensor], Tensor]
"""(layer, queries) to the attended values of the source."""


class ArchitectureAdapter(ABC):
    head_size: int
    attention_dropout: float
    attention_scale: float | None = None

    def __init__(self, network: Any, checkpointing: bool = False) -> None:
        self.network, self.checkpointing = network, checkpointing

    def run(self, layer: Callable[..., Tensor], *inputs: Any) -> Tensor:
        """Call one layer. Under gradient checkpointing, only its inputs are kept for the backward pass."""
        if not self.checkpointing or not torch.is_grad_enabled():
            return layer(*inputs)
        output: Tensor = checkpoint(layer, *inputs, use_reentrant=False)
        return output

    @staticmethod
    def fits(config: Any) -> bool:
        """Does this adapter compute just what transformers would for this configuration?"""
        return True

    def position_bias(self, distances: Tensor, decoder: bool) -> Tensor | None:
        """[distances, heads] to add to attention scores, for each key minus query position."""
        return None

    @abstractmethod
    def encode(self, tokens: Tensor, positions: Tensor, attend: SelfAttention) -> list[tuple[Tensor, Tensor]]:
        """Run the encoder, and return the keys and values that each decoder layer reads from it."""

    @abstractmethod
    def decode(
        self, tokens: Tensor, positions: Tensor, attend: SelfAttention, cross_attend: CrossAttention
    ) -> Tensor:
        """Run the decoder and the vocabulary head, and return logits."""
