"""Any decoder-only model of transformers: each target takes a row of its own, behind a copy of the prompt."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from genfair.config.recipe import GenerationSettings
from genfair.data.columns import required_texts
from genfair.data.tables import Table
from genfair.models.causal.prompting import Prompting
from genfair.models.generation import end_tokens
from genfair.models.hub import Checkpoint
from genfair.models.packing import Rows, flat_tokens
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.protocol import Encoded, LoadOptions, TargetScores


class Causal(PretrainedGenerator):
    form = "repeated_prompt"
    _continues_prompt = True

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        super().__init__(AutoModelForCausalLM, checkpoint, load_options)
        usual = self.network.generation_config.max_new_tokens or 256
        self.max_target_tokens = load_options.max_target_tokens or min(usual, self.longest_input // 2)
        self.max_source_tokens = load_options.max_source_tokens or self.longest_input - self.max_target_tokens
        longest = self.max_source_tokens + self.max_target_tokens
        self.check_length("max_source_tokens plus max_target_tokens", longest)
        self._prompting = Prompting(self.tokenizer, checkpoint.settings)
        self.prompt = self._prompting.template
        config = self.network.generation_config
        config.eos_token_id = sorted({*end_tokens(config), self._prompting.end_token})
        config.pad_token_id = self._prompting.end_token

    def encode_sources(self, examples: Table) -> list[Encoded]:
        return self._prompting.encode_prompts(required_texts(examples, "source"), self.max_source_tokens)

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
        places = torch.arange(sum(map(len, answers)), device=self.device)
        return TargetScores.from_logits(torch.cat(answers), places, targets, label_smoothing)

    def check_generation(self, settings: GenerationSettings) -> None:
        longest = self.max_source_tokens + (settings.max_tokens or self.max_target_tokens)
        self.check_length("max_source_tokens plus max_tokens", longest)

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        prompts, mask = pad_left(sources, self.device)
        generated = self._own_generate(config, input_ids=prompts, attention_mask=mask, **options)
        return [tokens[prompts.shape[1] :] for tokens in generated]

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        ends = self.network.generation_config.eos_token_id
        return super()._to_text([list(takewhile(lambda token: token not in ends, one)) for one in sequences])


def pad_left(prompts: Sequence[Encoded], device: torch.device) -> tuple[Tensor, Tensor]:
    """The tokens and their mask. Each prompt's first token pads it, as a repetition penalty reads padding."""
    width = max(prompt.size for prompt in prompts)
    padded = [prompt.tokens[:1] * (width - prompt.size) + prompt.tokens for prompt in prompts]
    mask = [[0] * (width - prompt.size) + [1] * prompt.size for prompt in prompts]
    return torch.tensor(padded, device=device), torch.tensor(mask, device=device)
