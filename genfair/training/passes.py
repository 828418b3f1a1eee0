"""How an optimizer batch is cut into forward passes, so that memory does not grow with the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from genfair.models.packing import count_nodes
from genfair.models.protocol import Encoded

# A pass may always take the reference and four candidates, since each further piece repeats the source.
_FEWEST_TARGETS, _TARGETS_AN_EXAMPLE = 5, 3
# Candidates may add this share to the tokens of a micro-batch's sources and references.
_ROOM = 0.5


@dataclass(frozen=True)
class Piece:
    """A source, and its example's targets from number `first` on. Number 0 is the reference."""

    example: int
    first: int
    source: Encoded
    targets: Sequence[Encoded]

    @property
    def candidate_tokens(self) -> int:
        """A prefix that targets share is computed once."""
        return count_nodes([one.tokens for one in self.targets]) - self.targets[0].size * (self.first == 0)


def plan_passes(
    sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], micro_batch_size: int, ranks: int = 1
) -> list[list[Piece]]:
    """Rounds of pieces with sources of like length. Rank r takes `round[r::ranks]` of each in one pass."""
    most = max(_FEWEST_TARGETS, _TARGETS_AN_EXAMPLE * micro_batch_size)
    pieces = [
        Piece(example, first, source, own[first : first + most])
        for example, (source, own) in enumerate(zip(sources, targets, strict=True))
        for first in range(0, len(own), most)
    ]
    size = micro_batch_size * ranks
    room = (
        _ROOM * size * fmean(source.size + own[0].size for source, own in zip(sources, targets, strict=True))
    )
    rounds: list[list[Piece]] = [[]]
    used = 0
    for piece in sorted(pieces, key=lambda piece: piece.source.size):
        tokens, held = piece.candidate_tokens, len(rounds[-1])
        if held == size or (held and held % ranks == 0 and used + tokens > room):
            rounds.append([])
            used = 0
        rounds[-1].append(piece)
        used += tokens
    return rounds
