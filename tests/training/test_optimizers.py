import pytest
import torch
from transformers import get_scheduler

from genfair.config.recipe import TrainingSettings
from genfair.training.optimizers import build_optimizer, schedule
from testbed.tiny import load_tiny


@pytest.mark.parametrize("name", ["linear", "cosine", "constant_with_warmup"])
@pytest.mark.parametrize("ramp", [0, 4])
def test_after_the_ramp_the_schedule_is_that_of_transformers(name, ramp):
    settings = TrainingSettings(learning_rate=1, schedule=name.split("_")[0], lr_warmup_steps=ramp)
    peer = get_scheduler(name, torch.optim.SGD([torch.zeros(1)]), ramp, 12).lr_lambdas[0]
    rates = [schedule(settings, step, 12) for step in range(1, 13)]
    # Its ramp starts at zero, which wastes a step.
    assert rates[:ramp] == [0.25, 0.5, 0.75, 1.0][:ramp]
    assert rates[ramp:] == pytest.approx([peer(step) for step in range(ramp, 12)])


def test_weight_decay_spares_biases_and_gains():
    layer = torch.nn.Linear(2, 2)
    layer.backbone_parameters = list
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    optimizer = build_optimizer(layer, TrainingSettings(learning_rate=0.1, weight_decay=0.5))
    (0 * layer(torch.ones(2)).sum()).backward()
    optimizer.step()
    torch.testing.assert_close((layer.weight, layer.bias), (0.95 * weight, bias))


def test_the_step_schedule_falls_by_its_factor_every_so_many_epochs():
    settings = TrainingSettings(schedule="step", epochs=5, lr_decay=0.5, lr_decay_epochs=2)
    assert [schedule(settings, step, 15) for step in range(1, 16)] == [1] * 6 + [0.5] * 6 + [0.25] * 3


def test_the_backbone_has_a_rate_of_its_own(tiny_model):
    model = load_tiny(tiny_model("r2gen"))
    settings = TrainingSettings(
        optimizer="sgd", learning_rate=0.5, backbone_learning_rate=0.25, weight_decay=0
    )
    before = {name: one.detach().clone() for name, one in model.network.named_parameters()}
    optimizer = build_optimizer(model, settings)
    sum(one.sum() for one in model.parameters()).backward()
    optimizer.step()
    for name, after in model.network.named_parameters():
        torch.testing.assert_close(after, before[name] - (0.25 if name.startswith("backbone.") else 0.5))
