import os

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from genfair import InputError
from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings
from genfair.data.tables import read_table
from genfair.files import read_json, write_json
from genfair.models import load_model
from genfair.models.protocol import LoadOptions
from genfair.models.r2gen.pixels import pixels
from genfair.models.r2gen.vocabulary import Vocabulary, clean
from testbed.plain_r2gen import PlainR2Gen, original_checkpoint, torchvision_names
from testbed.tiny import EVERY_WORD, R2GEN, examples_for, load_tiny, made_up_image

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(tiny_model):
    """Half trained, so that its beams end at different steps."""
    model = load_tiny(tiny_model("r2gen"))
    examples, optimizer = examples_for(model, seed=0, count=4), torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(25):
        model(
            [one.source for one in examples], [[one.reference] for one in examples]
        ).cross_entropy.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


@pytest.fixture
def original(model, tmp_path):
    rows = [
        {"report": report, "image_path": ["0.png", "1.png"]} for report in EVERY_WORD.text("reference") * 3
    ]
    write_json(tmp_path / "annotation.json", {"train": rows, "val": [], "test": []})
    torch.save(original_checkpoint(model.network), tmp_path / "model_best.pth")
    return tmp_path / "model_best.pth"


def load_original(path, **settings):
    return load_model(
        ModelSettings(name=str(path), r2gen={"heads": 4, "image_size": 64} | settings), LoadOptions()
    )


def new(rows=EVERY_WORD, seed=0, device="cpu", **settings):
    settings = ModelSettings(name="r2gen", r2gen=R2GEN | {"views": 1} | settings)
    return load_model(settings, LoadOptions(training_rows=rows, seed=seed, device=device))


@pytest.mark.parametrize(
    ("report", "iu_xray", "mimic_cxr"),
    [
        ("1. No edema. 2. Right-sided PICC (tip: SVC).", "no edema . right-sided picc tip svc .", None),
        ("A 1.5 cm nodule... Stable/unchanged", "a 15 cm nodule . stableunchanged .", None),
        ("Since ___ clear.\nNo effusion.", "since clear no effusion .", "since clear . no effusion ."),
        ("T11. Fracture", "t1fracture .", None),
        ("", ".", None),
    ],
)
def test_cleaning_keeps_the_quirks_of_the_original(report, iu_xray, mimic_cxr):
    assert " ".join(clean(report, "iu_xray")) == iu_xray
    assert " ".join(clean(report, "mimic_cxr")) == (mimic_cxr or iu_xray)


def test_words_are_counted_sorted_and_numbered_from_one():
    vocabulary = Vocabulary.of(["No edema.", "No effusion. Edema"], "iu_xray", min_count=2)
    assert vocabulary.words == [".", "<unk>", "edema", "no"]
    assert vocabulary.encode("No effusion.") == [4, 2, 1, 0]
    assert vocabulary.decode([4, 2, 1, 0, 3]) == "no <unk> ."
    assert vocabulary.encode("no <unk> .") == [4, 2, 1, 0]


def test_the_released_annotation_gives_the_released_checkpoints_761_rows(shared_data):
    rows = read_json(shared_data / "openi" / "r2gen_annotation.json")["train"]
    assert len(Vocabulary.of((row["report"] for row in rows), "iu_xray", 3)) == 761


@torch.no_grad()
@given(beams=st.integers(1, 4), steps=st.sampled_from([3, 7, 12]))
def test_the_search_equals_a_plain_one_with_no_cache(model, beams, steps):
    studies = [example.source for example in examples_for(model, seed=0, count=3)]
    found = model.generate(studies, GenerationSettings(beams=beams, max_tokens=steps, length_penalty=0))
    plain, words = PlainR2Gen(model.network), model._checkpoint.vocabulary
    assert found == [words.decode(plain.search(study, beams, steps)) for study in studies]


def test_each_view_is_encoded_once_for_all_targets(model):
    seen, examples = [], examples_for(model, seed=0, count=3)
    with model.network.backbone.embedder.register_forward_hook(
        lambda _, inputs, output: seen.append(len(output))
    ):
        model([one.source for one in examples], [[one.reference, *one.candidates] for one in examples])
    assert seen == [3 * 2]


@torch.no_grad()
@pytest.mark.parametrize("prefix", ["", "module."])
def test_a_checkpoint_of_the_original_loads_with_its_words_and_its_settings(model, original, prefix):
    saved = torch.load(original, weights_only=False)
    torch.save(
        saved | {"state_dict": {prefix + name: one for name, one in saved["state_dict"].items()}}, original
    )
    loaded = load_original(original)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded.own_generation() == GenerationSettings(beams=3, max_tokens=60, length_penalty=0)
    assert (loaded._checkpoint.views, loaded._checkpoint.vocabulary.words) == (
        2,
        model._checkpoint.vocabulary.words,
    )


