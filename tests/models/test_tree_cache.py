import torch
from hypothesis import given
from hypothesis import strategies as st

from genfair.models.tree_cache import TreeCache

CPU = torch.device("cpu")


def store(cache, flat):
    """Keys that are the tokens' own numbers."""
    grid = cache.rows.pad(flat)[:, None, :, None]
    return cache.store(0, grid, grid)[0]


@given(st.integers(1, 5), st.randoms(use_true_random=False))
def test_each_sequence_sees_just_its_own_past_however_they_fork_and_end(sources, random):
    cache, pasts = TreeCache([0] * sources, CPU), [[] for _ in range(sources)]
    for step in range(30):
        positions, visible = cache.advance()
        tokens = 100.0 * step + torch.arange(1, len(pasts) + 1)
        keys = store(cache, tokens)[:, 0, :, 0]
        pasts = [[*past, token] for past, token in zip(pasts, tokens.tolist(), strict=True)]
        owners = cache.rows.slots // cache.rows.width
        assert [
            keys[owner][seen].tolist() for owner, seen in zip(owners, cache.rows.unpad(visible), strict=True)
        ] == pasts
        assert positions.tolist() == [step] * len(pasts)
        kept = sorted(random.choices(range(len(pasts)), k=random.randint(max(len(pasts) - 1, 1), 8)))
        cache.keep(torch.tensor(kept))
        pasts = [pasts[index] for index in kept]


def test_beams_that_change_places_at_every_step_are_rarely_copied():
    cache, held = TreeCache([0, 0], CPU), []
    for step in range(64):
        cache.advance()
        held.append(store(cache, torch.ones(sum(cache.rows.sizes))))
        cache.keep(torch.tensor([1, 0, 3, 2] if step else [0, 0, 1, 1]))
    assert len({keys.untyped_storage().data_ptr() for keys in held}) <= 4
