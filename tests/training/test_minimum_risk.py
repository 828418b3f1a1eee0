import math
from dataclasses import replace

import pytest
import torch

from genfair.config.recipe import ObjectiveSettings
from genfair.training.losses.minimum_risk import minimum_risk_loss
from testbed.plain_step import plain_cross_entropy
from testbed.tiny import load_tiny, random_examples
from tests.training.test_step import assert_same, tuned_step


def plain_example_loss(model, example, objective):
    """Each text runs alone through transformers' own forward pass."""
    risk, total = 0.0, 0.0
    for candidate, quality in zip(example.candidates, example.quality, strict=True):
        log_prob = -plain_cross_entropy(model, [replace(example, reference=candidate)]) * candidate.size
        weight = (log_prob / candidate.size**objective.length_penalty).exp()
        risk, total = risk + weight * (max(example.quality) - quality), total + weight
    return plain_cross_entropy(model, [example]) + objective.rank_weight * risk / (total or 1)


@pytest.mark.parametrize("shift", [0, -50])
def test_the_worked_example_of_the_docs(shift):
    scores = torch.tensor([0.2, 0.1, 0.1, 0.5], dtype=torch.float64).log().requires_grad_()
    quality = torch.tensor([0.9, 0.6, 0.2, math.nan], dtype=torch.float64) + shift
    loss = minimum_risk_loss(scores, quality)
    assert loss.item() == pytest.approx(0.25)
    # Each slope is the candidate's probability times its cost less the risk.
    assert torch.autograd.grad(loss, scores)[0].tolist() == pytest.approx([-0.125, 0.0125, 0.1125, 0])


@pytest.mark.parametrize("architecture", ["t5", "llama"])
@pytest.mark.parametrize(
    ("scale", "shift", "length_penalty"), [(1, 0, 1.0), (100, -500, 0.5), (1e-14, 0, 1.0)]
)
def test_the_step_has_the_gradients_of_the_plain_form(tiny_model, architecture, scale, shift, length_penalty):
    model = load_tiny(tiny_model(architecture))
    batch = [
        replace(example, quality=tuple(scale * quality + shift for quality in example.quality))
        for example in random_examples(seed=1, count=8)
    ]
    objective = ObjectiveSettings(loss="minimum_risk", rank_weight=5 / scale, length_penalty=length_penalty)
    outcome, gradients = tuned_step(model, batch, objective, micro_batch_size=3)
    losses = torch.stack([plain_example_loss(model, example, objective) for example in batch])
    assert outcome.ranking > 0
    assert_same(model, outcome, gradients, losses.topk(4).values.mean())
