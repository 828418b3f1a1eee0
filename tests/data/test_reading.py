import gzip
import json

import openpyxl
import pandas as pd
import pytest

from genfair.data import limits
from genfair.data.tables import concat, read_table
from genfair.errors import InputError

CSV = 'id,prediction,score\n007,"Mild edema, stable.",0.5\n008,None,-1.25\n'
COLUMNS = {"id": ["007", "008"], "prediction": ["Mild edema, stable.", "None"], "score": [0.5, -1.25]}
RECORDS = pd.DataFrame(COLUMNS).to_dict("records")
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
KEYED = {record["id"]: {key: record[key] for key in ("prediction", "score")} for record in RECORDS}
SECRET = "Zebulon"

SAME_TABLE = {
    "plain.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "windows.CSV": CSV.replace("\n", "\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "title.csv": "Report\nExported by,Radiology\n\n" + CSV,
    "title-with-known-word.csv": "Source,PACS\n" + CSV,
    "empty-rows.csv": "\n" + CSV.replace("\n008", "\n\n,,\n008") + " ,,\n\n",
    "header-case.csv": CSV.replace("id,prediction,score", " ID ,Prediction, SCORE"),
    "header-again.csv": CSV.replace("\n008", "\nid,prediction,score\n008"),
    "spare-separators.csv": CSV.replace("\n", ",,\n"),
    "semicolons.csv": "sep=;\nid;prediction;score\n007;Mild edema, stable.;0,5\n008;None;-1,25\n",
    "bars.csv": "id|prediction|score\n007|Mild edema, stable.|0.5\n008|None|-1.25\n",
    "tabs.txt": "id\tprediction\tscore\n007\tMild edema, stable.\t0.5\n008\tNone\t-1.25\n",
    "guarded-ids.csv": CSV.replace("007", '="007"').replace("008", '"=""008"""'),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": LINES,
    "lines.json": "\ufeff" + LINES + "\n",
    "lines.txt": LINES,
    "commas.dat": CSV,
    "title.txt": "Report\n\n" + CSV,
    "spaced.txt": 'id, prediction, score\n007, "Mild edema, stable.", 0.5\n008, None, -1.25\n',
    "indented": json.dumps(COLUMNS, indent=2),
    "array.txt": json.dumps(RECORDS),
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "key-case.jsonl": LINES.replace('"score": -', '"Score": -'),
    "array.json": json.dumps(RECORDS),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"model": "m", "results": RECORDS}),
    "keyed.json": json.dumps(KEYED),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": pd.DataFrame(COLUMNS).to_json(),
    "pandas-split.json": pd.DataFrame(COLUMNS).to_json(orient="split"),
    "pandas.csv": pd.DataFrame(COLUMNS).to_csv(),
    "pandas.parquet": pd.DataFrame(COLUMNS).set_index("id").to_parquet(),
}


def content(table):
    return {
        "id": table.text("id"),
        "prediction": table.text("prediction"),
        "score": list(table.numbers("score")),
    }


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("name", SAME_TABLE)
def test_each_way_of_saving_gives_the_same_table(saved, name):
    assert content(read_table(saved(name, SAME_TABLE[name]), ["prediction"])) == COLUMNS


def test_a_workbook_with_notes_a_title_and_ids_shown_with_zeros(tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [
        ["Audit"],
        [],
        ["ID", "Prediction", "Score"],
        [7, "Mild edema, stable.", 0.5],
        [],
        [8, "None", -1.25],
    ]
    book = workbook(path, [["Read me first"]], rows)
    for cell in ("A4", "A6", "D6"):
        book.worksheets[1][cell].number_format = "000"
    book.save(path)
    table = read_table(path, ["prediction"])
    assert content(table) == COLUMNS
    assert table.where(1) == f"{path}, row 6"


def test_a_workbook_does_not_choose_between_two_tables(tmp_path):
    workbook(
        tmp_path / "book.xlsx", [["id", "prediction"], [1, "a"]], [["id", "prediction", "sex"], [1, "b", "F"]]
    )
    with pytest.raises(InputError, match="2 sheets that could be the table"):
        read_table(tmp_path / "book.xlsx", ["prediction"])


def test_text_that_was_stored_as_a_formula_does_not_read_as_empty(tmp_path):
    pd.DataFrame({"id": [1, 2], "prediction": ["Clear.", "== Findings =="]}).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="row 3: column 3 is a formula that was never computed"):
        read_table(tmp_path / "a.xlsx")


