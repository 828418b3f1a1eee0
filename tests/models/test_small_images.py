"""The small copies of a run's images, and the kept features of a frozen backbone."""

import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import genfair
from genfair.data.array_store import ArrayStore
from genfair.models.r2gen import model as r2gen
from genfair.models.r2gen.features import KeptFeatures
from genfair.models.r2gen.pixels import SmallImages, StudyImages
from testbed.tiny import made_up_image, read_lines
from testbed.tiny_runs import assert_same_weights, weights, write_family_recipe


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("seed", range(4))
def test_a_small_copy_gives_the_pixels_of_the_file_even_after_it_was_damaged(tmp_path, mode, seed):
    image = Image.open(made_up_image(seed)).convert(mode)
    image.save(path := tmp_path / "image.png")
    draw, enlarged = random.Random(seed), image.resize((64, 82), Image.Resampling.BILINEAR)
    left, top = draw.randint(0, 64 - 56), draw.randint(0, 82 - 56)
    cropped = enlarged.crop((left, top, left + 56, top + 56))
    expected = [
        image.resize((56, 56), Image.Resampling.BILINEAR),
        ImageOps.mirror(cropped) if draw.random() < 0.5 else cropped,
    ]
    small = SmallImages(56, True, ArrayStore(tmp_path / "store"))
    study = StudyImages((), False, (str(path),), digests=("abc",), small=small)

    def assert_loads():
        for found, wanted in zip(study.load(seed), expected, strict=True):
            np.testing.assert_array_equal(found[0], np.asarray(wanted.convert("RGB")))

    assert_loads()
    (stored,) = (tmp_path / "store").rglob("*.npz")
    for damaged in (
        stored.read_bytes()[:500],
        b"",
        stored.read_bytes()[:400] + b"xx" + stored.read_bytes()[402:],
    ):
        stored.write_bytes(damaged)
        assert_loads()
    path.unlink()
    assert_loads()


def test_a_frozen_backbone_runs_once_for_each_study_and_the_result_is_the_same(
    tiny_model, tmp_path, monkeypatch
):
    recipe, seen, pixels = write_family_recipe(tmp_path, tiny_model, "r2gen"), [], r2gen.pixels
    settings = {
        "model.r2gen.freeze_backbone": True,
        "model.r2gen.augment": False,
        "training.optimizer": "sgd",
    }
    monkeypatch.setattr(
        r2gen, "pixels", lambda studies, *rest: seen.extend(studies) or pixels(studies, *rest)
    )
    genfair.train(recipe, tmp_path / "kept", overrides=settings)
    assert len(seen) == 21 + 6 + 12
    monkeypatch.setattr(KeptFeatures, "__call__", lambda self, studies, compute: compute(studies))
    genfair.train(recipe, tmp_path / "plain", overrides=settings)
    assert_same_weights(tmp_path / "kept", tmp_path / "plain", tolerance=1e-5)
    assert read_lines(tmp_path / "kept/predictions.jsonl") == read_lines(tmp_path / "plain/predictions.jsonl")
    warm, trained = weights(tmp_path / "kept", "warm_model"), weights(tmp_path / "kept")
    assert {name.startswith("backbone") for name in warm if not torch.equal(warm[name], trained[name])} == {
        False
    }


def test_a_refused_run_leaves_no_small_copies(tiny_model, tmp_path):
    recipe = write_family_recipe(tmp_path, tiny_model, "r2gen")
    (tmp_path / "38.png").write_text("not an image")
    with pytest.raises(genfair.InputError, match="no known format"):
        genfair.train(recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()
