"""A text file, read in pieces of bounded size, so that a limit is met before memory runs out."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import TextIO

from genfair.data import limits
from genfair.errors import InputError

SAMPLE_LINES = 200
_BLOCK_CHARACTERS = 1 << 20


class BoundedText:
    """`sample` is the first lines, of which the last may be cut short. Read on with one of the methods."""

    def __init__(self, name: str, file: TextIO) -> None:
        self.name, self._file = name, file
        self.sample: list[str] = []
        room, filled = limits.MAX_LINE_CHARACTERS + 1, 0
        # It takes two lines that are not blank to tell JSON Lines from a document.
        while (len(self.sample) < SAMPLE_LINES or filled < 2) and (line := file.readline(room)):
            self.sample.append(line)
            room, filled = room - len(line), filled + (not line.isspace())
            limits.check_size(name, max(len(self.sample) - SAMPLE_LINES, 0), 0)

    def lines(self) -> Iterator[str]:
        """Every line. One that is too long is read only as far as the limit."""
        read_line = partial(self._file.readline, limits.MAX_LINE_CHARACTERS + 1)
        first = self.sample.copy()
        if first and not first[-1].endswith(("\n", "\r")):
            first[-1] += read_line()
        for number, line in enumerate(chain(first, iter(read_line, "")), 1):
            if len(line) > limits.MAX_LINE_CHARACTERS:
                raise limits.row_too_long(f"{self.name}, line {number}")
            yield line

    def json_document(self) -> str:
        """The whole text, which is refused as soon as it or one of its strings is plainly too long."""
        blocks, size, strings = [], 0, _StringMeter()
        for block in chain(["".join(self.sample)], iter(partial(self._file.read, _BLOCK_CHARACTERS), "")):
            blocks.append(block)
            size += len(block)
            # Escapes make a string longer than its text, so the exact limit waits until it is decoded.
            if strings.open_length_after(block) > limits.MAX_LINE_CHARACTERS:
                line = sum(each.count("\n") for each in blocks) + 1
                raise limits.cell_too_long(f"{self.name}: the string that reaches line {line}")
            if size > limits.MAX_DOCUMENT_CHARACTERS:
                raise InputError(
                    f"{self.name} is a JSON document of more than {limits.MAX_DOCUMENT_CHARACTERS:,} "
                    "characters, which is the limit. Write it as JSON Lines, with one example a line."
                )
        return "".join(blocks)


class _StringMeter:
    """Follows JSON's quotes from block to block, without parsing it."""

    def __init__(self) -> None:
        self._is_open, self._length, self._pending_escape = False, 0, ""

    def open_length_after(self, block: str) -> int:
        """How much of a string that is still open lies in blocks that it fills."""
        bare = (self._pending_escape + block).replace("\\\\", "")
        self._pending_escape = "\\" if bare.endswith("\\") else ""
        quotes = bare.count('"') - bare.count('\\"') if '"' in bare else 0
        self._is_open ^= quotes % 2 == 1
        self._length = self._length + len(block) if self._is_open and not quotes else 0
        return self._length
