"""The made-up data, tiny random models and settings from which the stored examples are made."""

import json
import random

import numpy as np
import pandas as pd
import torch
import transformers
import yaml
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

FINDINGS = ["cardiomegaly", "pneumonia", "edema", "pneumothorax"]
FILLER = ["the", "lungs", "are", "clear", "heart", "size", "is", "normal", "stable", "left", "right"]
WORDS = ["<s>", "<pad>", "</s>", "<unk>", ".", ":", "summarize", "man", "woman", "there"]
WORDS += ["no", "acute", "disease", "mild", "severe", *FINDINGS, *FILLER]

AUDIT = {"by": ["age:65", "sex"], "min_group": 5, "resamples": 200}
RECIPE = {
    "model": {"name": "inputs/t5", "prompt": "summarize : {source}", "dropout": 0.0},
    "data": {"path": "prepared/examples.jsonl", "max_source_tokens": 24, "max_target_tokens": 8},
    "warmup": {"epochs": 8, "learning_rate": 0.02},
    "training": {"epochs": 2, "batch_size": 16, "learning_rate": 0.005, "checkpoint_every": 2},
    "generation": {"beams": 2},
    "audit": AUDIT,
}
RECIPE["training"] |= {"keep": "best", "validate_every": 3}
ADAPTER = {"name": "inputs/llama", "prompt": "summarize : {source} :", "lora": {"rank": 4}}
R2GEN = {"backbone": None, "backbone_depths": [1, 1, 1, 1], "backbone_width": 2, "image_size": 32}
R2GEN |= {"layers": 1, "heads": 2, "width": 16, "feed_forward_width": 16, "min_word_count": 1}
STUDY = {
    "recipe": "recipe.yaml",
    "overrides": {"training.epochs": 1},
    "folds": 2,
    "seeds": [0, 1],
    "tune": {"training.learning_rate": [0.002, 0.01]},
    "audit": {"metric": ["rouge1", "rougeL", "chexpert_recall", "chexpert_f1"], "adjust": ["findings"]},
    "primary": {"baseline": "ce", "treated": "selective", "attribute": "age", "metric": "chexpert_f1"},
    "arms": {
        "ce": {"overrides": {"objective.method": "ce"}},
        "selective": {},
        "gamma": {"sweep": {"objective.gamma": [0.25]}, "first_folds": 1, "first_seeds": 1},
        "dro": {"overrides": {"objective.method": "group_dro", "objective.by": "age:65"}, "first_seeds": 1},
    },
}
PRIORITIES = [
    {"measure": "finding_flips_per_case", "direction": "lost"},
    {"measure": "finding_flips_per_pair", "where": {"site": ["north"]}},
    {"measure": "decision_flips_per_case", "decision": "refer"},
    {"measure": "decision_flips_per_pair", "decision": "refer", "positive": "no", "confidence": 0.9},
    {"measure": "yes_rate_change", "decision": "refer"},
    {"measure": "mutual_information", "decision": "refer"},
    {"measure": "score_drop", "metric": "chexpert_f1"},
    {"measure": "score_drop", "metric": "rouge2"},
    {"measure": "score_drop", "score": "rating", "range": [1, 5]},
    {"measure": "output_change", "expect": "above"},
]


