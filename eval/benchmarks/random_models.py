"""The paper's three models with random weights, and made-up examples of MIMIC-CXR's order of length."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from genfair.config.loading import load_recipe
from genfair.config.recipe import Recipe
from genfair.data.tables import read_table
from genfair.models import FAMILIES, load_model
from genfair.models.hub import Checkpoint, Repository
from genfair.models.protocol import Encoded, LoadOptions
from genfair.training.step import Example

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


@dataclass(frozen=True)
class Shape:
    recipe: str
    vocabulary: int
    config: dict[str, Any]
    """Fields of transformers' configuration, or the keys of `model.r2gen`."""
    source_tokens: int
    target_tokens: int
    """Both are medians. Lengths are log-normal about them."""


def _bart(width: int, layers: int) -> dict[str, Any]:
    side = {"layers": layers, "attention_heads": 16, "ffn_dim": 4 * width}
    both = {f"{name}_{key}": value for name in ("encoder", "decoder") for key, value in side.items()}
    return {"model_type": "bart", "d_model": width, "attention_dropout": 0.1, **both}


def _llama(width: int, inner: int, layers: int, heads: int) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    return {"model_type": "llama", "num_attention_heads": heads, "max_position_embeddings": 4096, **sizes}


SHAPES = {
    "bart-large": Shape("mimic_summarization/bart-large", 50265, _bart(1024, 12), 80, 24),
    "r2gen": Shape("mimic_generation/r2gen", 4000, {}, 0, 50),
    "llama2-13b-lora": Shape(
        "mimic_summarization/llama2-13b-lora", 32000, _llama(5120, 13824, 40, 40), 120, 30
    ),
}
_SMALL_R2GEN = {"backbone_depths": [1, 1, 1, 1], "backbone_width": 4, "image_size": 32, "layers": 1}
_SMALL = [_bart(32, 1), _SMALL_R2GEN | {"width": 32, "feed_forward_width": 32}, _llama(32, 48, 1, 2)]
TINY = {
    name: Shape(shape.recipe, 60, config, 8, 5)
    for (name, shape), config in zip(SHAPES.items(), _SMALL, strict=True)
}


def recipe_for(shape: Shape, folder: Path, overrides: dict[str, Any]) -> Recipe:
    """The shipped recipe, on a model whose description is saved in `folder`."""
    own: dict[str, Any] = {"warmup.epochs": 0}
    if "model_type" not in shape.config:
        keys = shape.config | {"backbone": None, "min_word_count": 1}
        own |= {f"model.r2gen.{key}": value for key, value in keys.items()}
    else:
        own["model.name"] = str(folder)
        config = transformers.AutoConfig.for_model(**shape.config, vocab_size=shape.vocabulary)
        config.save_pretrained(folder)
        words = [*SPECIAL.values(), *_words(shape.vocabulary - len(SPECIAL))]
        tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        if config.is_encoder_decoder:
            tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL).save_pretrained(folder)
    return load_recipe(shape.recipe, own | overrides)


def _words(count: int) -> list[str]:
    return [f"w{index}" for index in range(count)]


class _RandomWeights(Repository):
    """A folder without weights. They are drawn on the device, in the type that GenFair asks for."""

    def load_weights(self, model_class: Any, **options: Any) -> Any:
        with torch.device(options["device_map"][""]):
            return model_class.from_config(options["config"], dtype=options["dtype"]), {"missing_keys": []}


def random_model(shape: Shape, recipe: Recipe, device: str) -> Any:
    rows = read_table(pd.DataFrame({"reference": [" ".join(_words(shape.vocabulary - 3))]}))
    limits = recipe.data.max_source_tokens, recipe.data.max_target_tokens
    load_options = LoadOptions(*limits, recipe.training.precision, device, rows)
    torch.manual_seed(0)
    if recipe.model.r2gen:
        model = load_model(recipe.model, load_options)
    else:
        checkpoint = replace(Checkpoint.find(recipe.model), base=_RandomWeights(recipe.model.name))
        family = next(family for family in FAMILIES if family.fits(checkpoint.config))
        model = family(checkpoint, load_options).eval()
    for name, parameter in model.named_parameters():
        # These start at zero, which would leave the layers before them with no gradient to compare.
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.002)
        elif ".memory." in name:
            # As it starts, R2Gen's memory is chaotic: in bfloat16 its gradient is noise, in either form.
            parameter.data.mul_(0.5)
        elif name.endswith("layer.2.normalization.weight"):
            torch.nn.init.constant_(parameter, 0.2)
    return model


def made_up_examples(model: Any, shape: Shape, recipe: Recipe, count: int, folder: Path) -> list[Example]:
    """Each candidate follows the reference or an earlier candidate for a while, and then goes its own way."""
    chance, end = random.Random(0), model.encode_targets([""])[0].tokens[-1:]

    def text(median: int, limit: int, like: tuple[int, ...] = ()) -> Encoded:
        length = min(limit - 1, max(2, round(median * chance.lognormvariate(0, 0.4))))
        start = like[: chance.randint(0, min(len(like) - 1, length - 1))] if like else ()
        own = chance.choices(range(len(SPECIAL), shape.vocabulary), k=length - len(start))
        return Encoded((*start, *own, *end))

    if model.reads_images:
        pictures = [_picture(folder / f"{index}.png", index) for index in range(min(count, 64))]
        paths = [[pictures[index % len(pictures)]] for index in range(count)]
        sources = model.encode_sources(read_table(pd.DataFrame({"images": paths})))
    else:
        sources = [text(shape.source_tokens, model.max_source_tokens) for _ in range(count)]
    examples = []
    for index, source in enumerate(sources):
        targets = [text(shape.target_tokens, model.max_target_tokens)]
        for _ in range(recipe.candidates.count):
            targets.append(text(shape.target_tokens, model.max_target_tokens, chance.choice(targets).tokens))
        quality = sorted((chance.random() for _ in targets[1:]), reverse=True)
        examples.append(Example(str(index), source.fetch(), targets[0], tuple(targets[1:]), tuple(quality)))
    return examples


def _picture(path: Path, seed: int) -> str:
    blotches = np.random.default_rng(seed).integers(0, 256, (8, 8), dtype=np.uint8)
    Image.fromarray(blotches).resize((256, 256), Image.Resampling.BICUBIC).save(path, compress_level=1)
    return str(path)
