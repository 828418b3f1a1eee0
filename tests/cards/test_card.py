import json
import re
import shutil
from unittest.mock import patch

import pytest
import transformers
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import genfair
from genfair.cards.hyperparameters import public_settings
from genfair.config.loading import flatten, load_recipe
from genfair.finetuning.train import trained
from genfair.models import load_model
from testbed.conformance import ARCHITECTURES
from testbed.tiny import made_up_image, made_up_reports, read_lines, save_network
from testbed.tiny_image_text import image_text_model, write_image_text_recipe
from testbed.tiny_runs import snapshot, write_family_recipe, write_recipe
from testbed.trainers import CHAT

# Too little to make all outputs alike, which would hide a wrong prompt.
BRIEF = {"warmup.epochs": 0, "objective.method": "ce", "training.epochs": 1, "training.learning_rate": 0.002}
BRIEF |= {"audit.metric": "rouge1"}
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def card_of(run):
    return (run / "model/README.md").read_text()


def blocks(card):
    tokens = MARKDOWN.parse(ModelCard(card).text)
    return {token.info: token.content for token in tokens if token.type == "fence"}


def run_snippet(folder, monkeypatch):
    """The card's code as it stands, in the model's folder. Returns its `write`."""
    for index, name in enumerate(("frontal.png", "lateral.png")):
        shutil.move(made_up_image(index, folder), folder / name)
    monkeypatch.chdir(folder)
    exec(blocks((folder / "README.md").read_text())["python"], names := {})
    return names["write"]


def assert_writes_the_same(write, run, arguments=lambda row: [row["source"]]):
    examples = {row["id"]: row for row in read_lines(run.parent / "examples.jsonl")}
    predictions = {row["id"]: row["prediction"] for row in read_lines(run / "predictions.jsonl")}
    assert {id_: write(*arguments(examples[id_])) for id_ in predictions} == predictions
    assert len(set(predictions.values())) > 1


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("t5", {}),
        ("bart+lora", {}),
        ("llama", {"generation.beams": 1, "generation.repetition_penalty": 1.5}),
        ("llama", {"model.prompt": None, "generation.min_tokens": 4}),
        ("llama", {"model.prompt": "<s> {source} :"}),
        ("llama+lora", {"model.chat": True}),
        ("llama+lora", {"model.load_in_4bit": True}),
    ],
)
def test_the_snippet_writes_what_genfair_does(tiny_model, tmp_path, monkeypatch, family, changes):
    changes = BRIEF | changes | {"data.max_source_tokens": 18}
    if changes.get("model.load_in_4bit"):
        pytest.importorskip("bitsandbytes")
    if changes.get("model.chat"):
        changes["model.name"] = base = shutil.copytree(tiny_model("llama"), tmp_path / "chat")
        transformers.AutoTokenizer.from_pretrained(base, chat_template=CHAT).save_pretrained(base)
    genfair.train(
        write_family_recipe(tmp_path, tiny_model, family), run := tmp_path / "run", overrides=changes
    )
    assert 0 < json.loads((run / "run.json").read_text())["truncated"]["test"]["sources"] < 12
    assert "genfair" not in blocks(card_of(run))["python"]
    assert ModelCard(card_of(run)).data.library_name == ("peft" if "lora" in family else "transformers")
    assert_writes_the_same(run_snippet(run / "model", monkeypatch), run)


def test_the_snippet_of_an_adapter_with_added_tokens(tiny_model, tmp_path, monkeypatch):
    import peft

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("llama"))
    tokenizer.add_tokens(["nodule"])
    transformers.set_seed(0)
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model("llama"))
    network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=16, mean_resizing=False)
    adapter = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM"))
    adapter.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "adapter")
    genfair.train(write_recipe(tmp_path, tmp_path / "adapter"), run := tmp_path / "run", overrides=BRIEF)
    assert_writes_the_same(run_snippet(run / "model", monkeypatch), run)


