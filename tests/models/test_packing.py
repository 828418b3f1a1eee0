import torch
from hypothesis import given
from hypothesis import strategies as st

from genfair.models.packing import PrefixTrees

START = 9
target = st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple)


@given(st.lists(st.lists(target, min_size=1, max_size=5), min_size=1, max_size=3))
def test_each_token_is_predicted_from_exactly_its_own_prefix_which_stands_once(targets):
    trees = PrefixTrees([(START,)] * len(targets), targets, torch.device("cpu"))
    tokens, visible = trees.rows.pad(trees.tokens), trees.visible()
    prefixes = [(row, one[:end]) for row, own in enumerate(targets) for one in own for end in range(len(one))]
    for (row, prefix), place in zip(prefixes, trees.logit_rows, strict=True):
        assert trees.rows.slots[place] // trees.rows.width == row
        assert tokens[row][visible[row, trees.rows.columns[place]]].tolist() == [START, *prefix]
        assert trees.positions[place] == len(prefix)
    assert len(trees.tokens) == len(set(prefixes))
    assert visible.any(-1).all()


@given(st.lists(st.tuples(target, st.lists(target, min_size=1, max_size=4)), min_size=1, max_size=3))
def test_a_prompt_stands_once_before_its_targets_and_each_node_knows_its_parent(examples):
    trees = PrefixTrees(*zip(*examples, strict=True), torch.device("cpu"))
    paths, above = {}, [[]]
    for nodes, parents in trees.levels():
        above = [
            [*above[parent], trees.tokens[node].item()] for node, parent in zip(nodes, parents, strict=True)
        ]
        paths |= dict(zip(nodes, above, strict=True))
    expected = [[*prompt, *one[:end]] for prompt, own in examples for one in own for end in range(len(one))]
    assert [paths[node] for node in trees.predictors[trees.logit_rows].tolist()] == expected
    seen = trees.rows.unpad(trees.visible()).sum(1).tolist()
    assert seen == (trees.positions + 1).tolist() == [len(paths[node]) for node in range(len(paths))]
