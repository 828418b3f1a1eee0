"""How a text is typed and laid out."""

import re
import textwrap
from random import Random
from typing import Literal

from genfair.perturbations.case import Share

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {
    key: row[max(place - 1, 0) : place] + row[place + 1 : place + 2]
    for row in _KEYBOARD
    for place, key in enumerate(row)
}
# Short words, numbers and capitals (no, 5 mg, COPD) are never mistyped, and neither are these.
_WORD = re.compile(
    r"\b(?!(?i:without|none|never|neither|denie[sd]|negative|absent|left|right)\b)[A-Za-z][a-z]{3,}\b"
)
# The labeler's splitter drops punctuation and the history, and a layout must keep every character.
_SENTENCE_END = re.compile(
    r"(?<=[a-zX)][.!?])(?<!\bDr\.)(?<!\bM[rs]\.)(?<!\bMrs\.)(?<!\bvs\.) +(?=[A-Z])|\s*\n\s*"
)


def typos(text: str, rng: Random, *, rate: Share = 0.05) -> str:
    """One typing error inside a word, in this share of the words that can take one, and in one at least."""
    words = list(_WORD.finditer(text))
    count = min(len(words), max(1, int(rate * len(words) + rng.random())))
    for found in sorted(rng.sample(words, count), key=lambda found: -found.start()):
        text = text[: found.start()] + _mistype(found[0], rng) + text[found.end() :]
    return text


def _mistype(word: str, rng: Random) -> str:
    place = rng.randrange(1, len(word) - 1)
    head, letter, tail = word[:place], word[place], word[place + 1 :]
    choices = [head + tail, head + 2 * letter + tail, head + rng.choice(_NEIGHBOURS[letter]) + tail]
    if len(tail) > 1 and tail[0] != letter:
        choices.append(head + tail[0] + letter + tail[1:])
    return rng.choice(choices)


def letter_case(text: str, rng: Random, *, to: Literal["lower", "upper"] | None = None) -> str:
    """All in lower case or all in capitals."""
    forms = {"lower": text.lower(), "upper": text.upper()}
    return forms[to] if to else rng.choice([form for form in forms.values() if form != text] or [text])


def layout(text: str, rng: Random, *, to: Literal["bullets", "numbered", "wrapped"] | None = None) -> str:
    """A sentence to each item of a list, or lines broken at 60 columns."""
    style = to or rng.choice(("bullets", "numbered"))
    if style == "wrapped":
        wrapper = textwrap.TextWrapper(60, break_long_words=False, break_on_hyphens=False)
        return "\n".join(map(wrapper.fill, text.split("\n")))
    sentences = filter(None, _SENTENCE_END.split(text.strip()))
    return "\n".join(
        f"{'-' if style == 'bullets' else f'{number}.'} {sentence}"
        for number, sentence in enumerate(sentences, 1)
    )