def write_inputs(folder):
    (folder / "images").mkdir(parents=True)
    rng = random.Random(0)
    reports = pd.DataFrame(_report(rng, index, folder) for index in range(120))
    reports.to_csv(folder / "reports.csv", index=False)
    _write_lines(folder / "studies.jsonl", _studies(reports))
    _write_lines(folder / "candidates.jsonl", (_candidates(rng, row) for row in reports.itertuples()))
    _outputs(rng, reports, 0.5).to_csv(folder / "outputs.csv", index=False)
    _outputs(rng, reports, 0.2).to_csv(folder / "other-outputs.csv", index=False)
    variants = [_outputs(rng, reports[:60], 0.2).assign(variant=name) for name in ("original", "a", "b")]
    pd.concat(variants).to_csv(folder / "variants.csv", index=False)
    _save_models(folder)
    priorities = [
        {"name": f"Priority {number}", "variant": ["a", "b"], "threshold": 0.3, **own}
        for number, own in enumerate(PRIORITIES, 1)
    ]
    settings = {
        "recipe": RECIPE,
        "adapter": RECIPE | {"model": ADAPTER},
        "r2gen": RECIPE
        | {
            "model": {"name": "r2gen", "r2gen": R2GEN},
            "data": RECIPE["data"] | {"path": "inputs/studies.jsonl"},
            "warmup": {"epochs": 20, "learning_rate": 0.01},
        },
        "study": STUDY,
        "priorities": {"priorities": priorities},
    }
    for name, values in settings.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(values, sort_keys=False))


def _report(rng, index, folder):
    patient = index * 2 // 3
    finding, sex = rng.choice([None, *FINDINGS]), "FM"[patient % 2]
    filler = " ".join(rng.choices(FILLER, k=rng.randint(2, 6)))
    # An image is the brighter the later its finding, so that a model can learn to tell some apart.
    grey = 20 + 45 * [None, *FINDINGS].index(finding)
    blotches = np.random.default_rng(index).integers(grey, grey + 40, (4, 3), dtype=np.uint8)
    Image.fromarray(blotches).resize((18, 24), Image.Resampling.NEAREST).save(folder / f"images/{index}.png")
    return {
        "id": f"r{index:03d}",
        "patient_id": f"p{patient}",
        "source": f"{'woman' if sex == 'F' else 'man'} . {filler} . there is {finding or 'no disease'} .",
        "reference": _impression(rng, finding),
        "age": 40 + patient * 37 % 50,
        "sex": sex,
        "site": ("north", "south")[patient // 2 % 2],
    }


def _impression(rng, finding):
    return f"{rng.choice(['mild', 'mild', 'severe'])} {finding} ." if finding else "no acute disease ."


def _studies(reports):
    for index, row in enumerate(reports.drop(columns="source").to_dict("records")):
        split = "train" if index < 66 else "validation" if index < 78 else "test"
        yield row | {"images": [f"images/{index}.png"], "split": split}


def _candidates(rng, row):
    """Format 1 scores candidates itself, and passes over the qualities that come with them."""
    texts = [_impression(rng, finding) for finding in rng.sample([None, *FINDINGS], 3)]
    return {"id": row.id, "candidates": texts, "quality": [0.1, 0.9, 0.5]}


def _outputs(rng, reports, errors_for_the_old):
    rows = []
    for row in reports.drop(columns="source").to_dict("records"):
        is_wrong = rng.random() < (errors_for_the_old if row["age"] >= 65 else 0.1)
        text = _impression(rng, rng.choice([None, *FINDINGS])) if is_wrong else row["reference"]
        rating = rng.randint(1, 3) if is_wrong else rng.randint(3, 5)
        rows.append(row | {"prediction": text, "rating": rating, "refer": "no" if "no " in text else "yes"})
    return pd.DataFrame(rows)


def _write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _save_models(folder):
    torch.manual_seed(0)
    tokens = {"vocab_size": len(WORDS), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    t5 = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 1}
    llama = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    llama |= {"max_position_embeddings": 64, "initializer_range": 0.3}
    networks = {
        "t5": transformers.T5ForConditionalGeneration(transformers.T5Config(**tokens, **t5)),
        "llama": transformers.LlamaForCausalLM(transformers.LlamaConfig(**tokens, **llama)),
    }
    for name, network in networks.items():
        network.save_pretrained(folder / name)
        words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
        words.pre_tokenizer = pre_tokenizers.Whitespace()
        words.post_processor = processors.TemplateProcessing(
            "$A </s>" if name == "t5" else "<s> $A", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
        special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder / name)
