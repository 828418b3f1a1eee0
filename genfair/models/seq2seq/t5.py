"""T5, Flan-T5 and mT5: pre-norm layers, with positions as a bias on attention."""

from typing import Any

from torch import Tensor

from genfair.models.architecture_adapter import ArchitectureAdapter, CrossAttention, SelfAttention
from genfair.models.kernels import to_autocast_dtype


class T5Adapter(ArchitectureAdapter):
    attention_scale = 1.0

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.head_size = network.config.d_kv
        self.attention_dropout = network.config.dropout_rate

    def position_bias(self, distances: Tensor, decoder: bool) -> Tensor:
        stack = self.network.decoder if decoder else self.network.encoder
        attention = stack.block[0].layer[0].SelfAttention
        buckets = attention._relative_position_bucket(
            distances,
            bidirectional=not decoder,
            num_buckets=attention.relative_attention_num_buckets,
            max_distance=attention.relative_attention_max_distance,
        )
        bias: Tensor = attention.relative_attention_bias(buckets)
        return bias

    def encode(self, tokens: Tensor, positions: Tensor, attend: SelfAttention) -> list[tuple[Tensor, Tensor]]:
        encoder = self.network.encoder
        hidden = encoder.dropout(encoder.embed_tokens(tokens))
        for index, block in enumerate(encoder.block):
            hidden = self.run(_encoder_block, block, index, hidden, attend)
        hidden = to_autocast_dtype(encoder.dropout(encoder.final_layer_norm(hidden)))
        readers = [block.layer[1].EncDecAttention for block in self.network.decoder.block]
        return [(reader.k(hidden), reader.v(hidden)) for reader in readers]

    def decode(
        self, tokens: Tensor, positions: Tensor, attend: SelfAttention, cross_attend: CrossAttention
    ) -> Tensor:
        decoder, config = self.network.decoder, self.network.config
        hidden = decoder.dropout(decoder.embed_tokens(tokens))
        for index, block in enumerate(decoder.block):
            hidden = self.run(_decoder_block, block, index, hidden, attend, cross_attend)
        hidden = decoder.dropout(decoder.final_layer_norm(hidden))
        # Only the original T5 scales, and mT5's configuration has no such field.
        if getattr(config, "scale_decoder_outputs", False):
            hidden = hidden * config.d_model**-0.5
        logits: Tensor = self.network.lm_head(hidden)
        return logits


def _encoder_block(block: Any, index: int, hidden: Tensor, attend: SelfAttention) -> Any:
    attention, feed_forward = block.layer
    return feed_forward(hidden + _attend_to_self(attention, index, hidden, attend))


def _decoder_block(
    block: Any, index: int, hidden: Tensor, attend: SelfAttention, cross_attend: CrossAttention
) -> Any:
    attention, cross, feed_forward = block.layer
    hidden = hidden + _attend_to_self(attention, index, hidden, attend)
    read = cross_attend(index, cross.EncDecAttention.q(cross.layer_norm(hidden)))
    return feed_forward(hidden + cross.dropout(cross.EncDecAttention.o(read)))


def _attend_to_self(layer: Any, index: int, hidden: Tensor, attend: SelfAttention) -> Any:
    attention, normed = layer.SelfAttention, to_autocast_dtype(layer.layer_norm(hidden))
    attended = attend(index, attention.q(normed), attention.k(normed), attention.v(normed))
    return layer.dropout(attention.o(attended))
