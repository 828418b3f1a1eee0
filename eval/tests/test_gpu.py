import pytest
import torch

from eval.benchmarks import gpu
from eval.benchmarks.random_models import TINY, made_up_examples, random_model, recipe_for
from genfair.distributed.engine import Engine
from genfair.files import read_json
from genfair.models.tree_cache import TreeCache
from testbed.batched_forms import brio_loss
from testbed.plain_step import plain_loss


def run(tmp_path, *words):
    status = gpu.main(["--tiny", "--out", str(tmp_path / "gpu.json"), *words])
    return status, read_json(tmp_path / "gpu.json")


def test_the_three_families_agree_with_the_plain_step_and_decoding(tmp_path):
    status, results = run(tmp_path, "--parts", "agreement")
    assert status == 0
    for name in TINY:
        found = results[name]["agreement"]["step"]
        # Above zero, or bfloat16 was not in use.
        assert 0 <= found["fp32"]["difference"]["gradient"] < 1e-4 < found["bf16"]["difference"]["gradient"]


def test_a_wrong_gradient_fails_and_the_other_parts_are_still_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "backward", lambda self, loss: (1.1 * loss).backward())
    status, results = run(tmp_path, "--models", "bart-large")
    found = results["bart-large"]
    assert status == 1
    assert found["agreement"]["step"]["bf16"]["difference"]["gradient"] == pytest.approx(0.1, abs=0.01)
    for part, forms in {
        "step": ("selective", "ce", "brio", "padded_ce"),
        "sampling": ("candidates", "generate"),
    }.items():
        assert all(found[part][form]["share_of_peak"] > 0 for form in forms)


def test_a_cache_that_forgets_fails(tmp_path, monkeypatch):
    store = TreeCache.store
    monkeypatch.setattr(TreeCache, "store", lambda *given: (store(*given)[0], 0 * store(*given)[1]))
    status, results = run(tmp_path, "--parts", "agreement")
    assert (status, [results[name]["agreement"]["decoding"]["passed"] for name in TINY]) == (1, [False] * 3)


@pytest.mark.parametrize("name", TINY)
def test_the_batched_peer_has_the_plain_loss(tmp_path, name):
    recipe = recipe_for(TINY[name], tmp_path, {"training.precision": "fp32"})
    model = random_model(TINY[name], recipe, "cpu")
    batch = made_up_examples(model, TINY[name], recipe, 5, tmp_path)
    torch.testing.assert_close(
        *(form(model, batch, recipe.objective, 0.1) for form in (brio_loss, plain_loss))
    )
