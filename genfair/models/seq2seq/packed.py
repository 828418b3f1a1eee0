"""The packed form: no padding outside attention, and a source's targets in one prefix tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from genfair.models.architecture_adapter import ArchitectureAdapter
from genfair.models.attention import EncoderOutput, IncrementalDecoder, teacher_force
from genfair.models.packing import PrefixTrees, Tokens, flat_tokens
from genfair.models.protocol import Encoded
from genfair.models.seq2seq.bart import BartAdapter
from genfair.models.seq2seq.shared_source import Seq2Seq
from genfair.models.seq2seq.t5 import T5Adapter

ADAPTERS: dict[str, type[ArchitectureAdapter]] = {"bart": BartAdapter, "mt5": T5Adapter, "t5": T5Adapter}


class PackedSeq2Seq(Seq2Seq):
    form = "packed"

    @staticmethod
    def fits(config: Any) -> bool:
        adapter = ADAPTERS.get(config.model_type)
        return Seq2Seq.fits(config) and adapter is not None and adapter.fits(config)

    @cached_property
    def _architecture(self) -> ArchitectureAdapter:
        return ADAPTERS[self.network.config.model_type](self.network)

    def enable_gradient_checkpointing(self) -> None:
        self._architecture.checkpointing = True

    def logits(self, sources: Sequence[Encoded], targets: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
        trunks = [(self.network.config.decoder_start_token_id,)] * len(sources)
        trees = PrefixTrees(trunks, targets, self.device)
        return teacher_force(self._encode(sources), trees), trees.logit_rows

    def _decoder(self, sources: Sequence[Encoded]) -> IncrementalDecoder | None:
        start = self.network.config.decoder_start_token_id
        if self.network.generation_config.decoder_start_token_id != start:
            return None
        return IncrementalDecoder(self._encode(sources), start)

    def _encode(self, sources: Sequence[Encoded]) -> EncoderOutput:
        tokens = flat_tokens((source.tokens for source in sources), self.device)
        return EncoderOutput(self._architecture, tokens, [source.size for source in sources])
