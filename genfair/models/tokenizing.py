"""Text to tokens, cut to a limit without losing the instruction or the end token."""

from collections.abc import Sequence
from typing import Any

from genfair.config.recipe import SOURCE_SLOT
from genfair.errors import InputError
from genfair.models.protocol import Encoded

# A tokenizer holds offsets and strings for every token of a call, so calls stay small.
_CHUNK = 1024


def encode_prompts(tokenizer: Any, prompt: str, sources: Sequence[str], limit: int) -> list[Encoded]:
    """Put each source in the prompt. One that is too long loses the end of the source."""
    before, _, after = prompt.partition(SOURCE_SLOT)
    instruction = len(tokenizer(before + after, verbose=False)["input_ids"])
    if instruction >= limit:
        raise InputError(
            f"The prompt alone takes {instruction} tokens, and max_source_tokens is {limit}. "
            "Raise the limit or shorten the prompt."
        )
    closing = len(tokenizer(after, add_special_tokens=False)["input_ids"])
    return _encode(tokenizer, "text", [before + source + after for source in sources], limit, closing)


def encode_targets(tokenizer: Any, texts: Sequence[str], limit: int) -> list[Encoded]:
    return _encode(tokenizer, "text_target", texts, limit, closing=0)


def _encode(tokenizer: Any, role: str, texts: Sequence[str], limit: int, closing: int) -> list[Encoded]:
    # Marks such as </s> inside a report are text, not control tokens.
    options = {"split_special_tokens": True, "return_attention_mask": False, "verbose": False}
    added = tokenizer(**{role: "a"}, return_special_tokens_mask=True)["special_tokens_mask"]
    tail = closing + added[::-1].index(0)
    encoded = []
    for first in range(0, len(texts), _CHUNK):
        # JSON can hold half of a surrogate pair, which no tokenizer takes.
        chunk = [text.encode(errors="replace").decode() for text in texts[first : first + _CHUNK]]
        for tokens in tokenizer(**{role: chunk}, **options)["input_ids"]:
            too_long = len(tokens) > limit
            kept = tokens[: limit - tail] + tokens[len(tokens) - tail :] if too_long else tokens
            encoded.append(Encoded(tuple(kept), too_long))
    return encoded
