"""A study with real, tiny models."""

import re
import shutil

import pytest
import yaml

import genfair
from genfair.files import read_json
from genfair.studies.dry_run import Pace
from testbed.launching import Forked
from testbed.tiny import made_up_reports, read_lines
from testbed.tiny_runs import assert_same_weights, write_recipe

ONE_EPOCH = {"training.epochs": 1}


@pytest.fixture(scope="module")
def real(tmp_path_factory, tiny_model):
    """The study's file, and its folder after validation and then after the test."""
    folder = tmp_path_factory.mktemp("real")
    write_recipe(folder, tiny_model("t5"), made_up_reports(30, 0, 0))
    arms = {
        "ce": {"overrides": {"objective.method": "ce"}},
        "selective": None,
        "reweight": {"overrides": {"objective.method": "reweight"}, "first_folds": 1},
    }
    primary = {"baseline": "ce", "treated": "selective", "attribute": "age", "metric": "rougeL"}
    study = {"recipe": "tiny.yaml", "overrides": ONE_EPOCH, "folds": 2, "arms": arms, "primary": primary}
    file, out = folder / "study.yaml", folder / "out"
    file.write_text(yaml.safe_dump(study))
    genfair.study(file, out, validation_only=True)
    assert not list(out.rglob("predictions.jsonl"))
    made = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*/stages/train.json")}
    assert genfair.study(file, out).failed_runs == []
    assert {path: path.stat().st_mtime_ns for path in made} == made != {}
    return file, out


def test_a_run_is_what_train_gives_and_no_model_predicts_what_it_saw(real, tmp_path):
    file, out = real
    overrides = ONE_EPOCH | {"data.fold": {"index": 1, "count": 2}}
    genfair.train(file.parent / "tiny.yaml", tmp_path, overrides=overrides)
    assert_same_weights(tmp_path, out / "runs/selective/fold1-seed0")
    predicted = []
    for run in out.glob("runs/ce/*"):
        seen = {id_ for step in read_json(run / "stages/train.json")["records"] for id_ in step["selected"]}
        own = [row["id"] for row in read_lines(run / "predictions.jsonl")]
        assert seen.isdisjoint(own)
        predicted += own
    assert sorted(predicted) == [f"{index:03d}" for index in range(30)]


def test_a_real_trial_that_diverges_is_passed_over_whatever_the_recipe_audits(real, tmp_path):
    study, recipe = (
        yaml.safe_load(real[0].with_name(name).read_text()) for name in ("study.yaml", "tiny.yaml")
    )
    study |= {"audit": recipe["audit"], "tune": {"training.learning_rate": [1e30, 0.01]}}
    del study["arms"]["reweight"]
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(recipe | {"audit": {"by": ["absent"]}}))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    runs = genfair.study(tmp_path / "study.yaml", tmp_path / "out", shard="0/2").to_dict()["runs"][:2]
    assert [(run["chosen"], run["trials"][0]["validation_quality"]) for run in runs] == [(1, None)] * 2


def test_a_folds_model_is_evaluated_on_that_folds_test_rows(real, tmp_path):
    run = real[1] / "runs/ce/fold1-seed0"
    genfair.evaluate(run, real[0].parent / "examples.jsonl", tmp_path)
    ids = [[row["id"] for row in read_lines(each / "predictions.jsonl")] for each in (run, tmp_path)]
    assert ids[0] == ids[1]


def test_arms_share_their_start_on_disk_and_take_equal_steps(real):
    out = real[1]
    stages = [path.name.partition("-")[0] for path in out.glob("cache/[!.]*")]
    assert [stages.count(name) for name in ("warmup", "candidates", "train")] == [2, 2, 5]
    assert len({path.stat().st_ino for path in out.rglob("*.safetensors")}) == 2 + 5
    data = read_json(out / "study.json")
    assert {run["trials"][0]["stages"]["train"]["steps"] for run in data["runs"]} == {2}
    assert [name for name, arm in data["arms"].items() if arm["group_labels"]] == ["reweight"]


def test_a_dry_run_adds_up_what_is_left_and_keeps_nothing(real, cli, monkeypatch):
    measure = Pace.measure

    def at_a_second_each(recipe, scratch):
        return Pace(dict.fromkeys(measure(recipe, scratch).seconds, 1.0), 10**9)

    file, out = real
    study = yaml.safe_load(file.read_text())
    study["arms"]["mining"] = {"overrides": {"objective.rank_weight": 0}}
    (larger := file.with_name("larger.yaml")).write_text(yaml.safe_dump(study))
    before = set(out.rglob("*"))
    monkeypatch.setattr(Pace, "measure", at_a_second_each)
    outcome = cli("study", larger, "--out", out, "--dry-run")
    rows = [read_json(run / "run.json")["rows"] for run in out.glob("runs/ce/*")]
    seconds = sum(2 + each["validation"] + each["test"] for each in rows)  # The warm-ups are there.
    assert outcome.out.splitlines()[1].split() == ["mining", "2", "2", str(seconds), "s", "2.0", "GB"]
    assert set(out.rglob("*")) == before
    assert cli("study", file, "--out", out, "--dry-run").out == "Every run is finished.\n"


def test_shards_at_once_make_their_shared_start_once_though_the_weights_were_left_behind(real, tmp_path):
    file, before = real
    # Fold 0 is scored. Fold 1 has its stages on record, but neither weights nor scores.
    left = shutil.ignore_patterns("*.safetensors", "cache", "fold1-seed0.*", "compare.json")
    out = shutil.copytree(before, tmp_path / "out", ignore=left)
    # Of five shards, each has one run, and the last two have fold 1.
    shards = [
        Forked("single", ["study", file, "--out", out, "--shard", f"{index}/5"], tmp_path / f"{index}.log")
        for index in (3, 4)
    ]
    statuses, logs = zip(*(shard.finish() for shard in shards), strict=True)
    assert statuses == ([0], [0]), logs
    assert re.findall(r"Run 1 of 1: (\S+)", "".join(logs)) == ["ce/fold1-seed0", "selective/fold1-seed0"]
    assert "".join(logs).count("warmup: done in") == 1
    for arm in ("ce", "selective"):
        assert_same_weights(out / f"runs/{arm}/fold1-seed0", before / f"runs/{arm}/fold1-seed0")
    assert read_json(out / "compare.json")["attributes"] == read_json(before / "compare.json")["attributes"]
