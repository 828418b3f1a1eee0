import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from eval.benchmarks.arithmetic import Call, useful_operations
from genfair.models.protocol import Encoded
from testbed.tiny import save_tiny_model

SOURCE, TARGET = Encoded((5, 6, 7, 8, 9, 10, 2)), Encoded((11, 12, 13, 2))


@pytest.mark.parametrize("name", ["t5", "bart", "llama"])
@pytest.mark.parametrize("learns", [False, True])
def test_one_unpadded_example_counts_what_torch_counts(tmp_path, name, learns):
    folder = save_tiny_model(tmp_path, name)
    if name == "llama":
        network = transformers.AutoModelForCausalLM.from_pretrained(folder)
        inputs = {"input_ids": torch.tensor([SOURCE.tokens + TARGET.tokens[:-1]]), "logits_to_keep": 4}
    else:
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        inputs = {"input_ids": torch.tensor([SOURCE.tokens]), "labels": torch.tensor([TARGET.tokens])}
    with FlopCounterMode(display=False) as counter:
        logits = network(**inputs).logits
        if learns:
            logits.sum().backward()
    counts = counter.get_flop_counts()["Global"]
    expected = sum(counts.get(product, 0) for product in (torch.ops.aten.mm, torch.ops.aten.addmm))
    call, ends_otherwise = Call(learns, [SOURCE], [[TARGET]]), Encoded((*TARGET.tokens[:-1], 3))
    assert useful_operations(network, [call]) == expected
    assert useful_operations(network, [call, Call(learns, [SOURCE], [[ends_otherwise]])]) == expected
