"""Other people's released outputs, from their files as they are."""

import pandas as pd
import pytest

import genfair
from genfair.data.groups import group_rows
from genfair.data.tables import read_table
from genfair.preparation.prepare import prepare
from tests.views.made_up import rated

FINDINGS = "The heart is enlarged. There is mild edema, and a small left effusion."
EXAMPLES = pd.DataFrame(
    {
        "id": f"CXR{n}",
        "patient_id": str(n),
        "source": f"{FINDINGS} Case {n}.",
        "reference": "Failure.",
        "split": split,
    }
    for n, split in enumerate(["train", "test", "test"], 1)
)
OUTPUTS = EXAMPLES[["id"]].assign(prediction=EXAMPLES.source)[::-1]


def audit(outputs, examples=EXAMPLES, **options):
    result = genfair.audit(outputs, examples=examples, metric="rougeL", **options)
    return result.to_dict()["overall"]["rougeL"], " ".join(result.warnings)


def test_ids_that_differ_by_a_suffix_are_joined_whichever_file_has_it():
    for outputs, examples in (
        (OUTPUTS.assign(id=OUTPUTS.id + "_IM-0001"), EXAMPLES),
        (OUTPUTS, EXAMPLES.assign(id=EXAMPLES.id + "_IM-0001")),
    ):
        score, warnings = audit(outputs, examples, reference="source")
        assert (score, "without their suffix" in warnings) == (1, True)


def test_a_suffix_that_tells_rows_apart_is_never_cut():
    with pytest.raises(genfair.InputError, match="spell ids alike"):
        audit(OUTPUTS.assign(id=["CXR1_a", "CXR1_b", "CXR2_a"]))


def test_columns_of_two_names_are_joined_and_two_columns_make_one_reference():
    outputs = OUTPUTS.assign(id=OUTPUTS.id.str[3:], prediction=OUTPUTS.prediction + " Failure.")
    assert audit(outputs, id="id=patient_id", reference="source+reference")[0] == 1


def test_findings_that_are_scored_against_impressions_are_warned_of_and_no_split_is_blamed():
    _, warnings = audit(OUTPUTS)
    assert "give --reference source" in warnings
    assert ("only if the model was trained on that split" in warnings, "too high" in warnings) == (
        True,
        False,
    )
    assert "--reference" not in audit(OUTPUTS.assign(prediction="Heart failure."))[1]


@pytest.mark.parametrize(
    ("spec", "groups"),
    [
        ("race:mimic", ["White", "White", "Black", "Hispanic", "Other", ""]),
        ("race:White=white*,Rest=*", ["White", "White", "Rest", "Rest", "Rest", ""]),
        (
            "race:A=WHITE|black*,unknown=port*",
            ["A", "WHITE - RUSSIAN", "A", "HISPANIC/LATINO - CUBAN", "", ""],
        ),
    ],
)
def test_values_are_regrouped(spec, groups):
    races = [
        "WHITE",
        "WHITE - RUSSIAN",
        "BLACK/AFRICAN",
        "HISPANIC/LATINO - CUBAN",
        "PORTUGUESE",
        "UNABLE TO OBTAIN",
    ]
    grouping = group_rows(read_table(pd.DataFrame({"race": races})), spec)
    assert (grouping.name, grouping.by_row()) == ("race", groups)


@pytest.mark.parametrize(("other", "warns"), [(0.71, False), (0.4, True)])
def test_seeds_that_are_plainly_different_systems_are_warned_of(other, warns):
    runs = [rated({"A": mean, "B": mean}, seed=seed) for seed, mean in enumerate((0.7, 0.7, other))]
    result = genfair.compare(runs[0], runs[1:], by="site", score="rating")
    assert ("treated runs look like different systems" in " ".join(result.warnings)) == warns


@pytest.fixture(scope="module")
def prepared(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    prepare("r2gen", [shared_data / "openi"], folder / "r2gen", no_images=True)
    return folder


@pytest.mark.parametrize(
    ("file", "bleu4"), [("aamn_res.csv", 0.155), ("cvt2distilgpt2.csv", None), ("moerad.csv", None)]
)
def test_a_released_system_is_audited_by_age_in_one_command(shared_data, prepared, file, bleu4):
    examples = prepared / "r2gen/examples.jsonl"
    result = genfair.audit(
        shared_data / "iu_predictions" / file, examples=examples, by="age:65", metric="bleu4"
    )
    found = result.to_dict()
    assert (found["rows"], list(found["attributes"]["age"]["groups"])) == (590, ["<65", "65+"])
    assert bleu4 is None or found["overall"]["bleu4"] == pytest.approx(bleu4, abs=0.01)
