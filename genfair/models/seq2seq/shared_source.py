"""Any encoder-decoder model of transformers: the source is encoded once, and each target takes a row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from genfair.config.recipe import GenerationSettings
from genfair.data.tables import Table
from genfair.files import atomic
from genfair.models.generation import generation_config, read_generation
from genfair.models.hub import Pretrained
from genfair.models.packing import Rows
from genfair.models.protocol import Encoded, TargetScores, TextGenerator
from genfair.models.sampling import Sampler
from genfair.models.tokenizing import encode_prompts, encode_targets

_IGNORED_LABEL = -100


class Seq2Seq(TextGenerator):
    form = "shared_source"

    def __init__(
        self, pretrained: Pretrained, prompt: str, max_source_tokens: int, max_target_tokens: int
    ) -> None:
        super().__init__()
        pretrained.check_length("max_source_tokens", max_source_tokens)
        pretrained.check_length("max_target_tokens", max_target_tokens)
        self.network: Any = pretrained.network
        self.tokenizer = pretrained.tokenizer
        self.max_source_tokens, self.max_target_tokens = max_source_tokens, max_target_tokens
        self._pretrained, self._prompt = pretrained, prompt

    def encode_sources(self, examples: Table) -> list[Encoded]:
        return encode_prompts(self.tokenizer, self._prompt, examples.text("source"), self.max_source_tokens)

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        return encode_targets(self.tokenizer, texts, self.max_target_tokens)

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        tokens, rows = self._pad(sources, self.tokenizer.pad_token_id)
        encoded = self.network.get_encoder()(input_ids=tokens, attention_mask=rows.filled.long())
        owners = [index for index, own in enumerate(targets) for _ in own]
        flat = [one for own in targets for one in own]
        labels, label_rows = self._pad(flat, _IGNORED_LABEL)
        logits = self.network(
            encoder_outputs=type(encoded)(last_hidden_state=encoded.last_hidden_state[owners]),
            attention_mask=rows.filled[owners].long(),
            labels=labels,
            use_cache=False,
        ).logits
        return TargetScores.from_logits(logits.flatten(0, 1), label_rows.slots, flat, label_smoothing)

    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        texts = self._to_text(self._draw(sources, sampler))
        return [texts[first : first + sampler.count] for first in range(0, len(texts), sampler.count)]

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        def allow_only_the_pick(so_far: Tensor, logits: Tensor) -> Tensor:
            rows = torch.arange(len(logits), device=logits.device)
            picked = sampler.pick(logits, so_far.shape[1] - 1, rows)
            return torch.full_like(logits, -torch.inf).scatter(1, picked[:, None], 0.0)

        config = self._generation_config(GenerationSettings(max_tokens=sampler.steps))
        config.forced_eos_token_id = config.eos_token_id
        repeated = [source for source in sources for _ in range(sampler.count)]
        return self._generate(repeated, config, logits_processor=LogitsProcessorList([allow_only_the_pick]))

    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        return self._to_text(self._search(sources, self._generation_config(settings)))

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        return self._generate(sources, config)

    def own_generation(self) -> GenerationSettings:
        return read_generation(self.network.generation_config)

    def check_generation(self, settings: GenerationSettings) -> None:
        self._pretrained.check_length("max_tokens", settings.max_tokens or self.max_target_tokens)

    def fingerprint(self) -> str:
        return self._pretrained.fingerprint()

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def save_generation(self, folder: Path, settings: GenerationSettings) -> None:
        with atomic(folder / "generation_config.json") as scratch:
            self._generation_config(settings).to_json_file(scratch)

    def _generation_config(self, settings: GenerationSettings) -> Any:
        return generation_config(self.network.generation_config, settings, self.max_target_tokens)

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        tokens, rows = self._pad(sources, self.tokenizer.pad_token_id)
        generated: Tensor = self.network.generate(
            input_ids=tokens, attention_mask=rows.filled.long(), generation_config=config, **options
        )
        return generated.tolist()

    def _pad(self, texts: Sequence[Encoded], padding: int) -> tuple[Tensor, Rows]:
        rows = Rows([text.size for text in texts], self.device)
        flat = torch.tensor([token for text in texts for token in text.tokens], device=self.device)
        return rows.pad(flat).where(rows.filled, padding), rows

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        return [self.tokenizer.decode(tokens, skip_special_tokens=True).strip() for tokens in sequences]