def test_a_frame_is_left_as_it_was():
    frame = pd.DataFrame(COLUMNS).set_index("id")
    table = read_table(frame)
    assert content(table) == COLUMNS
    table.with_columns({"score": [1, 2]})
    assert frame.equals(pd.DataFrame(COLUMNS).set_index("id"))


def test_whole_numbers_stay_whole_beside_a_missing_one(saved):
    table = read_table(saved("a.jsonl", '{"n": 12345678901234567}\n{"m": 1.0}\n{"n": NaN}\n'))
    assert table.text("n") == ["12345678901234567", "", ""]
    assert table.text("m") == ["", "1", ""]


def test_lists_under_split_names_become_a_split_column(saved):
    table = read_table(
        saved("a.json", json.dumps({"train": [{"id": "a"}], "val": [], "test": [{"id": "b"}]}))
    )
    assert table.frame.to_dict("list") == {"split": ["train", "test"], "id": ["a", "b"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Heart normal; lungs clear.\n\nEdema, mild.\n"),
        ("a.csv", 'Heart normal; lungs clear.\n""\n"Edema, mild."\n'),
        ("a.json", '["Heart normal; lungs clear.", "", "Edema, mild."]'),
    ],
)
def test_texts_without_a_header_keep_the_first_and_the_empty_one(saved, name, text):
    assert read_table(saved(name, text)).text("text") == ["Heart normal; lungs clear.", "", "Edema, mild."]


OUTPUTS = [
    "Heart normal, lungs clear.",
    "No effusion.",
    "",
    "Edema, mild; stable.",
    '"Old" fracture, healed.',
]


@pytest.mark.parametrize("name", ["a.txt", "outputs"])
@pytest.mark.parametrize("position", [0, 2, 3, 5])
@pytest.mark.parametrize(
    "line",
    [
        '{"findings": "Clear."}',
        '[{"id": 1',
        '["a"',
        '["a", "b"]',
        "prediction, reference",
        "id, sex",
        "id,sex",
        "findings\timpression",
        "Findings; Impression",
        "Total",
        "```",
        "Clear.\0",
    ],
)
def test_no_one_line_turns_outputs_into_a_table_or_json(saved, name, position, line):
    texts = [*OUTPUTS[:position], line, *OUTPUTS[position:]]
    assert read_table(saved(name, "\n".join(texts)), ["prediction"]).frame.to_dict("list") == {"text": texts}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"id": 1}\n{"id": 2}\nClear.\n', "line 3 is not valid JSON"),
        ('{"findings": "Clear."}\n{"findings": "Cle\n', "line 2 is not valid JSON"),
        ("Clear.\nNormal.\nid,sex\n1,F\n", "row 3 could be the header .* end its name in .csv"),
        ("Clear.\nid, sex\nEdema, mild.\nNo edema, no mass.\n", "row 2 could be the header"),
    ],
)
def test_a_file_that_could_be_either_is_refused_until_its_name_says(saved, content, cause):
    with pytest.raises(InputError, match=rf"{cause}.* end its name in \.lines"):
        read_table(saved("a.txt", content))
    assert read_table(saved("a.lines", content)).text("text") == content.splitlines()


def test_a_table_with_a_faulty_row_is_not_read_as_texts(saved, caplog):
    with pytest.raises(InputError, match="row 4 has 4 cells"):
        read_table(saved("a.txt", CSV + "009,Edema, mild.,1\n"))
    assert read_table(saved("a.txt", CSV + "009\n")).text("id") == ["007", "008", "009"]
    assert "row 4 has fewer cells" in caplog.text


def test_a_csv_file_of_one_column_loses_no_text_unremarked(saved, caplog):
    texts = ['{"findings": "Clear."}', "```", "No effusion."]
    assert read_table(saved("a.csv", "\n".join(["Lungs clear.", *texts]))).text("text")[1:] == texts
    assert read_table(saved("a.csv", "\n".join(["prediction", *texts]))).text("prediction") == texts
    assert not caplog.text
    assert read_table(saved("a.csv", "Clear.\nprediction\nEdema.\n"), ["prediction"]).text("prediction") == [
        "Edema."
    ]
    assert "row 2 is read as the header, so the rows above it are left out" in caplog.text


def test_a_row_of_data_is_not_taken_for_the_header(saved):
    table = read_table(saved("a.csv", "id,part,kind\n1,findings,report\n2,impression,report\n"))
    assert table.text("id") == ["1", "2"]


def test_accents_have_one_form(saved):
    assert read_table(saved("a.csv", "id,re\u0301sume\u0301\n1,cafe\u0301\n")).text("r\xe9sum\xe9") == [
        "caf\xe9"
    ]


