"""Attention between flat tokens, for teacher forcing and for decoding step by step."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from genfair.models.packing import PrefixTrees, Rows
from genfair.models.wiring import Wiring


class Attention:
    """Attention of the tokens in `rows` under one mask, which every layer shares."""

    def __init__(self, wiring: Wiring, rows: Rows, visible: Tensor, bias: Tensor | None = None) -> None:
        self._wiring, self._rows = wiring, rows
        self._mask = (
            visible[:, None] if bias is None else bias.where(visible[:, None], -torch.inf).contiguous()
        )

    def split_heads(self, flat: Tensor) -> Tensor:
        """[tokens, width] to [rows, heads, columns, head size]."""
        return self._rows.pad(flat.view(len(flat), -1, self._wiring.head_size)).transpose(1, 2)

    def read(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Flat queries over keys and values that are already split into heads."""
        wiring = self._wiring
        attended = scaled_dot_product_attention(
            self.split_heads(queries),
            keys,
            values,
            attn_mask=self._mask,
            dropout_p=wiring.attention_dropout if wiring.network.training else 0.0,
            scale=wiring.attention_scale,
        )
        return self._rows.unpad(attended.transpose(1, 2)).flatten(1)

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.read(queries, self.split_heads(keys), self.split_heads(values))


class SourceMemory:
    """The encoded sources, held once however many targets or samples consult each."""

    def __init__(self, wiring: Wiring, tokens: Tensor, rows: Rows) -> None:
        self._wiring = wiring
        self._visible = rows.filled[:, None, :]
        self.sources, self.device = rows.count, tokens.device
        column = torch.arange(rows.width, device=tokens.device)
        bias = wiring.position_bias((column - column[:, None])[None], decoder=False)
        attend = Attention(wiring, rows, self._visible, bias)
        encoded = wiring.encode(tokens, rows.columns, attend)
        self._layers = [(attend.split_heads(keys), attend.split_heads(values)) for keys, values in encoded]

    def open_to(self, readers: Rows) -> None:
        """Row i of `readers` holds the decoder's tokens that consult source i."""
        self._attention = Attention(self._wiring, readers, self._visible)

    def keep(self, sources: Tensor) -> None:
        if len(sources) < len(self._visible):
            self._visible = self._visible[sources]
            self._layers = [(keys[sources], values[sources]) for keys, values in self._layers]

    def __call__(self, layer: int, queries: Tensor) -> Tensor:
        return self._attention.read(queries, *self._layers[layer])


def teacher_force(wiring: Wiring, memory: SourceMemory, trees: PrefixTrees) -> Tensor:
    """The logits at every node of the trees."""
    memory.open_to(trees.rows)
    depth = trees.rows.pad(trees.positions)
    bias = wiring.position_bias(depth[:, None, :] - depth[:, :, None], decoder=True)
    attend = Attention(wiring, trees.rows, trees.visible(), bias)
    return wiring.decode(trees.tokens, trees.positions, attend, memory)


class Decoding:
    """Sequences that grow one token a step. Finished ones leave the batch, and their sources with them."""

    def __init__(self, wiring: Wiring, memory: SourceMemory) -> None:
        self._wiring, self._memory = wiring, memory
        self._past: dict[int, tuple[Tensor, Tensor]] = {}
        self._position = 0
        self._assign(torch.arange(memory.sources, device=memory.device))

    def step(self, tokens: Tensor) -> Tensor:
        """Append a token to each sequence, and return the logits of the next."""
        distances = torch.arange(-self._position, 1, device=tokens.device)[None, None]
        bias = self._wiring.position_bias(distances, decoder=True)
        visible = torch.ones_like(distances, dtype=torch.bool)
        attention = Attention(self._wiring, Rows([1] * len(tokens), tokens.device), visible, bias)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            keys, values = attention.split_heads(keys), attention.split_heads(values)
            if layer in self._past:
                past_keys, past_values = self._past[layer]
                keys, values = torch.cat([past_keys, keys], 2), torch.cat([past_values, values], 2)
            self._past[layer] = keys, values
            return attention.read(queries, keys, values)

        logits = self._wiring.decode(tokens, torch.full_like(tokens, self._position), attend, self._memory)
        self._position += 1
        return logits

    def keep(self, sequences: Tensor) -> None:
        """Go on with these sequences only. Those of one source must stay side by side, in source order."""
        for layer, (keys, values) in self._past.items():
            self._past[layer] = keys[sequences], values[sequences]
        self._assign(self._owners[sequences])

    def _assign(self, owners: Tensor) -> None:
        sources, self._owners, counts = owners.unique_consecutive(return_inverse=True, return_counts=True)
        self._memory.keep(sources)
        self._memory.open_to(Rows(counts.tolist(), owners.device))
