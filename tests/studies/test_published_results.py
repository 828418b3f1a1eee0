"""A study of the first release, in eval/results: today's code opens its scores, and gets its figures."""

import json
import shutil
from pathlib import Path

import pytest

import genfair

ROOT = Path(__file__).resolve().parents[2]


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, each in items for place, leaf in leaves(each, (*path, key)).items()}


def figures(folder):
    data = json.loads((folder / "compare.json").read_text())
    return leaves({key: data[key] for key in ("rows", "overall", "attributes")})


def test_published_scores_give_the_published_comparison_without_data_or_models(tmp_path, monkeypatch):
    published = ROOT / "eval/results/openi/control"
    shutil.copytree(published / "scores", tmp_path / "scores")
    monkeypatch.chdir(tmp_path)
    genfair.study(ROOT / "eval/studies/control.yaml", tmp_path, report_only=True)
    assert figures(tmp_path) == pytest.approx(figures(published), abs=1e-9)
