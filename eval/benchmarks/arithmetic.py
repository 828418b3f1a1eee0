"""The useful arithmetic of a step, and the rate at which the machine can multiply matrices.

Only products with weight matrices count: 2 operations for each weight that a real token meets. In a pass with
gradients that is 6, or 4 for a frozen weight. Within each of a step's two passes, a source counts once, and
so does each distinct prefix of its targets. Padding, repeats, attention's own products, norms, the softmax
and the optimizer count nothing, but take time.
"""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from eval.benchmarks.timing import Seconds, timed
from genfair.models.protocol import Encoded

# The encoder, and the keys and values that the decoder makes of its output.
_READS_SOURCE = re.compile(r"\bencoder\.|EncDecAttention\.[kv]\b|encoder_attn\.[kv]_proj")
_SIDE = 2048


class Call(NamedTuple):
    """Of a model's `forward`."""

    learns: bool
    sources: Sequence[Encoded]
    targets: Sequence[Sequence[Encoded]]


def useful_operations(network: Any, calls: Sequence[Call]) -> int:
    """`calls` are those of one step."""
    prefixes: dict[tuple[bool, int, int], set[tuple[int, ...]]] = {}
    for call in calls:
        for source, targets in zip(call.sources, call.targets, strict=True):
            own = prefixes.setdefault((call.learns, id(source), source.size), set())
            own.update(target.tokens[:end] for target in targets for end in range(target.size))
    tokens: Counter[tuple[bool, str]] = Counter()
    for (learns, _, source_size), own in prefixes.items():
        tokens[learns, "source"] += source_size
        tokens[learns, "target"] += len(own)
        # Without an encoder, the prompt's last token stands for the empty prefix.
        tokens[learns, "both"] += source_size + len(own) - 1
    total = 0
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Linear):
            if network.config.is_encoder_decoder:
                meets = "source" if _READS_SOURCE.search(name) else "target"
            else:
                meets = "target" if layer is network.get_output_embeddings() else "both"
            learning = 6 if layer.weight.requires_grad else 4
            total += layer.weight.numel() * (2 * tokens[False, meets] + learning * tokens[True, meets])
    return total


def multiply_rate(precision: str) -> dict[str, float]:
    """Operations a second on each clock: the median of 7 products of square matrices."""
    left, right = torch.randn(2, _SIDE, _SIDE).to(torch.bfloat16 if precision == "bf16" else torch.float32)
    product = left @ right
    seconds = [timed(lambda: torch.mm(left, right, out=product))[0] for _ in range(7)]
    return {
        clock: 2 * _SIDE**3 / statistics.median(getattr(one, clock) for one in seconds)
        for clock in Seconds._fields
    }
