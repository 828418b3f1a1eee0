import string

import pytest

WORDS = [
    "no", "the", "is", "small", "left", "right", "effusion", "heart",
    "normal", "enlarged", "lungs", "are", "clear", "pneumothorax", "edema",
]  # fmt: skip


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A folder with a made-up BERT of three layers, and its tokenizer."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *".,"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *pieces]
    folder = tmp_path_factory.mktemp("encoder")
    BertTokenizer({token: n for n, token in enumerate(tokens)}, model_max_length=512).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.3,  # Large, so that the output depends on the text.
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def reports():
    """Made-up texts of many lengths, one of them past BERT's 512 tokens."""
    import random

    draw = random.Random(0)
    lengths = [*range(1, 30), 600]
    return [" ".join(draw.choices([*WORDS, "Xyz.", "\n"], k=length)) + " edema" for length in lengths]
