"""The variations of the method, each against a worked example."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from genfair.config.recipe import CandidateSettings, ObjectiveSettings, TrainingSettings
from genfair.training.findings import edited_references, rarity_weights
from genfair.training.loop import batches
from genfair.training.objectives import Objective
from genfair.training.quality import Quality
from tests.tiny import load_tiny, random_examples
from tests.training.test_step import assert_same, tuned_step


def test_an_example_is_drawn_by_its_rarest_finding():
    # Sixteen are normal, three have a finding, and one has that and a rarer one.
    present = np.array([[1, 0, 0]] * 16 + [[0, 1, 0]] * 3 + [[0, 1, 1]], dtype=bool)
    weights = rarity_weights(present, 0.5)
    assert weights * 26 / 20 == pytest.approx([1] * 16 + [2] * 3 + [4])
    examples = [replace(one, draws=w) for one, w in zip(random_examples(0, 20), weights, strict=True)]
    epochs = batches(examples, Objective(), TrainingSettings(epochs=200, batch_size=20), "train")
    counts = Counter(one.id for batch in epochs for one in batch)
    assert [counts[one.id] / 200 for one in examples] == pytest.approx(weights, abs=0.12)


def test_a_reference_loses_a_finding_or_gains_one_of_its_source():
    sources = ["Clear lungs.", "Mild cardiomegaly. Small effusion. Old rib fracture. No edema."]
    references = ["Normal chest.", "1. Cardiomegaly. 2. Small effusion."]
    findings = Quality(CandidateSettings()).findings
    assert edited_references(sources, references, findings, ["drop", "add"]) == [
        ["Normal chest."],
        [
            references[1],
            "Normal chest.",
            "Small effusion.",
            "Cardiomegaly.",
            f"Old rib fracture. {references[1]}",
        ],
    ]


@pytest.mark.parametrize("select_by", ["loss", "shortfall"])
def test_minimum_risk_equals_its_definition(tiny_model, select_by):
    model, batch = load_tiny(tiny_model("t5")), [one for one in random_examples(1, 10) if one.candidates]
    objective = ObjectiveSettings(candidate_loss="risk", rank_weight=2, select_by=select_by)
    outcome, gradients = tuned_step(model, batch, objective)
    losses, hardness = [], []
    for one in batch:
        found = model([one.source], [[one.reference, *one.candidates]])
        expected = (found.log_prob / found.length / 0.25)[1:].softmax(0) @ torch.tensor(one.quality)
        losses.append(found.cross_entropy[0] + 2 * (max(one.quality) - expected))
        hardness.append(round((losses[-1] if select_by == "loss" else -expected).item(), 6))
    kept = sorted(range(len(batch)), key=lambda place: -hardness[place])[: math.ceil(len(batch) / 2)]
    assert outcome.selected == [batch[place].id for place in sorted(kept)]
    assert_same(model, outcome, gradients, torch.stack([losses[place] for place in kept]).mean())
