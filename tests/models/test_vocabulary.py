"""Tokenizers that do not match their models or their data: lost characters, added and untrained tokens."""

import shutil

import pandas as pd
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import normalizers

from genfair import InputError, evaluate, train
from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings
from genfair.data.tables import read_table
from genfair.files import read_json
from genfair.inference.merge import merge
from genfair.models import load_model
from genfair.models.characters import count_lost, find_lost
from genfair.models.protocol import LoadOptions
from genfair.models.tokenizing import log_truncated
from testbed.conformance import ARCHITECTURES
from testbed.tiny import ARCHITECTURES as TINY
from testbed.tiny import EOS, WORDS, load_tiny, made_up_reports, save_network, word_merges, word_tokenizer
from testbed.tiny_runs import write_recipe
from tests.models.own_library import PROMPT, REFERENCES, Library, assert_agree, log_probs, overfit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SOURCES = ["left <6", "heart size ≥6", "right 5 µg"]
ANSWERS = ["mild <6 .", "edema ≥6", "5 µg ."]


def pieces():
    """As T5's: it has letters and digits, and few signs."""
    known = [*(f"▁{word}" for word in WORDS[4:]), *"▁abcdefghijklmnopqrstuvwxyz0123456789.:"]
    vocabulary = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *((piece, -3.0) for piece in known)]
    return transformers.T5Tokenizer(vocab=vocabulary, extra_ids=2)


def lossy_model(folder, name):
    torch.manual_seed(0)
    model_type, sizes = TINY[name]
    ids = {"pad_token_id": 0, "eos_token_id": 1} | ({"decoder_start_token_id": 0} if "t5" in name else {})
    return save_network(folder, model_type, sizes | ids, pieces())


def test_a_character_is_lost_if_it_becomes_unknown_vanishes_or_changes_its_meaning():
    texts = ["mild <6 mm", "clear\u200b\tlungs", "mild </s> edema"]
    assert find_lost(pieces(), texts) == [{"<"}, set(), {"<", "/", ">"}]
    assert find_lost(transformers.GPT2Tokenizer(*word_merges("Ġ")), ["mild edema", "mild 6"]) == [
        set(),
        {"6"},
    ]
    normalizing = pieces()
    normalizing.backend_tokenizer.normalizer = normalizers.NFKC()
    assert find_lost(normalizing, ["10⁹", "ﬁne\uff1a"]) == [{"⁹"}, set()]
    # Its letters are unknown on their own, and its words are not.
    assert find_lost(word_tokenizer("$A"), ["mild edema .", "mild ?"]) == [set(), {"?"}]


def test_letters_that_may_spell_a_name_are_counted_by_script(tmp_path):
    rows = pd.DataFrame({"source": ["王芳 <6", "<5 <6", "clear"], "reference": ["5 µg", "mild", "mild"]})
    assert count_lost(load_tiny(lossy_model(tmp_path, "t5")), read_table(rows)) == {
        "sources": {"rows": 2, "characters": {"<": 2, "CJK letters": 1}},
        "references": {"rows": 1, "characters": {"µ": 1}},
    }


def test_lost_characters_are_counted_in_the_dry_run_the_record_and_the_audits(cli, tmp_path):
    rows = made_up_reports()
    rows[0]["reference"] = rows[1]["reference"] = "secret <6 ."
    rows[-1]["source"] = "secret 5 µg ."
    recipe = write_recipe(tmp_path, lossy_model(tmp_path / "model", "t5"), rows)
    said = "loses characters from 1 source and 2 references: '<' in 2, 'µ' in 1."
    dry = cli("train", recipe, "--dry-run")
    assert said in " ".join(dry.err.split())
    assert "secret" not in dry.out + dry.err
    train(recipe, tmp_path / "run", overrides={"objective.method": "ce", "warmup.epochs": 0})
    assert any(said in warning for warning in read_json(tmp_path / "run/audit.json")["warnings"])
    counts = read_json(tmp_path / "run/run.json")["lost_characters"]
    assert counts["train"]["references"] == {"rows": 2, "characters": {"<": 2}}
    evaluate(tmp_path / "run", tmp_path / "examples.jsonl", tmp_path / "out")
    assert any("1 source: 'µ' in 1" in each for each in read_json(tmp_path / "out/audit.json")["warnings"])


