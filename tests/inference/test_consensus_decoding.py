import shutil

import pandas as pd
import pytest
import torch

import genfair
from genfair.config.loading import load_recipe
from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings
from genfair.data.tables import read_table
from genfair.files import read_json, write_json
from genfair.inference.decoding import batch_sizer
from genfair.metrics.consensus import most_agreed
from genfair.metrics.quality import Quality
from genfair.models import load_model
from genfair.models.protocol import LoadOptions
from genfair.models.sampling import Sampler
from testbed.tiny import read_lines
from testbed.tiny_runs import write_recipe

SETTINGS = {"objective.method": "ce", "generation.beams": 1, "generation.consensus": 6}


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("consensus")
    genfair.train(write_recipe(folder, tiny_model("t5")), folder / "run", overrides=SETTINGS)
    return folder / "run"


@pytest.fixture(scope="module")
def rows(run):
    return pd.DataFrame(read_lines(run.parent / "examples.jsonl")).query("split == 'test'")


def stored(run):
    return [line["prediction"] for line in read_lines(run / "predictions.jsonl")]


@torch.no_grad()
def test_a_run_writes_the_consensus_of_its_models_samples(run, rows):
    recipe = load_recipe(run / "recipe.yaml")
    model = load_model(ModelSettings(name=str(run / "model"), prompt=recipe.model.prompt), LoadOptions(19, 8))
    sources = model.encode_sources(read_table(rows))
    samples = [model.sample([source], Sampler([0], 6, 8, 1.0, 20))[0] for source in sources]
    assert stored(run) == most_agreed(samples, Quality.of(recipe), [row[0] for row in samples])
    assert stored(run) != [row[0] for row in samples]
    assert "consensus of 6 samples" in (run / "model/README.md").read_text()


@pytest.mark.parametrize("samples", [8, 48, 256])
def test_more_samples_make_smaller_batches_and_no_more_sequences(run, rows, samples):
    model = load_model(ModelSettings(name=str(run / "model")), LoadOptions(64, 16))
    size = batch_sizer(model, GenerationSettings(batch_size="auto"), "fp32", 10**12, samples)
    assert 1000 < size(model.encode_sources(read_table(rows))[0]) * samples <= 1024


def test_predict_follows_the_run_unless_a_search_is_asked_for(run, rows):
    def predict(**options):
        return genfair.predict(run, rows[["source"]], **options)["prediction"].tolist()

    assert predict(batch_size=3) == stored(run)
    assert predict(consensus=0) == predict(beams=1) != stored(run)


def test_another_metric_is_another_evaluation(run, rows, tmp_path):
    def shortest(predictions, references):
        return [-len(text) for text in predictions]

    genfair.evaluate(run, rows, tmp_path, consensus_metric=shortest)
    lengths = [(len(ours), len(theirs)) for ours, theirs in zip(stored(tmp_path), stored(run), strict=True)]
    assert all(ours <= theirs for ours, theirs in lengths)
    assert any(ours < theirs for ours, theirs in lengths)
    with pytest.raises(genfair.InputError, match="consensus"):
        genfair.evaluate(run, rows, tmp_path)


def test_a_metric_that_counts_errors_is_kept_low_and_is_recorded(run, rows, tmp_path):
    def length(predictions, references):
        return list(map(len, predictions))

    def shortness(predictions, references):
        return [-len(text) for text in predictions]

    audit = genfair.evaluate(
        run, rows, tmp_path, metric=length, consensus_metric=length, lower_is_better="length"
    )
    assert stored(tmp_path) == genfair.predict(run, rows, consensus_metric=shortness)["prediction"].tolist()
    assert audit.to_dict()["provenance"]["generation"]["consensus_metric"] == "length"


def test_a_stress_test_compares_consensus_outputs_and_keeps_them_apart_from_a_searchs(run, rows, tmp_path):
    def changes(**options):
        spec = {"name": "Swap", "perturbation": "other_patient", "measure": "output_change", "threshold": 0.2}
        return genfair.stress(run, rows, [spec], **options).to_dict()["tests"]

    by_search, by_consensus = changes(out=tmp_path, consensus=0), changes(out=tmp_path)
    assert by_consensus == changes(batch_size=1) != by_search
    samples = [row for part in tmp_path.glob("outputs/*/part-*.json") for row in read_json(part).values()]
    assert set(stored(run)) <= {text for row in samples if len(row) == 6 for text in row}


def test_a_metric_that_only_a_stored_run_names_is_not_imported(run, rows, tmp_path):
    model = shutil.copytree(run / "model", tmp_path / "model")
    (tmp_path / "theirs.py").write_text("raise SystemExit")
    recipe = read_json(model / "genfair.json")
    recipe["candidates"]["quality"] = {f"{tmp_path}/theirs.py:score": 1}
    write_json(model / "genfair.json", recipe)
    with pytest.raises(genfair.InputError, match="never imports"):
        genfair.predict(model, rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"consensus": 4}, "Name the metric"),
        ({"consensus": 1}, "several samples"),
        ({"consensus_metric": "rougeL"}, "needs --consensus N"),
        ({"consensus": 4, "beams": 2, "consensus_metric": "rougeL"}, "Set 'beams' to 1"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(tiny_model, rows, options, message):
    with pytest.raises(genfair.InputError, match=message):
        genfair.predict(tiny_model("t5"), rows, **options)
