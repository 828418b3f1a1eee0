"""Attention between flat tokens, for teacher forcing and for decoding step by step."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from genfair.models.architecture_adapter import ArchitectureAdapter
from genfair.models.kernels import attend, to_autocast_dtype
from genfair.models.packing import Buckets, PrefixTrees, Rows

# Finished sources leave the batch once at most this share of the sources is still being decoded.
_COMPACT_AT = 0.75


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
    """A `Decoder` with a cache of keys and values. Finished sequences leave the batch with their sources."""

    def __init__(self, encoded: EncoderOutput, start_token: int) -> None:
        adapter, rows = encoded.adapter, encoded.rows
        self.prompts = rows.lengths.new_full((rows.count, 1), start_token)
        self._adapter, self._mask = adapter, _additive_mask(rows.filled[:, None])
        self._sources = [
            torch.stack([_split_heads(adapter, rows.pad(flat)) for flat in layer]) for layer in encoded.layers
        ]
        self._past: dict[int, Tensor] = {}
        self._position = 0
        self._assign(torch.arange(rows.count, device=rows.lengths.device))

    def step(self, tokens: Tensor) -> Tensor:
        adapter, positions = self._adapter, torch.full_like(tokens, self._position)
        bias = adapter.position_bias(torch.arange(-self._position, 1, device=tokens.device), decoder=True)
        mask = None if bias is None else to_autocast_dtype(bias.T[None, :, None].contiguous())

        def attend_to_past(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            past = torch.stack([_split_heads(adapter, flat[:, None]) for flat in (keys, values)], 1)
            self._past[layer] = past = torch.cat([self._past[layer], past], 3) if self._position else past
            queries = _split_heads(adapter, queries[:, None])
            return _attend(adapter, queries, past[:, 0], past[:, 1], mask)[:, 0]

        logits = adapter.decode(tokens, positions, attend_to_past, self._cross_attend)
        self._position += 1
        return logits

    def keep(self, sequences: Tensor) -> None:
        for layer, held in self._past.items():
            self._past[layer] = held.index_select(0, sequences)
        self._assign(self._owners[sequences])

    def _cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        (keys, values), padded = self._sources[layer], _split_heads(self._adapter, self._readers.pad(queries))
        return self._readers.unpad(_attend(self._adapter, padded, keys, values, self._mask))

    def _assign(self, owners: Tensor) -> None:
        sources, renumbered, counts = owners.unique_consecutive(return_inverse=True, return_counts=True)
        # Copying the keys costs more than reading them, so finished sources leave a few at a time.
        if len(sources) <= _COMPACT_AT * len(self._mask):
            self._mask, self._owners = self._mask[sources], renumbered
            self._sources = [held.index_select(1, sources) for held in self._sources]
        else:
            self._owners, counts = owners, owners.bincount(minlength=len(self._mask))
        self._readers = Rows(counts.tolist(), owners.device)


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
    return to_autocast_dtype(torch.where(visible[:, None], bias, -torch.inf)).contiguous()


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
