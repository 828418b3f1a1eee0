"""A study that is stopped, split, extended or changed."""

import shutil

import pandas as pd
import pytest
import yaml

import genfair
from genfair.config.recipe import Recipe
from genfair.files import read_json
from genfair.metrics import bertscore
from testbed.tiny import read_lines
from tests.studies.planted import STUDY, StandIn, reports, write_study

RUNS = [f"{arm}/fold{fold}-seed0" for fold in (0, 1) for arm in ("ce", "selective")]


def trained(stand_in):
    """The runs since this was last asked."""
    names = [name for name, _ in stand_in.calls]
    stand_in.calls.clear()
    return names


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        stand_in = StandIn(patch)
        genfair.study(write_study(folder), folder / "out")
    assert trained(stand_in) == RUNS
    return folder


@pytest.fixture
def done(first, tmp_path):
    return shutil.copytree(first / "out", tmp_path / "out")


def test_a_failed_run_spares_the_others_and_is_retried_alone(study_file, stand_in, cli, tmp_path):
    command, stand_in.broken = ["study", study_file(), "--out", tmp_path / "out", "--no-estimate"], {RUNS[1]}
    outcome = cli(*command)
    assert (outcome.status, trained(stand_in)) == (1, [RUNS[0], *RUNS[2:]])
    page = (tmp_path / "out/report.html").read_text()
    assert "selective/fold0-seed0: Failed. RuntimeError" in page
    assert "confidential" not in page + outcome.out + outcome.err
    assert "confidential" in (tmp_path / "out/runs/selective/fold0-seed0.error.txt").read_text()
    partial = read_json(tmp_path / "out/compare.json")
    assert (partial["rows"], "provisional: 1 of 4" in partial["warnings"][0]) == (50, True)
    stand_in.broken = set()
    assert (cli(*command).status, trained(stand_in)) == (0, [RUNS[1]])
    assert read_json(tmp_path / "out/compare.json")["rows"] == 100


def test_a_report_before_any_run_says_that_nothing_is_tested(study_file, stand_in, tmp_path):
    result = genfair.study(study_file(), tmp_path / "out", report_only=True)
    assert (stand_in.calls, (tmp_path / "out/compare.json").exists()) == ([], False)
    assert "no finished run in common" in repr(result)


def test_a_new_arm_runs_alone_though_recipes_have_gained_a_key(done, study_file, stand_in, monkeypatch):
    class Newer(Recipe):
        novelty: float = 0.5

    for module in ("config.loading", "studies.folder", "studies.summary"):
        monkeypatch.setattr(f"genfair.{module}.Recipe", Newer)
    arms = STUDY["arms"] | {"new": {"overrides": {"novelty": 0.9}, "first_folds": 1}}
    settings = genfair.study(study_file(arms=arms), done).to_dict()["arms"]["ce"]["settings"]
    assert (trained(stand_in), settings["novelty"]) == (["new/fold0-seed0"], 0.5)


def test_a_folder_from_another_machine_gets_new_metrics_and_groups(done, stand_in, tmp_path, monkeypatch):
    def lengths(predictions, references, model):
        return [len(text) / 100 for text in predictions]

    monkeypatch.setattr(bertscore, "bert_scores", lengths)
    (home := tmp_path / "home").mkdir()
    out, metrics = done.rename(home / "moved"), ["rouge2", "chexpert_f1", "bertscore"]
    audit = {"by": ["age:65", "age:65+lot"], "metric": metrics, "adjust": "findings", "uncertain": "negative"}
    audit |= {"min_group": 5, "resamples": 200}
    file = write_study(home, "/no/model/here", audit=audit)
    result = genfair.study(file, out, report_only=True)
    assert trained(stand_in) == []
    assert result.to_frame().dropna(subset="adjusted_mfd").shape[0] == 2 * 2 * 3
    predicted = [row["prediction"] for path in out.glob("runs/ce/*/pred*") for row in read_lines(path)]
    ce = result.to_dict()["arms"]["ce"]
    assert ce["audit"]["overall"]["bertscore"] == pytest.approx(len("".join(predicted)) / 100 / 100)
    assert ce["settings"]["model.name"] != "/no/model/here"
    assert {"age+lot", "rouge2", "rougeL"} < set(pd.read_csv(out / "scores/ce/fold0-seed0.csv"))
    assert "'uncertain' is negative, but was positive when the first test" in " ".join(result.warnings)

    report = (out / "study.json").read_bytes()
    (out / "runs/ce/fold1-seed0/predictions.jsonl").write_text("other")
    file = write_study(home, "/no/model/here", audit=audit | {"metric": [*metrics, "rouge1"]})
    with pytest.raises(genfair.InputError, match="ce/fold1-seed0 is not yet scored on rouge1"):
        genfair.study(file, out, report_only=True)
    assert (out / "study.json").read_bytes() == report

    shutil.rmtree(out / "runs")
    file = write_study(home, "/no/model/here", audit=audit | {"by": ["age:65", "lot"]})
    groups = genfair.study(file, out, report_only=True).to_dict()["arms"]["ce"]["audit"]["attributes"]["lot"]
    assert groups["groups"]["A"]["n"] == sum(row["lot"] == "A" for row in reports())


