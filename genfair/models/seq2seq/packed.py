"""The tuned form: no padding outside attention, and a source's targets in one prefix tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from genfair.models.attention import Sequences, SourceMemory, teacher_force
from genfair.models.beam_search import beam_search, can_search
from genfair.models.packing import PrefixTrees, Rows, flat_tokens
from genfair.models.protocol import Encoded, TargetScores
from genfair.models.sampling import Sampler
from genfair.models.seq2seq.bart import BartWiring
from genfair.models.seq2seq.shared_source import Seq2Seq
from genfair.models.seq2seq.t5 import T5Wiring
from genfair.models.wiring import ArchitectureAdapter

WIRINGS: dict[str, type[ArchitectureAdapter]] = {"bart": BartWiring, "mt5": T5Wiring, "t5": T5Wiring}


class PackedSeq2Seq(Seq2Seq):
    form = "packed"

    @cached_property
    def _wiring(self) -> ArchitectureAdapter:
        return WIRINGS[self.network.config.model_type](self.network)

    def enable_gradient_checkpointing(self) -> None:
        self._wiring.recomputes = True

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        trunks = [(self._start_token,)] * len(sources)
        trees = PrefixTrees(trunks, [[one.tokens for one in own] for own in targets], self.device)
        logits = teacher_force(self._wiring, self._remember(sources), trees)
        flat = [one for own in targets for one in own]
        return TargetScores.from_logits(logits, trees.places, flat, label_smoothing)

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        if not can_search(config) or config.decoder_start_token_id != self._start_token:
            return super()._search(sources, config)
        decoding = Sequences(self._wiring, self._remember(sources))
        return beam_search(decoding, self._starts(sources)[:, None], config)

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        config, decoding = self.network.generation_config, Sequences(self._wiring, self._remember(sources))
        return sampler.draw(decoding, self._starts(sources), config.eos_token_id, config.forced_bos_token_id)

    def cache_values(self, source: Encoded, sequences: int, steps: int) -> int:
        return self._cache_width * (source.size + sequences * steps)

    @property
    def _start_token(self) -> int:
        return int(self.network.config.decoder_start_token_id)

    def _starts(self, sources: Sequence[Encoded]) -> Tensor:
        return torch.full((len(sources),), self._start_token, device=self.device)

    def _remember(self, sources: Sequence[Encoded]) -> SourceMemory:
        tokens = flat_tokens((source.tokens for source in sources), self.device)
        return SourceMemory(self._wiring, tokens, Rows([source.size for source in sources], self.device))
