"""BART: post-norm layers, with learned positions added to the tokens."""

from typing import Any

from torch import Tensor

from genfair.models.architecture_adapter import ArchitectureAdapter, CrossAttention, SelfAttention
from genfair.models.kernels import dropout, to_autocast_dtype


class BartAdapter(ArchitectureAdapter):
    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.head_size = network.config.d_model // network.config.decoder_attention_heads
        self.attention_dropout = network.config.attention_dropout

    @staticmethod
    def fits(config: Any) -> bool:
        drops_layers = config.encoder_layerdrop or config.decoder_layerdrop
        return not drops_layers and config.encoder_attention_heads == config.decoder_attention_heads

    def encode(self, tokens: Tensor, positions: Tensor, attend: SelfAttention) -> list[tuple[Tensor, Tensor]]:
        encoder = self.network.model.encoder
        hidden = _embed(encoder, tokens, positions)
        for index, layer in enumerate(encoder.layers):
            hidden = self.run(_encoder_layer, layer, index, hidden, attend)
        hidden = to_autocast_dtype(hidden)
        readers = [layer.encoder_attn for layer in self.network.model.decoder.layers]
        return [(reader.k_proj(hidden), reader.v_proj(hidden)) for reader in readers]

    def decode(
        self, tokens: Tensor, positions: Tensor, attend: SelfAttention, cross_attend: CrossAttention
    ) -> Tensor:
        decoder = self.network.model.decoder
        hidden = _embed(decoder, tokens, positions)
        for index, layer in enumerate(decoder.layers):
            hidden = self.run(_decoder_layer, layer, index, hidden, attend, cross_attend)
        logits: Tensor = self.network.lm_head(hidden)
        return logits.add(self.network.final_logits_bias.to(logits.dtype))


def _encoder_layer(layer: Any, index: int, hidden: Tensor, attend: SelfAttention) -> Any:
    return _feed_forward(layer, _attend_to_self(layer, index, hidden, attend))


def _decoder_layer(
    layer: Any, index: int, hidden: Tensor, attend: SelfAttention, cross_attend: CrossAttention
) -> Any:
    hidden = _attend_to_self(layer, index, hidden, attend)
    read = layer.encoder_attn.out_proj(cross_attend(index, layer.encoder_attn.q_proj(hidden)))
    return _feed_forward(layer, layer.encoder_attn_layer_norm(hidden + _drop(layer, read)))


def _drop(owner: Any, hidden: Tensor) -> Tensor:
    return dropout(hidden, owner.dropout, owner.training)


def _embed(stack: Any, tokens: Tensor, positions: Tensor) -> Any:
    placed = stack.embed_tokens(tokens) + stack.embed_positions(tokens, position_ids=positions).squeeze(0)
    return _drop(stack, stack.layernorm_embedding(placed))


def _attend_to_self(layer: Any, index: int, hidden: Tensor, attend: SelfAttention) -> Any:
    attention, read = layer.self_attn, to_autocast_dtype(hidden)
    attended = attend(index, attention.q_proj(read), attention.k_proj(read), attention.v_proj(read))
    return layer.self_attn_layer_norm(hidden + _drop(layer, attention.out_proj(attended)))


def _feed_forward(layer: Any, hidden: Tensor) -> Any:
    wide = dropout(layer.activation_fn(layer.fc1(hidden)), layer.activation_dropout, layer.training)
    return layer.final_layer_norm(hidden + _drop(layer, layer.fc2(wide)))
