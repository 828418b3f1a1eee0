import pytest

from eval.benchmarks import gpu
from genfair.distributed.engine import Engine
from genfair.files import read_json


def run(tmp_path, *words):
    status = gpu.main(["--tiny", "--batches", "1", "--out", str(tmp_path / "gpu.json"), *words])
    return status, read_json(tmp_path / "gpu.json")


def test_the_three_families_agree_with_the_plain_step(tmp_path):
    status, results = run(tmp_path, "--parts", "agreement")
    assert status == 0
    for name in ("bart-large", "r2gen", "llama2-13b-lora"):
        found = results[name]["agreement"]
        # Above zero, or bfloat16 was not in use.
        assert 0 <= found["fp32"]["difference"]["gradient"] < 1e-4 < found["bf16"]["difference"]["gradient"]


def test_a_wrong_gradient_fails_and_the_other_parts_are_still_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "backward", lambda self, loss: (1.1 * loss).backward())
    status, results = run(tmp_path, "--models", "bart-large")
    found = results["bart-large"]
    assert status == 1
    assert found["agreement"]["bf16"]["difference"]["gradient"] == pytest.approx(0.1, abs=0.01)
    assert set(found["cost"]["step"]) == {"selective", "ce", "padded_ce", "repeated_source", "brio"}
    assert set(found["cost"]["sampling"]) == {"candidates", "generate"}
    assert found["estimated_bytes"]["weights"] == 4 * found["cost"]["parameters"]["total"]
