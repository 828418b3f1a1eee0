"""Where a decoder-only model's prompt ends, and how its answer begins and ends."""

from collections.abc import Sequence
from typing import Any

from genfair.config.model import SOURCE_SLOT, ModelSettings, check_slot
from genfair.errors import InputError
from genfair.models.protocol import Encoded
from genfair.models.tokenizing import (
    as_plain_text,
    encode_prompts,
    plain_tokens,
    special_frame,
    tokenize,
    truncate,
)

# Without a chat template, something has to tell the model that the source is over.
DEFAULT_PROMPT = SOURCE_SLOT + "\n\nSummary:"
# The answer should hold the report alone, without any reasoning.
CHAT_OPTIONS = {"enable_thinking": False}
# Some templates print the day, and a run must meet the same prompt whenever it resumes.
_FIXED_DAY = "{% macro strftime_now(format) %}01 Jan 2025{% endmacro %}"
_ANSWER = "{answer}"


class Prompting:
    def __init__(self, tokenizer: Any, settings: ModelSettings) -> None:
        check_slot(settings.prompt or SOURCE_SLOT)
        self._tokenizer = tokenizer
        self._chats = bool(tokenizer.chat_template) if settings.chat is None else settings.chat
        if self._chats and not tokenizer.chat_template:
            raise InputError(f"{settings.name} has no chat template. Leave out 'chat', and give a prompt.")
        if self._chats:
            question = {"role": "user", "content": settings.prompt or SOURCE_SLOT}
            self.template = self._render([question], add_generation_prompt=True)
            if self.template.count(SOURCE_SLOT) != 1:
                raise InputError(
                    f"The chat template of {settings.name} loses the prompt. Set 'chat' to false."
                )
            self.end_token = self._end_of_turn(question)
        else:
            # A space belongs to the word after it, which is the answer's.
            self.template = (settings.prompt or DEFAULT_PROMPT).rstrip(" ")
            self.end_token = tokenizer.eos_token_id
        if self.end_token is None:
            raise InputError(f"The tokenizer of {settings.name} has no end token. Set its eos_token.")

    def encode_prompts(self, sources: Sequence[str], limit: int) -> list[Encoded]:
        # A chat template has its own start, as may a prompt. No prompt takes an end token.
        start, _ = special_frame(self._tokenizer)
        has_start = self._chats or self._tokens(self.template)[: len(start)] == start
        opening = [] if has_start else start
        return encode_prompts(self._tokenizer, self.template, sources, limit, (opening, []))

    def encode_answers(self, texts: Sequence[str], limit: int) -> list[Encoded]:
        # Tokenised as they would be after the prompt's last word, with the space that parts them from it.
        lead = "" if self._chats or self.template[-1].isspace() else "a "
        texts = [(lead + text.strip()).rstrip() for text in as_plain_text(self._tokenizer, texts)]
        skipped = len(self._tokens(lead.strip()))
        found = tokenize(self._tokenizer, texts, add_special_tokens=False)
        return [truncate([*tokens[skipped:], self.end_token], limit, [self.end_token]) for tokens in found]

    def _end_of_turn(self, question: dict[str, str]) -> Any:
        """The token that the template puts after an answer, which is not always the tokenizer's end token."""
        after = self._render([question, {"role": "assistant", "content": _ANSWER}]).rpartition(_ANSWER)[2]
        added = self._tokenizer.added_tokens_decoder
        special = (token for token in self._tokens(after) if token in added and added[token].special)
        return next(special, self._tokenizer.eos_token_id)

    def _render(self, turns: list[dict[str, str]], **options: Any) -> str:
        options |= CHAT_OPTIONS | {"chat_template": _FIXED_DAY + self._tokenizer.get_chat_template()}
        return str(self._tokenizer.apply_chat_template(turns, tokenize=False, **options))

    def _tokens(self, text: str) -> list[int]:
        return plain_tokens(self._tokenizer, text)
