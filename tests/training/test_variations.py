"""The variations of the method, each against a worked example."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import genfair
from genfair.config.loading import load_recipe
from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.training.loop import batches
from genfair.training.objectives import Objective, rarity_weights
from testbed.tiny import load_tiny, random_examples
from tests.training.test_step import assert_same, tuned_step


def test_an_example_is_drawn_by_its_rarest_finding():
    # Sixteen are normal, three have a finding, and one has that and a rarer one.
    present = np.array([[1, 0, 0]] * 16 + [[0, 1, 0]] * 3 + [[0, 1, 1]], dtype=bool)
    weights = rarity_weights(present, 0.5)
    assert weights * 26 / 20 == pytest.approx([1] * 16 + [2] * 3 + [4])
    examples = [
        replace(one, sampling_weight=w) for one, w in zip(random_examples(0, 20), weights, strict=True)
    ]
    epochs = batches(examples, Objective(), TrainingSettings(epochs=200, batch_size=20), "train")
    counts = Counter(one.id for batch in epochs for one in batch)
    assert [counts[one.id] / 200 for one in examples] == pytest.approx(weights, abs=0.12)


@pytest.mark.parametrize(("method", "power"), [("ce", 1), ("selective", 0.5)])
def test_an_example_weighs_as_a_power_of_its_length(tiny_model, method, power):
    model, batch = load_tiny(tiny_model("t5")), random_examples(1, 10)
    objective = ObjectiveSettings(method=method, rank_weight=0, length_power=power)
    outcome, gradients = tuned_step(model, batch, objective)
    losses = torch.cat([model([one.source], [[one.reference]]).cross_entropy for one in batch])
    weights = losses.new_tensor([one.reference.size for one in batch]) ** power
    if method == "selective":
        weights[losses.argsort()[:5]] = 0
    assert_same(model, outcome, gradients, losses @ weights / weights.sum())


@pytest.mark.parametrize("key", ["objective.rarity", "objective.length_power"])
def test_a_variation_makes_another_model_and_is_refused_beside_group_weights(key):
    plain = {"objective.method": "ce"}
    one, other = (load_recipe("openi/t5-small", keys).objective for keys in (plain, plain | {key: 0.5}))
    assert one.in_effect != other.in_effect
    with pytest.raises(genfair.InputError, match=f"Leave out {key}"):
        load_recipe("openi/t5-small", {"objective.method": "reweight", key: 0.5})
