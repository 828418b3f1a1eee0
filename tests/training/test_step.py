from dataclasses import replace

import pytest
import torch

from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.distributed.engine import Engine
from genfair.distributed.ranks import Ranks
from genfair.models import packing
from genfair.training.objectives import build_objective
from genfair.training.optimizers import build_optimizer
from genfair.training.runner import PassRunner
from genfair.training.step import Step
from testbed.plain_step import plain_cross_entropy, plain_example_losses, plain_loss
from testbed.tiny import ARCHITECTURES, FAMILIES, examples_for, load_tiny, random_examples


def take_gradients(model):
    gradients = {name: one.grad for name, one in model.named_parameters() if one.grad is not None}
    model.zero_grad()
    return gradients


def tuned_step(model, batch, objective, precision="fp32", groups=None, **training):
    ranks = Ranks(precision)
    settings = TrainingSettings(**training)
    engine = Engine(model.to(ranks.device), build_optimizer(model, settings), settings, ranks)
    outcome = Step(PassRunner(engine), build_objective(objective, settings, groups or {}), objective)(batch)
    return outcome, take_gradients(model)


def assert_same(model, outcome, gradients, expected_loss):
    expected_loss.backward()
    assert outcome.loss == pytest.approx(expected_loss.item(), rel=1e-5)
    torch.testing.assert_close(gradients, take_gradients(model), rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("architecture", FAMILIES)
@pytest.mark.parametrize(
    ("objective", "smoothing"),
    [
        ({}, 0.0),
        ({"gamma": 1, "margin": 0.0, "rank_weight": 1.0}, 0.1),
        ({"gamma": 0.3, "margin": 0.5, "length_penalty": 2.0}, 0.0),
        ({"gamma": 0.6, "rank_weight": 0}, 0.2),
    ],
)
def test_loss_and_gradients_equal_the_plain_form(tiny_model, architecture, objective, smoothing):
    model = load_tiny(tiny_model(architecture))
    batch = examples_for(model, seed=1, count=11)
    objective = ObjectiveSettings(**objective)
    outcome, gradients = tuned_step(model, batch, objective, micro_batch_size=4, label_smoothing=smoothing)
    assert (outcome.ranking > 0) == (objective.rank_weight > 0)
    assert_same(model, outcome, gradients, plain_loss(model, batch, objective, smoothing))


@pytest.mark.parametrize("architecture", FAMILIES)
@pytest.mark.parametrize("room", [0, 200_000, 2**30])
def test_passes_of_any_size_under_auto_equal_the_plain_form(tiny_model, monkeypatch, architecture, room):
    monkeypatch.setattr(Ranks, "room", lambda *_: room)
    model = load_tiny(tiny_model(architecture))
    batch, objective = examples_for(model, seed=1, count=7), ObjectiveSettings()
    outcome, gradients = tuned_step(model, batch, objective, micro_batch_size="auto", label_smoothing=0.1)
    assert_same(model, outcome, gradients, plain_loss(model, batch, objective, 0.1))


@pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU keeps the scoring pass")
@pytest.mark.parametrize(("dropout", "runs"), [(0.0, 8), (0.3, 1 + 8 + 4)])
def test_without_dropout_an_adapters_examples_are_run_only_once(tiny_model, dropout, runs):
    model, batch, sizes = load_tiny(tiny_model("llama+lora"), dropout=dropout), random_examples(0, 8), []
    expected = torch.stack(plain_example_losses(model, batch, ObjectiveSettings())).topk(4).indices
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    outcome, _ = tuned_step(model, batch, ObjectiveSettings(), micro_batch_size="auto")
    assert (sum(sizes), outcome.selected) == (runs, [str(row) for row in sorted(expected.tolist())])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_equals_its_own_forward(tiny_model, architecture):
    model, batch = load_tiny(tiny_model(architecture)), random_examples(seed=2, count=7)
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings(), micro_batch_size=3)
    assert_same(model, outcome, gradients, plain_loss(model, batch, ObjectiveSettings()))


@pytest.mark.parametrize("architecture", ["t5", "bart"])
def test_attention_in_several_buckets_of_length_equals_the_plain_form(tiny_model, architecture, monkeypatch):
    monkeypatch.setattr(packing, "_SHORT", 2)
    model, batch = load_tiny(tiny_model(architecture)), random_examples(seed=3, count=9)
    rows = packing.Rows([one.source.size for one in batch], torch.device("cpu"))
    assert len(packing.Buckets.of(rows).members) > 2
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings(gamma=1), micro_batch_size=9)
    assert_same(model, outcome, gradients, plain_loss(model, batch, ObjectiveSettings(gamma=1)))


@pytest.mark.parametrize("architecture", ["t5", "llama+lora"])
def test_candidates_that_fill_several_passes_equal_the_plain_form(tiny_model, architecture):
    model, batch = load_tiny(tiny_model(architecture)), random_examples(seed=4, count=12)
    many = tuple(one.reference for one in batch)
    batch = [replace(one, candidates=many, quality=tuple(range(12))) for one in batch[:3]]
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings(), micro_batch_size=1)
    assert_same(model, outcome, gradients, plain_loss(model, batch, ObjectiveSettings()))


