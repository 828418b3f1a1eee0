import gzip
import json

import pandas as pd
import pytest

import genfair
from genfair.data import limits
from genfair.data.groups import group_rows
from genfair.data.predictions import load_predictions
from genfair.data.tables import read_table
from genfair.progress import collect_warnings

ANSWER = "Mild edema.\nNo effusion."


def read(tmp_path, suffix, prediction, reference="Clear."):
    path, rows = tmp_path / f"outputs{suffix}", [{"id": 1, "prediction": prediction, "reference": reference}]
    if suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        path.write_text(json.dumps(rows))
    with collect_warnings() as warnings:
        table = load_predictions([path])
    return table.text("prediction")[0], table.text("reference")[0], " ".join(warnings)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
@pytest.mark.parametrize(
    ("written", "named"),
    [
        (f"<think>Pneumonia?\nNo.</think>\n{ANSWER}", "reasoning"),
        (f"Pneumonia?</think><answer>{ANSWER}</answer>", "reasoning"),
        (f"<unused94>thought\nPneumonia?<unused95>{ANSWER}<end_of_turn>", "reasoning"),
        (f"<|channel|>analysis<|message|>Pneumonia?<|end|><|channel|>final<|message|>{ANSWER}", "reasoning"),
        (f"<pad> {ANSWER}</s><pad><pad>", "control tokens"),
        (f"<|im_start|>assistant\n{ANSWER}<|im_end|>", "control tokens"),
        (
            f"<start_of_turn>model\n<extra_id_0>{ANSWER}<\uff5cend\u2581of\u2581sentence\uff5c>",
            "control tokens",
        ),
        (f"[THINK]Pneumonia?[/THINK]{ANSWER}", "reasoning"),
        (f"<|begin_of_thought|>Pneumonia?<|end_of_thought|><|begin_of_solution|>{ANSWER}", "reasoning"),
        (f"<thought>Well.</thought>{ANSWER}<think>Pneumonia?</think>", "reasoning"),
        (ANSWER.replace("\n", "\\n"), "line breaks"),
        (ANSWER.replace("\n", "<n>"), "line breaks"),
        ([ANSWER], ""),
        ([{"generated_text": ANSWER}], ""),
        ({"summary_text": ANSWER}, ""),
        (
            [
                {
                    "generated_text": [
                        {"role": "user", "content": "Findings"},
                        {"role": "assistant", "content": ANSWER},
                    ]
                }
            ],
            "",
        ),
    ],
)
def test_an_output_is_read_as_its_answer_and_a_warning_says_what_was_taken_off(
    tmp_path, suffix, written, named
):
    prediction, _, warnings = read(tmp_path, suffix, written)
    assert prediction == ANSWER
    assert named in warnings if named else not warnings


@pytest.mark.parametrize(
    "text", ["Nodule <6 mm, and >2 mm.", "there is <unk> edema", "[Name] is stable [2].", "['unclosed]", "1"]
)
def test_ordinary_text_stays_as_it_is(tmp_path, text):
    assert read(tmp_path, ".csv", text, text) == (text, text, "")


@pytest.mark.parametrize("failure", ["<think>Could this be pneumonia, or", ".", " ... ", "</s>"])
def test_an_output_without_a_word_is_empty(tmp_path, failure):
    assert read(tmp_path, ".json", failure)[0] == ""


def test_a_references_escaped_line_breaks_are_read_too(tmp_path):
    assert read(tmp_path, ".csv", "Clear.", ANSWER.replace("\n", "\\n"))[1] == ANSWER


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_a_list_of_several_texts_is_refused_in_any_format(tmp_path, suffix):
    with pytest.raises(genfair.InputError, match="holds a list or an object"):
        read(tmp_path, suffix, ["Clear.", "Edema."])
    assert read(tmp_path, ".json", '["Clear.", "Edema."]')[0] == '["Clear.", "Edema."]'


def test_a_deep_cell_and_an_endless_line_are_refused(tmp_path, monkeypatch):
    (deep := tmp_path / "deep.jsonl").write_text('{"id": 0, "sex": ' + "[" * 600 + "]" * 600 + "}\n")
    with pytest.raises(genfair.InputError, match="nested too deeply"):
        read_table(deep)
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 1000)
    (long := tmp_path / "long.csv.gz").write_bytes(gzip.compress(b"id,prediction\n1," + b"a" * 5000))
    with pytest.raises(genfair.InputError, match="line 2 has more than 1,000 characters"):
        read_table(long)


@pytest.mark.parametrize("column", ["patientage", "PATIENTAGE", "ageyears"])
def test_an_age_is_known_by_a_name_that_lost_its_case(column):
    with pytest.raises(genfair.InputError, match="is not an age"):
        group_rows(read_table(pd.DataFrame({column: [40, 999]})), f"{column}:65")
    assert group_rows(read_table(pd.DataFrame({"dosage": [40, 999]})), "dosage:65").names == ("<65", "65+")


def test_the_standards_words_for_unknown_make_no_group():
    races = ["White", "Not documented", "Asked but unknown", "Choose not to disclose", "No information"]
    assert group_rows(read_table(pd.DataFrame({"race": races})), "race").names == ("White",)
