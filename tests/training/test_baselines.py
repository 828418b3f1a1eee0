import math
from collections import Counter

import pytest
import torch

from genfair.config.recipe import ObjectiveSettings
from genfair.training.objectives import GroupDRO, Oversample, Reweight
from testbed.plain_step import plain_cross_entropy
from testbed.tiny import load_tiny, random_examples
from tests.training.test_step import tuned_step

GROUPS = {**{id_: ["young"] for id_ in "abcdef"}, "x": ["old"], "y": ["old"], "?": []}


def weights(objective, **losses):
    ids = [name.replace("unknown", "?") for name in losses]
    return objective.weights(torch.tensor(list(losses.values()), dtype=torch.float64), ids).tolist()


def test_reweight_weighs_by_the_inverse_of_a_groups_size():
    assert weights(Reweight(GROUPS), a=1, b=5, x=2, unknown=9) == pytest.approx([1 / 6, 1 / 6, 1 / 2, 1 / 4])
    assert weights(Reweight(GROUPS), x=1) == pytest.approx([2])


def test_reweight_gives_the_mean_of_the_group_means_when_groups_overlap():
    found = weights(Reweight({"a": ["p"], "b": ["p"], "c": ["p", "q"], "d": ["q"]}), a=0, b=0, c=0, d=0)
    assert torch.tensor(found) @ torch.tensor([1.0, 2, 6, 10]) == pytest.approx((9 / 3 + 16 / 2) / 2)


def test_oversample_draws_groups_alike_and_in_time_every_example():
    ids, oversample = list(GROUPS), Oversample(GROUPS)
    epochs = [[ids[i] for i in oversample.epoch_order(ids, 0, "train", epoch)] for epoch in range(300)]
    for epoch in epochs:
        assert sorted(epoch)[0] == "?"
        assert sorted(epoch)[5:] == list("xxyy")
        assert len(set(epoch) & set("abcdef")) == 4
    drawn = Counter(id_ for epoch in epochs for id_ in epoch)
    assert [drawn[id_] for id_ in "abcdef"] == pytest.approx([200] * 6, abs=30)
    assert sum(epoch[0] in "xy" for epoch in epochs) == pytest.approx(300 * 4 / 9, abs=30)
    assert [ids[::-1][place] for place in oversample.epoch_order(ids[::-1], 0, "train", 0)] == epochs[0]
    assert GroupDRO(GROUPS, 0.01).epoch_order(ids, 0) == oversample.epoch_order(ids, 0)


def test_group_dro_takes_exponentiated_steps_on_the_group_means():
    dro = GroupDRO(GROUPS, step_size=0.5)
    old = math.e / (1 + math.e)  # Means of 1 and 3.
    assert weights(dro, a=0.5, b=1.5, x=3) == pytest.approx([(1 - old) / 2, (1 - old) / 2, old])
    # The old are absent, so the young alone gain, and draw level.
    assert weights(dro, c=2) == pytest.approx([0.5])
    assert weights(dro, unknown=7) == pytest.approx([1])
    assert weights(dro, a=1, x=3, unknown=7) == pytest.approx([(1 - old) * 2 / 3, old * 2 / 3, 1 / 3])


def test_group_dro_leaves_a_step_something_to_run_at_any_step_size():
    dro = GroupDRO(GROUPS, step_size=1e6)
    assert weights(dro, x=9) == [1]
    assert 0 < weights(dro, a=1)[0] < 1e-20


@pytest.mark.parametrize("method", ["reweight", "group_dro"])
def test_the_step_has_the_gradient_of_the_weighted_group_means(tiny_model, method):
    model, batch = load_tiny(tiny_model("bart")), random_examples(0, 7)
    means = torch.stack([plain_cross_entropy(model, part) for part in (batch[:2], batch[2:])])
    loss = means.mean() if method == "reweight" else (2 * means.detach()).softmax(0) @ means
    expected = torch.autograd.grad(loss, list(model.parameters()))
    groups = {one.id: ["rare" if place < 2 else "common"] for place, one in enumerate(batch)}
    objective = ObjectiveSettings(method=method, group_step_size=2)
    outcome, gradients = tuned_step(model, batch, objective, groups=groups, micro_batch_size=3)
    assert outcome.loss == pytest.approx(loss.item(), abs=1e-5)
    torch.testing.assert_close(list(gradients.values()), list(expected), atol=1e-5, rtol=1e-3)
