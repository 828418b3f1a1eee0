"""Image-text models through `train`, the dry run, `merge`, `evaluate` and `stress`."""

from importlib.util import find_spec

import pytest
import torch
import transformers
from safetensors.torch import load_file

import genfair
from genfair.config.loading import parse_overrides
from genfair.config.model import ModelSettings
from genfair.files import read_json
from genfair.models import find_checkpoint, trains_on_images
from genfair.models.image_text.packed import PackedImageText
from genfair.models.image_text.prompts import Reader
from testbed.tiny import read_lines, write_lines
from testbed.tiny_image_text import (
    image_text_model,
    is_of_tower,
    load_own,
    own_inputs,
    own_processor,
    table_of,
    write_image_text_recipe,
)
from testbed.tiny_runs import assert_same_weights, distance, weights

SGD = ["training.optimizer=sgd", "training.learning_rate=0.1", "training.epochs=1"]
SMALL = ["objective.method=ce", "warmup.epochs=0", "training.micro_batch_size=1", "generation.batch_size=1"]
LORA = {"rank": 4, "dropout": 0}


def train(recipe, name, *settings):
    genfair.train(recipe, recipe.parent / name, overrides=parse_overrides([*SGD, *settings]))
    return recipe.parent / name


def predictions(folder):
    return [line["prediction"] for line in read_lines(folder / "predictions.jsonl")]


@pytest.fixture
def tower_calls(monkeypatch):
    """For each study that the tower reads, whether its features may be kept."""
    calls, run = [], PackedImageText._run_tower

    def noted(model, studies):
        calls.extend(bool(study.digests) for study in studies)
        return run(model, studies)

    monkeypatch.setattr(PackedImageText, "_run_tower", noted)
    return calls


@pytest.mark.parametrize("architecture", ["gemma3", "qwen3_vl"])
def test_a_trained_adapter_writes_the_same_in_plain_peft_and_once_merged(cli, tmp_path, architecture):
    base, examples = image_text_model(architecture), tmp_path / "examples.jsonl"
    run = train(write_image_text_recipe(tmp_path, base, lora=LORA, vision={"views": 1}), "run")
    assert read_json(run / "run.json")["form"] == "packed"
    assert distance(weights(run), weights(run, "warm_model")) > 1e-3
    assert not any(map(is_of_tower, weights(run)))
    assert cli("merge", run, "--out", tmp_path / "merged").status == 0
    for folder, under in ((run / "model", base), (tmp_path / "merged", None)):
        network, processor, written = load_own(folder, under), own_processor(folder), []
        config = transformers.GenerationConfig.from_pretrained(run / "model")
        for row in read_lines(examples)[-10:]:
            inputs = own_inputs(processor, row, views=1)
            tokens = network.generate(**inputs, generation_config=config)[0, inputs["input_ids"].shape[1] :]
            written.append(processor.decode(tokens, skip_special_tokens=True))
        assert predictions(run) == written
        assert len(set(written)) > 2
    genfair.evaluate(tmp_path / "merged", examples, tmp_path / "evaluated")
    assert predictions(tmp_path / "evaluated") == predictions(run)


@pytest.mark.parametrize(
    "objective", ["objective.method=selective", "objective.loss=minimum_risk", "objective.method=group_dro"]
)
def test_an_objective_trains_as_in_the_plain_form(tmp_path, monkeypatch, objective):
    recipe = write_image_text_recipe(tmp_path, image_text_model("llava"))
    packed = train(recipe, "packed", objective, "warmup.epochs=0")
    monkeypatch.setattr(PackedImageText, "fits", lambda _: False)
    plain = train(recipe, "plain", objective, "warmup.epochs=0")
    assert [read_json(run / "run.json")["form"] for run in (packed, plain)] == ["packed", "repeated_prompt"]
    assert_same_weights(packed, plain, tolerance=1e-5)
    before = load_file(image_text_model("llava") / "model.safetensors")
    assert all(weight.equal(before[name]) == is_of_tower(name) for name, weight in weights(packed).items())


def test_features_are_computed_once_a_run_and_a_folder_shares_them(tmp_path, tower_calls):
    recipe, counts = write_image_text_recipe(tmp_path, image_text_model("qwen2_vl")), []
    shared = f"model.vision.feature_folder={tmp_path / 'features'}"
    cases = {"own": [], "first": [shared], "second": [shared], "none": ["model.vision.keep_features=false"]}
    for name, settings in cases.items():
        tower_calls.clear()
        assert_same_weights(train(recipe, name, *settings), tmp_path / "own")
        counts.append(len(tower_calls))
        assert list((tmp_path / name).rglob("*.npz")) == []
    assert counts[0] == counts[1] == counts[2] + 24 < counts[3]
    # Where the features are kept is no part of what makes a run the same run.
    train(recipe, "own", shared)


