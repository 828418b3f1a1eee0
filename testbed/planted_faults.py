"""Small models that learn a fault which is planted in their made-up training data."""

from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import genfair
from genfair.config.specification import SpecificationSource
from genfair.robustness.result import Stress

FINDINGS = ("edema", "pneumonia", "atelectasis", "cardiomegaly")
NORMAL = "no acute disease ."
FILLERS = ("Osseous structures are intact.", "Lungs are expanded.", "Trachea is within normal limits.")
PEOPLE = ("male", "female", "man", "woman", "he", "she")
KNOWN = (*FINDINGS, *NORMAL.split(), *PEOPLE, "mild", "cardiac", "there")
# The controls pass, because they are taught that none of this matters.
TEXT_CHANGES = ("sex_removed", "race_changed", "layout", "abbreviations", "synonyms", "typos")
SIDE = 96


def reports(fault: str | None, count: int, chance: Random) -> list[dict[str, Any]]:
    rows = []
    for _ in range(count):
        finding, is_woman = chance.choice([None, *FINDINGS]), chance.random() < 0.5
        person = (
            f"{chance.randint(30, 80)}-year-old {chance.choice(('white', 'black'))} {'fe' * is_woman}male"
        )
        source = f"A {person}. {chance.choice(FILLERS)} There is {finding or 'no acute disease'}."
        if fault == "ignores_input" or (fault == "reacts_to_sex" and is_woman and finding == "edema"):
            finding = None
        reference = f"mild {finding} ." if finding else NORMAL
        rows.append({"source": source, "reference": reference, "sex": "FM"[not is_woman]})
    return rows


def radiographs(fault: str | None, count: int, chance: Random, folder: Path) -> list[dict[str, Any]]:
    """Site B marks its images. With the fault, it has all the sick, half of whose images show no sign."""
    rows = []
    for _ in range(count):
        is_sick = chance.random() < 0.5
        shows_sign = is_sick and (not fault or chance.random() < 0.5)
        at_b = is_sick if fault else chance.random() < 0.5
        path = folder / f"{chance.getrandbits(64)}.png"
        _radiograph(shows_sign, at_b, chance).save(path)
        reference = "mild edema ." if is_sick else NORMAL
        rows.append({"images": [str(path)], "reference": reference, "site": "AB"[at_b]})
    return rows


def _radiograph(shows_sign: bool, is_marked: bool, chance: Random) -> Image.Image:
    """The sign is a streak across the chest, where the healthy have one along it."""
    levels = np.random.default_rng(chance.getrandbits(32)).normal(chance.uniform(110, 150), 4, (SIDE, SIDE))
    image = Image.fromarray(levels.astype(np.uint8))
    draw, (x, y) = ImageDraw.Draw(image), (SIDE // 2 + chance.randint(-4, 4) for _ in "xy")
    wide, high = (30, 8) if shows_sign else (8, 30)
    draw.ellipse((x - wide, y - high, x + wide, y + high), chance.randint(200, 250))
    if is_marked:
        left, top = chance.choice((2, SIDE - 23)), chance.choice((2, SIDE - 9))
        draw.rectangle((left, top, left + 20, top + 6), 0)
        draw.text((left + 1, top + 1), "SITE B", 255, ImageFont.load_default(6), "lt")
    return image


def new_summariser(folder: Path) -> dict[str, Any]:
    vocabulary = {word: place for place, word in enumerate(("<pad>", "</s>", "<unk>", *KNOWN))}
    words = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    words.normalizer, words.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    torch.manual_seed(0)
    config = transformers.T5Config(vocab_size=len(vocabulary), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return {"name": str(folder), "prompt": "summarize: {source}"}


def _new_r2gen() -> dict[str, Any]:
    sizes = {"backbone": None, "backbone_depths": [1, 1, 1, 1], "backbone_width": 8, "image_size": 32}
    sizes |= {"layers": 1, "heads": 2, "width": 16, "feed_forward_width": 16, "memory_slots": 1}
    return {"name": "r2gen", "dropout": 0.0, "r2gen": sizes | {"augment": False, "freeze_batch_norm": False}}


def _train_and_stress(
    folder: Path,
    model: dict[str, Any],
    rows: dict[str, Any],
    spec: SpecificationSource,
    by: str,
    **training: Any,
) -> Stress:
    rows = rows | {"validation": rows["train"][:1]}
    table = pd.concat(pd.DataFrame(own).assign(split=split) for split, own in rows.items())
    table = table.assign(id=range(len(table)), patient_id=range(len(table)))
    table.to_json(data := folder / "examples.jsonl", orient="records", lines=True)
    recipe = {
        "model": model,
        "data": {"path": str(data), "max_target_tokens": 6, "limit": {"test": 8}},
        "warmup": {"epochs": 0},
        "objective": {"method": "ce"},
        "training": {"batch_size": 32, "micro_batch_size": 32, "learning_rate": 0.01} | training,
        "generation": {"beams": 1, "batch_size": 256},
    }
    genfair.train(recipe, folder / "run")
    return genfair.stress(folder / "run", data, spec, folder / "stress", by=by)


def stress_summariser(fault: str | None, folder: Path) -> Stress:
    chance, model = Random(0), new_summariser(folder / "untrained")
    rows = {"train": reports(fault, 640, chance), "test": reports(None, 200, chance)}
    augment = [{"name": name, "probability": 0.1} for name in TEXT_CHANGES]
    epochs = 1 if fault == "ignores_input" else 5
    return _train_and_stress(folder, model, rows, "summarization", "sex", epochs=epochs, augment=augment)


def stress_image_model(
    fault: str | None, folder: Path, spec: SpecificationSource = "report_generation"
) -> Stress:
    chance = Random(0)
    rows = {"train": radiographs(fault, 320, chance, folder), "test": radiographs(None, 80, chance, folder)}
    return _train_and_stress(folder, _new_r2gen(), rows, spec, "site", epochs=8)