def test_a_vocabulary_of_the_wrong_size_is_named_with_both_sizes(model, original):
    with pytest.raises(
        InputError, match=f"vocabulary of {len(model._checkpoint.vocabulary)}, but .* gives one of 2,"
    ):
        load_original(original, min_word_count=4)
    original.with_name("annotation.json").unlink()
    with pytest.raises(InputError, match=r"annotation.json cannot be read.*--annotation"):
        load_original(original)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_loads_strictly_and_runs_no_code(original, tmp_path):
    weights = torch.load(original, weights_only=False)["state_dict"]
    for changed, message in [
        (weights | {"encoder_decoder.model.cmn.weight": torch.zeros(1)}, "cmn.weight has no place"),
        ({name: one for name, one in weights.items() if ".rm.U." not in name}, "in 2 of its weights"),
        ({"weight": torch.zeros(1)}, "is not a checkpoint of the original"),
        (weights | {"hook": MakesAFolder(tmp_path / "made")}, "could run code"),
    ]:
        torch.save({"state_dict": changed}, original)
        with pytest.raises(InputError, match=message):
            load_original(original)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("form", ["torchvision", "transformers"])
def test_a_backbone_comes_with_its_weights_and_sizes(model, tmp_path, form):
    resnet, path = model.network.backbone, tmp_path / ("resnet.pth" if form == "torchvision" else "resnet")
    if form == "torchvision":
        weights = {name: one for name, one in torchvision_names(resnet).items() if "num_batches" not in name}
        torch.save(weights | {"fc.weight": torch.zeros(1)}, path)
    else:
        resnet.save_pretrained(path)
    loaded = new(backbone=str(path), backbone_depths=[3, 4, 23, 3], backbone_width=64).network.backbone
    torch.testing.assert_close(dict(loaded.named_parameters()), dict(resnet.named_parameters()))


def test_a_backbone_that_cannot_be_had_names_the_alternatives(tmp_path):
    with pytest.raises(InputError, match=r"R2Gen's backbone.*resnet-50.*null"):
        new(backbone=str(tmp_path / "gone.pth"), backbone_depths=[3, 4, 23, 3], backbone_width=64)


def test_the_default_has_the_size_of_the_original():
    rows = read_table(pd.DataFrame({"reference": [" ".join(f"w{index}" for index in range(758))] * 3}))
    settings = ModelSettings(name="r2gen", r2gen={"backbone": None, "views": 2})
    # What the original prints for IU X-ray's 761 rows.
    assert (
        load_model(settings, LoadOptions(training_rows=rows, device="meta")).count_parameters()["total"]
        == 78_473_529
    )


def test_new_weights_follow_the_seed():
    first = new(seed=0).state_dict()
    torch.testing.assert_close(first, new(seed=0).state_dict())
    assert not torch.equal(first["network.head.weight"], new(seed=1).network.head.weight)


def test_a_study_gets_as_many_views_as_the_model_takes():
    rows = read_table(pd.DataFrame({"images": [["a"], ["a", "b"], ["a", "b", "c"]], "reference": "clear"}))
    studies = new(rows, views=None).encode_sources(rows)
    assert [("".join(one.paths), one.truncated) for one in studies] == [
        ("aa", False),
        ("ab", False),
        ("ab", True),
    ]


def test_crops_follow_their_seed_and_only_training_sees_them():
    rows = read_table(pd.DataFrame({"images": [[made_up_image(0)]]}))
    (study,), (fixed,) = new().encode_sources(rows), new(augment=False).encode_sources(rows)
    plain, crop = pixels([study], False, CPU), pixels([study.fetch(1)], True, CPU)
    assert crop.shape == plain.shape == (1, 3, 64, 64)
    assert torch.equal(crop, pixels([study.fetch(1)], True, CPU))
    assert not any(torch.equal(crop, other) for other in (plain, pixels([study.fetch(2)], True, CPU)))
    assert torch.equal(plain, pixels([study.fetch(1)], False, CPU))
    assert torch.equal(plain, pixels([fixed.fetch(1)], True, CPU))


@pytest.mark.parametrize("frozen", [True, False])
def test_batch_norm_statistics_are_frozen_unless_asked(frozen):
    model = new(freeze_batch_norm=frozen).train()
    (example,) = examples_for(model, seed=0, count=1)
    model([example.source], [[example.reference]])
    assert model.network.backbone.embedder.embedder.normalization.running_mean.any() != frozen
