import pytest
import torch

from genfair.config.loading import load_recipe
from genfair.models import load_model
from genfair.models.protocol import LoadOptions
from genfair.training.memory import _backward, estimate_memory
from genfair.training.passes import PassPlanner
from testbed.tiny import EVERY_WORD, examples_for

CPU = torch.device("cpu")


def sized(folder, device="meta", **overrides):
    recipe = {"model": {"name": str(folder)}, "data": {"path": "unread"}, "objective": {"method": "ce"}}
    recipe = load_recipe(recipe, {"warmup.epochs": 0} | overrides)
    model = load_model(recipe.model, LoadOptions(40, 16, recipe.training.precision, device, EVERY_WORD))
    return model, examples_for(model, seed=0, count=8), recipe


def estimate(folder, **overrides):
    return estimate_memory(*sized(folder, **overrides), CPU, 2**34)


@pytest.mark.parametrize("family", ["t5", "pegasus", "llama+lora", "r2gen"])
def test_a_pass_without_data_takes_what_the_allocator_sees_in_a_real_one(tiny_model, family):
    model, examples, recipe = sized(tiny_model(family), "cpu")
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        _backward(model, [examples], PassPlanner(model, recipe.training, 2**34))
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    allocated = torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"])
    estimated = estimate(tiny_model(family), **{"training.batch_size": 8})
    assert estimated.training == pytest.approx(allocated.cumsum(0).max().item(), rel=0.2)
    assert estimated.weights == sum(parameter.nbytes for parameter in model.parameters())


def test_each_saving_lowers_its_own_part(tiny_model):
    folder = tiny_model("llama+lora")
    usual = estimate(folder)
    assert usual.optimizer == 2 * 4 * sized(folder)[0].count_parameters()["trainable"]
    assert estimate(folder, **{"training.micro_batch_size": 2}).training < 0.6 * usual.training
    assert estimate(folder, **{"training.gradient_checkpointing": True}).training < 0.8 * usual.training
    assert estimate(folder, **{"generation.batch_size": 2}).decoding < 0.6 * usual.decoding
    halved = estimate(folder, **{"training.precision": "bf16"}).weights
    assert estimate(folder, **{"model.load_in_4bit": True}).weights < halved < 0.7 * usual.weights


@pytest.mark.parametrize("family", ["t5", "bart", "llama+lora", "r2gen"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_auto_keeps_a_pass_within_a_small_memory_and_takes_a_large_one(tiny_model, family, checkpointing):
    settings = {"training.micro_batch_size": "auto", "training.gradient_checkpointing": checkpointing}
    whole = estimate(tiny_model(family), **settings)
    assert whole == estimate(tiny_model(family), **settings | {"training.micro_batch_size": 999})
    gradients = whole.optimizer // 2
    free = (whole.training - gradients) // 2
    tight = estimate_memory(*sized(tiny_model(family), **settings), CPU, whole.weights + 3 * gradients + free)
    # A pass that adds to the gradients of an earlier one holds both for a moment.
    assert tight.training - 2 * gradients < free