@pytest.mark.parametrize(
    ("name", "lora"),
    [("t5", None), ("flan-t5", None), ("t5", {}), ("flan-t5", {}), ("llama", {}), ("gemma", {})],
)
def test_kept_characters_are_written_by_genfair_and_by_the_plain_libraries(tmp_path, name, lora):
    base, saved = lossy_model(tmp_path / "base", name), tmp_path / "saved"
    options = LoadOptions(
        40, 16, training_rows=read_table(pd.DataFrame({"source": SOURCES, "reference": ANSWERS}))
    )
    settings = ModelSettings(name=str(base), prompt=PROMPT, dropout=0, lora=lora, keep_characters=True)
    model = load_model(settings, options)
    assert model.tokenizer("mild edema <extra_id_0>") == pieces()("mild edema <extra_id_0>")
    assert model.lost_characters(ANSWERS) == [set()] * 3
    assert overfit(model, tmp_path, 0.007, SOURCES, ANSWERS) == ANSWERS
    model.save(saved)
    model.save_generation(saved, GenerationSettings())
    again = load_model(settings.model_copy(update={"name": str(saved)}), options)
    assert len(again.tokenizer) == len(pieces()) + 3
    assert_agree(log_probs(again), log_probs(model))
    if lora is not None:
        if name != "flan-t5":  # When peft resizes it, transformers ties its head.
            assert Library(saved).written(SOURCES) == ANSWERS
        merge(str(saved), saved := tmp_path / "merged", None, None, None)
    assert Library(saved).written(SOURCES) == ANSWERS


def test_a_run_with_an_adapter_keeps_characters_through_its_stages(cli, tmp_path):
    rows = made_up_reports()
    rows[0]["reference"], rows[-1]["source"] = "mild <6 .", "5 µg ."
    recipe = write_recipe(tmp_path, lossy_model(tmp_path / "model", "t5"), rows)
    keys = ["model.keep_characters=true", "model.lora.rank=2", "training.epochs=1", "candidates.count=2"]
    for ending in (["--dry-run"], ["--out", tmp_path / "run"]):
        outcome = cli("train", recipe, *keys, *ending)
        assert outcome.status == 0, outcome.err
        assert "from 1 source: 'µ' in 1." in " ".join(outcome.err.split())
    assert load_tiny(tmp_path / "run/model").lost_characters(["<6 µg"]) == [{"µ"}]


def test_unused_new_keys_leave_a_models_settings_as_the_first_release_stored_them():
    assert not {"keep_characters", "vision"} & ModelSettings(name="m").model_dump().keys()
    assert ModelSettings(name="m", keep_characters=True).model_dump()["keep_characters"]


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_token_past_the_embeddings_is_refused_only_where_it_is_needed(tiny_model, tmp_path, name):
    folder = shutil.copytree(tiny_model(name), tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["effusion"])
    tokenizer.save_pretrained(folder)
    model = load_tiny(folder)
    with pytest.raises(InputError, match="has 32 tokens, but the model has embeddings for 31"):
        model.encode_targets(["mild effusion"])
    with pytest.raises(InputError, match="has 32 tokens"):
        model.encode_sources(read_table(pd.DataFrame({"source": ["mild effusion"]})))


