"""Attention between flat tokens, for teacher forcing and for decoding step by step."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from genfair.models.architecture_adapter import ArchitectureAdapter
from genfair.models.kernels import aligned, attend, to_autocast_dtype
from genfair.models.packing import Buckets, PrefixTrees, Rows
from genfair.models.tree_cache import TreeCache


class Attention:
    """Attention within each row, under masks that every layer shares: one for each bucket."""

    def __init__(
        self, adapter: ArchitectureAdapter, queries: Buckets, keys: Buckets, masks: Sequence[Tensor]
    ) -> None:
        self._adapter, self._queries, self._keys, self._masks = adapter, queries, keys, masks

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        adapter, sides = self._adapter, ((self._queries, queries), (self._keys, keys), (self._keys, values))
        split = [[_split_heads(adapter, grid) for grid in buckets.pad(flat)] for buckets, flat in sides]
        attended = [_attend(adapter, *bucket) for bucket in zip(*split, self._masks, strict=True)]
        return self._queries.unpad(attended)


class EncoderOutput:
    """The encoded sources, held once however many targets or samples read each."""

    def __init__(self, adapter: ArchitectureAdapter, tokens: Tensor, lengths: Sequence[int]) -> None:
        self.adapter, self.rows = adapter, Rows(lengths, tokens.device)
        self.buckets = buckets = Buckets.of(self.rows)
        columns = [torch.arange(width, device=tokens.device)[None] for width in buckets.widths]
        masks = _masks(adapter, buckets.crop(self.rows.filled[:, None]), columns, decoder=False)
        self.layers = adapter.encode(tokens, self.rows.columns, Attention(adapter, buckets, buckets, masks))
        """The flat keys and values that each decoder layer reads."""


def teacher_force(encoded: EncoderOutput, trees: PrefixTrees) -> Tensor:
    """The logits at every node of the trees."""
    adapter, sources, nodes = encoded.adapter, encoded.buckets, Buckets.of(trees.rows)
    masks = _masks(adapter, nodes.crop(trees.visible()), nodes.pad(trees.positions), decoder=True)
    source_masks = [_additive_mask(visible) for visible in sources.crop(encoded.rows.filled[:, None])]
    cross_attention = Attention(adapter, Buckets(trees.rows, sources.members), sources, source_masks)

    def cross_attend(layer: int, queries: Tensor) -> Tensor:
        return cross_attention(layer, queries, *encoded.layers[layer])

    attention = Attention(adapter, nodes, nodes, masks)
    return adapter.decode(trees.tokens, trees.positions, attention, cross_attend)


class IncrementalDecoder:
    """A `Decoder` for an encoder-decoder. A source's sequences share its keys and values."""

    def __init__(self, encoded: EncoderOutput, start_token: int) -> None:
        adapter, rows = encoded.adapter, encoded.rows
        self.prompts = rows.lengths.new_full((rows.count, 1), start_token)
        self._adapter, self._source_mask = adapter, _additive_mask(rows.filled[:, None])
        self._sources = [
            torch.stack([_split_heads(adapter, rows.pad(flat)) for flat in layer]) for layer in encoded.layers
        ]
        self._cache = TreeCache([0] * rows.count, rows.lengths.device)

    def step(self, tokens: Tensor) -> Tensor:
        adapter, cache = self._adapter, self._cache
        positions, visible = cache.advance()
        # All sources are at the same position, so one row of biases serves them all.
        bias = adapter.position_bias(cache.key_positions[0] - positions[0], decoder=True)
        mask = _additive_mask(visible, 0.0 if bias is None else bias.T[:, None])

        def attend_to_past(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            past = cache.store(layer, self._by_source(keys), self._by_source(values))
            return cache.rows.unpad(_attend(adapter, self._by_source(queries), *past, mask))

        def attend_to_source(layer: int, queries: Tensor) -> Tensor:
            keys, values = self._sources[layer]
            return cache.rows.unpad(
                _attend(adapter, self._by_source(queries), keys, values, self._source_mask)
            )

        return adapter.decode(tokens, positions, attend_to_past, attend_to_source)

    def keep(self, sequences: Tensor) -> None:
        if (staying := self._cache.keep(sequences)) is not None:
            self._source_mask = self._source_mask[staying]
            for layer, held in enumerate(self._sources):
                self._sources[layer] = held.index_select(1, staying)

    def _by_source(self, flat: Tensor) -> Tensor:
        return _split_heads(self._adapter, self._cache.rows.pad(flat))


def _split_heads(adapter: ArchitectureAdapter, grid: Tensor) -> Tensor:
    """[rows, columns, width] to [rows, heads, columns, head size]."""
    return torch.unflatten(grid, 2, (-1, adapter.head_size)).transpose(1, 2)


def _attend(
    adapter: ArchitectureAdapter, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    rate = adapter.attention_dropout if adapter.network.training else 0.0
    return attend(queries, keys, values, mask, rate, adapter.attention_scale).transpose(1, 2).flatten(2)


def _additive_mask(visible: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """[rows, queries, keys] to what attention adds to its scores."""
    return aligned(to_autocast_dtype(torch.where(visible[:, None], bias, -torch.inf)))


def _masks(
    adapter: ArchitectureAdapter, visible: list[Tensor], positions: list[Tensor], decoder: bool
) -> list[Tensor]:
    reach = max(bucket.shape[1] for bucket in positions)
    # One call however many buckets there are, since under ZeRO-3 all ranks must make as many.
    table = adapter.position_bias(torch.arange(-reach, reach + 1, device=positions[0].device), decoder)
    if table is None:
        return [_additive_mask(bucket) for bucket in visible]
    biases = (embedding(at[:, None, :] - at[:, :, None] + reach, table) for at in positions)
    return list(map(_additive_mask, visible, (bias.permute(0, 3, 1, 2) for bias in biases)))
