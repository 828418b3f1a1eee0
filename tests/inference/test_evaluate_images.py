"""`evaluate` on transformers' image-to-text models."""

import pytest
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

import genfair
from genfair import InputError
from genfair.files import read_json
from testbed.tiny import BOS, EOS, PAD, WORDS, made_up_image, made_up_reports, read_lines, write_lines
from testbed.tiny_runs import write_recipe

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"initializer_range": 0.5}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
TOKENS = {"bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": PAD}
CHAT = (
    "<s>{% for part in messages[0].content %}{{ '<boi>' if part.type == 'image' else part.text }}{% endfor %}"
    " impression :"
)


def save_captioner(folder, words):
    decoder = transformers.BertConfig(vocab_size=len(WORDS), **SIZES, **TOKENS)
    kind = transformers.VisionEncoderDecoderConfig
    config = kind.from_encoder_decoder_configs(transformers.ViTConfig(**VISION), decoder)
    network = transformers.VisionEncoderDecoderModel(config)
    network.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=BOS, max_length=7, **TOKENS
    )
    images = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    for part in (network, images, transformers.AutoTokenizer.from_pretrained(words)):
        part.save_pretrained(folder)


def save_gemma3(folder, words):
    """MedGemma's architecture."""
    marks = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<image>"}
    tokenizer = transformers.AutoTokenizer.from_pretrained(words, extra_special_tokens=marks)
    text = SIZES | TOKENS | {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 16}
    text |= {"num_hidden_layers": 3, "query_pre_attn_scalar": 1}
    ids = {f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=VISION, mm_tokens_per_image=4, tie_word_embeddings=False, **ids
    )
    network = transformers.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(network.model.multi_modal_projector.mm_input_projection_weight)
    network.generation_config = transformers.GenerationConfig(max_new_tokens=6, do_sample=True, **TOKENS)
    network.save_pretrained(folder)
    images = transformers.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    transformers.Gemma3Processor(images, tokenizer, CHAT, image_seq_length=4).save_pretrained(folder)


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("image-text")
    torch.manual_seed(0)
    save_captioner(folder / "captioner", tiny_model("llama"))
    save_gemma3(folder / "gemma3", tiny_model("llama"))
    return folder


@pytest.fixture
def rows():
    reports = made_up_reports(train=0, validation=0, test=7)
    return [
        row | {"images": [made_up_image(index + 10 * view) for view in range(1 + index % 2)]}
        for index, row in enumerate(reports)
    ]


def predicted(model, rows, folder, **options):
    genfair.evaluate(
        model, write_lines(folder / "examples.jsonl", rows), folder / "out", by="age:65", **options
    )
    return [line["prediction"] for line in read_lines(folder / "out" / "predictions.jsonl")]


def test_a_vision_encoder_decoder_writes_what_it_writes_in_plain_transformers(models, rows, tmp_path):
    folder = models / "captioner"
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    images, words = (
        AutoImageProcessor.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    inputs = (images(Image.open(row["images"][0]).convert("RGB"), return_tensors="pt") for row in rows)
    expected = [words.decode(network.generate(**one)[0], skip_special_tokens=True) for one in inputs]
    assert predicted(folder, rows, tmp_path, batch_size=4) == expected
    assert len(set(expected)) > 2
    assert read_json(tmp_path / "out" / "evaluation.json")["truncated"] == {"sources": 3}


def test_a_chat_model_sees_every_image_and_writes_in_a_batch_what_it_writes_alone(models, rows, tmp_path):
    folder, expected = models / "gemma3", []
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    for row in rows:
        text = f"{'<boi>' * len(row['images'])}summarize {row['source']} impression :"
        pictures = [Image.open(path).convert("RGB") for path in row["images"]]
        inputs = processor(images=[pictures], text=[text], return_tensors="pt")
        written = network.generate(**inputs, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        expected.append(processor.decode(written, skip_special_tokens=True))
    assert predicted(folder, rows, tmp_path, prompt="summarize {source}", batch_size=4) == expected
    assert len(set(expected)) > 2


def test_a_chat_model_has_a_default_question_and_without_images_reads_text(models, rows, tmp_path):
    assert len(predicted(models / "gemma3", rows, tmp_path, limit=3)) == 3
    assert read_json(tmp_path / "out" / "evaluation.json")["prompt"].startswith("Describe the findings")
    (tmp_path / "text").mkdir()
    texts = [{key: value for key, value in row.items() if key != "images"} for row in rows]
    assert len(set(predicted(models / "gemma3", texts, tmp_path / "text", chat=False))) > 2


def test_what_an_image_model_cannot_do_is_refused(models, rows, tmp_path):
    with pytest.raises(InputError, match="reads an image alone"):
        predicted(models / "captioner", rows, tmp_path, prompt="Describe it.")
    with pytest.raises(InputError, match=r"can only evaluate.*R2Gen"):
        genfair.train(write_recipe(tmp_path, models / "captioner"), tmp_path / "run")


def test_without_its_template_a_chat_model_needs_its_mark_and_a_named_source_means_text(
    models, rows, tmp_path
):
    with pytest.raises(InputError, match="needs a prompt with its image token"):
        predicted(models / "gemma3", rows, tmp_path, chat=False, prompt="impression :")
    for name, options in {
        "none": {},
        "mark": {"prompt": "<boi> impression :"},
        "text": {"source": "source"},
    }.items():
        (tmp_path / name).mkdir()
        assert len(set(predicted(models / "gemma3", rows, tmp_path / name, chat=False, **options))) > 2
    assert "{source}" in read_json(tmp_path / "text" / "out" / "evaluation.json")["prompt"]
