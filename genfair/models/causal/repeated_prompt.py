"""Any decoder-only model of transformers: each target takes a row of its own, behind a copy of the prompt."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM
from transformers.models.auto import modeling_auto

from genfair.config.model import DEFAULT_PROMPT, SOURCE_SLOT, ModelSettings, check_slot
from genfair.config.recipe import GenerationSettings
from genfair.data.columns import required_texts
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.models.generation import before_end, end_tokens
from genfair.models.hub import Checkpoint
from genfair.models.packing import Rows, Tokens, flat_tokens, to_device
from genfair.models.pretrained import PretrainedGenerator
from genfair.models.protocol import Encoded, LoadOptions
from genfair.models.tokenizing import encode_answers, encode_prompts, end_of_turn, plain_tokens, special_frame

# The answer should hold the report alone, without any reasoning.
CHAT_OPTIONS = {"enable_thinking": False}
# Some templates print the day, and a run must meet the same prompt whenever it resumes.
_FIXED_DAY = "{% macro strftime_now(format) %}01 Jan 2025{% endmacro %}"
_ANSWER = "{answer}"


class Causal(PretrainedGenerator):
    form = "repeated_prompt"
    prompt: str
    _end_token: Any
    _continues_prompt = True
    pads_prompts = True

    @staticmethod
    def fits(config: Any) -> bool:
        # transformers would also put a causal head on BERT, which was never trained to write.
        is_encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        is_decoder = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        return is_decoder and not is_encoder and not config.is_encoder_decoder

    def __init__(self, checkpoint: Checkpoint, load_options: LoadOptions) -> None:
        super().__init__(AutoModelForCausalLM, checkpoint, load_options)
        usual = self.network.generation_config.max_new_tokens or 256
        self.max_target_tokens = load_options.max_target_tokens or min(usual, self.longest_input // 2)
        self.max_source_tokens = load_options.max_source_tokens or self.longest_input - self.max_target_tokens
        longest = self.max_source_tokens + self.max_target_tokens
        self.check_length("max_source_tokens plus max_target_tokens", longest)
        self._choose_prompt(checkpoint.settings)
        config = self.network.generation_config
        wanted, self._end_token = self._end_token, self._choose_end_token(self._end_token)
        config.eos_token_id = sorted({*end_tokens(config), wanted, self._end_token})
        config.pad_token_id = self._end_token

    def _choose_prompt(self, settings: ModelSettings) -> None:
        """Set the prompt, with any chat template applied, and the token that ends an answer."""
        check_slot(settings.prompt or SOURCE_SLOT)
        tokenizer = self.tokenizer
        self._chats = bool(tokenizer.chat_template) if settings.chat is None else settings.chat
        if self._chats and not tokenizer.chat_template:
            raise InputError(f"{settings.name} has no chat template. Leave out 'chat', and give a prompt.")
        if self._chats:
            question = {"role": "user", "content": settings.prompt or SOURCE_SLOT}
            self.prompt = self._render([question], add_generation_prompt=True)
            if self.prompt.count(SOURCE_SLOT) != 1:
                raise InputError(
                    f"The chat template of {settings.name} loses the prompt. Set 'chat' to false."
                )
            self._end_token = self._end_of_turn(question)
        else:
            # A space belongs to the word after it, which is the answer's.
            self.prompt = (settings.prompt or DEFAULT_PROMPT).rstrip(" ")
            self._end_token = tokenizer.eos_token_id
        if self._end_token is None:
            raise InputError(f"The tokenizer of {settings.name} has no end token. Set its eos_token.")

    def _end_of_turn(self, question: dict[str, str]) -> Any:
        after = self._render([question, {"role": "assistant", "content": _ANSWER}]).rpartition(_ANSWER)[2]
        return end_of_turn(self.tokenizer, after)

    def _render(self, turns: list[dict[str, str]], **options: Any) -> str:
        options |= CHAT_OPTIONS | {"chat_template": _FIXED_DAY + self.tokenizer.get_chat_template()}
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False, **options))

    def encode_sources(self, examples: Table) -> list[Encoded]:
        # A chat template has its own start token, as may a prompt. No prompt takes an end token.
        start, _ = special_frame(self.tokenizer)
        has_start = self._chats or plain_tokens(self.tokenizer, self.prompt)[: len(start)] == start
        sources, opening = required_texts(examples, "source"), [] if has_start else start
        prompts = encode_prompts(self.tokenizer, self.prompt, sources, self.max_source_tokens, (opening, []))
        return self._with_embeddings(prompts)

    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        after_space = not self._chats and not self.prompt[-1].isspace()
        answers = encode_answers(self.tokenizer, texts, self.max_target_tokens, self._end_token, after_space)
        return self._with_embeddings(answers)

    def logits(self, sources: Sequence[Encoded], targets: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
        pairs = [(source, target) for source, row in zip(sources, targets, strict=True) for target in row]
        texts = [source.tokens + target[:-1] for source, target in pairs]
        rows = Rows(list(map(len, texts)), self.device)
        # Padding comes last, where no real token can see it.
        logits = self.network(input_ids=rows.pad(flat_tokens(texts, self.device)), use_cache=False).logits
        answers = [logits[row, source.size - 1 : len(texts[row])] for row, (source, _) in enumerate(pairs)]
        return torch.cat(answers), torch.arange(sum(map(len, answers)), device=self.device)

    def library_logits(self, source: Encoded, target: Tokens) -> Tensor:
        tokens = flat_tokens([source.tokens, target[:-1]], self.device)[None]
        logits: Tensor = self.library(input_ids=tokens, use_cache=False).logits
        return logits[0, -len(target) :]

    def check_generation(self, settings: GenerationSettings) -> None:
        longest = self.max_source_tokens + (settings.max_tokens or self.max_target_tokens)
        self.check_length("max_source_tokens plus max_tokens", longest)

    def _generate(self, sources: Sequence[Encoded], config: Any, **options: Any) -> list[list[int]]:
        prompts, mask = pad_left(sources, self.device)
        generated = self._own_generate(config, input_ids=prompts, attention_mask=mask, **options)
        return [tokens[prompts.shape[1] :] for tokens in generated]

    def _to_text(self, sequences: list[list[int]]) -> list[str]:
        return super()._to_text([before_end(row, self.network.generation_config) for row in sequences])


def pad_left(prompts: Sequence[Encoded], device: torch.device) -> tuple[Tensor, Tensor]:
    """The tokens and their mask. Each prompt's first token pads it, as a repetition penalty reads padding."""
    width = max(prompt.size for prompt in prompts)
    padded = [prompt.tokens[:1] * (width - prompt.size) + prompt.tokens for prompt in prompts]
    mask = [[0] * (width - prompt.size) + [1] * prompt.size for prompt in prompts]
    return to_device(torch.tensor(padded), device), to_device(torch.tensor(mask), device)
