"""Attention over a tree of tokens for each prompt, put in place of a transformers model's own.

The model sees one row of flat tokens and their positions, so only attention meets any padding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from genfair.models.kernels import aligned, attend
from genfair.models.packing import Rows
from genfair.models.tree_cache import TreeCache

TREE_ATTENTION = "genfair_tree"


class TreeAttention:
    """One pass. `visible` is [prompts, queries, keys], over this pass's keys or else over the cache's.

    It is None for prompts alone, whose mask would grow with the square of their length and say nothing.
    """

    def __init__(
        self, rows: Rows, positions: Tensor, visible: Tensor | None, cache: TreeCache | None = None
    ) -> None:
        self._rows, self._visible, self._cache = rows, visible, cache
        self._queries_at = rows.pad(positions)
        self._keys_at = cache.key_positions if cache else self._queries_at
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def __call__(
        self, layer: int, flat: tuple[Tensor, Tensor, Tensor], window: int | None, rate: float, scale: float
    ) -> Tensor:
        """Queries, keys and values of [1, heads, tokens, head size] to [1, tokens, heads, head size]."""
        # Under autocast the rotary positions turn queries and keys to float32.
        queries, keys, values = (
            self._rows.pad(part[0].transpose(0, 1).to(flat[2].dtype)).transpose(1, 2) for part in flat
        )
        if self._cache:
            stored = self._cache.store(layer, keys, values)
            keys, values = (keys, values) if self._visible is None else stored
        group_size = queries.shape[1] // keys.shape[1]
        window = window if window and window < keys.shape[2] else None
        if self._visible is None and window is None:
            if group_size > 1:
                keys, values = keys.repeat_interleave(group_size, 1), values.repeat_interleave(group_size, 1)
            attended = scaled_dot_product_attention(
                queries, keys, values, None, rate, is_causal=True, scale=scale
            )
        else:
            # Heads that share keys become further queries of one head, so the keys need no copies.
            folded = queries.reshape(len(queries), keys.shape[1], -1, queries.shape[3])
            mask = self._mask(window, group_size, queries.dtype)
            attended = attend(folded, keys, values, mask, rate, scale)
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
            self._masks[window, group_size] = aligned(added.repeat(1, group_size, 1)[:, None])
        return self._masks[window, group_size]


@contextmanager
def using_attention(config: Any, implementation: str) -> Iterator[None]:
    before, config._attn_implementation = config._attn_implementation, implementation
    try:
        yield
    finally:
        config._attn_implementation = before


def _attend_in_tree(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: None, tree: TreeAttention, **stated: Any
) -> tuple[Tensor, None]:
    options = stated.get("sliding_window"), stated["dropout"], stated["scaling"]
    return tree(module.layer_idx, (queries, keys, values), *options), None


AttentionInterface.register(TREE_ATTENTION, _attend_in_tree)
