import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from genfair import ranking_loss, selective_loss
from genfair.config.recipe import ObjectiveSettings
from genfair.training.example_loss import example_losses
from genfair.training.objectives import Selective
from testbed.plain_step import plain_ranking_loss

candidates = st.lists(st.tuples(st.floats(-5, 0), st.sampled_from([0.0, 0.3, 0.6, 1.0])), max_size=7)


def test_the_worked_example_of_the_docs():
    # Distance 1: (0.3 + 0) / 2. Distance 2: 0.1 / 1.
    loss = ranking_loss(torch.tensor([-0.5, -0.3, -0.6]), torch.tensor([0.9, 0.6, 0.2]), margin=0.1)
    assert loss.item() == pytest.approx(0.25)


def test_a_pair_of_equal_quality_adds_zero_but_still_counts_in_its_mean():
    # Distance 1: (a tie + 0.5) / 2. Distance 2: 0.8 / 1.
    loss = ranking_loss(torch.tensor([-0.7, -0.5, -0.1]), torch.tensor([0.9, 0.9, 0.2]), margin=0.1)
    assert loss.item() == pytest.approx(1.05)


@given(st.lists(candidates, min_size=1, max_size=4), st.floats(0, 1))
def test_a_padded_batch_equals_the_loop_over_each_example(batch, margin):
    width = max(map(len, batch))
    padded = [own + [(math.nan, math.nan)] * (width - len(own)) for own in batch]
    scores, quality = torch.tensor(padded, dtype=torch.float64).reshape(len(batch), width, 2).unbind(-1)
    losses = ranking_loss(scores.requires_grad_(), quality, margin)
    for row, own in enumerate(batch):
        expected = plain_ranking_loss(scores[row, : len(own)].detach(), quality[row].tolist(), margin)
        assert losses[row].item() == pytest.approx(float(expected))
    assert torch.autograd.grad(losses.sum(), scores)[0].isfinite().all()


def test_selection_keeps_the_highest_losses_and_breaks_ties_by_position():
    losses = torch.tensor([1.0, 3.0, 2.0, 2.0, 2.0], requires_grad=True)
    loss = selective_loss(losses, gamma=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(7 / 3)
    assert losses.grad.tolist() == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3, 0])


@pytest.mark.parametrize(
    ("gamma", "size", "kept"), [(0.28, 25, 7), (0.6, 8, 5), (0.5, 1, 1), (1e-9, 4, 1), (1, 3, 3)]
)
def test_the_number_kept_is_rounded_up_exactly(gamma, size, kept):
    losses = torch.arange(size).double()
    assert Selective(gamma).weights(losses, []).count_nonzero() == kept
    assert selective_loss(losses, gamma) == losses[-kept:].mean()


def test_the_micro_batch_scope_rounds_down_but_never_to_nothing():
    losses = torch.tensor([9.0, 8.0, 7.0, 6.0, 1.0, 2.0, 3.0, 4.0, 0.0])
    weights = Selective(0.6, within=4).weights(losses, [])
    assert weights.tolist() == pytest.approx([0.2, 0.2, 0, 0, 0, 0, 0.2, 0.2, 0.2])


def test_wrong_arguments_are_refused():
    with pytest.raises(ValueError, match="shape"):
        ranking_loss(torch.zeros(2, 3), torch.zeros(3))
    with pytest.raises(ValueError, match="gamma"):
        selective_loss(torch.zeros(3), gamma=0)


def test_an_examples_loss_normalises_by_length_and_skips_equally_good_candidates():
    log_probs, lengths = torch.tensor([[-1.0, -1.2, -3.0]] * 2), torch.tensor([[2.0, 4.0, 5.0]] * 2)
    quality = torch.tensor([[-10.0, -20.0, -300.0], [7.0, 7.0, torch.nan]])
    losses, ranking = example_losses(torch.ones(2), log_probs, lengths, quality, ObjectiveSettings())
    assert ranking.tolist() == pytest.approx([0.25, 0])
    assert losses.tolist() == pytest.approx([1 + 0.25 * 0.25, 1])


def test_the_loss_enters_a_models_cache_key_only_where_it_changes_the_model():
    usual = {"method": "selective", "gamma": 0.5, "margin": 0.1, "length_penalty": 1.0, "scope": "batch"}
    assert ObjectiveSettings().in_effect == usual | {"rank_weight": 0.25}
    assert ObjectiveSettings(loss="other").in_effect == usual | {"rank_weight": 0.25, "loss": "other"}
    assert ObjectiveSettings(loss="other", rank_weight=0).in_effect == usual | {"rank_weight": 0}
    assert ObjectiveSettings(loss="other", method="ce").in_effect == {"method": "ce"}
