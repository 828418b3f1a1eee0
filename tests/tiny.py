"""Made-up reports, and models small enough to train in a second."""

import json
import random

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from genfair.config.recipe import ModelSettings
from genfair.models import load_model
from genfair.models.protocol import Encoded
from genfair.training.step import Example

FINDINGS = ["cardiomegaly", "pneumonia", "atelectasis", "edema", "pneumothorax", "consolidation"]
FILLER = "the lungs are clear heart size is normal there mild stable left right no acute disease and".split()  # noqa: SIM905
WORDS = ["<s>", "<pad>", "</s>", "<unk>", ".", ":", "summarize", "impression", *FINDINGS, *FILLER]
BOS, PAD, EOS = 0, 1, 2

_T5 = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": PAD}
# Few buckets, so that short targets reach the logarithmic ones too.
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
_BART = {"d_model": 32, "max_position_embeddings": 64, "init_std": 0.2, "decoder_start_token_id": EOS}
for _side in ("encoder", "decoder"):
    _BART |= {f"{_side}_layers": 2, f"{_side}_attention_heads": 4, f"{_side}_ffn_dim": 48}

ARCHITECTURES = {
    "t5": ("t5", _T5),
    "flan-t5": ("t5", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "mt5": ("mt5", _T5),
    "bart": ("bart", _BART | {"scale_embedding": True}),
    "pegasus": ("pegasus", _BART | {"decoder_start_token_id": PAD, "scale_embedding": True}),
}


def save_tiny_model(folder, architecture):
    model_type, sizes = ARCHITECTURES[architecture]
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "<s> $A </s>" if model_type == "bart" else "$A </s>"
    words.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("<s>", BOS), ("</s>", EOS)]
    )
    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(WORDS), pad_token_id=PAD, eos_token_id=EOS, **sizes
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():
        # Biases start at zero and gains at one, which would hide a wiring that forgot or swapped them.
        for tensor in [*network.parameters(), *network.buffers()]:
            if tensor.squeeze().ndim == 1:
                tensor.add_(0.1 * torch.randn_like(tensor))
        # T5's large tied embeddings would have it repeat its start token for ever.
        network.get_input_embeddings().weight.mul_(0.3)
    if model_type == "bart":
        network.generation_config.forced_bos_token_id = BOS
    network.save_pretrained(folder)
    return folder


def load_tiny(folder, dropout=0.0, prompt="{source}", max_source_tokens=40, max_target_tokens=16):
    settings = ModelSettings(name=str(folder), dropout=dropout, prompt=prompt)
    return load_model(settings, max_source_tokens, max_target_tokens)


def random_examples(seed, count):
    """Sources of unlike lengths, with 0 to 5 candidates that share prefixes and tie in quality."""
    rng = random.Random(seed)

    def words(length):
        return [rng.randrange(4, len(WORDS)) for _ in range(length)]

    examples = []
    for index in range(count):
        reference = words(rng.randint(1, 10))
        texts = {
            (*reference[: rng.randint(0, 6)], *words(rng.randint(0, 5)), EOS) for _ in range((index + 3) % 6)
        }
        candidates = tuple(Encoded(text) for text in sorted(texts))
        quality = tuple(rng.choice([0.2, 0.5, 0.7, 0.9]) for _ in candidates)
        source = Encoded((*words(rng.randint(1, 20)), EOS))
        examples.append(Example(str(index), source, Encoded((*reference, EOS)), candidates, quality))
    return examples


def made_up_reports(train=21, validation=6, test=12):
    rng = random.Random(0)
    rows = []
    for index, split in enumerate(["train"] * train + ["validation"] * validation + ["test"] * test):
        finding = rng.choice([None, *FINDINGS])
        filler = " ".join(rng.choices(FILLER, k=rng.randint(5, 12)))
        rows.append(
            {
                "id": f"{index:03d}",
                "patient_id": f"p{index}",
                "source": f"{filler} . there is {finding or 'no disease'} .",
                "reference": f"mild {finding} ." if finding else "no acute disease .",
                "age": (40, 70)[index % 2],
                "split": split,
            }
        )
    return rows


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
