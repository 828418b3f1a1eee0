"""Study files: those that ship, those with a mistake, and their division into shards."""

import json
import re
from pathlib import Path

import pytest

import genfair
from genfair.config.loading import built_in_recipes
from genfair.studies.dry_run import Pace
from genfair.studies.plan import StudyPlan
from genfair.studies.shards import share_of
from tests.studies.planted import STUDY

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = sorted(ROOT.glob("eval/studies/*.yaml"))


def arm(**keys):
    return {"arms": STUDY["arms"] | {"x": keys}}


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.stem)
def test_a_shipped_study_names_its_own_groups(file, monkeypatch):
    monkeypatch.chdir(ROOT)
    plan = StudyPlan(file)
    assert plan.settings.primary.attribute in [re.sub(r":[^+]*", "", spec) for spec in plan.audit.by]


def test_the_papers_studies_cover_its_recipes():
    recipes = {StudyPlan(file).settings.recipe for file in SHIPPED if file.name.startswith("paper")}
    with_baselines = {name.removesuffix("-ce") for name in built_in_recipes() if name.endswith("-ce")}
    assert recipes == with_baselines - {"mimic_generation/medgemma-lora"}


def test_the_documented_study_loads(tmp_path):
    text, _ = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)
    (tmp_path / "study.yaml").write_text(text)
    assert len(StudyPlan(tmp_path / "study.yaml").jobs) == 2 * 3 + 1 + 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fold": 3}, "unknown key 'fold'. Did you mean 'folds'?"),
        ({"seeds": [1, 1]}, "'seeds' has a seed twice"),
        ({"overrides": {"training": {"seed": 1}}}, "Set the study's own 'seeds'"),
        ({"tune": {"training.learning_rate": [0.1, 0.1]}}, "'tune' has a value twice"),
        ({"tune": {"data.max_source_tokens": [16, 32]}}, "'tune' changes the data"),
        ({"audit": {}}, "there are no groups to compare"),
        ({"audit": STUDY["audit"] | {"fail_on": "gap"}}, "'audit.fail_on' does not apply"),
        ({"primary": STUDY["primary"] | {"treated": "selectiv"}}, "Did you mean 'selective'?"),
        ({"primary": STUDY["primary"] | {"attribute": "sex"}}, "'sex', which 'audit.by' does not name"),
        ({"primary": STUDY["primary"] | {"metric": "bertscore"}}, "'bertscore', which is not measured"),
        ({"arms": STUDY["arms"] | {"selective": {"first_folds": 1}}}, "needs every fold and seed"),
        ({"arms": STUDY["arms"] | {"../up": None}}, "'../up' cannot name an arm"),
        ({"arms": STUDY["arms"] | {"CE": None}}, "two arms are named 'CE'"),
        (arm(**{"objective.gamma": 1}), "Put it under overrides:"),
        (arm(overrides={"objective.gama": 1}), "Did you mean 'gamma'?"),
        (arm(overrides={"training.epochs": 2}), "'training.epochs' is 2 in arm 'x', and 1 in 'ce'"),
        (arm(overrides={"training.keep": "best"}), "'training.keep' is best in arm 'x', and last in 'ce'"),
        (arm(sweep={"training.batch_size": [16, 8]}), "Arms need the same data and equal steps"),
        (arm(overrides={"data.limit.train": 5}), "'data.limit.train' is 5 in arm 'x'"),
        (arm(overrides={"candidates.path": "absent.jsonl"}), "arm 'x': absent.jsonl"),
        (arm(overrides={"objective": {"method": "reweight", "by": "race"}}), "arm 'x': "),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(study_file, tmp_path, changes, message):
    file = study_file(**changes)
    with pytest.raises(genfair.InputError, match=f"^{re.escape(str(file))}.*{re.escape(message)}"):
        genfair.study(file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_baseline_does_not_train_unasked_on_groups_that_the_study_ignores(tmp_path):
    file, primary = tmp_path / "study.yaml", {"baseline": "x", "treated": "y", "attribute": "sex"}
    study = {"recipe": "openi/t5-small", "audit": {"by": ["sex"]}, "primary": primary | {"metric": "rougeL"}}
    own = {"objective.method": "oversample"}
    file.write_text(json.dumps(study | {"arms": {"x": {}, "y": {"overrides": own}}}))
    with pytest.raises(genfair.InputError, match=r"arm 'y' would train on .* age:65.* objective\.by: sex"):
        StudyPlan(file)
    own["objective.by"] = "age:65"
    file.write_text(json.dumps(study | {"arms": {"x": {}, "y": {"overrides": own}}}))
    assert StudyPlan(file).arms["y"].trials[0].group_labels == "age:65"


def test_a_new_study_first_says_how_long_it_will_take(study_file, stand_in, cli, tmp_path, monkeypatch):
    pace = Pace({"warmup": 0, "train": 0, "predict": 9, "predict_validation": 0}, 10**9)
    monkeypatch.setattr(Pace, "measure", lambda *_: pace)
    told = cli("study", study_file(), "--out", tmp_path / "out").err
    # Two arms predict 100 rows each. Four models start from two warm ones.
    assert 0 < told.find("4 runs: roughly 30 min, and 6.0 GB of models.") < told.find("Run 1 of 4")


@pytest.mark.parametrize(
    ("name", "text"), [("report.html", "mine"), ("compare.json", "mine"), ("compare.json", '{"format": 1}')]
)
def test_someone_elses_file_is_not_replaced(study_file, stand_in, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(genfair.InputError, match="was not written by genfair study"):
        genfair.study(study_file(), tmp_path)
    assert stand_in.calls == []


def test_shards_hold_every_run_once_and_part_a_warm_start_only_if_they_must(study_file):
    jobs = StudyPlan(study_file(seeds=[0, 1], folds=3, **arm(first_folds=1))).jobs
    for count in range(1, len(jobs) + 3):
        shards = [share_of(jobs, index, count) for index in range(count)]
        assert sorted(job.name for shard in shards for job in shard) == sorted(job.name for job in jobs)
        assert sum(map(bool, shards)) == min(count, len(jobs))
        starts = sum(len({(job.fold, job.seed) for job in shard}) for shard in shards)
        assert starts == max(6, min(count, len(jobs)))
