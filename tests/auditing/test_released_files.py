"""Other people's released outputs, from their files as they are."""

import json

import pandas as pd
import pytest

import genfair
from genfair.data.groups import group_rows
from genfair.data.tables import read_table
from genfair.preparation.prepare import prepare
from testbed.downloads.parts import read_examples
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


@pytest.mark.parametrize("name", ["references.json", "references.lines"])
def test_references_in_a_file_of_their_own_replace_all_others(tmp_path, name):
    texts = {"3": "Clear lungs.", "2": "A small nodule.", "1": "No change."}
    keyed = {number: [text] for number, text in texts.items()}
    outputs, references = tmp_path / "outputs.json", tmp_path / name
    outputs.write_text(json.dumps(keyed))
    is_keyed = name.endswith(".json")
    references.write_text(json.dumps(keyed, sort_keys=True) if is_keyed else "\n".join(texts.values()))
    score, warnings = audit(outputs, reference=references, id="id=patient_id")
    assert (score, "differs" in warnings, "by order" in warnings) == (1, False, not is_keyed)
    assert audit(outputs, None, reference=references)[0] == 1
    assert (
        audit(
            pd.DataFrame({"id": list(texts), "prediction": texts.values(), "reference": "Other."}),
            None,
            reference=references,
        )[0]
        == 1
    )


def test_a_file_of_references_must_cover_the_outputs_and_never_hides_a_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("few.json", "source"):
        (tmp_path / name).write_text('{"CXR1": "Clear.", "CXR2": "Clear."}')
    assert audit(OUTPUTS, reference="source")[0] == 1
    with pytest.raises(genfair.InputError, match=r"few\.json \(1 of 3 are not\)"):
        audit(OUTPUTS, reference="few.json")
    with pytest.raises(genfair.InputError, match="or a file of them"):
        audit(OUTPUTS, reference="absent.json")


def test_a_shareable_audit_hides_the_folder_of_its_references(tmp_path):
    outputs = pd.DataFrame({"prediction": [f"Case {n}." for n in range(40)], "sex": ["F", "M"] * 20})
    (references := tmp_path / "references.lines").write_text("\n".join(outputs.prediction))
    result = genfair.audit(outputs, reference=references, by="sex", metric="rougeL", shareable=True)
    assert tmp_path.name not in json.dumps(result.to_dict())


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


def test_a_constant_output_is_no_seed_of_a_system_that_varies():
    varied = pd.DataFrame({"prediction": [f"Edema {n}." for n in range(30)], "reference": "Mild edema."})
    result = genfair.compare([varied, varied.assign(prediction="Edema 0.")], varied, metric="rougeL")
    assert "how many distinct outputs" in " ".join(result.warnings)


@pytest.fixture(scope="module")
def prepared(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    prepare("r2gen", [shared_data / "openi"], folder / "r2gen", no_images=True)
    prepare("openi", [shared_data / "openi"], folder / "openi", task="audit")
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


def test_a_system_with_its_own_split_and_references_is_audited_whole(shared_data, prepared):
    files = shared_data / "iu_predictions"
    found = genfair.audit(
        files / "mrgrl_qwen_result.json",
        reference=files / "mrgrl_qwen_refs.json",
        examples=prepared / "openi/examples.jsonl",
        id="id=patient_id",
        by="age:65",
        metric="rougeL",
    ).to_dict()
    assert (found["rows"], list(found["attributes"]["age"]["groups"])) == (382, ["<65", "65+"])


def test_the_table_for_audits_adds_the_incomplete_reports_and_moves_no_other(shared_data, prepared):
    prepare("openi", [shared_data / "openi"], prepared / "usual")
    usual, every = read_examples(prepared / "usual"), read_examples(prepared / "openi")
    assert (len(usual), len(every)) == (3419, 3955)
    assert all(every[name] == row for name, row in usual.items())
    with pytest.raises(genfair.InputError, match="--task audit is for openi"):
        prepare("mimic-cxr", [], prepared / "other", task="audit")
