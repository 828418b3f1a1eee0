"""The keys and values of decoding. They stay where they were written, and a sequence is a mask over them.

So beams and samples can fork and end without a copy. The cache is copied only when it has to grow, and when a
quarter of its sources have finished.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from genfair.models.packing import Rows, flat_tokens

COMPACT_AT = 0.75
"""Finished sources leave the batch once at most this share of the sources is still being decoded."""

# The cache grows by at least this many columns. It is a multiple of what a GPU's attention aligns masks to.
_BLOCK = 32


class TreeCache:
    """A row of columns for each source: its prompt, if it has one, and then each step's new tokens."""

    def __init__(self, prompt_lengths: Sequence[int], device: torch.device) -> None:
        self.rows = Rows([1] * len(prompt_lengths), device)
        """The sequences, by source."""
        self.positions = flat_tokens([prompt_lengths], device)
        """The position of each source's next tokens."""
        self._length = max(prompt_lengths)
        self._new_columns = columns = torch.arange(self._length, device=device)
        self._column_positions = columns.repeat(len(prompt_lengths), 1)
        # For each sequence: its source, and the columns that are its past.
        self._owners = torch.arange(len(prompt_lengths), device=device)
        self._past = columns < self.positions[:, None]
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}
        self._make_room()

    @property
    def key_positions(self) -> Tensor:
        """[sources, columns]."""
        return self._column_positions[:, : self._read]

    @property
    def _read(self) -> int:
        # A GPU reads the unused columns too, so that its kernels meet the same shapes at every step.
        return self._length if self._past.is_cpu else self._past.shape[1]

    def advance(self) -> tuple[Tensor, Tensor]:
        """Add a token to each sequence. Returns their positions, and their mask [sources, rows, columns]."""
        rows, first = self.rows, self._length
        self._length += rows.width
        self._make_room()
        self._new_columns = torch.arange(first, self._length, device=self._past.device)
        self._past.scatter_(1, self._new_columns[rows.columns, None], True)
        self._column_positions[:, first : self._length] = self.positions[:, None]
        positions, self.positions = self.positions[self._owners], self.positions + 1
        # Padding sees everything, since a softmax over nothing is NaN.
        return positions, rows.pad(self._past[:, : self._read]) | ~rows.filled[:, :, None]

    def store(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Write the newest columns, given as [sources, heads, columns, head size], and return all of them."""
        if layer not in self._layers:
            shape = (*keys.shape[:2], self._past.shape[1])
            self._layers[layer] = (
                keys.new_zeros(*shape, keys.shape[3]),
                values.new_zeros(*shape, values.shape[3]),
            )
        all_keys, all_values = self._layers[layer]
        all_keys.index_copy_(2, self._new_columns, keys)
        all_values.index_copy_(2, self._new_columns, values)
        return all_keys[:, :, : self._read], all_values[:, :, : self._read]

    def keep(self, sequences: Tensor) -> Tensor | None:
        """Go on with these sequences. If finished sources leave now, it returns those that stay."""
        self._past, self._owners = self._past[sequences], self._owners[sequences]
        counts, staying = Counter(self._owners.tolist()), None
        if len(counts) <= COMPACT_AT * self.rows.count:
            sizes, staying = list(counts.values()), flat_tokens([list(counts)], sequences.device)
            self._owners = torch.searchsorted(staying, self._owners)
            self.positions, self._column_positions = self.positions[staying], self._column_positions[staying]
            for layer, (keys, values) in self._layers.items():
                self._layers[layer] = keys.index_select(0, staying), values.index_select(0, staying)
        else:
            sizes = [counts[source] for source in range(self.rows.count)]
        if sizes != self.rows.sizes:
            self.rows = Rows(sizes, sequences.device)
        return staying

    def _make_room(self) -> None:
        if self._length < (held := self._past.shape[1]):
            return
        more = ((self._length + self._length // 8) // _BLOCK + 1) * _BLOCK - held
        self._past, self._column_positions = (
            pad(self._past, (0, more)),
            pad(self._column_positions, (0, more)),
        )
        for layer, (keys, values) in self._layers.items():
            self._layers[layer] = pad(keys, (0, 0, 0, more)), pad(values, (0, 0, 0, more))
