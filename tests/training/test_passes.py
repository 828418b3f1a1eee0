from hypothesis import given
from hypothesis import strategies as st

from genfair.config.recipe import TrainingSettings
from genfair.models.footprint import Footprint
from genfair.models.protocol import Encoded
from genfair.training.passes import PassPlanner, Piece, passes_by_count, passes_by_memory, shard
from testbed.tiny import load_tiny

text = st.lists(st.integers(0, 3), min_size=1, max_size=9).map(lambda tokens: Encoded(tuple(tokens)))
examples = st.lists(st.tuples(text, st.lists(text, min_size=1, max_size=20)), min_size=1, max_size=9)
pieces = examples.map(lambda rows: [Piece(row, 0, *example) for row, example in enumerate(rows)])
BYTE_A_TOKEN = Footprint(per_source=0, per_token=1, per_output=0, element_size=4)


def targets_of(*passes):
    return sorted(
        (one.example, at, one.source.tokens, text.tokens)
        for own in passes
        for one in own
        for at, text in enumerate(one.targets, one.first)
    )


def tokens(own):
    return sum(text.size for one in own for text in (one.source, *one.targets))


@given(pieces, st.integers(1, 5))
def test_every_target_runs_once_and_no_pass_exceeds_the_micro_batch(pieces, size):
    passes = passes_by_count(pieces, size)
    assert targets_of(*passes) == targets_of(pieces)
    assert all(0 < len(own) <= size for own in passes)


@given(pieces, st.integers(0, 400))
def test_every_target_runs_once_and_only_a_single_one_exceeds_the_memory(pieces, limit):
    passes = passes_by_memory(pieces, BYTE_A_TOKEN, limit)
    assert targets_of(*passes) == targets_of(pieces)
    assert all(tokens(own) <= limit or len(targets_of(own)) == 1 for own in passes)
    assert len(passes) == 1 or tokens(pieces) > limit


@given(pieces, st.integers(1, 4))
def test_ranks_share_texts_evenly_and_keep_their_own_images(pieces, ranks):
    shares = shard(pieces, ranks, has_images=False)
    assert targets_of(*shares) == targets_of(pieces)
    assert max(map(tokens, shares)) - min(map(tokens, shares)) <= max(tokens([one]) for one in pieces)
    selected = shard(pieces[1:], ranks, has_images=True)
    assert all(
        set(map(id, few)) <= set(map(id, own))
        for few, own in zip(selected, shard(pieces, ranks, has_images=True), strict=True)
    )


def test_a_limit_of_memory_never_makes_a_pass_larger_than_the_micro_batch(tiny_model):
    planner = PassPlanner(load_tiny(tiny_model("bart")), TrainingSettings(micro_batch_size=1), room=0)
    planner.limit = 2**40
    pieces = [Piece(row, 0, Encoded((1, 2)), [Encoded((3,))]) for row in range(8)]
    assert list(map(len, planner.plan(pieces, learning=True))) == [1] * 8


def test_more_candidates_make_more_passes_and_no_larger_ones():
    def largest_and_count(candidates):
        targets = [Encoded((first, *range(15))) for first in range(candidates + 1)]
        passes = passes_by_count([Piece(row, 0, Encoded((1,) * 60), targets) for row in range(16)], 16)
        return max(map(tokens, passes)), len(passes)

    (few, passes), (many, more_passes) = largest_and_count(2), largest_and_count(16)
    assert many <= few
    assert more_passes > passes
