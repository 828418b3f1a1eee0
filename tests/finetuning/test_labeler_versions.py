from types import SimpleNamespace

import pytest

from genfair.files import write_json
from genfair.runs.labeler_versions import about_run, about_runs, labeler_versions

TODAY = SimpleNamespace(name="rules", version="new")


@pytest.mark.parametrize(
    ("record", "done", "expected"),
    [
        ({"labeler_versions": ["old"]}, "stages/warmup.json", ["new"]),
        ({"labeler_versions": ["old"]}, "stages/candidates.json", ["old", "new"]),
        ({"labeler_versions": ["old"]}, "checkpoints/train/step-1/progress.json", ["old", "new"]),
        ({"labeler_versions": ["old"]}, "stages/train.json", ["old"]),
        ({"labeler_versions": ["new"]}, "stages/candidates.json", ["new"]),
        ({}, "stages/candidates.json", ["unrecorded", "new"]),
    ],
)
def test_a_run_keeps_each_version_that_had_a_hand_in_it(tmp_path, record, done, expected):
    write_json(tmp_path / "run.json", record)
    write_json(tmp_path / done, {})
    assert labeler_versions(tmp_path, TODAY) == expected
    assert bool(list(about_run({"labeler_versions": expected}))) == (len(expected) > 1)


def test_runs_are_warned_of_only_where_versions_differ():
    new, unlabelled = {"labeler_versions": ["new"]}, {"labeler_versions": []}
    assert not list(about_runs([new, new, unlabelled]))
    assert not list(about_runs([{}, {}]))
    assert list(about_runs([new, {}]))
