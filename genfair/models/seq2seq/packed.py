"""The tuned form: no padding outside attention, and a source's targets in one prefix tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from genfair.models.beam_search import beam_search, can_search
from genfair.models.packing import PrefixTrees, Rows
from genfair.models.protocol import Encoded, TargetScores
from genfair.models.sampling import Sampler
from genfair.models.seq2seq.attention import Attention, Decoding, SourceMemory
from genfair.models.seq2seq.bart import BartWiring
from genfair.models.seq2seq.shared_source import Seq2Seq
from genfair.models.seq2seq.t5 import T5Wiring
from genfair.models.seq2seq.wiring import Wiring

WIRINGS: dict[str, type[Wiring]] = {"bart": BartWiring, "mt5": T5Wiring, "t5": T5Wiring}


class PackedSeq2Seq(Seq2Seq):
    form = "packed"

    @cached_property
    def _wiring(self) -> Wiring:
        return WIRINGS[self.network.config.model_type](self.network)

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        trees = PrefixTrees([[one.tokens for one in own] for own in targets], self._start_token, self.device)
        memory = self._remember(sources)
        memory.open_to(trees.rows)
        depth = trees.rows.pad(trees.positions)
        bias = self._wiring.position_bias(depth[:, None, :] - depth[:, :, None], decoder=True)
        attend = Attention(self._wiring, trees.rows, trees.visible(), bias)
        logits = self._wiring.decode(trees.tokens, trees.positions, attend, memory)
        flat = [one for own in targets for one in own]
        return TargetScores.from_logits(logits, trees.places, flat, label_smoothing)

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        if not can_search(config) or config.decoder_start_token_id != self._start_token:
            return super()._search(sources, config)
        owners = torch.arange(len(sources), device=self.device)
        decoding = Decoding(self._wiring, self._remember(sources), owners)
        return beam_search(decoding, torch.full_like(owners, self._start_token), config)

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        config = self.network.generation_config
        end_tokens = torch.tensor(config.eos_token_id, device=self.device)
        rows = torch.arange(len(sources) * sampler.count, device=self.device)
        drawn = rows.new_full((len(rows), sampler.steps), self.tokenizer.pad_token_id)
        decoding = Decoding(self._wiring, self._remember(sources), rows // sampler.count)
        tokens = torch.full_like(rows, self._start_token)
        # The last step is the end token's.
        for step in range(sampler.steps - 1):
            tokens = sampler.pick(decoding.step(tokens), step, rows)
            if step == 0 and config.forced_bos_token_id is not None:
                tokens.fill_(config.forced_bos_token_id)
            drawn[rows, step] = tokens
            unfinished = torch.isin(tokens, end_tokens, invert=True).nonzero().squeeze(1)
            if len(unfinished) == 0:
                break
            if len(unfinished) < len(rows):
                rows, tokens = rows[unfinished], tokens[unfinished]
                decoding.keep(unfinished)
        return drawn.tolist()

    @property
    def _start_token(self) -> int:
        return int(self.network.config.decoder_start_token_id)

    def _remember(self, sources: Sequence[Encoded]) -> SourceMemory:
        tokens = torch.tensor([token for source in sources for token in source.tokens], device=self.device)
        return SourceMemory(self._wiring, tokens, Rows([source.size for source in sources], self.device))