def test_the_scores_alone_rebuild_the_report(full, stand_in, tmp_path):
    done, copy, file = full[0], tmp_path / "copy", tmp_path / "study.yaml"
    shutil.copytree(done / "scores", copy / "scores")
    study = yaml.safe_load((done.parent / "study.yaml").read_text())
    study |= {"recipe": str(done.parent / "recipe.yaml"), "overrides": {"data.path": "absent.jsonl"}}

    def report(**audit):
        file.write_text(yaml.safe_dump(study | {"audit": study["audit"] | audit}, sort_keys=False))
        return genfair.study(file, copy, report_only=True)

    report()
    for name in ("compare.json", "study.json", "report.html"):
        assert (copy / name).read_bytes() == (done / name).read_bytes()
    with pytest.raises(genfair.InputError, match=r"'audit.by' is .* not at absent.jsonl"):
        report(by="age:65")
    with pytest.raises(genfair.InputError, match="'rouge1' has not been scored"):
        report(metric=["rouge1", "chexpert_f1"])
    with (copy / "scores/ce/fold1-seed0.csv").open("a") as scores:
        scores.write("9999\n")
    warnings = report(metric="chexpert_f1").warnings
    assert any(each.startswith("ce/fold1-seed0: The files under scores/ are no longer") for each in warnings)
    (copy / "scores/_sample.json").write_text("{}")
    with pytest.raises(genfair.InputError, match=r"_sample\.json is not as it was written"):
        report()


def test_what_has_been_scored_cannot_change(done, study_file, stand_in):
    other_rows = [row | {"reference": "clear ."} for row in reports()]
    for changes, message in [
        ({"primary": STUDY["primary"] | {"metric": "rougeL"}}, "'primary.metric' is 'rougeL', but was"),
        ({"audit": STUDY["audit"] | {"by": ["age:50"]}}, "'primary.attribute' is 'age:50', but was 'age:65'"),
        ({"overrides": {"objective.gamma": 0.6}}, "'objective.gamma' was 0.5, not 0.6"),
        ({"overrides": {"model.revision": "other"}}, "'model.revision' was None, not other"),
        ({"folds": 3}, "'data.fold.count' was 2, not 3"),
        ({"tune": {"training.learning_rate": [0.1, 0.2]}}, "'tune' had other values"),
        ({"rows": other_rows}, "its examples differ"),
    ]:
        with pytest.raises(genfair.InputError, match=message):
            genfair.study(study_file(**changes), done)
    genfair.study(study_file(overrides={"training.micro_batch_size": 2}), done)
    assert trained(stand_in) == []


def test_a_dropped_arm_and_another_warm_start_are_named(done, study_file):
    arms = STUDY["arms"] | {"hot": {"overrides": {"warmup.learning_rate": 0.1}, "first_folds": 1}}
    assert "hot/fold0-seed0: The warm model is not" in " ".join(
        genfair.study(study_file(arms=arms), done).warnings
    )
    assert "no longer in the study (hot/fold0-seed0)" in genfair.study(study_file(), done).warnings[0]


@pytest.mark.parametrize(
    ("audit", "doubt"),
    [
        ({"by": ["age:65"]}, "'by' had lot when"),
        ({"metric": ["chexpert_f1"]}, "'metric' had rougeL when"),
        ({"adjust": "length"}, "'adjust' is ['length'], but was [] when"),
        ({"seed": 7}, "'seed' is 7, but was 0 when"),
        ({"resamples": 300}, "'resamples' is 300, but was 200 when"),
    ],
)
def test_a_change_that_could_suit_the_test_scores_is_named(done, study_file, audit, doubt):
    assert "first test scores" not in " ".join(genfair.study(study_file(), done).warnings)
    assert genfair.study(study_file(audit=STUDY["audit"] | audit), done).warnings[0].startswith(doubt)


def test_a_fold_that_is_dropped_after_its_score_is_named(done, study_file):
    genfair.study(study_file(arms=STUDY["arms"] | {"other": {}}), done)
    result = genfair.study(study_file(arms=STUDY["arms"] | {"other": {"first_folds": 1}}), done)
    assert "no longer in the study (other/fold1-seed0)" in result.warnings[0]


def test_edited_group_labels_are_named_and_refused_where_an_arm_trained_on_them(done, study_file):
    edited = [row | {"age": 70} if index < 20 else row for index, row in enumerate(reports())]
    assert "had other members" in genfair.study(study_file(rows=edited), done).warnings[0]
    arms = STUDY["arms"] | {"by_age": {"overrides": {"objective": {"method": "reweight", "by": "AGE:65"}}}}
    genfair.study(study_file(arms=arms), done)
    with pytest.raises(genfair.InputError, match=r"by_age/fold0-seed0 .* labels that it was trained on"):
        genfair.study(study_file(arms=arms, rows=edited), done)


def test_a_model_or_images_that_change_under_one_name_are_named(study_file, stand_in, tmp_path):
    stand_in.hashes["images_hash"] = "first"
    assert "The files of" not in " ".join(genfair.study(study_file(), tmp_path / "out").warnings)
    stand_in.hashes = {"model_hash": "second", "images_hash": "second"}
    arms = {
        "later": {"first_folds": 1},
        "larger": {"overrides": {"model.name": "stand/large"}, "first_folds": 1},
    }
    found = " ".join(genfair.study(study_file(arms=STUDY["arms"] | arms), tmp_path / "out").warnings)
    assert "later/fold0-seed0: The files of its model are not those that ce/fold0-seed0 read" in found
    assert (found.count("files of its model"), found.count("files of its images")) == (1, 1)


def test_the_tasks_of_a_slurm_array_make_one_study(first, stand_in, tmp_path, monkeypatch):
    for name, value in {"MIN": "1", "MAX": "2", "COUNT": "2"}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", value)
    for task, share in (("2", RUNS[2:]), ("1", RUNS[:2])):
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", task)
        genfair.study(first / "study.yaml", tmp_path / "split")
        assert trained(stand_in) == share
    assert read_json(tmp_path / "split/study.json") == read_json(first / "out/study.json")