@pytest.mark.parametrize("architecture", FAMILIES)
def test_gradient_checkpointing_keeps_less_and_changes_nothing(tiny_model, architecture):
    model = load_tiny(tiny_model(architecture), dropout=0.2)
    batch, kept, gradients = examples_for(model, seed=0, count=6), [], []
    for _ in range(2):
        torch.manual_seed(0)
        kept.append([])
        with torch.autograd.graph.saved_tensors_hooks(lambda one: kept[-1].append(1) or one, lambda one: one):
            gradients.append(tuned_step(model, batch, ObjectiveSettings())[1])
        model.enable_gradient_checkpointing()
    torch.testing.assert_close(*gradients)
    assert len(kept[1]) < 0.6 * len(kept[0])


@pytest.mark.parametrize("architecture", ["t5", "bart", "llama+lora", "r2gen"])
@pytest.mark.parametrize("seed", [2, 4, 7])
def test_any_batch_and_micro_batch_equals_brios_form(tiny_model, architecture, seed):
    model = load_tiny(tiny_model(architecture))
    batch = examples_for(model, seed, count=2 * seed - 3)
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings(), micro_batch_size=seed - 1)
    assert_same(model, outcome, gradients, plain_loss(model, batch, ObjectiveSettings(), share_source=True))


@pytest.mark.parametrize("architecture", ["t5", "bart", "llama"])
@pytest.mark.parametrize("objective", [{"gamma": 1, "rank_weight": 0}, {"method": "ce"}])
def test_no_selection_and_no_ranking_is_plain_cross_entropy(tiny_model, architecture, objective):
    model, batch = load_tiny(tiny_model(architecture)), random_examples(seed=0, count=7)
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings(**objective), micro_batch_size=3)
    assert outcome.selected == [example.id for example in batch]
    assert_same(model, outcome, gradients, plain_cross_entropy(model, batch))


def test_a_batch_with_no_candidates_at_all_selects_by_cross_entropy(tiny_model):
    model = load_tiny(tiny_model("t5"))
    batch = [replace(example, candidates=(), quality=()) for example in random_examples(seed=0, count=5)]
    outcome, gradients = tuned_step(model, batch, ObjectiveSettings())
    assert outcome.ranking == 0
    assert_same(model, outcome, gradients, plain_loss(model, batch, ObjectiveSettings()))


@pytest.mark.parametrize("architecture", ["t5", "bart", "llama+lora", "r2gen"])
def test_dropout_reaches_the_gradients_but_not_the_selection(tiny_model, architecture):
    model = load_tiny(tiny_model(architecture), dropout=0.5)
    batch, objective = examples_for(model, seed=0, count=12), ObjectiveSettings()
    first, _ = tuned_step(model, batch, objective)
    second, _ = tuned_step(model, batch, objective)
    losses = torch.stack(plain_example_losses(model.eval(), batch, objective))
    assert first.selected == second.selected == [str(i) for i in sorted(losses.topk(6).indices.tolist())]
    assert first.ranking == second.ranking
    assert first.cross_entropy != second.cross_entropy


def test_only_selected_examples_and_active_hinges_are_run_again(tiny_model):
    model, batch = load_tiny(tiny_model("t5")), random_examples(seed=0, count=8)
    with torch.no_grad():
        # Give each candidate its own score as its quality: then no hinge is active.
        found = [model([one.source], [[one.reference, *one.candidates]]) for one in batch]
    batch = [
        replace(example, quality=tuple((scores.log_prob / scores.length)[1:].tolist()))
        for example, scores in zip(batch, found, strict=True)
    ]
    calls = []
    model.register_forward_pre_hook(lambda _, inputs: calls.append((torch.is_grad_enabled(), inputs[1])))
    tuned_step(model, batch, ObjectiveSettings(gamma=0.25, margin=0))
    assert [len(own) for with_grad, targets in calls if with_grad for own in targets] == [1, 1]


@pytest.mark.parametrize("architecture", FAMILIES)
def test_bfloat16_stays_close_to_the_plain_form(tiny_model, architecture):
    model, halved = (load_tiny(tiny_model(architecture), precision=name) for name in ("fp32", "bf16"))
    batch, objective = examples_for(model, seed=0, count=8), ObjectiveSettings(gamma=1, margin=10)
    outcome, gradients = tuned_step(halved, batch, objective, precision="bf16")
    assert {one.dtype for one in halved.parameters() if one.requires_grad} == {torch.float32}
    model.to(halved.device)
    expected = plain_loss(model, batch, objective)
    expected.backward()
    ours, plain = (
        torch.cat([g.flatten() for g in side.values()]) for side in (gradients, take_gradients(model))
    )
    assert 0 < abs(outcome.loss - expected.item()) < 0.02 * expected.item()
    assert torch.cosine_similarity(ours, plain, dim=0) > 0.99