@pytest.mark.parametrize(("name", "lora"), [("Flan-T5", None), ("T5", {"rank": 4}), ("Flan-T5", {"rank": 4})])
def test_the_snippet_of_a_model_that_was_given_new_characters(tmp_path, monkeypatch, name, lora):
    rows = [row | {key: f"< {row[key]} ~" for key in ("source", "reference")} for row in made_up_reports()]
    case, tokenizer = ARCHITECTURES[name], ARCHITECTURES["mBART-50"].tokenizer()
    transformers.set_seed(0)
    base = save_network(tmp_path / "base", case.model_type, case.sizes, tokenizer)
    changes = BRIEF | {"model.keep_characters": True, "model.lora": lora, "training.learning_rate": 1e-4}
    genfair.train(write_recipe(tmp_path, base, rows), run := tmp_path / "run", overrides=changes)
    lost = re.search("nor write them: (.*)", card_of(run))[1].replace("\\", "").split()
    assert (">" in lost, "<" in lost, "~" in lost) == (True, False, False)
    assert ("resize_token_embeddings" in card_of(run)) == bool(lora)
    assert_writes_the_same(run_snippet(run / "model", monkeypatch), run)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("idefics3", {"lora": {"rank": 4}, "vision": {"views": 1}}),
        ("idefics3", {"prompt": "summarize"}),
        ("llava", {"lora": {"rank": 4}, "chat": False, "prompt": "<image> {source} impression :"}),
    ],
)
def test_the_snippet_of_an_image_text_model(tmp_path, monkeypatch, architecture, settings):
    recipe = write_image_text_recipe(tmp_path, image_text_model(architecture), **settings)
    genfair.train(recipe, run := tmp_path / "run", overrides=BRIEF | {"data.max_source_tokens": 4})
    assert ModelCard(card_of(run)).data.pipeline_tag == "image-text-to-text"
    keys = ["images"] if settings.get("prompt") == "summarize" else ["images", "source"]
    assert_writes_the_same(
        run_snippet(run / "model", monkeypatch), run, lambda row: [row[key] for key in keys]
    )


def test_the_snippet_of_an_r2gen(tiny_model, tmp_path, monkeypatch):
    recipe = write_family_recipe(tmp_path, tiny_model, "r2gen")
    changes = BRIEF | {"data.limit.test": 4, "training.learning_rate": 1e-5}
    genfair.train(recipe, run := tmp_path / "run", overrides=changes)
    write = run_snippet(run / "model", monkeypatch)
    assert_writes_the_same(write, run, lambda row: [[str(tmp_path / name) for name in row["images"]]])


NAME = "`x` <b>*y*</b> [z](http://localhost) ## &amp; $a$"
PROMPT = 'say "it" \'{source}\' \\n\n```\n---\n## Audit\n\n## Limits\n<script>{{ 1 }} """ :'


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_model):
    """An adapter, with a group too small to be shown, paths in many keys, and markup in the user's texts."""
    folder = tmp_path_factory.mktemp("secret-folder")
    rows = made_up_reports(test=36)
    for index, row in enumerate(rows):
        row |= {
            "id": f"secret-id-{index}",
            "site": "secret-site" if index > 59 else (NAME, "plain")[index % 2],
        }
    (folder / "secret.py").write_text("def size(predictions, references):\n    return map(len, predictions)")
    metric = f"{folder / 'secret.py'}:size"
    changes = BRIEF | {"model.lora": {"rank": 4}, "model.prompt": PROMPT, "data.max_source_tokens": 40}
    changes |= {"audit.by": "site", "audit.metric": ["rougeL", metric], "candidates.quality": {metric: 1}}
    recipe = load_recipe(write_recipe(folder, tiny_model("llama"), rows), changes).model_dump()
    genfair.train(recipe, folder / "run", cache=folder / "cache")
    return folder / "run"


