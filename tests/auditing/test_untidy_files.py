"""Untidy files, through the command line: each gives the scores of the tidy one, or says what to do."""

import json

import pandas as pd
import pytest

TEXTS = ["No acute disease.", "Mild cardiomegaly. No fracture.", "Mild edema. Small left effusion."]
TIDY = pd.DataFrame(
    {
        "id": f"CXR{n}",
        "sex": "FM"[n % 2],
        "age": 40 + n,
        "reference": TEXTS[n % 3],
        "prediction": TEXTS[n % 5 % 3],
    }
    for n in range(48)
)


@pytest.fixture
def audit(cli, tmp_path):
    def run(rows, name, *flags):
        path, out = tmp_path / name, tmp_path / "out"
        if name.endswith(".csv"):
            rows.to_csv(path, index=False)
        elif name.endswith(".jsonl"):
            rows.to_json(path, orient="records", lines=True)
        else:
            rows.set_index("id").to_json(path, orient="index")
        outcome = cli("audit", path, "--metric", "rougeL", "--metric", "chexpert_f1", "--out", out, *flags)
        return outcome, json.loads((out / "audit.json").read_text()) if outcome.status == 0 else None

    return run


@pytest.mark.parametrize(
    ("name", "write", "taken_off"),
    [
        ("think.csv", lambda text: f"<think>Pneumonia? Maybe.</think>\n{text}", "reasoning block"),
        ("special.csv", lambda text: f"<pad> {text}</s><pad>", "control tokens"),
        ("literal_n.csv", lambda text: text.replace(". ", ".\\n"), "line breaks"),
        ("pegasus.jsonl", lambda text: text.replace(". ", ".<n>"), "line breaks"),
        ("pipeline.jsonl", lambda text: [{"generated_text": text}], ""),
        ("list.csv", lambda text: [text], ""),
    ],
)
def test_markup_leaves_the_scores_as_they_are(audit, name, write, taken_off):
    _, tidy = audit(TIDY, "tidy.csv", "--by", "sex")
    _, found = audit(TIDY.assign(prediction=TIDY.prediction.map(write)), name, "--by", "sex")
    assert found["overall"] == tidy["overall"]
    assert taken_off in " ".join(found["warnings"])


@pytest.mark.parametrize(
    ("name", "column", "cell", "by", "cause"),
    [
        ("list.csv", "prediction", TEXTS, "sex", "holds a list"),
        ("list.jsonl", "prediction", TEXTS, "sex", "holds a list"),
        ("ages.csv", "patientage", 999, "patientage:65", "is not an age"),
        ("deep.jsonl", "sex", json.loads("[" * 200 + "]" * 200), "sex", "nested too deeply"),
    ],
)
def test_a_cell_that_cannot_be_read_gives_status_2(audit, name, column, cell, by, cause):
    outcome, _ = audit(TIDY.assign(**{column: [cell] * len(TIDY)}), name, "--by", by)
    assert (outcome.status, cause in outcome.err) == (2, True)


def test_words_for_unknown_are_counted_and_make_no_group(audit):
    unknown = ["Not documented", "Asked but unknown", "Decline to State", "Unknown or Not Reported"]
    rows = TIDY.assign(race=["White", "Black"] * 22 + unknown)
    race = audit(rows, "races.csv", "--by", "race")[1]["attributes"]["race"]
    assert (list(race["groups"]), race["unknown"]) == (["Black", "White"], 4)


def test_rexranks_file_is_joined_to_open_i_and_scored_against_the_findings(audit, tmp_path):
    findings = TIDY.reference + " The mediastinum is normal."
    examples = TIDY[["id", "age"]].assign(source=findings, reference="Stable.", split="train")
    examples.to_json(tmp_path / "examples.jsonl", orient="records", lines=True)
    outputs = pd.DataFrame({"id": TIDY.id + "_IM-0001", "model_prediction": findings})
    flags = ("--examples", tmp_path / "examples.jsonl", "--by", "age:65")
    assert audit(outputs, "outputs.json", *flags, "--reference", "source")[1]["overall"]["rougeL"] == 1
    warnings = " ".join(audit(outputs, "outputs.json", *flags)[1]["warnings"])
    assert ("give --reference source" in warnings, "too high" in warnings) == (True, False)
