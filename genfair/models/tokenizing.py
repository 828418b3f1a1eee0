"""Text to tokens, cut to a limit without losing the instruction or the end token."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from genfair.config.model import SOURCE_SLOT
from genfair.errors import InputError
from genfair.models.protocol import Encoded
from genfair.progress import log, progress

# A tokenizer holds offsets and strings for every token of a call, so calls stay small.
_CHUNK = 1024
# Generous bounds on the characters in a token, and on the tokens that change when a word is cut.
CHARACTERS_PER_TOKEN, _LONGEST_WORD = 6, 32


def encode_prompts(
    tokenizer: Any, prompt: str, sources: Sequence[str], limit: int, frame: tuple[list[int], list[int]]
) -> list[Encoded]:
    """Put each source in the prompt, within `frame`. One that is too long loses the end of the source."""
    (opening, ending), (before, _, after) = frame, prompt.partition(SOURCE_SLOT)
    closing = _after_a_word(tokenizer, after) + ending
    instruction = len(opening) + len(plain_tokens(tokenizer, before)) + len(closing)
    if instruction >= limit:
        raise InputError(
            f"The prompt alone takes {instruction} tokens, and max_source_tokens is {limit}. "
            "Raise the limit or shorten the prompt."
        )
    # Most of a long paper would be tokenised only to be dropped.
    enough, sources, encoded = CHARACTERS_PER_TOKEN * limit, as_plain_text(tokenizer, sources), []
    prompts = [before + source[:enough] + after for source in sources]
    found = tokenize(tokenizer, prompts, add_special_tokens=False)
    with progress("tokenising", len(sources)) as advance:
        for source, tokens in zip(sources, found, strict=True):
            if len(source) > enough and len(tokens) < limit + _LONGEST_WORD:
                tokens = plain_tokens(tokenizer, before + source + after)
            encoded.append(truncate(opening + tokens + ending, limit, closing))
            advance(1)
    return encoded


def encode_answers(
    tokenizer: Any, texts: Sequence[str], limit: int, end_token: int, after_space: bool
) -> list[Encoded]:
    """Each text as it is tokenised after a prompt, with the space that parts it from a word there."""
    lead = "a " if after_space else ""
    texts = [(lead + text.strip()).rstrip() for text in as_plain_text(tokenizer, texts)]
    skipped = len(plain_tokens(tokenizer, lead.strip()))
    found = tokenize(tokenizer, texts, add_special_tokens=False)
    return [truncate([*tokens[skipped:], end_token], limit, [end_token]) for tokens in found]


def end_of_turn(tokenizer: Any, after_answer: str) -> int | None:
    """The token that a chat template puts after an answer, which is not always the tokenizer's end token."""
    added = tokenizer.added_tokens_decoder
    special = (t for t in plain_tokens(tokenizer, after_answer) if t in added and added[t].special)
    return next(special, tokenizer.eos_token_id)


def truncate(tokens: list[int], limit: int, closing: list[int]) -> Encoded:
    """At most `limit` tokens, which end in `closing` if some had to go."""
    too_long = len(tokens) > limit
    return Encoded(tuple(tokens[: limit - len(closing)] + closing if too_long else tokens), too_long)


def log_truncated(count: int, kind: str, limit: str, *, has_images: bool) -> None:
    """Say how many `kind`, which is "sources" or "references", were cut to `limit`."""
    if has_images and kind == "sources":
        kind, limit = "rows", "the images and text that it takes"
    if count:
        log.info("The model sees %s cut to %s.", f"{count:,} {kind if count > 1 else kind[:-1]}", limit)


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
        encoded = tokenizer(**{role: chunk}, return_attention_mask=False, verbose=False, **options)
        yield from encoded["input_ids"]


def plain_tokens(tokenizer: Any, text: str) -> list[int]:
    return next(tokenize(tokenizer, [text], add_special_tokens=False))


def special_frame(tokenizer: Any, role: str = "text") -> tuple[list[int], list[int]]:
    """The tokens that the tokenizer puts before a text, and after it."""
    probe = tokenizer(**{role: "a"}, return_special_tokens_mask=True)
    tokens, added = probe["input_ids"], probe["special_tokens_mask"]
    return tokens[: added.index(0)], tokens[len(tokens) - added[::-1].index(0) :]


def _after_a_word(tokenizer: Any, text: str) -> list[int]:
    """On its own, some tokenizers would put a space before it."""
    word, both = plain_tokens(tokenizer, "a"), plain_tokens(tokenizer, "a" + text)
    return both[len(word) :] if both[: len(word)] == word else plain_tokens(tokenizer, text)
