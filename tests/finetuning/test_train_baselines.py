"""Whole runs of the methods that see group labels, and of those that must not."""

import itertools
import random

import pytest
import yaml

import genfair
from genfair.config.loading import parse_overrides
from genfair.files import read_json
from genfair.training.loop import Loop
from testbed.launching import Forked
from testbed.tiny import made_up_reports, read_lines, write_lines
from testbed.tiny_runs import assert_same_weights, distance, timeless, weights, write_recipe

BASELINES = ("reweight", "oversample", "group_dro")
SETTINGS = "warmup.epochs=0 model.dropout=0 training.optimizer=sgd training.learning_rate=0.1"
SETTINGS += " training.micro_batch_size=2 objective.by=site objective.group_step_size=0.5"


def reports(shuffle=False):
    """Groups of unlike size, with some examples in both and some in neither."""
    rows = made_up_reports()
    for row, site in zip(rows, itertools.cycle(["north"] * 4 + ["south", "north|south", None])):
        row["site"] = site
    for column in ("site", "age") * shuffle:
        labels = random.Random(0).sample([row[column] for row in rows], len(rows))
        rows = [row | {column: label} for row, label in zip(rows, labels, strict=True)]
    return rows


def arguments(method):
    return [*SETTINGS.split(), f"objective.method={method}"]


def train(recipe, out, method, *more, cache=None):
    genfair.train(recipe, out, overrides=parse_overrides([*arguments(method), *more]), cache=cache)
    return out


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, tiny_model):
    return write_recipe(tmp_path_factory.mktemp("baselines"), tiny_model("bart"), reports())


@pytest.fixture(scope="module")
def runs(recipe):
    folder = recipe.parent
    methods = (*BASELINES, "ce", "selective")
    return {name: train(recipe, folder / name, name, cache=folder / "cache") for name in methods}


def test_each_method_takes_as_many_steps_to_weights_of_its_own(runs):
    assert {len(read_lines(run / "metrics.jsonl")) for run in runs.values()} == {6}
    for first, second in itertools.combinations(runs.values(), 2):
        assert distance(weights(first), weights(second)) > 1e-3


@pytest.mark.parametrize("method", [*BASELINES, "ce", "selective"])
def test_labels_move_the_weights_only_where_the_record_says_so(recipe, runs, tmp_path, method):
    data, sees = write_lines(tmp_path / "shuffled.jsonl", reports(shuffle=True)), method in BASELINES
    # A cache must not hand a baseline the model of other labels. The rest are to train again.
    cache = recipe.parent / "cache" if sees else None
    run = train(recipe, tmp_path / "run", method, f"data.path={data}", cache=cache)
    assert read_json(run / "run.json")["group_labels"] == ("site" if sees else None)
    moved = distance(weights(run), weights(runs[method]))
    assert moved > 1e-3 if sees else moved == 0


def test_group_dro_resumes_with_its_shares(recipe, runs, tmp_path, monkeypatch):
    taken, take_step = [], Loop._take_step

    def stopping_once(self, step, batch):
        taken.append(step)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return take_step(self, step, batch)

    monkeypatch.setattr(Loop, "_take_step", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path, "group_dro")
    train(recipe, tmp_path, "group_dro")
    assert taken[6:] == [5, 6]
    assert_same_weights(runs["group_dro"], tmp_path)
    assert timeless(tmp_path) == timeless(runs["group_dro"])
    shares = timeless(tmp_path)[3]["group_log_weights"]
    assert abs(shares["north"] - shares["south"]) > 1e-3  # Or there was nothing to restore.


def test_two_ranks_end_with_the_weights_of_one(recipe, runs, tmp_path):
    study = {
        "recipe": str(recipe),
        "overrides": parse_overrides(SETTINGS.split()),
        "arms": {method: {"overrides": {"objective.method": method}} for method in BASELINES},
        "primary": {"baseline": "reweight", "treated": "group_dro", "attribute": "age", "metric": "rougeL"},
        "audit": {"metric": "rougeL"},
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    words = ["study", tmp_path / "study.yaml", "--out", tmp_path / "out"]
    statuses, output = Forked("ddp", words, tmp_path / "log").finish()
    assert statuses == [0, 0], output
    for method in BASELINES:
        run = tmp_path / "out/runs" / method / "seed0"
        assert read_json(run / "run.json")["world_size"] == 2
        assert_same_weights(runs[method], run, 1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("objective.by=sight", "cannot group the training split by 'sight'"),
        ("objective.by=age:old", "objective.by 'age:old' is not understood"),
        ("objective.by=reference", "holds text, not groups"),
        ("objective.by=age:10", "needs two groups or more, and 'age:10' gives 1"),
        ("objective.by=null audit.by=[site,age:65]", "reweight needs objective.by"),
    ],
)
def test_a_bad_attribute_gives_one_message_and_writes_nothing(cli, recipe, tmp_path, words, message):
    outcome = cli("train", recipe, *arguments("reweight"), *words.split(), "--out", tmp_path / "run")
    told = " ".join(outcome.err.split())
    assert (outcome.status, told.count(message)) == (2, 1), told
    assert "--" not in told
    assert not (tmp_path / "run").exists()


def test_the_audits_one_attribute_is_the_default_and_a_tiny_group_draws_a_warning(recipe, tmp_path, caplog):
    train(recipe, tmp_path, "reweight", "objective.by=null", "audit.min_group=11", "training.epochs=1")
    assert read_json(tmp_path / "run.json")["group_labels"] == "age:65"
    assert "'65+' the weight of any other, but it has only 10" in caplog.text


def test_rare_findings_are_drawn_more_often_whatever_the_groups(tmp_path, tiny_model):
    drawn = []
    for shuffle in (False, True):
        rows, folder = reports(shuffle), tmp_path / str(shuffle)
        for row in rows:
            row["reference"] = "mild cardiomegaly ." if row["id"] == "003" else "no acute disease ."
        folder.mkdir()
        recipe = write_recipe(folder, tiny_model("bart"), rows)
        run = train(recipe, folder / "run", "ce", "objective.rarity=1", "training.epochs=1")
        steps = read_json(run / "stages/train.json")["records"]
        drawn.append([id_ for step in steps for id_ in step["selected"]])
    # It weighs as much as the other twenty together.
    assert (len(drawn[0]), drawn[1]) == (21, drawn[0])
    assert drawn[0].count("003") in (10, 11)


def test_a_cache_tells_apart_the_labels_by_which_findings_are_rare(tmp_path, tiny_model):
    rows = reports()
    for row in rows:
        row["reference"] = "possible pneumonia ." if row["id"] == "003" else "no acute disease ."
    recipe, draws = write_recipe(tmp_path, tiny_model("bart"), rows), []
    for uncertain in ("positive", "negative"):
        keys = f"objective.rarity=1 candidates.chexpert_weight=0 candidates.uncertain={uncertain}".split()
        run = train(recipe, tmp_path / uncertain, "ce", "training.epochs=1", *keys, cache=tmp_path / "cache")
        draws.append(
            sum(step["selected"].count("003") for step in read_json(run / "stages/train.json")["records"])
        )
    assert draws in ([10, 1], [11, 1])


def test_patients_in_training_and_test_are_counted_by_the_audits_column(recipe, tmp_path, caplog):
    train(recipe, tmp_path, "ce", "audit.cluster=site", "training.epochs=1")
    assert "also holds 3 test patients" in caplog.text
