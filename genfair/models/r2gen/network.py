"""R2Gen's layers (Chen et al., EMNLP 2020): a ResNet, and a transformer whose norms follow a memory."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import ResNetConfig, ResNetModel

from genfair.models.architecture_adapter import CrossAttention, SelfAttention
from genfair.models.r2gen.memory import RelationalMemory

DROPOUT, PATCH_DROPOUT = 0.1, 0.5


@dataclass(frozen=True)
class LayerSizes:
    backbone: dict[str, Any]
    """Fields of transformers' ResNetConfig."""
    layers: int
    heads: int
    width: int
    feed_forward_width: int
    memory_slots: int


class Norm(nn.Module):
    """Unlike nn.LayerNorm, it divides by the unbiased deviation, and adds its epsilon outside the root."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, hidden: Tensor, gain: Tensor | float = 0.0, shift: Tensor | float = 0.0) -> Tensor:
        hidden = hidden.to(self.weight.dtype)
        centred = hidden - hidden.mean(-1, keepdim=True)
        deviation = torch.linalg.vector_norm(centred, dim=-1, keepdim=True) / math.sqrt(hidden.shape[-1] - 1)
        return torch.addcmul(self.bias + shift, self.weight + gain, centred / (deviation + 1e-6))


class ConditionedNorm(nn.Module):
    def __init__(self, sizes: LayerSizes) -> None:
        super().__init__()
        self.plain = Norm(sizes.width)
        self.gain = _mlp(sizes.memory_slots * sizes.width, sizes.width, sizes.width, 0)
        self.shift = _mlp(sizes.memory_slots * sizes.width, sizes.width, sizes.width, 0)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.constant_(layer.bias, 0.1)

    def forward(self, hidden: Tensor, memory: Tensor) -> Any:
        return self.plain(hidden, self.gain(memory), self.shift(memory))


class Projections(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def self_attend(self, hidden: Tensor, layer: int, attend: SelfAttention) -> Any:
        return self.output(attend(layer, self.query(hidden), self.key(hidden), self.value(hidden)))


class EncoderLayer(nn.Module):
    def __init__(self, sizes: LayerSizes, dropout: float) -> None:
        super().__init__()
        self.attention = Projections(sizes.width)
        self.feed_forward = _mlp(sizes.width, sizes.feed_forward_width, sizes.width, dropout)
        self.norms = nn.ModuleList(Norm(sizes.width) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, index: int, attend: SelfAttention) -> Any:
        hidden = hidden + self.dropout(self.attention.self_attend(self.norms[0](hidden), index, attend))
        return hidden + self.dropout(self.feed_forward(self.norms[1](hidden)))


class DecoderLayer(nn.Module):
    def __init__(self, sizes: LayerSizes, dropout: float) -> None:
        super().__init__()
        self.attention, self.image_attention = Projections(sizes.width), Projections(sizes.width)
        self.feed_forward = _mlp(sizes.width, sizes.feed_forward_width, sizes.width, dropout)
        self.norms = nn.ModuleList(ConditionedNorm(sizes) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, hidden: Tensor, memory: Tensor, index: int, attend: SelfAttention, cross_attend: CrossAttention
    ) -> Any:
        attended = self.attention.self_attend(self.norms[0](hidden, memory), index, attend)
        hidden = hidden + self.dropout(attended)
        read = cross_attend(index, self.image_attention.query(self.norms[1](hidden, memory)))
        hidden = hidden + self.dropout(self.image_attention.output(read))
        return hidden + self.dropout(self.feed_forward(self.norms[2](hidden, memory)))


class Network(nn.Module):
    """The weights. The adapter in model.py runs them."""

    def __init__(self, sizes: LayerSizes, words: int, dropout: float | None) -> None:
        super().__init__()
        rate, patch_rate = (DROPOUT, PATCH_DROPOUT) if dropout is None else (dropout, dropout)
        self.sizes, width = sizes, sizes.width
        self.embedding = nn.Embedding(words, width)
        self.memory = RelationalMemory(sizes.memory_slots, width, sizes.heads, rate)
        self.encoder = nn.ModuleList(EncoderLayer(sizes, rate) for _ in range(sizes.layers))
        self.decoder = nn.ModuleList(DecoderLayer(sizes, rate) for _ in range(sizes.layers))
        self.encoder_norm, self.decoder_norm, self.dropout = Norm(width), Norm(width), nn.Dropout(rate)
        for matrix in self.parameters():
            if matrix.ndim > 1:
                nn.init.xavier_uniform_(matrix)
        # These are made last, so that they keep their own initialisation.
        self.backbone: Any = _backbone(sizes.backbone)
        self.patches = nn.Sequential(
            nn.Linear(self.backbone.config.hidden_sizes[-1], width), nn.ReLU(), nn.Dropout(patch_rate)
        )
        self.head = nn.Linear(width, words)

    def embed(self, tokens: Tensor, positions: Tensor) -> Any:
        width = self.sizes.width
        frequencies = (torch.arange(0, width, 2, device=tokens.device) * -(math.log(1e4) / width)).exp()
        angles = positions[:, None] * frequencies
        sinusoids = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
        return self.embedding(tokens) * math.sqrt(width) + sinusoids


def _mlp(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )


def _backbone(fields: dict[str, Any]) -> Any:
    backbone = ResNetModel(ResNetConfig(**fields))
    # Blocks start as the identity, or a deep ResNet whose norms are frozen would overflow.
    stages: Any = backbone.encoder.stages
    for stage in stages:
        for block in stage.layers:
            nn.init.zeros_(block.layer[-1].normalization.weight)
    return backbone
