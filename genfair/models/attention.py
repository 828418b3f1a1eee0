"""Attention between flat tokens, for teacher forcing and for decoding step by step."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from genfair.models.kernels import attend, for_products
from genfair.models.packing import Bands, PrefixTrees, Rows
from genfair.models.wiring import ArchitectureAdapter

_STILL_READ = 0.75


class Attention:
    """Attention within each row, under masks that every layer shares: one for each band."""

    def __init__(
        self, wiring: ArchitectureAdapter, queries: Bands, keys: Bands, masks: Sequence[Tensor]
    ) -> None:
        self._wiring, self._queries, self._keys, self._masks = wiring, queries, keys, masks

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        wiring, sides = self._wiring, ((self._queries, queries), (self._keys, keys), (self._keys, values))
        split = [[_by_head(wiring, grid) for grid in bands.pad(flat)] for bands, flat in sides]
        return self._queries.unpad([_attend(wiring, *band) for band in zip(*split, self._masks, strict=True)])


class SourceMemory:
    """The encoded sources, held once however many targets or samples consult each."""

    def __init__(self, wiring: ArchitectureAdapter, tokens: Tensor, rows: Rows) -> None:
        self.rows, self.bands, self.device = rows, Bands.of(rows), tokens.device
        columns = [torch.arange(width, device=self.device)[None] for width in self.bands.widths]
        masks = _masks(wiring, self.bands.crop(rows.filled[:, None]), columns, decoder=False)
        self.layers = wiring.encode(tokens, rows.columns, Attention(wiring, self.bands, self.bands, masks))
        """The flat keys and values that each decoder layer reads."""


def teacher_force(wiring: ArchitectureAdapter, memory: SourceMemory, trees: PrefixTrees) -> Tensor:
    """The logits at every node of the trees."""
    own = Bands.of(trees.rows)
    masks = _masks(wiring, own.crop(trees.visible()), own.pad(trees.positions), decoder=True)
    sources = [_added(visible) for visible in memory.bands.crop(memory.rows.filled[:, None])]
    reading = Attention(wiring, Bands(trees.rows, memory.bands.members), memory.bands, sources)

    def consult(layer: int, queries: Tensor) -> Tensor:
        return reading(layer, queries, *memory.layers[layer])

    return wiring.decode(trees.tokens, trees.positions, Attention(wiring, own, own, masks), consult)


class Sequences:
    """Sequences that grow one token a step. Finished ones leave the batch, and their sources with them."""

    def __init__(self, wiring: ArchitectureAdapter, memory: SourceMemory) -> None:
        self._wiring, self._mask = wiring, _added(memory.rows.filled[:, None])
        self._sources = [
            torch.stack([_by_head(wiring, memory.rows.pad(flat)) for flat in layer])
            for layer in memory.layers
        ]
        self._past: dict[int, Tensor] = {}
        self._position = 0
        self._assign(torch.arange(memory.rows.count, device=memory.device))

    def step(self, tokens: Tensor) -> Tensor:
        """Append a token to each sequence, and return the logits of the next."""
        wiring = self._wiring
        bias = wiring.position_bias(torch.arange(-self._position, 1, device=tokens.device), decoder=True)
        mask = None if bias is None else for_products(bias.T[None, :, None].contiguous())

        def attend_to_past(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            held = torch.stack([_by_head(wiring, flat[:, None]) for flat in (keys, values)], 1)
            self._past[layer] = held = torch.cat([self._past[layer], held], 3) if self._position else held
            return _attend(wiring, _by_head(wiring, queries[:, None]), held[:, 0], held[:, 1], mask)[:, 0]

        logits = wiring.decode(tokens, torch.full_like(tokens, self._position), attend_to_past, self._consult)
        self._position += 1
        return logits

    def keep(self, sequences: Tensor) -> None:
        """Go on with these sequences only. Those of one source must stay side by side, in source order."""
        for layer, held in self._past.items():
            self._past[layer] = held.index_select(0, sequences)
        self._assign(self._owners[sequences])

    def _consult(self, layer: int, queries: Tensor) -> Tensor:
        (keys, values), padded = self._sources[layer], _by_head(self._wiring, self._readers.pad(queries))
        return self._readers.unpad(_attend(self._wiring, padded, keys, values, self._mask))

    def _assign(self, owners: Tensor) -> None:
        sources, renumbered, counts = owners.unique_consecutive(return_inverse=True, return_counts=True)
        # Copying the keys costs more than reading them, so finished sources leave a few at a time.
        if len(sources) <= _STILL_READ * len(self._mask):
            self._mask, self._owners = self._mask[sources], renumbered
            self._sources = [held.index_select(1, sources) for held in self._sources]
        else:
            self._owners, counts = owners, owners.bincount(minlength=len(self._mask))
        self._readers = Rows(counts.tolist(), owners.device)


def _by_head(wiring: ArchitectureAdapter, grid: Tensor) -> Tensor:
    """[rows, columns, width] to [rows, heads, columns, head size]."""
    return torch.unflatten(grid, 2, (-1, wiring.head_size)).transpose(1, 2)


def _attend(
    wiring: ArchitectureAdapter, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    rate = wiring.attention_dropout if wiring.network.training else 0.0
    return attend(queries, keys, values, mask, rate, wiring.attention_scale).transpose(1, 2).flatten(2)


def _added(visible: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """[rows, queries, keys] to what attention adds to its scores."""
    return for_products(torch.where(visible[:, None], bias, -torch.inf)).contiguous()


def _masks(
    wiring: ArchitectureAdapter, visible: list[Tensor], positions: list[Tensor], decoder: bool
) -> list[Tensor]:
    reach = max(band.shape[1] for band in positions)
    # One call however many bands there are, since under ZeRO-3 all ranks must make as many.
    table = wiring.position_bias(torch.arange(-reach, reach + 1, device=positions[0].device), decoder)
    if table is None:
        return [_added(band) for band in visible]
    biases = (embedding(at[:, None, :] - at[:, :, None] + reach, table) for at in positions)
    return [_added(band, bias.permute(0, 3, 1, 2)) for band, bias in zip(visible, biases, strict=True)]
