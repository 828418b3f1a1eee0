"""JSON as items. Models cut it short, quote it as Python does and leave commas, so nothing is refused."""

import re

from genfair.metrics.chexpert.rules.items import DEEPEST, Item

OPENING = re.compile(r"""\{\s*(?:["']|\w+\s*:)|\[\s*(?:["']|\{)""")
_TOKEN = re.compile(
    r"""([{}\[\]:,])|"((?:[^"\\]|\\.)*+)"?|'((?:[^'\\\n]|\\.|'(?=\w))*+)'?|([^{}\[\]:,"\s][^{}\[\]:,"\n]*)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def read_json(text: str, start: int) -> tuple[Item, int]:
    """The object or list that opens at `start`, and where it ends."""
    root = Item()
    inside, depth, key, last = [root], 0, "", None
    for token in _TOKEN.finditer(text, start):
        mark, double, single, bare = token.groups()
        siblings = inside[-1].children
        if mark is None:
            value = _ESCAPE.sub(_unescaped, double or single or bare or "").strip()
            # An empty string states nothing.
            siblings.append(last := Item(key, value or "null", is_listed=True))
            key = ""
            continue
        if mark == ":" and last:
            key = _HUMP.sub(" ", siblings.pop().value)
        elif mark in "{[":
            depth += 1
            if depth <= DEEPEST:
                siblings.append(Item(key, is_listed=True, shape="object" if mark == "{" else ""))
                inside.append(siblings[-1])
            key = ""
        elif mark in "}]":
            if depth <= DEEPEST and not (closed := inside.pop()).children:
                closed.value = "none"  # "support_devices": [].
            depth -= 1
            if not depth:
                return root, token.end()
        last = None
    return root, len(text)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return {"n": "\n", "r": " ", "t": " "}.get(escape[2], escape[2])