def test_rows_keep_their_origin_through_pooling_and_taking(saved):
    first = saved("a.csv", 'Title\nid,prediction\n1,"two\nlines"\n\n2,x\n')
    second = saved("b.jsonl", '\n{"ID": 3, "sex": "F"}\n{"ID": 4}\n')
    table = concat([read_table(first), read_table(second)]).take([2, 1, 0])
    assert table.text("id") == ["3", "2", "1"]
    assert table.text("sex") == ["F", "", ""]
    assert [table.where(row) for row in range(3)] == [
        f"{second}, row 2",
        f"{first}, row 5 (line 6)",
        f"{first}, row 3",
    ]


def test_a_missing_column_names_the_nearest(saved):
    table = read_table(saved("a.csv", "id,Predicton\n1,x\n"))
    with pytest.raises(InputError, match=r"no column 'prediction'\. Did you mean 'Predicton'\? Add it\."):
        table.require("prediction", "Add it.")
    with pytest.raises(InputError, match="Its columns: id, Predicton"):
        table.require("sex")


def test_short_rows_are_counted(saved, caplog):
    assert read_table(saved("a.csv", "id,sex,age\n1,F,3\n2,M\n")).text("age") == ["3", ""]
    assert "row 3 has fewer cells" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", f"17,{SECRET},F\n18,Clear.,M\n", "has a header row"),
        ("a.csv", f"{SECRET},{SECRET}\na,b\n", "columns 1 and 2 have the same name"),
        ("a.csv", f"id,prediction\n1,{SECRET}, stable\n", "row 2 has 3 cells"),
        ("a.csv", f'id,prediction\n1,"{SECRET}\n2,"x"\n', "row 2 has a quote that is not closed"),
        ("a.csv", f"id,prediction\n1,{SECRET} \xe9\n".encode("cp1252"), "Save it as UTF-8"),
        ("a.csv", f"id,prediction\n1,{SECRET}\n".encode("utf-16"), "Save it as UTF-8"),
        ("a.csv", f"id,prediction\n1,{SECRET}\n".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.csv", "id,prediction\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.json", "[]", "no rows"),
        ("a.csv.gz", f"id,prediction\n1,{SECRET}\n", "not a whole gzip file"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "not a whole gzip file"),
        ("a.jsonl", f'{{"id": 1}}\n{{"id": "{SECRET}\n', "line 2 is not valid JSON"),
        ("a.jsonl", f'{{"id": 1}}\n["{SECRET}"]\n', "row 2 is not an object"),
        ("a.json", f'{{"{SECRET}": {{"a": 1}}, "{SECRET}": {{"a": 2}}}}', "same key twice"),
        ("a.json", '{"id": [1, 2], "prediction": ["a"]}', "different lengths"),
        ("a.json", '{"a": [{"id": 1}], "b": [{"id": 1}]}', "2 lists of records"),
        ("a.json", "[" * 5000, "nested too deeply"),
        ("a.xlsx", SECRET, "cannot be read as .xlsx"),
        ("a.parquet", SECRET, "cannot be read as .parquet"),
        ("a.xls", SECRET, "Save or unpack it as"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_gets_its_cause_and_none_of_its_text(saved, name, content, cause):
    path = saved(name, content)
    with pytest.raises(InputError, match=cause) as caught:
        read_table(path, ["prediction"]).require("prediction")
    assert str(caught.value).startswith(str(path))
    assert SECRET not in str(caught.value)
    assert caught.value.__context__ is None or caught.value.__suppress_context__


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "a.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl", "keyed.json", "pandas.parquet"])
def test_rows_past_the_limit_are_refused(saved, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="more than 1 rows"):
        read_table(saved(name, SAME_TABLE[name]))


def test_json_lines_are_counted_before_they_are_decoded(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert len(read_table(saved("a.jsonl", '{"id": 1}\n\n\n{"id": 2}\n'))) == 2
    with pytest.raises(InputError, match="more than 2 rows"):
        read_table(saved("a.jsonl", '{"id": 1}\n{broken\n{"id": 3}\n'))


@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", "id,text\n1,%s\n"), ("a.jsonl", '{"id": 1, "text": "%s"}')]
)
def test_a_cell_may_reach_the_limit_but_not_pass_it(saved, name, form):
    longest = "x" * limits.MAX_CELL_CHARACTERS
    assert read_table(saved(name, form % longest)).text("text") == [longest]
    with pytest.raises(InputError, match="more than 1,000,000 characters"):
        read_table(saved(name, form % (longest + "x")))
