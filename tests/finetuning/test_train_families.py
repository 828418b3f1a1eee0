"""Whole runs of the decoder-only family, of adapters and of R2Gen."""

import re
import shutil

import peft
import pytest
import torch
from transformers import AutoTokenizer

import genfair
from genfair import InputError
from genfair.files import read_json, write_json
from genfair.models.hub import Repository
from genfair.training.loop import Loop
from testbed.plain_r2gen import original_checkpoint
from testbed.tiny import EVERY_WORD, load_tiny, made_up_image, made_up_reports, read_lines, write_lines
from testbed.tiny_runs import assert_same_weights, distance, snapshot, weights, write_family_recipe

FAMILIES = ["llama", "llama+lora", "bart+lora", "r2gen"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_model):
    runs = {}

    def run(family):
        if family not in runs:
            folder = tmp_path_factory.mktemp("finished")
            genfair.train(write_family_recipe(folder, tiny_model, family), folder / "run")
            runs[family] = folder / "run"
        return runs[family]

    return run


@pytest.mark.parametrize("family", FAMILIES)
def test_a_copied_model_predicts_as_in_training_and_reports_its_settings(finished, tmp_path, family):
    run = finished(family)
    assert any(line["ranking"] > 0 for line in read_lines(run / "metrics.jsonl"))
    copy = shutil.copytree(run / "model", tmp_path / "copy")
    audit = genfair.evaluate(copy, run.parent / "examples.jsonl", tmp_path / "out", batch_size=5).to_dict()
    predictions = read_lines(run / "predictions.jsonl")
    assert read_lines(tmp_path / "out" / "predictions.jsonl") == predictions
    assert predictions[0].keys() == {
        "id",
        "patient_id",
        "reference",
        "age",
        "split",
        "prediction",
        "finish_reason",
    }
    training = audit["provenance"]["training"]
    assert (training["gamma"], training["margin"], training["candidates"]) == (0.5, 0.1, 4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stopped_run_ends_as_an_unbroken_one(finished, tmp_path, monkeypatch, family):
    run, take_step = finished(family), Loop._take_step

    def stop_at_the_fourth(loop, step, batch):
        if step == 4:
            raise KeyboardInterrupt
        return take_step(loop, step, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Loop, "_take_step", stop_at_the_fourth)
        genfair.train(run / "recipe.yaml", tmp_path)
    genfair.train(run / "recipe.yaml", tmp_path, overrides={"training.gradient_checkpointing": True})
    assert_same_weights(run, tmp_path, tolerance=1e-6)


@pytest.mark.parametrize("family", ["llama+lora", "r2gen"])
def test_the_micro_batch_size_changes_neither_weights_nor_crops(tmp_path, tiny_model, family):
    recipe = write_family_recipe(tmp_path, tiny_model, family)
    for size in (3, 8):
        overrides = {"model.dropout": 0, "training.optimizer": "sgd", "training.micro_batch_size": size}
        genfair.train(recipe, tmp_path / str(size), overrides=overrides)
    assert_same_weights(tmp_path / "3", tmp_path / "8", tolerance=1e-6)
    assert distance(weights(tmp_path / "8"), weights(tmp_path / "8", "warm_model")) > 1e-4


def test_an_adapters_predictions_are_those_of_plain_peft_and_of_its_merged_model(cli, finished, tmp_path):
    run = finished("llama+lora")
    assert cli("merge", run, "--out", tmp_path / "merged").status == 0
    audit = genfair.evaluate(tmp_path / "merged", run.parent / "examples.jsonl", tmp_path / "out").to_dict()
    assert audit["provenance"]["training"]["recipe"]["model"]["lora"]["rank"] == 4
    predictions = [line["prediction"] for line in read_lines(run / "predictions.jsonl")]
    assert [line["prediction"] for line in read_lines(tmp_path / "out" / "predictions.jsonl")] == predictions
    network, tokenizer = (
        kind.from_pretrained(run / "model") for kind in (peft.AutoPeftModelForCausalLM, AutoTokenizer)
    )
    rows = [row for row in made_up_reports() if row["split"] == "test"]
    for row, predicted in zip(rows, predictions, strict=True):
        inputs = tokenizer(f"summarize : {row['source']} :", return_tensors="pt")
        written = network.generate(**inputs, num_beams=2, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
        assert tokenizer.decode(written, skip_special_tokens=True) == predicted


def test_a_4bit_run_trains_and_reloads(tmp_path, tiny_model):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    recipe, run = write_family_recipe(tmp_path, tiny_model, "llama+lora"), tmp_path / "run"
    overrides = {"model.load_in_4bit": True, "training.gradient_checkpointing": True, "warmup.epochs": 4}
    genfair.train(recipe, run, overrides=overrides)
    losses = [line["loss"] for line in read_lines(run / "metrics.jsonl") if line["stage"] == "warmup"]
    assert losses[-1] < 0.8 * losses[0]
    genfair.evaluate(run, tmp_path / "examples.jsonl", tmp_path / "out")
    assert read_json(tmp_path / "out" / "evaluation.json")["settings"]["model"]["load_in_4bit"]
    assert read_lines(tmp_path / "out" / "predictions.jsonl") == read_lines(run / "predictions.jsonl")
    model = load_tiny(run / "model", load_in_4bit=True)
    assert sum(isinstance(module, bitsandbytes.nn.Linear4bit) for module in model.modules()) == 2 * 7
    assert model.count_parameters() == load_tiny(run / "model").count_parameters()


def test_a_run_follows_its_images_contents_and_not_their_place(finished, tmp_path):
    moved = shutil.copytree(finished("r2gen").parent, tmp_path / "moved")
    overrides, before = {"data.path": moved / "examples.jsonl"}, snapshot(moved / "run" / "model")
    genfair.train(moved / "tiny.yaml", moved / "run", overrides=overrides)
    assert snapshot(moved / "run" / "model") == before
    shutil.copyfile(made_up_image(999), moved / read_lines(moved / "examples.jsonl")[0]["images"][0])
    with pytest.raises(InputError, match=r"images.contents differs"):
        genfair.train(moved / "tiny.yaml", moved / "run", overrides=overrides)


@pytest.mark.parametrize("flags", [("--out", "run"), ("--dry-run",)])
def test_an_unreadable_test_image_stops_a_run_before_it_starts(cli, tmp_path, tiny_model, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    recipe = write_family_recipe(tmp_path, tiny_model, "r2gen")
    (image,) = read_lines(tmp_path / "examples.jsonl")[-1]["images"]
    (tmp_path / image).write_bytes(b"")
    outcome = cli("train", recipe, *flags)
    assert (outcome.status, image in outcome.err, (tmp_path / "run").exists()) == (2, True, False)


def test_each_family_names_the_column_that_it_lacks(tmp_path, tiny_model):
    recipe = write_family_recipe(tmp_path, tiny_model, "r2gen")
    with pytest.raises(InputError, match="no column 'source'"):
        genfair.train(
            recipe, tmp_path / "run", overrides={"model": {"name": str(tiny_model("t5")), "r2gen": None}}
        )
    write_lines(tmp_path / "examples.jsonl", made_up_reports())
    with pytest.raises(InputError, match=r"no column 'images'.*This model reads images"):
        genfair.train(recipe, tmp_path / "run")


def test_a_checkpoint_of_the_original_is_evaluated_and_is_a_warm_start(cli, tmp_path, tiny_model):
    recipe, pth = write_family_recipe(tmp_path, tiny_model, "r2gen"), tmp_path / "model_best.pth"
    network = load_tiny(tiny_model("r2gen")).network
    torch.save(original_checkpoint(network), pth)
    rows = [
        {"report": report, "image_path": ["0.png", "1.png"]} for report in EVERY_WORD.text("reference") * 3
    ]
    write_json(annotation := tmp_path / "iu.json", {"train": rows})
    flags = ["--annotation", annotation, "--r2gen", "heads=4", "--r2gen", "image_size=64", "--by", "age:65"]
    assert cli("evaluate", pth, tmp_path / "examples.jsonl", *flags, "--out", tmp_path / "out").status == 0
    same = {"by": "age:65", "beams": 3, "length_penalty": 0, "max_tokens": 60}
    genfair.evaluate(tiny_model("r2gen"), tmp_path / "examples.jsonl", tmp_path / "ours", **same)
    assert read_lines(tmp_path / "out/predictions.jsonl") == read_lines(tmp_path / "ours/predictions.jsonl")
    start = {"model.name": pth, "model.r2gen.annotation": annotation, "warmup.epochs": 0}
    genfair.train(recipe, tmp_path / "run", overrides=start | {"training.learning_rate": 1e-5})
    assert 0 < distance(weights(tmp_path / "run"), network.state_dict()) < 1e-3


@pytest.mark.parametrize("family", [*FAMILIES, "t5", "opt+lora"])
def test_a_dry_run_sizes_the_run_without_weights(cli, finished, tmp_path, monkeypatch, family):
    run, load = finished(family), Repository.load

    def load_no_weights(repository, loader, **options):
        assert "Model" not in loader.__name__
        return load(repository, loader, **options)

    monkeypatch.setattr(Repository, "load", load_no_weights)
    outcome = cli("train", run / "recipe.yaml", "--dry-run", "--out", tmp_path / "run")
    record = read_json(run / "run.json")
    assert (
        "Parameters: {total:,}, of which {trainable:,} are trained".format(**record["parameters"])
        in outcome.out
    )
    assert "Steps: 3 to warm up and 6 to train" in outcome.out
    assert re.search(r"age: 65\+ +10 +3 +6\n", outcome.out)
    cut = " +".join(str(counts["sources"]) for counts in record["truncated"].values())
    what = "images or text" if family == "r2gen" else "sources"
    assert re.search(f"{what} cut +{cut}\n", outcome.out)
    assert not (tmp_path / "run").exists()