@pytest.fixture
def run(finished, tmp_path):
    shutil.copy(finished.parent / "examples.jsonl", tmp_path)
    return shutil.copytree(finished, tmp_path / "run")


def test_the_card_has_the_shareable_audit_and_nothing_private(finished, tiny_model):
    card, settings = card_of(finished), load_recipe(finished / "recipe.yaml").audit
    assert "secret-site" in (finished / "audit.json").read_text()
    assert not re.search(
        f"secret|{re.escape(str(tiny_model('llama').parent))}|{tiny_model('llama').name}", card
    )
    rows = read_lines(finished.parent / "examples.jsonl")
    assert not [text for row in rows for text in (row["source"], row["reference"]) if text in card]
    # Subtraction would give back the small site, so its three patients are in no figure.
    shared = genfair.audit(finished, metric=settings.metric, min_group=5, resamples=200, shareable=True)
    assert "33 examples from 33 patients" in card
    assert not re.search(r"\b36\b", card)
    for score in shared.by_group.to_numpy().flat:
        assert f"| {score:.3f} (" in card


def test_every_hyperparameter_is_there(finished):
    shown = flatten(yaml.safe_load(blocks(card_of(finished))["yaml"]))
    stored = flatten(yaml.safe_load((finished / "recipe.yaml").read_text()))
    hidden = {"model.name": "(left out)", "data.path": "(left out)", "audit.metric": ["rougeL", "size"]}
    stored = {re.sub(r"(?<=quality\.).*:", "", key): value for key, value in stored.items()}
    assert shown == stored | hidden


def test_no_key_that_takes_a_path_shows_it():
    keys = ["model.name", "model.base", "model.r2gen.backbone", "model.r2gen.annotation", "data.path"]
    keys += ["data.image_root", "candidates.path", "candidates.labeler_weights", "audit.examples"]
    keys += ["audit.bertscore_model", "audit.labeler_weights"]
    changes = dict.fromkeys(keys, "secret") | {"audit.labeler": "chexbert", "model.base": "org/public"}
    changes |= {"candidates.labeler": "secret.py:read", "data.limit.test": 987}
    shown = json.dumps(public_settings(load_recipe({}, changes), ["org/public"]))
    assert [word for word in ("secret", "987", "org/public", '"read"') if word in shown] == [
        "org/public",
        '"read"',
    ]


def test_a_users_text_stays_text(run, monkeypatch):
    card = ModelCard(card_of(run))
    tokens = MARKDOWN.parse(card.text)
    headings = [
        tokens[at + 1].content
        for at, token in enumerate(tokens)
        if token.markup == "##" and token.nesting == 1
    ]
    assert headings == ["Task", "Use", "Audit", "Limits", "Hyperparameters"]
    assert blocks(card.content)["text"] == PROMPT + "\n"
    inline = [token.children for token in tokens if token.type == "inline"]
    assert not {child.type for children in inline for child in children} & {
        "html_inline",
        "link_open",
        "em_open",
    }
    assert NAME in ["".join(child.content for child in children) for children in inline]
    assert_writes_the_same(run_snippet(run / "model", monkeypatch), run)


def test_a_rerun_keeps_the_card_and_the_cache_never_holds_one(finished, run):
    before = snapshot(run / "model") | snapshot(run / "stages")
    genfair.train(run / "recipe.yaml", run, cache=finished.parent / "cache")
    assert snapshot(run / "model") | snapshot(run / "stages") == before
    assert not list((finished.parent / "cache").rglob("README.md"))


