"""How an optimizer batch is cut into forward passes, so that memory does not grow with the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from genfair.models.packing import count_nodes
from genfair.models.protocol import Encoded

# A piece may always hold the reference and four candidates, since each further piece repeats the source.
_MIN_TARGETS_PER_PIECE, _TARGETS_PER_EXAMPLE = 5, 3
# Candidates may add this share to the tokens of a micro-batch's sources and references.
_CANDIDATE_SHARE = 0.5


@dataclass(frozen=True)
class Piece:
    """A source with a slice of its example's targets, from index `first`. Target 0 is the reference."""

    example: int
    first: int
    source: Encoded
    targets: Sequence[Encoded]

    @property
    def candidate_tokens(self) -> int:
        """The tokens that its candidates add to a pass. A prefix that targets share counts once."""
        tokens = count_nodes([target.tokens for target in self.targets])
        return tokens - self.targets[0].size if self.first == 0 else tokens


def plan_passes(
    sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], micro_batch_size: int, ranks: int = 1
) -> list[list[Piece]]:
    """Group pieces by source length into rounds. In each, rank r runs `round[r::ranks]` in one pass."""
    max_targets = max(_MIN_TARGETS_PER_PIECE, _TARGETS_PER_EXAMPLE * micro_batch_size)
    pieces = [
        Piece(example, first, source, texts[first : first + max_targets])
        for example, (source, texts) in enumerate(zip(sources, targets, strict=True))
        for first in range(0, len(texts), max_targets)
    ]
    max_pieces = micro_batch_size * ranks
    mean_tokens = fmean(source.size + texts[0].size for source, texts in zip(sources, targets, strict=True))
    budget = _CANDIDATE_SHARE * max_pieces * mean_tokens
    rounds: list[list[Piece]] = [[]]
    spent = 0
    for piece in sorted(pieces, key=lambda piece: piece.source.size):
        tokens, count = piece.candidate_tokens, len(rounds[-1])
        if count == max_pieces or (count and count % ranks == 0 and spent + tokens > budget):
            rounds.append([])
            spent = 0
        rounds[-1].append(piece)
        spent += tokens
    return rounds
