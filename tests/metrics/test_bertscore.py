import shutil

import bert_score
import pytest
from safetensors.torch import load_file, save_file

from genfair.errors import InputError
from genfair.metrics import bertscore
from genfair.metrics.bertscore import DEFAULT_MODEL, LAYERS, bert_scores, model_and_layer


@pytest.mark.parametrize("layer", [1, 3])
def test_equals_the_package(tiny_bert, reports, layer, monkeypatch):
    monkeypatch.setattr(bertscore, "CHUNK_PAIRS", 7)
    monkeypatch.chdir(tiny_bert)  # The package takes any path with "t5" in it for a T5 model.
    predictions, references = (
        [*reports, reports[0], "no [SEP] edema"],
        [*reports[::-1], reports[-1], " edema "],
    )
    *_, expected = bert_score.score(predictions, references, model_type=".", num_layers=layer, batch_size=1)
    assert bert_scores(predictions, references, f".:{layer}") == pytest.approx(expected.tolist(), abs=1e-5)


def test_equal_texts_score_one_and_blank_texts_zero(tiny_bert):
    scores = bert_scores(
        ["no edema", " ", "no edema", ""], ["no edema", "no edema", "", ""], f"{tiny_bert}:2"
    )
    assert scores == pytest.approx([1, 0, 0, 0], abs=1e-5)


def test_default_and_layers_are_the_packages():
    assert bert_score.utils.lang2model["en"] == DEFAULT_MODEL
    for name in LAYERS:
        theirs = name if name in bert_score.utils.model2layers else name.partition("/")[2]
        assert (
            model_and_layer(name) == model_and_layer(theirs) == (name, bert_score.utils.model2layers[theirs])
        )


@pytest.mark.parametrize(
    ("model", "message"),
    [("{}", "no standard layer"), ("{}:4", "has 1 to 3"), ("{}/absent:2", "could not be had")],
)
def test_a_model_that_cannot_be_used_names_the_flag(tiny_bert, model, message):
    with pytest.raises(InputError, match=message) as error:
        bert_scores(["a"], ["a"], model.format(tiny_bert))
    assert "--bertscore-model" in str(error.value)


def test_missing_weights_are_not_made_up(tiny_bert, tmp_path):
    file = shutil.copytree(tiny_bert, tmp_path / "copy") / "model.safetensors"
    save_file({name: tensor for name, tensor in load_file(file).items() if ".layer.1." not in name}, file)
    with pytest.raises(InputError, match=r"no weights for encoder\.layer\.1"):
        bert_scores(["a"], ["a"], f"{file.parent}:2")
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(InputError, match="--bertscore-model"):
        bert_scores(["a"], ["a"], f"{file.parent}:2")
