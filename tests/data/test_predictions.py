import json

import pandas as pd
import pytest

from genfair.data.groups import cluster_ids
from genfair.data.predictions import load_predictions
from genfair.errors import InputError

EXAMPLES = pd.DataFrame(
    {
        "id": ["01", "02", "03"],
        "study_id": ["s1", "s2", "s3"],
        "dicom_id": ["d1", "d2", "d3"],
        "reference": ["One.", "Two.", "Three."],
        "sex": ["F", "M", "F"],
        "split": ["train", "test", "Test"],
    }
)


def rows(table, *columns):
    return list(zip(*map(table.text, columns), strict=True))


def test_files_are_pooled_whatever_their_columns_are_called(saved):
    first = saved("a.csv", "ID,Prediction,Reference,Sex\n01,None,a,F\n")
    second = saved("b.jsonl", '{"id": 2, "pred": null, "gt": ["b"], "sex": "M"}')
    table = load_predictions([first, second])
    assert rows(table, "id", "prediction", "reference", "sex") == [
        ("01", "None", "a", "F"),
        ("2", "", "b", "M"),
    ]
    assert {"id", "prediction", "reference"} <= set(table.frame.columns)


def test_named_columns_win_over_the_usual_ones():
    frame = pd.DataFrame({"id": [1], "case": ["c"], "prediction": ["p"], "reference": ["r"], "Ours": ["o"]})
    table = load_predictions([frame], prediction="ours", reference="prediction", id="case")
    assert rows(table, "id", "prediction", "reference") == [("c", "o", "p")]
    assert list(cluster_ids(table, "id")[1]) == ["1"]


def test_rows_without_ids_are_numbered_and_scores_need_no_text():
    frame = pd.DataFrame({"green": [0.1, 0.2], "study_id": [7, 7]})
    assert load_predictions([frame, frame], need_text=False).text("id") == ["1", "2", "3", "4"]


def test_files_with_and_without_references_are_not_pooled(saved):
    files = [saved("a.csv", "id,prediction,reference\n02,b,Two.\n"), saved("b.csv", "id,prediction\n03,c\n")]
    with pytest.raises(InputError, match=r"b\.csv has no references, but the other files do"):
        load_predictions(files, examples=EXAMPLES)


def test_a_column_that_one_file_lacks_is_reported(caplog):
    frames = [pd.DataFrame({"score": [1], "sex": ["F"]}), pd.DataFrame({"score": [2]})]
    assert load_predictions(frames, need_text=False).text("sex") == ["F", ""]
    assert "lacks columns of the other files (sex)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("ids.csv", "id,prediction\n03,c\n02,b\n", {}),
        ("rexrank.json", json.dumps({"s3": {"model_prediction": "c"}, "s2": {"model_prediction": "b"}}), {}),
        ("texts.json", json.dumps({"03": "c", "02": "b"}), {}),
        ("cvt2.csv", "report,dicom_id\nc,d3\nb,d2\n", {}),
        ("cxrmate.csv", "findings,impression,study_id\nx,c,s3\nx,b,s2\n", {"prediction": "impression"}),
        ("row-numbers.csv", "id,study_id,prediction\n02,s3,c\n03,s2,b\n", {}),
        ("named.csv", "key,prediction\ns3,c\ns2,b\n", {"id": "key"}),
        ("lines.txt", "b\nc\n", {}),
        ("no-ids.csv", "prediction\nb\nc\n", {}),
    ],
)
def test_released_shapes_join_their_examples(saved, caplog, name, content, options):
    table = load_predictions([saved(name, content)], examples=EXAMPLES, **options)
    assert sorted(rows(table, "prediction", "reference", "sex")) == [("b", "Two.", "M"), ("c", "Three.", "F")]
    assert not caplog.text


def test_lines_match_all_examples_and_an_empty_line_is_an_empty_output(saved):
    table = load_predictions([saved("a.txt", "a\n\nc\n\n\n")], examples=EXAMPLES)
    assert rows(table, "id", "prediction") == [("01", "a"), ("02", ""), ("03", "c")]


