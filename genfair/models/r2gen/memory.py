"""R2Gen's relational memory: a few slots that each token updates through attention and two gates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from genfair.models.kernels import attend, to_autocast_dtype
from genfair.models.packing import flat_tokens

Level = tuple[list[int], list[int]]
"""The tokens of one depth, and where each one's parent stands among those of the depth before."""

_PARTS = ("weight", "bias")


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

    def forward(self, tokens: Tensor, levels: Sequence[Level] = (), before: Tensor | None = None) -> Tensor:
        """The memory after each of the embedded `tokens`, as [tokens, slots, width].

        Without `levels`, each token follows its own row of `before`, or else starts a report.
        """
        if before is None:
            before = torch.eye(self._slots, self._width, device=tokens.device).expand(len(tokens), -1, -1)
        if not levels:
            return self._step(before, tokens, self._layers(tokens, [len(tokens)]))
        order, parents = (flat_tokens(side, tokens.device) for side in zip(*levels, strict=True))
        sizes, tokens = [len(level) for level, _ in levels], tokens.index_select(0, order)
        memory, memories, layers = before, [], self._layers(tokens, sizes)
        for (_, listed), own_parents, own in zip(
            levels, parents.split(sizes), tokens.split(sizes), strict=True
        ):
            if listed != list(range(len(memory))):
                memory = memory.index_select(0, own_parents)
            memories.append(memory := self._step(memory, own, layers))
        return torch.cat(memories).index_select(0, order.argsort())

    def _layers(self, tokens: Tensor, sizes: list[int]) -> dict[str, "_RecurrentLinear"]:
        def layer(names: Sequence[str], slots: int, by_token: Tensor | None = None) -> _RecurrentLinear:
            weight, bias = (torch.cat([getattr(self, f"{name}_{part}") for name in names]) for part in _PARTS)
            offsets = to_autocast_dtype(bias if by_token is None else (bias + by_token)[:, None])
            offsets = offsets.expand(len(tokens), slots, -1).flatten(0, 1)
            return _RecurrentLinear(weight, offsets, [size * slots for size in sizes])

        # What depends on the token alone is computed for all depths at once.
        token_gates = linear(tokens, *(getattr(self, f"token_gates_{part}") for part in _PARTS))
        return {
            "attention": layer(("query", "key", "value"), self._slots + 1),
            "gates": layer(["slot_gates"], self._slots, token_gates),
            **{name: layer([name], self._slots) for name in ("output", "hidden", "update")},
        }

    def _step(self, memory: Tensor, tokens: Tensor, layers: dict[str, "_RecurrentLinear"]) -> Tensor:
        # The slots attend to each other and to the token.
        projected = layers["attention"](torch.cat([memory, tokens[:, None]], 1))
        queries, keys, values = (
            part.transpose(1, 2) for part in torch.unflatten(projected, 2, (3, self._heads, -1)).unbind(2)
        )
        rate = self._dropout if self.training else 0.0
        attended = attend(queries[:, :, :-1], keys, values, None, rate, None).transpose(1, 2).flatten(2)
        proposal = memory + layers["output"](attended)
        proposal = proposal + layers["update"](layers["hidden"](proposal).relu()).relu()
        admit, keep = layers["gates"](memory.tanh()).sigmoid().to(memory.dtype).chunk(2, -1)
        return torch.addcmul(keep * memory, admit, proposal.tanh())


class _RecurrentLinear:
    """A linear layer that is called once for each depth, on `sizes` rows, and adds `offsets` as its bias.

    Autograd would find and add up a gradient of the weight at every depth. Here one product gives their sum.
    """

    def __init__(self, weight: Tensor, offsets: Tensor, sizes: list[int]) -> None:
        self._inputs: list[Tensor] = []
        self._transposed = to_autocast_dtype(weight.detach()).T
        tapped = _WeightGradient.apply(weight, offsets, self._inputs)  # type: ignore[no-untyped-call]
        self._offsets = iter(tapped.split(sizes))

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = to_autocast_dtype(inputs.flatten(0, 1))
        if torch.is_grad_enabled():
            self._inputs.append(rows.detach())
        return torch.addmm(next(self._offsets), rows, self._transposed).view(*inputs.shape[:2], -1)


class _WeightGradient(torch.autograd.Function):
    """Passes the offsets on. Their gradient is that of the layer's outputs, which gives the weight's."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, offsets: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return offsets.view_as(offsets)

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor, Tensor, None]:
        (of_outputs,), inputs = given, torch.cat(ctx.inputs)
        ctx.inputs.clear()
        return of_outputs.T @ inputs, of_outputs, None