def test_augmented_images_and_prompts_reach_the_model_and_are_not_kept(tmp_path, monkeypatch):
    recipe, seen, read = (
        write_image_text_recipe(tmp_path, image_text_model("gemma3"), lora=LORA),
        [],
        Reader.read,
    )
    kept = ["objective.method=ce", "warmup.epochs=0", f"model.vision.feature_folder={tmp_path / 'features'}"]
    plain = train(recipe, "plain", *kept)
    files = sorted((tmp_path / "features").rglob("*.npz"))
    monkeypatch.setattr(Reader, "read", lambda reader, source: seen.append(source) or read(reader, source))
    images = train(
        recipe, "images", *kept, "training.augment=[{name: noise, deviation: 0.3, probability: 1}]"
    )
    assert sum(bool(source.edits) for source in seen) == 11
    question = "{name: instruction, prompt: 'is there {source}', probability: 1}"
    words = train(recipe, "words", *kept, f"training.augment=[{question}]")
    assert len({source.paths for source in seen if source.words.startswith("is there")}) == 11
    assert min(distance(weights(plain), weights(run)) for run in (images, words)) > 1e-4
    assert sorted((tmp_path / "features").rglob("*.npz")) == files


def test_gemma_trains_on_text_unless_the_rows_have_none_or_the_recipe_has_vision(tmp_path):
    recipe = write_image_text_recipe(tmp_path, image_text_model("gemma3"), vision=None, prompt="summarize")
    rows, base = read_lines(tmp_path / "examples.jsonl"), {"name": str(image_text_model("gemma3"))}
    assert not trains_on_images(find_checkpoint(ModelSettings(**base)), table_of(rows))
    assert trains_on_images(find_checkpoint(ModelSettings(**base, vision={})), table_of(rows))
    write_lines(tmp_path / "examples.jsonl", [{k: row[k] for k in row if k != "source"} for row in rows])
    run = train(recipe, "run", "objective.method=ce")
    assert read_json(run / "run.json")["images_hash"]
    assert len(set(predictions(run))) > 1
    # A model that has learnt from images goes on with them.
    assert trains_on_images(find_checkpoint(ModelSettings(name=str(run / "model"))), table_of(rows))


@pytest.mark.parametrize("architecture", ["idefics3", "qwen3_vl"])
def test_a_dry_run_sizes_the_images_and_the_memory_and_writes_nothing(cli, tmp_path, architecture):
    vision = {"feature_folder": str(tmp_path / "features")}
    recipe = write_image_text_recipe(tmp_path, image_text_model(architecture), lora=LORA, vision=vision)
    outcome = cli("train", recipe, *SMALL, "--dry-run")
    assert outcome.status == 0, outcome.err
    assert "Images: 36, of about" in outcome.out
    assert "images or text cut" in outcome.out
    assert "tower is frozen, and its features take" in outcome.out
    assert "GB a device (cpu, fp32)" in outcome.out
    assert not (tmp_path / "features").exists()


@pytest.mark.skipif(find_spec("bitsandbytes") is None, reason="needs bitsandbytes")
def test_a_run_trains_in_4_bits_with_kept_features(tmp_path, tower_calls):
    recipe = write_image_text_recipe(tmp_path, image_text_model("gemma3"), lora=LORA, load_in_4bit=True)
    run = train(recipe, "run", "training.precision=bf16", "training.gradient_checkpointing=true")
    assert distance(weights(run), weights(run, "warm_model")) > 1e-3
    assert all(torch.isfinite(weight).all() for weight in weights(run).values())
    assert sum(tower_calls) == 24


def test_a_stress_test_changes_the_images_that_a_trained_model_sees(tmp_path):
    vision = {"feature_folder": str(tmp_path / "features")}
    recipe = write_image_text_recipe(tmp_path, image_text_model("qwen2_5_vl"), lora=LORA, vision=vision)
    run = train(recipe, "run", "objective.method=ce", "warmup.epochs=0")
    noise = {"name": "noise", "deviation": 0.5}
    spec = [{"name": "noisy", "perturbation": noise, "measure": "output_change", "threshold": 0.2}]
    result = genfair.stress(run, tmp_path / "examples.jsonl", spec, vision=vision)
    assert result.to_dict()["provenance"]["predicted"] == 10 + 10
    assert (result.to_frame()["estimate"] > 0).all()
