import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from genfair.models import log_probs
from genfair.models.kernels import attend, dropout, top


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@given(st.integers(1, 3000), st.integers(1, 6), st.integers(0, 99))
def test_the_top_scores_are_those_of_topk(width, count, seed):
    scores = random(3, width, seed=seed)
    # One row's best lie in one block, and another's after the last whole block.
    scores[0, :count] += 10
    scores[1, -count:] += 10
    torch.testing.assert_close(tuple(top(scores, count)), tuple(scores.topk(min(count, width))))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_keeps_the_mean_and_follows_torchs_seed(rate):
    ones = torch.ones(401, 499)
    torch.manual_seed(0)
    first, second = dropout(ones, rate, True), dropout(ones, rate, True)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=0.005)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, rate, True), first)
    assert torch.equal(dropout(ones, rate, False), ones)


@pytest.mark.parametrize("scale", [None, 1.0, 0.3])
def test_attention_is_torchs(scale):
    queries, keys, values = (random(2, 3, 5, 4, seed=seed) for seed in range(3))
    mask = random(2, 1, 5, 5).masked_fill(torch.ones(5, 5).triu(1).bool(), -torch.inf)
    expected = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
    torch.testing.assert_close(attend(queries, keys, values, mask, 0.0, scale), expected)


@pytest.mark.parametrize("rows_a_chunk", [1, 3, 100])
@pytest.mark.parametrize("means", [False, True])
def test_log_probs_in_chunks_have_the_values_and_gradients_of_log_softmax(monkeypatch, rows_a_chunk, means):
    monkeypatch.setattr(log_probs, "_ON_CPU", rows_a_chunk * 11)
    logits = (5 * random(7, 11)).requires_grad_()
    # A shared prefix predicts several tokens from one row, and may predict one twice.
    rows, tokens = torch.tensor([0, 0, 0, 2, 6, 3, 5]), torch.tensor([4, 4, 1, 0, 10, 7, 7])
    plain = logits.log_softmax(1)
    expected = torch.stack([plain[rows, tokens], plain.mean(1)[rows] * means])
    found = torch.stack(log_probs.token_log_probs(logits, rows, tokens, means))
    torch.testing.assert_close(found, expected)
    pulls = random(2, 7, seed=1)
    torch.testing.assert_close(*(torch.autograd.grad(one, logits, pulls) for one in (found, expected)))
