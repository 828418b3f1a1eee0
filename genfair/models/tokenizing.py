"""Text to tokens, cut to a limit without losing the instruction or the end token."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from genfair.config.model import SOURCE_SLOT
from genfair.errors import InputError
from genfair.models.protocol import Encoded

# A tokenizer holds offsets and strings for every token of a call, so calls stay small.
_CHUNK = 1024


def encode_prompts(
    tokenizer: Any, prompt: str, sources: Sequence[str], limit: int, add_special_tokens: bool = True
) -> list[Encoded]:
    """Put each source in the prompt. One that is too long loses the end of the source."""
    before, _, after = prompt.partition(SOURCE_SLOT)
    opening = next(tokenize(tokenizer, [before], add_special_tokens=add_special_tokens))
    closing = next(tokenize(tokenizer, [after], add_special_tokens=False))
    if len(opening) + len(closing) >= limit:
        raise InputError(
            f"The prompt alone takes {len(opening) + len(closing)} tokens, and max_source_tokens is {limit}. "
            "Raise the limit or shorten the prompt."
        )
    closing += _added_at_the_end(tokenizer, "text") if add_special_tokens else []
    texts = [before + source + after for source in as_plain_text(tokenizer, sources)]
    found = tokenize(tokenizer, texts, add_special_tokens=add_special_tokens)
    return [cut(tokens, limit, closing) for tokens in found]


def encode_targets(tokenizer: Any, texts: Sequence[str], limit: int) -> list[Encoded]:
    closing = _added_at_the_end(tokenizer, "text_target")
    found = tokenize(tokenizer, as_plain_text(tokenizer, texts), "text_target")
    return [cut(tokens, limit, closing) for tokens in found]


def cut(tokens: list[int], limit: int, closing: list[int]) -> Encoded:
    """At most `limit` tokens, which end in `closing` if some had to go."""
    too_long = len(tokens) > limit
    return Encoded(tuple(tokens[: limit - len(closing)] + closing if too_long else tokens), too_long)


def as_plain_text(tokenizer: Any, texts: Sequence[str]) -> list[str]:
    """Break up marks such as </s>, which inside a report are text and not control tokens."""
    added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    marks = [mark for mark in added if len(mark) > 1]
    pattern = re.compile("|".join(map(re.escape, marks)) or "(?!)")
    return [pattern.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text) for text in texts]


def tokenize(tokenizer: Any, texts: Sequence[str], role: str = "text", **options: Any) -> Iterator[list[int]]:
    for first in range(0, len(texts), _CHUNK):
        # JSON can hold half of a surrogate pair, which no tokenizer takes.
        chunk = [text.encode(errors="replace").decode() for text in texts[first : first + _CHUNK]]
        yield from tokenizer(**{role: chunk}, return_attention_mask=False, verbose=False, **options)[
            "input_ids"
        ]


def _added_at_the_end(tokenizer: Any, role: str) -> list[int]:
    probe = tokenizer(**{role: "a"}, return_special_tokens_mask=True)
    tokens: list[int] = probe["input_ids"]
    return tokens[len(tokens) - probe["special_tokens_mask"][::-1].index(0) :]
