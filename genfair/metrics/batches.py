"""Padded batches for the metrics that run an encoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from genfair.devices import own_device

# CheXbert's version is a hash of its file, which imports this name.
best_device = own_device
# A CPU is fastest while a batch fits its cache, and a GPU when it is kept full.
BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


def encode(tokenizer: Any, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
    # JSON can hold half of a surrogate pair, which the tokenizers refuse.
    valid = [text.encode(errors="replace").decode() for text in texts]
    encoded: list[list[int]] = tokenizer(valid, truncation=True, max_length=max_tokens)["input_ids"]
    return encoded


def batches_by_length(
    texts: Sequence[Sequence[int]], padding: int, device: torch.device
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Yield positions in `texts`, their padded tokens and the attention mask, longest texts first."""
    order = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
    start = 0
    while start < len(order):
        longest = len(texts[order[start]])
        rows = order[start : start + max(BATCH_TOKENS[device.type] // longest, 1)]
        tokens = pad_sequence([torch.tensor(texts[row]) for row in rows], True, padding)
        mask = torch.arange(longest) < torch.tensor([len(texts[row]) for row in rows])[:, None]
        yield rows, tokens.to(device), mask.long().to(device)
        start += len(rows)
