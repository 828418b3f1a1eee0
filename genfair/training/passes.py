"""How an optimizer batch is shared among the ranks, and how each cuts its share into passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import fmean

from genfair.config.recipe import TrainingSettings
from genfair.models.footprint import Footprint
from genfair.models.packing import count_nodes
from genfair.models.protocol import Encoded, TextGenerator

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
    def target_tokens(self) -> int:
        return sum(target.size for target in self.targets)

    @property
    def candidate_tokens(self) -> int:
        """The tokens that its candidates add to a pass. A prefix that targets share counts once."""
        tokens = count_nodes([target.tokens for target in self.targets])
        return tokens - self.targets[0].size if self.first == 0 else tokens

    def split(self, size: int) -> list["Piece"]:
        """The same work, in pieces of at most `size` targets."""
        starts = range(0, len(self.targets), size)
        return [replace(self, first=self.first + at, targets=self.targets[at : at + size]) for at in starts]


Pass = list[Piece]


class PassPlanner:
    """Cuts a rank's pieces into passes: by `micro_batch_size`, or under `auto` by the memory that they take.

    Once a pass has run out of memory, passes are cut by their memory in either case.
    """

    def __init__(self, model: TextGenerator, settings: TrainingSettings, room: int) -> None:
        self._examples = settings.micro_batch_size
        self.limit = room if settings.micro_batch_size == "auto" else None
        """The bytes that a pass may take, by its footprint."""
        keeps_layers = not settings.gradient_checkpointing
        self._footprints = {
            False: Footprint.of(model, settings.precision),
            True: Footprint.of(model, settings.precision, keeps_layers=keeps_layers),
        }

    def plan(self, pieces: Sequence[Piece], learning: bool) -> list[Pass]:
        if not pieces:
            return []
        passes = [list(pieces)] if self._examples == "auto" else passes_by_count(pieces, self._examples)
        if self.limit is None:
            return passes
        return [
            part for each in passes for part in passes_by_memory(each, self._footprints[learning], self.limit)
        ]

    def fitting_together(self, pieces: Sequence[Piece]) -> Sequence[Piece]:
        """The first pieces, as far as the activations of them all can be held at once."""
        totals = accumulate(_bytes(piece, self._footprints[True]) for piece in pieces)
        return pieces[: sum(total <= (self.limit or 0) for total in totals)]

    def shrink(self, failed: Pass, learning: bool) -> bool:
        """Halve the passes, since this one ran out of memory. False if it held only one target."""
        self.limit = sum(_bytes(piece, self._footprints[learning]) for piece in failed) // 2
        return sum(len(piece.targets) for piece in failed) > 1


def owner(example: int, ranks: int) -> int:
    """The rank that loads the images of the example at this place in a batch, and so runs it."""
    return example % ranks


def shard(pieces: Sequence[Piece], ranks: int, *, has_images: bool) -> list[list[Piece]]:
    """Each rank's pieces, in their order. Texts are shared so that the ranks have about as many tokens."""
    tokens = {piece.example: piece.source.size + piece.target_tokens for piece in pieces}
    loads, rank_of = [0] * ranks, {}
    for example in sorted(tokens, key=tokens.__getitem__, reverse=True):
        rank_of[example] = rank = owner(example, ranks) if has_images else loads.index(min(loads))
        loads[rank] += tokens[example]
    return [[piece for piece in pieces if rank_of[piece.example] == rank] for rank in range(ranks)]


def passes_by_memory(pieces: Sequence[Piece], footprint: Footprint, limit: int) -> list[Pass]:
    """As few passes as stay within `limit`, by source length. Only a single target can exceed it."""

    def fitted(piece: Piece) -> Iterator[Piece]:
        if len(piece.targets) == 1 or _bytes(piece, footprint) <= limit:
            yield piece
        else:
            for half in piece.split((len(piece.targets) + 1) // 2):
                yield from fitted(half)

    passes: list[Pass] = []
    spent = 0
    for piece in sorted((part for whole in pieces for part in fitted(whole)), key=_source_size):
        if not passes or spent + _bytes(piece, footprint) > limit:
            passes.append([])
            spent = 0
        passes[-1].append(piece)
        spent += _bytes(piece, footprint)
    return passes


def passes_by_count(pieces: Sequence[Piece], size: int) -> list[Pass]:
    """Passes of at most `size` sources, by source length. More candidates make more of them, no larger."""
    max_targets = max(_MIN_TARGETS_PER_PIECE, _TARGETS_PER_EXAMPLE * size)
    budget = _CANDIDATE_SHARE * size * fmean(piece.source.size + piece.targets[0].size for piece in pieces)
    passes: list[Pass] = [[]]
    spent = 0
    for piece in sorted((part for whole in pieces for part in whole.split(max_targets)), key=_source_size):
        tokens = piece.candidate_tokens
        if len(passes[-1]) == size or (passes[-1] and spent + tokens > budget):
            passes.append([])
            spent = 0
        passes[-1].append(piece)
        spent += tokens
    return passes


def _bytes(piece: Piece, footprint: Footprint) -> int:
    return footprint.of_pass(piece.source, piece.target_tokens)


def _source_size(piece: Piece) -> int:
    return piece.source.size
