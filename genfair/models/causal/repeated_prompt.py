"""Any decoder-only model of transformers: each target takes a row of its own, behind a copy of the prompt."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from genfair.config.recipe import GenerationSettings
from genfair.data.columns import filled_prose
from genfair.data.tables import Table
from genfair.models.causal.prompting import Prompting
from genfair.models.generation import for_decoder_only
from genfair.models.hub import Checkpoint
from genfair.models.packing import Rows, Tokens, flat_tokens
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.protocol import Encoded, LoadOptions, TargetScores
from genfair.models.sampling import Sampler


class Causal(PretrainedGenerator):
    form = "repeated_prompt"

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        super().__init__(AutoModelForCausalLM, checkpoint, load_options)
        usual = self.network.generation_config.max_new_tokens or 256
        self.max_target_tokens = load_options.max_target_tokens or min(usual, self.longest_input // 2)
        self.max_source_tokens = load_options.max_source_tokens or self.longest_input - self.max_target_tokens
        self.check_length(
            "max_source_tokens plus max_target_tokens", self.max_source_tokens + self.max_target_tokens
        )
        self._prompting = Prompting(self.tokenizer, checkpoint.settings)
        self.prompt = self._prompting.template
        config = self.network.generation_config
        own = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
        config.eos_token_id = sorted({*own, self._prompting.end_token} - {None})
        config.pad_token_id = self._prompting.end_token

    def encode_sources(self, examples: Table) -> list[Encoded]:
        return self._prompting.encode_prompts(filled_prose(examples, "source"), self.max_source_tokens)

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        return self._prompting.encode_answers(texts, self.max_target_tokens)

    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        pairs = [(source, one) for source, own in zip(sources, targets, strict=True) for one in own]
        texts = [source.tokens + target.tokens[:-1] for source, target in pairs]
        rows = Rows(list(map(len, texts)), self.device)
        # Padding comes last, where no real token can see it.
        logits = self.network(input_ids=rows.pad(flat_tokens(texts, self.device)), use_cache=False).logits
        answers = [logits[row, source.size - 1 : len(texts[row])] for row, (source, _) in enumerate(pairs)]
        logits, flat = torch.cat(answers), [target for _, target in pairs]
        return TargetScores.from_logits(
            logits, torch.arange(len(logits), device=self.device), flat, label_smoothing
        )

    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        return sampler.by_source(self._to_text(self._draw(sources, sampler)))

    def _draw(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[int]]:
        config = self._generation_config(GenerationSettings(max_tokens=sampler.steps - 1))
        repeated = [source for source in sources for _ in range(sampler.count)]
        return self._generate(repeated, config, logits_processor=sampler.as_logits_processor())

    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        return self._to_text(self._search(sources, self._generation_config(settings)))

    def _search(self, sources: Sequence[Encoded], config: Any) -> list[list[int]]:
        return self._generate(sources, config)

    def own_generation(self) -> GenerationSettings:
        return for_decoder_only(super().own_generation(), self.network.generation_config)

    def check_generation(self, settings: GenerationSettings) -> None:
        longest = self.max_source_tokens + (settings.max_tokens or self.max_target_tokens)
        self.check_length("max_source_tokens plus max_tokens", longest)

    def cache_values(self, source: Encoded, sequences: int, steps: int) -> int:
        return self._cache_width * sequences * (source.size + steps)

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        prompts, mask = self._pad_left([source.tokens for source in sources])
        generated: Tensor = self._own_generate(
            config,
            input_ids=prompts,
            attention_mask=mask,
            **options,
        )
        return generated[:, prompts.shape[1] :].tolist()

    def _pad_left(self, prompts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        # With each prompt's own first token: a repetition penalty reads the padding too.
        width = max(map(len, prompts))
        padded = [prompt[:1] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        return torch.tensor(padded, device=self.device), torch.tensor(mask, device=self.device)

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        ends = self.network.generation_config.eos_token_id
        return super()._to_text([list(takewhile(lambda token: token not in ends, one)) for one in sequences])