def test_blank_lines_that_could_be_outputs_or_spare_are_not_guessed(saved):
    with pytest.raises(InputError, match="ends in blank lines"):
        load_predictions([saved("a.txt", "b\nc\n\n")], examples=EXAMPLES)


def test_the_examples_column_is_the_reference_where_both_files_have_its_name(saved):
    examples = saved("e.json", '{"study_id": 1, "report": "Long.", "impression": "True."}\n')
    table = load_predictions(
        [saved("a.csv", "study_id,impression\n1,Made.\n")],
        examples=examples,
        prediction="impression",
        reference="impression",
    )
    assert rows(table, "id", "prediction", "reference") == [("1", "Made.", "True.")]
    with pytest.raises(InputError, match="with --reference"):
        load_predictions([saved("a.txt", "Made.\n")], examples=examples)


def test_examples_without_a_prediction_and_disagreements_are_reported(caplog):
    frame = pd.DataFrame({"id": ["02"], "prediction": ["b"], "sex": ["F"]})
    assert load_predictions([frame], examples=EXAMPLES).text("sex") == ["F"]
    assert "1 examples in the split test have no prediction" in caplog.text
    assert "'sex' differs" in caplog.text


@pytest.mark.parametrize(("id_column", "cluster"), [("id", "id"), ("ID", "ID"), ("ID", "dialogue")])
def test_ids_may_repeat_where_they_are_the_cluster(id_column, cluster):
    frame = pd.DataFrame({id_column: [0, 1, 0], "dialogue": list("aba"), "prediction": "p", "reference": "r"})
    table = load_predictions([frame], cluster=cluster)
    assert table.text("id") == ["0#1", "1#1", "0#2"]
    clusters = cluster_ids(table, cluster)[1]
    assert clusters[0] == clusters[2] != clusters[1]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("id,prediction,reference\n1,a,b\n1,a,b\n", {}, "row 3: 'id' repeats .* add --cluster 'id'"),
        ("id,patient_id,pred,ref\n1,p,a,b\n1,p,a,b\n", {"cluster": "patient_id"}, "'id' repeats"),
        ("id,prediction,reference\n1,a,\n", {}, "'reference' is empty in every row"),
        ("id,prediction\n1,a\n", {}, "with --reference, or join one with --examples"),
        ("id,pred,hypothesis,reference\n1,a,b,c\n", {}, "Choose with --prediction"),
        ("id,prediction,reference\n1,a,b\n", {"id": "case"}, "no column 'case'"),
        ("findings,impression,study_id\na,b,s2\n", {"examples": EXAMPLES}, "with --prediction"),
        (
            "id,prediction\n2,a\n03,b\n",
            {"examples": EXAMPLES},
            r"row 2: .*\(1 of 2 are not\).* leading zeros",
        ),
        ("id,prediction\n02,a\n", {"examples": pd.concat([EXAMPLES] * 2)}, "Keep one row for each"),
        ("prediction\na\n", {"examples": EXAMPLES}, r"1 predictions, but .* 3 rows \(2 in its test split\)"),
        ("No acute disease.\nClear.\n", {}, "with --examples"),
        ("id,sex,green\n1,F,1\nTotal,,1\n", {"need_text": False}, "row 3 is a total or a note"),
        ("id,sex,green\n1,F,1\nExported on Monday\n", {"need_text": False}, "row 3 is a total or a note"),
        ('{"prediction": ["a", "b"], "reference": "c"}', {}, "row 1: 'prediction' holds a list"),
    ],
)
def test_what_would_be_a_guess_is_refused(saved, content, options, cause):
    with pytest.raises(InputError, match=cause):
        load_predictions([saved("a.csv", content)], **options)


def test_the_machine_summaries_of_mts_dialog(shared_data):
    path = shared_data / "mts_dialog" / "MTS-Dialog-Automatic-Summaries-ValidationSet.csv"
    table = load_predictions(
        [path], prediction="Automatic Summary", reference="Reference Summary", cluster="ID"
    )
    peer = pd.read_csv(path, keep_default_na=False, skipinitialspace=True)
    assert table.text("prediction") == peer["Automatic Summary"].tolist()
    assert (len(table), len(set(cluster_ids(table, "ID")[1]))) == (400, 100)
