import torch
from hypothesis import given
from hypothesis import strategies as st

from genfair.models.packing import PrefixTrees

START = 9
target = st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple)


@given(st.lists(st.lists(target, min_size=1, max_size=5), min_size=1, max_size=3))
def test_each_token_is_predicted_from_exactly_its_own_prefix_which_stands_once(targets):
    trees = PrefixTrees(targets, START, torch.device("cpu"))
    tokens, visible = trees.rows.pad(trees.tokens), trees.visible()
    prefixes = [(row, one[:end]) for row, own in enumerate(targets) for one in own for end in range(len(one))]
    for (row, prefix), place in zip(prefixes, trees.places, strict=True):
        assert trees.rows.slots[place] // trees.rows.width == row
        assert tokens[row][visible[row, trees.rows.columns[place]]].tolist() == [START, *prefix]
        assert trees.positions[place] == len(prefix)
    assert len(trees.tokens) == len(set(prefixes))
    assert visible.any(-1).all()
