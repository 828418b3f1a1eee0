import shutil

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM, BertConfig

from genfair import InputError
from genfair.config.recipe import GenerationSettings
from genfair.data.tables import read_table
from genfair.files import read_json, write_json
from genfair.models.sampling import Sampler
from genfair.models.seq2seq.shared_source import Seq2Seq
from testbed.tiny import ENCODER_DECODERS, EOS, WORDS, load_tiny, random_examples

SOURCES = [example.source for example in random_examples(seed=0, count=6)]


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def sampler(seeds, count=4):
    return Sampler(seeds, count, steps=16, temperature=2.0, top_k=40)


def spelled(encoded):
    return " ".join(WORDS[token] for token in encoded.tokens)


def test_each_architecture_says_which_form_it_runs(tiny_model, tmp_path):
    forms = {name: load_tiny(tiny_model(name)).form for name in ENCODER_DECODERS}
    assert forms == dict.fromkeys(ENCODER_DECODERS, "packed") | {"pegasus": "shared_source"}
    folder = shutil.copytree(tiny_model("bart"), tmp_path / "drops_layers")
    write_json(folder / "config.json", read_json(folder / "config.json") | {"decoder_layerdrop": 0.1})
    assert load_tiny(folder).form == "shared_source"


@pytest.mark.parametrize("architecture", ["t5", "flan-t5", "bart"])
def test_our_sampler_draws_what_generate_draws_from_the_same_numbers(tiny_model, architecture):
    model = load_tiny(tiny_model(architecture))
    ours = model.sample(SOURCES, sampler(range(6)))
    assert sum(ours, []) == model._to_text(Seq2Seq._draw(model, SOURCES, sampler(range(6))))  # noqa: RUF017
    # Rows must have left the batch at different steps, or this shows little.
    assert len({len(text.split()) for texts in ours for text in texts}) > 3


def test_each_sample_follows_the_top_k_distribution_and_few_coincide():
    probabilities, examples = torch.tensor([0.1, 0.45, 0.05, 0.4]), 4000
    draws = Sampler(range(examples), count=2, steps=1, temperature=1.0, top_k=3)
    rows = torch.arange(2 * examples)
    picked = draws.pick(probabilities.log().expand(examples, -1), 0, rows, rows // 2).view(-1, 2)
    for sample in picked.T:
        shares = sample.bincount(minlength=4) / examples
        assert shares.tolist() == pytest.approx([0.1 / 0.95, 0.45 / 0.95, 0, 0.4 / 0.95], abs=0.025)
    # Independent samples would coincide 41% of the time.
    assert (picked[:, 0] == picked[:, 1]).float().mean() < 0.1


@pytest.mark.parametrize("architecture", ["t5", "bart"])
def test_a_saved_model_decodes_the_same_in_plain_transformers(tiny_model, tmp_path, architecture):
    model, settings = load_tiny(tiny_model(architecture)), GenerationSettings(beams=3, no_repeat_ngram=2)
    model.save(tmp_path)
    model.save_generation(tmp_path, settings)
    plain = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    outputs = [
        model._to_text(plain.generate(torch.tensor([source.tokens])).tolist())[0] for source in SOURCES
    ]
    assert outputs == model.generate(SOURCES, settings)
    assert load_tiny(tmp_path).own_generation() == settings.model_copy(update={"max_tokens": 16})


def test_a_long_source_loses_its_own_end_and_not_the_instruction(tiny_model):
    model = load_tiny(tiny_model("bart"), prompt="summarize : {source} impression :", max_source_tokens=9)
    table = read_table(pd.DataFrame({"source": ["mild edema", "the lungs are clear and stable"]}))
    short, long = model.encode_sources(table)
    assert (spelled(short), short.truncated) == ("<s> summarize : mild edema impression : </s>", False)
    assert (spelled(long), long.truncated) == ("<s> summarize : the lungs are impression : </s>", True)


def test_a_target_keeps_its_one_end_token(tiny_model):
    model = load_tiny(tiny_model("t5"), max_target_tokens=6)
    long, marked = model.encode_targets(["the lungs are clear and stable .", "mild </s> edema"])
    assert (spelled(long), long.truncated) == ("the lungs are clear and </s>", True)
    assert marked.tokens.count(EOS) == 1


@pytest.mark.parametrize(
    ("file", "change", "matters"),
    [
        ("generation_config.json", {"suppress_tokens": [9]}, True),
        ("generation_config.json", {"num_beams": 5, "transformers_version": "5.0.0"}, False),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, True),
    ],
)
def test_the_fingerprint_follows_whatever_else_changes_outputs(tiny_model, tmp_path, file, change, matters):
    folder = shutil.copytree(tiny_model("t5"), tmp_path / "copy")
    write_json(folder / file, read_json(folder / file) | change)
    assert (load_tiny(folder).fingerprint() != load_tiny(tiny_model("t5")).fingerprint()) == matters


def test_half_a_surrogate_pair_is_one_unknown_character(tiny_model):
    assert (
        spelled(*load_tiny(tiny_model("t5")).encode_targets(["mild \ud83d edema"])) == "mild <unk> edema </s>"
    )


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.decoder.layers.1.fc1.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def ask_for_remote_code(folder):
    write_json(folder / "config.json", {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_weight, "lacks 1 of its weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "Cannot load the model"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: BertConfig().save_pretrained(folder), "is a 'bert' model"),
        (ask_for_remote_code, "needs remote code.*genfair audit"),
    ],
)
def test_a_model_loads_whole_or_not_at_all(tiny_model, tmp_path, damage, message):
    folder = shutil.copytree(tiny_model("bart"), tmp_path / "model")
    damage(folder)
    with pytest.raises(InputError, match=message):
        load_tiny(folder)


def test_a_t5_without_its_tokenizer_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(
        tiny_model("t5"), tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*")
    )
    with pytest.raises(InputError, match="has no tokenizer"):
        load_tiny(folder)


def test_a_limit_past_the_models_positions_is_refused(tiny_model):
    with pytest.raises(InputError, match=r"max_source_tokens is 65, but .* has 64 positions"):
        load_tiny(tiny_model("bart"), max_source_tokens=65)
