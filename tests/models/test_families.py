"""What holds for every family. tests/training/test_step.py has the same for losses and gradients."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

from genfair.config.recipe import GenerationSettings, ObjectiveSettings, TrainingSettings
from genfair.data.tables import read_table
from genfair.distributed.ranks import Ranks
from genfair.models.sampling import Sampler
from genfair.training.loop import Loop, StagePlan
from genfair.training.step import Example
from testbed.tiny import FAMILIES, examples_for, load_tiny

BEAMS = GenerationSettings(beams=3)

pytestmark = pytest.mark.parametrize("family", FAMILIES)


def sampler(seeds):
    return Sampler(seeds, count=4, steps=16, temperature=2.0, top_k=40)


def nudge(model):
    torch.manual_seed(1)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * parameter.requires_grad * torch.randn_like(parameter)


def scores(model, examples):
    return model([one.source for one in examples], [[one.reference, *one.candidates] for one in examples])


@torch.no_grad()
def test_batched_output_equals_single_output(tiny_model, family):
    model = load_tiny(tiny_model(family))
    examples = examples_for(model, seed=0, count=6)
    sources = [example.source for example in examples]
    samples = model.sample(sources, sampler(range(6)))
    assert samples == [model.sample([source], sampler([seed]))[0] for seed, source in enumerate(sources)]
    assert len({len(text.split()) for texts in samples for text in texts}) > 3, (
        "rows must end at different steps"
    )
    for settings in (BEAMS, GenerationSettings(repetition_penalty=2.0, no_repeat_ngram=2)):
        assert model.generate(sources, settings) == [model.generate([one], settings)[0] for one in sources]
    alone = torch.cat([scores(model, [example]).log_prob for example in examples])
    torch.testing.assert_close(scores(model, examples).log_prob, alone, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_a_saved_model_predicts_the_same(tiny_model, tmp_path, family):
    model = load_tiny(tiny_model(family))
    examples = examples_for(model, seed=0, count=6)
    sources, before = [example.source for example in examples], scores(model, examples).log_prob
    nudge(model)
    model.save(tmp_path / "saved")
    model.save_generation(tmp_path / "saved", BEAMS)
    loaded = load_tiny(tmp_path / "saved")
    assert torch.equal(scores(loaded, examples).log_prob, scores(model, examples).log_prob)
    assert not torch.allclose(scores(loaded, examples).log_prob, before)
    if loaded.form == "packed":
        # transformers' search would give the same text, only slower.
        loaded.network.generate = None
    assert loaded.generate(sources, loaded.own_generation()) == model.generate(sources, BEAMS)
    assert loaded.fingerprint() != model.fingerprint()
    assert (
        loaded.fingerprint()
        == load_tiny(shutil.copytree(tmp_path / "saved", tmp_path / "copy")).fingerprint()
    )


def test_it_learns_a_few_examples_by_heart(tiny_model, tmp_path, family):
    model, ranks = load_tiny(tiny_model(family)), Ranks()
    references = ["mild edema .", "no acute disease .", "stable left pneumothorax .", "mild cardiomegaly ."]
    # R2Gen is given no text at all. A colour survives its random crops and mirrors.
    images = [[str(tmp_path / f"{colour}.png")] for colour in ("red", "lime", "blue", "black")]
    for (path,) in images:
        Image.new("RGB", (70, 90), Path(path).stem).save(path)
    columns = (
        {"images": images} if model.reads_images else {"source": ["left", "right", "heart size", "clear"]}
    )
    sources, targets = (
        model.encode_sources(read_table(pd.DataFrame(columns))),
        model.encode_targets(references),
    )
    examples = [
        Example(str(index), source, targets[index], (targets[index], targets[index - 1]), (1.0, 0.0))
        for index, source in enumerate(sources)
    ]
    epochs = 100 if "lora" in family else 60
    settings = TrainingSettings(epochs=epochs, batch_size=4, learning_rate=0.007, backbone_learning_rate=1e-3)
    plan = StagePlan("train", ObjectiveSettings(gamma=0.75), settings, tmp_path / "checkpoints")
    assert model.generate(sources, BEAMS) != references
    Loop(model.to(ranks.device), examples, plan, ranks).run(on_step=lambda record: None)
    with torch.no_grad():
        assert model.eval().generate(sources, BEAMS) == references


@torch.no_grad()
def test_every_call_runs_the_same_submodules_in_the_same_order(tiny_model, family):
    model, calls = load_tiny(tiny_model(family)), []
    for name, module in model.named_modules():
        module.register_forward_pre_hook(lambda *_, name=name: calls[-1].append(name))
    for seed, count in ((0, 1), (1, 5)):
        calls.append([])
        scores(model, examples_for(model, seed, count))
    assert calls[0] == calls[1]