def release_with_tokens(base, folder, save_tables, **options):
    """An adapter as people train it: two tokens are added first."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["effusion", "nodule"])
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", **options))
    for weight in adapted.parameters():
        weight.data += 0.1 * weight.requires_grad * torch.randn_like(weight)
    adapted.save_pretrained(folder, save_embedding_layers=save_tables)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "save_tables", "options"),
    [
        ("llama", True, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("llama", False, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("gemma", True, {"trainable_token_indices": [31, 32]}),
        ("gemma", False, {"trainable_token_indices": [31, 32]}),
        ("llama", True, {"trainable_token_indices": [31, 32]}),
    ],
)
def test_an_adapter_with_added_tokens_agrees_with_peft(tiny_model, tmp_path, name, save_tables, options):
    released = release_with_tokens(tiny_model(name), tmp_path / "released", save_tables, **options)
    expected, model = Library(released).log_probs(), load_tiny(released, prompt=PROMPT)
    assert model.encode_targets(["nodule"])[0].tokens == (32, EOS)
    assert_agree(log_probs(model), expected)
    model.save(tmp_path / "again")
    merge(str(tmp_path / "again"), tmp_path / "merged", None, None, None)
    assert_agree(Library(tmp_path / "merged").log_probs(), expected)
    shapes = load_model(ModelSettings(name=str(released)), LoadOptions(device="meta"))
    assert shapes.encode_targets(["nodule"])[0].tokens == (32, EOS)


def test_added_tokens_that_the_head_has_no_weights_for_are_refused(tiny_model, tmp_path):
    release_with_tokens(tiny_model("llama"), tmp_path, False, trainable_token_indices=[31, 32])
    with pytest.raises(InputError, match="lacks some of their weights"):
        load_tiny(tmp_path)


def with_untrained_end(folder, **special):
    """Its chat template ends a turn with a token whose row of the head is that of two other unused ones."""
    torch.manual_seed(0)
    tokenizer = word_tokenizer("<s> $A")
    tokenizer.add_special_tokens({"extra_special_tokens": ["<a>", "<end>", "<b>"], **special})
    tokenizer.chat_template = "<s>{% for turn in messages %}{{ turn.content }}<end>{% endfor %}"
    file = save_network(folder, *TINY["llama"], tokenizer) / "model.safetensors"
    weights = load_file(file)
    weights["lm_head.weight"][-3:] = weights["lm_head.weight"][-1] + 1e-3 * torch.randn(3, 32)
    save_file(weights, file, {"format": "pt"})
    return folder


def test_an_adapter_ends_its_answers_with_a_token_that_its_frozen_head_knows(tmp_path):
    folder = with_untrained_end(tmp_path / "base")

    def end(**settings):
        model = load_tiny(folder, **settings)
        return model.tokenizer.decode(model.encode_targets(["mild"])[0].tokens[-1])

    assert (end(), end(lora={"targets": ["lm_head"]}), end(lora={})) == ("<end>", "<end>", "</s>")
    assert overfit(load_tiny(folder, lora={}), tmp_path) == REFERENCES


def test_with_no_trained_end_token_the_cause_comes_before_training(tmp_path, caplog):
    load_tiny(with_untrained_end(tmp_path, eos_token="<end>"), lora={})
    assert "never learnt its end token <end>, and an adapter leaves its head frozen" in caplog.text


@pytest.mark.parametrize(
    ("name", "key"), [("mBART", "decoder_start_token_id"), ("NLLB", "forced_bos_token_id")]
)
def test_targets_take_the_language_that_a_checkpoint_states(tmp_path, name, key):
    case = ARCHITECTURES[name]
    folder = save_network(tmp_path, case.model_type, case.sizes, tokenizer := case.tokenizer())
    french = tokenizer.convert_tokens_to_ids("fr_XX" if name == "mBART" else "fra_Latn")
    transformers.GenerationConfig.from_pretrained(folder, **{key: french}).save_pretrained(folder)
    model = load_tiny(folder)
    assert french in model.encode_targets(["mild"])[0].tokens
    assert getattr(model.network.generation_config, key) == french


def test_a_target_gets_an_end_token_where_the_tokenizer_adds_none(tmp_path):
    model = load_tiny(save_network(tmp_path, *TINY["t5"], word_tokenizer("$A")), max_target_tokens=4)
    assert [target.tokens[-1] for target in model.encode_targets(["mild", "the lungs are clear ."])] == [
        EOS
    ] * 2


@pytest.mark.parametrize(("count", "said"), [(0, []), (1, ["1 source"]), (1200, ["1,200 sources"])])
def test_cut_sources_are_counted_in_a_whole_sentence(count, said, caplog):
    with caplog.at_level("INFO", logger="genfair"):
        log_truncated(count, "sources", "9 tokens", has_images=False)
    assert caplog.messages == [f"The model sees {rows} cut to 9 tokens." for rows in said]
