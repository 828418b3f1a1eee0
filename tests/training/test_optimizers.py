import pytest
import torch
from transformers import get_scheduler

from genfair.config.recipe import TrainingSettings
from genfair.training.optimizers import build_optimizer, learning_rate


@pytest.mark.parametrize("schedule", ["linear", "cosine", "constant_with_warmup"])
@pytest.mark.parametrize("ramp", [0, 4])
def test_after_the_ramp_the_schedule_is_that_of_transformers(schedule, ramp):
    settings = TrainingSettings(learning_rate=1, schedule=schedule.split("_")[0], lr_warmup_steps=ramp)
    peer = get_scheduler(schedule, build_optimizer(torch.nn.Linear(1, 1), settings), ramp, 12).lr_lambdas[0]
    rates = [learning_rate(settings, step, 12) for step in range(1, 13)]
    # Its ramp starts at zero, which wastes a step.
    assert rates[:ramp] == [0.25, 0.5, 0.75, 1.0][:ramp]
    assert rates[ramp:] == pytest.approx([peer(step) for step in range(ramp, 12)])


def test_weight_decay_spares_biases_and_gains():
    layer = torch.nn.Linear(2, 2)
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    optimizer = build_optimizer(layer, TrainingSettings(learning_rate=0.1, weight_decay=0.5))
    (0 * layer(torch.ones(2)).sum()).backward()
    optimizer.step()
    torch.testing.assert_close((layer.weight, layer.bias), (0.95 * weight, bias))
