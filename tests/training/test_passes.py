from hypothesis import given
from hypothesis import strategies as st

from genfair.models.protocol import Encoded
from genfair.training.passes import plan_passes

text = st.lists(st.integers(0, 3), min_size=1, max_size=9).map(lambda tokens: Encoded(tuple(tokens)))
example = st.tuples(text, st.lists(text, min_size=1, max_size=20))


@given(st.lists(example, min_size=1, max_size=9), st.integers(1, 5), st.integers(1, 3))
def test_every_target_runs_once_and_no_rank_exceeds_its_micro_batch(examples, size, ranks):
    sources, targets = zip(*examples, strict=True)
    rounds = plan_passes(sources, targets, size, ranks)
    pieces = sorted((piece for own in rounds for piece in own), key=lambda one: (one.example, one.first))
    ran = [
        (one.example, one.source, at, text)
        for one in pieces
        for at, text in enumerate(one.targets, one.first)
    ]
    assert ran == [
        (i, source, at, text) for i, (source, own) in enumerate(examples) for at, text in enumerate(own)
    ]
    assert all(0 < len(own) <= size * ranks for own in rounds)


def test_more_candidates_make_more_passes_and_no_larger_ones():
    def largest_and_count(candidates):
        targets = [Encoded((first, *range(15))) for first in range(candidates + 1)]
        rounds = plan_passes([Encoded((1,) * 60)] * 16, [targets] * 16, 16)
        sizes = [sum(text.size for one in own for text in (one.source, *one.targets)) for own in rounds]
        return max(sizes), len(sizes)

    (few, passes), (many, more_passes) = largest_and_count(2), largest_and_count(16)
    assert many <= few
    assert more_passes > passes
