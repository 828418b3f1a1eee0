"""The results in eval/results/openi: today's code opens their scores, and gets their figures."""

import json
import shutil
from pathlib import Path

import pytest

import genfair

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = {
    "openi": ".",
    "openi-ideas": "ideas/validation",
    "openi-claim": "claim",
    "control": "control",
    "control-shuffled": "control-shuffled",
}


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, each in items for place, leaf in leaves(each, (*path, key)).items()}


def figures(folder):
    data = json.loads((folder / "compare.json").read_text())
    return leaves({key: data[key] for key in ("rows", "overall", "attributes")})


@pytest.mark.parametrize("name", FOLDERS)
def test_published_scores_give_the_published_comparison_without_data_or_models(name, tmp_path, monkeypatch):
    published, validation = ROOT / "eval/results/openi" / FOLDERS[name], "validation" in FOLDERS[name]
    copy = tmp_path / ("validation" if validation else "")
    shutil.copytree(published / "scores", copy / "scores")
    shutil.copy(published / "compare.json", copy)
    monkeypatch.chdir(tmp_path)
    genfair.study(ROOT / f"eval/studies/{name}.yaml", tmp_path, validation_only=validation, report_only=True)
    assert figures(copy) == pytest.approx(figures(published), abs=1e-9)
