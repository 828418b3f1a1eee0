"""Attention over a tree of tokens for each prompt, put in place of a transformers model's own.

The model sees one row of flat tokens and their positions, so only attention meets any padding. While
decoding the tree grows, and a sequence is a mask over it: beams and samples copy no keys.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from genfair.models.packing import Rows

TREE_ATTENTION = "genfair_tree"
# The cache grows by this many steps at a time.
_STEPS_AHEAD = 8


class TreeCache:
    """Each layer's keys and values as [prompts, heads, columns, head size], and the columns' positions."""

    def __init__(self, prompts: int, device: torch.device) -> None:
        self.positions = torch.zeros(prompts, 0, dtype=torch.long, device=device)
        self._layers: dict[int, Tensor] = {}

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Store the columns that `positions` has just gained, and return all of them."""
        new, end = keys.shape[2], self.positions.shape[1]
        if layer not in self._layers:
            self._layers[layer] = torch.stack([keys, values])
        elif self._layers[layer].shape[3] < end:
            self._layers[layer] = pad(self._layers[layer], (0, 0, 0, new * _STEPS_AHEAD))
        held = self._layers[layer][:, :, :, :end]
        held[0, :, :, end - new :], held[1, :, :, end - new :] = keys, values
        return held[0], held[1]

    def keep(self, prompts: Tensor) -> None:
        if len(prompts) < len(self.positions):
            self.positions = self.positions[prompts]
            for layer, held in self._layers.items():
                self._layers[layer] = held[:, prompts]


class TreeAttention:
    """One pass. `visible` is [prompts, queries, keys], over the cache's keys and then this pass's.

    It is None for prompts alone, whose mask would grow with the square of their length and say nothing.
    """

    def __init__(
        self, rows: Rows, positions: Tensor, visible: Tensor | None, cache: TreeCache | None = None
    ) -> None:
        self._rows, self._visible, self._cache = rows, visible, cache
        self._queries_at = self._keys_at = rows.pad(positions)
        if cache:
            self._keys_at = cache.positions = torch.cat([cache.positions, self._queries_at], 1)
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def __call__(
        self, layer: int, flat: tuple[Tensor, Tensor, Tensor], window: int | None, **options: Any
    ) -> Tensor:
        """Queries, keys and values of [1, heads, tokens, head size] to [1, tokens, heads, head size]."""
        # Under autocast the rotary positions turn queries and keys to float32.
        queries, keys, values = (
            self._rows.pad(part[0].transpose(0, 1).to(flat[2].dtype)).transpose(1, 2) for part in flat
        )
        if self._cache:
            keys, values = self._cache.extend(layer, keys, values)
        group_size = queries.shape[1] // keys.shape[1]
        window = window if window and window < keys.shape[2] else None
        if self._visible is None and window is None:
            keys, values = keys.repeat_interleave(group_size, 1), values.repeat_interleave(group_size, 1)
            attended = scaled_dot_product_attention(queries, keys, values, is_causal=True, **options)
        else:
            # Heads that share keys become further queries of one head, so the keys need no copies.
            folded = queries.reshape(len(queries), keys.shape[1], -1, queries.shape[3])
            mask = self._mask(window, group_size, queries.dtype)
            attended = scaled_dot_product_attention(folded, keys, values, mask, **options)
        return self._rows.unpad(attended.reshape(queries.shape).transpose(1, 2))[None]

    def _mask(self, window: int | None, group_size: int, dtype: torch.dtype) -> Tensor:
        if (window, group_size) not in self._masks:
            visible = self._visible
            if visible is None:
                causal = self._rows.filled.new_ones(1, self._rows.width, self._rows.width).tril()
                visible = causal.triu(1 - (window or 0))
            elif window:
                visible = visible & (self._queries_at[:, :, None] - self._keys_at[:, None, :] < window)
            added = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
            self._masks[window, group_size] = added.repeat(1, group_size, 1)[:, None]
        return self._masks[window, group_size]


def _attend_in_tree(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: None, tree: TreeAttention, **stated: Any
) -> tuple[Tensor, None]:
    options = {"dropout_p": stated["dropout"], "scale": stated["scaling"]}
    return tree(module.layer_idx, (queries, keys, values), stated.get("sliding_window"), **options), None


AttentionInterface.register(TREE_ATTENTION, _attend_in_tree)