def test_a_card_follows_the_model_until_it_is_edited(finished, run, monkeypatch):
    (run / "stages/train.json").unlink()
    with monkeypatch.context() as stopped, pytest.raises(ZeroDivisionError):  # noqa: PT012
        stopped.setattr("genfair.finetuning.stages.Stages.predict", lambda *_: 1 / 0)
        genfair.train(run / "recipe.yaml", run)
    assert "This card has no audit" in card_of(run)
    genfair.train(run / "recipe.yaml", run)
    assert card_of(run) == card_of(finished)
    for edited in (card_of(run).replace("Limits", "Limitations"), card_of(run) + "Mine.\n", ""):
        (run / "model/README.md").write_text(edited)
        genfair.train(run / "recipe.yaml", run)
        assert card_of(run) == edited


def test_a_run_whose_audit_fails_leaves_a_card_and_one_that_ends_describes_its_model_once(finished, tmp_path):
    recipe, cache = finished / "recipe.yaml", finished.parent / "cache"
    with patch("genfair.inference.stage.run_audit", side_effect=MemoryError), pytest.raises(MemoryError):
        genfair.train(recipe, tmp_path / "failed", cache=cache)
    assert "This card has no audit" in card_of(tmp_path / "failed")
    with patch("genfair.cards.card.load_model", wraps=load_model) as load:
        genfair.train(recipe, tmp_path / "whole", cache=cache)
    assert (load.call_count, card_of(tmp_path / "whole")) == (1, card_of(finished))


def test_a_merged_model_has_its_own_snippet_and_the_adapters_audit(cli, run, monkeypatch):
    merged = run.parent / "merged"
    assert cli("merge", run, "--out", merged).status == 0
    card = (merged / "README.md").read_text()
    assert (ModelCard(card).data.library_name, "peft" in blocks(card)["python"]) == ("transformers", False)
    figures = re.search("The test split, under.*### Warnings", card_of(run), re.DOTALL)[0]
    assert f"before it was merged.** Merging can change outputs by rounding.\n\n{figures}" in card
    assert str(run.parents[1]) not in card
    assert_writes_the_same(run_snippet(merged, monkeypatch), run)
    # An edited card could say anything.
    (run / "model/README.md").write_text(card_of(run).replace("0.0", "0.9"))
    cli("merge", run, "--out", run.parent / "again")
    assert "This card has no audit" in (run.parent / "again/README.md").read_text()


def test_a_new_models_card_names_it_and_warns_of_its_vocabulary(tmp_path):
    new = {"model.name": "bart", "model.prompt": None, "model.scratch": {"width": 8}}
    genfair.train(write_recipe(tmp_path, ""), run := tmp_path / "run", overrides=BRIEF | new)
    assert yaml.safe_load(blocks(card := card_of(run))["yaml"])["model"]["name"] == "bart"
    assert ("started from random weights." in card, "Its prompt" in card) == (True, False)
    assert "vocabulary is made from the training texts" in card


def test_too_few_patients_leave_the_card_without_an_audit(run):
    genfair.train(run / "recipe.yaml", other := run.parent / "other", overrides={"data.limit.test": 10})
    assert "cannot be audited" in card_of(other)
    assert "ROUGE" not in card_of(other)


def test_a_studys_run_has_a_card_without_an_audit_and_shares_only_its_weights(finished, tmp_path):
    with trained(load_recipe(finished / "recipe.yaml"), tmp_path, finished.parent / "cache", in_study=True):
        pass
    assert "one run of a study" in card_of(tmp_path)
    assert [path.name for path in tmp_path.glob("model/*") if path.stat().st_nlink > 1] == [
        "adapter_model.safetensors"
    ]


def test_a_model_from_the_hub_is_named_in_the_metadata(tiny_model, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--someone--tiny_bart"
    shutil.copytree(tiny_model("bart"), repository / "snapshots" / (commit := "a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    genfair.train(write_recipe(tmp_path, "someone/tiny_bart"), tmp_path / "run", overrides=BRIEF)
    assert ModelCard.load(tmp_path / "run/model/README.md").data.to_dict() == {
        "base_model": "someone/tiny_bart",
        "base_model_relation": "finetune",
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "tags": ["genfair", "medical"],
    }
