import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genfair.data.groups import cluster_ids, columns_of, group_rows
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.fairness import Groups


def table(**columns):
    return read_table(pd.DataFrame(columns, dtype=object))


def rows_of(grouping):
    return [
        "|".join(label for label, inside in zip(grouping.names, row, strict=True) if inside)
        for row in grouping.members
    ]


def test_a_grouping_is_what_the_statistics_take():
    grouping = group_rows(table(sex=["F|M", "", "M"]), "sex")
    assert isinstance(grouping, Groups)
    assert (grouping.names, grouping.by_row()) == (("F", "M"), ["F|M", "", "M"])


def test_spellings_of_a_sex_are_one_group_and_the_merging_is_shown():
    grouping = group_rows(
        table(Sex=["F", "f ", "Female", "M", "male", "", None, "Unknown", "U", "Other"]), "sex"
    )
    assert rows_of(grouping) == ["Female"] * 3 + ["Male"] * 2 + [""] * 4 + ["Other"]
    assert grouping.merged == {"Female": ["F", "Female", "f"], "Male": ["M", "male"]}


def test_a_lone_spelling_is_the_label():
    grouping = group_rows(table(sex=["M", "F"]), "sex")
    assert (grouping.name, grouping.names, grouping.merged) == ("sex", ("F", "M"), {})


def test_letters_are_sexes_only_where_the_column_says_so():
    assert group_rows(table(size=["S", "M", "m", "Male"]), "size").names == ("M", "Male", "S")


def test_case_spacing_and_number_forms_are_merged_under_the_commonest():
    cells = [
        "NORTH",
        "north",
        "north",
        "North.",
        "site  10",
        "site 10",
        "site 2",
        1,
        "1.0",
        "None",
        "Patient Refused",
    ]
    assert rows_of(grouping := group_rows(table(site=cells), "site")) == (
        ["north"] * 4 + ["site 10"] * 2 + ["site 2", "1", "1", "None", ""]
    )
    assert grouping.names == ("1", "None", "north", "site 2", "site 10")


def test_a_source_may_be_a_hospital():
    assert group_rows(table(source=["North Clinic", "East"]), "source").names == ("East", "North Clinic")


def test_a_row_may_be_in_several_groups():
    cells = [["Male", "Female"], "Female | Male", "['Male', 'Female']", [], "[]", "Male|Male", "Male|NA"]
    assert rows_of(group_rows(table(sex=cells), "sex")) == ["Female|Male"] * 3 + ["", "", "Male", "Male"]


@pytest.mark.parametrize(
    ("band", "ages"),
    [
        ("<40", [0, 39, "39,9", "039Y", "070M", "003W", "120D", "<1", "<40", "18-39", "6 months"]),
        ("40-64", [40, 64.9, "40.0", "045Y", "45 years", "45-year-old", "45 y/o", "40 to 49"]),
        ("65+", [65, ">89", "> 64", "90+", "\u226590", ">=65", "90 or older", "over 89"]),
        ("", ["", None, "NA", "Unknown", "None", "not recorded"]),
    ],
)
def test_ages_as_records_write_them(band, ages):
    assert rows_of(group_rows(table(PatientAge=ages), "patient_age:40,65")) == [band] * len(ages)


def test_bands_keep_their_order_and_an_empty_one_is_left_out():
    assert group_rows(table(age=[100, 9, 50]), "age:10,18,100").names == ("<10", "18-99", "100+")
    assert rows_of(group_rows(table(bmi=[18.4, 18.5, 25]), "bmi:18.5,25")) == ["<18.5", "18.5-<25", "25+"]


def test_an_intersection_has_the_pairs_that_occur():
    grouping = group_rows(
        table(sex=["F", "female", "M", "", "F|M"], age=[70, 30, 30, 70, 20]), "sex + age:65"
    )
    assert grouping.name == "sex+age"
    assert grouping.parts == (("Female", "<65"), ("Female", "65+"), ("M", "<65"))
    assert rows_of(grouping) == ["Female, 65+", "Female, <65", "M, <65", "", "Female, <65|M, <65"]
    assert grouping.merged == {"Female": ["F", "female"]}
    assert columns_of("sex + age:65") == ["sex", "age"]


def test_an_attribute_that_nobody_has_gives_no_groups():
    assert group_rows(table(sex=["", ""], age=[None, None]), "sex+age:65").members.shape == (2, 0)


@pytest.mark.parametrize(
    ("columns", "spec", "cause"),
    [
        ({"age": [30, 70]}, "age", "as in --by age:40,65"),
        ({"bmi": range(100)}, "bmi", "100 values, and the limit is 64 .* --by bmi:40,65"),
        ({"a": list(range(9)) * 9, "b": sorted(list(range(9)) * 9)}, "a+b", "81 groups"),
        ({"age": [30, ">89"]}, "age:95", "row 1: 'age' is a range that spans two bands"),
        ({"age": [30, -1]}, "age:65", "row 1: 'age' is not an age"),
        ({"age": [30, 999]}, "age:65", "row 1: 'age' is not an age"),
        ({"age": [30, "Zebulon"]}, "age:65", "row 1: 'age' is not a finite number"),
        ({"note": ["Zebulon " * 20]}, "note", "more than 100 characters"),
        ({"reference": ["Zebulon"]}, "reference", "holds text"),
        ({"source": ["Zebulon has a cough."]}, "source", "holds text"),
        ({"sex": ["F"]}, "sexx", "Did you mean 'sex'"),
        ({"sex": ["F"]}, "sex,age", "once for each attribute"),
    ],
)
def test_what_cannot_be_grouped_says_why(columns, spec, cause):
    with pytest.raises(InputError, match=cause) as caught:
        group_rows(table(**columns), spec)
    assert "Zebulon" not in str(caught.value)


@pytest.mark.parametrize(
    "spec", ["", "age:", "age:65,40", "age:65+", "age:old", "age:nan", "sex+", "age:1+age:2"]
)
def test_a_malformed_spec_needs_no_table(spec):
    with pytest.raises(InputError, match="age:40,65"):
        columns_of(spec)


@given(st.lists(st.integers(0, 110), min_size=1), st.sets(st.integers(1, 100), min_size=1, max_size=4))
def test_bands_match_pandas(ages, edges):
    edges = sorted(edges)
    grouping = group_rows(table(age=ages), "age:" + ",".join(map(str, edges)))
    expected = pd.cut(ages, [-1, *edges, 200], right=False).remove_unused_categories()
    assert grouping.members.tolist() == pd.get_dummies(expected).to_numpy().tolist()


@given(st.lists(st.sampled_from(["a", "A", "b", "B ", "a|b", "", "NA"]), min_size=1), st.randoms())
def test_row_order_does_not_change_the_groups(cells, random):
    order = random.sample(range(len(cells)), len(cells))
    first, second = group_rows(table(site=cells), "site"), group_rows(table(site=cells).take(order), "site")
    assert (first.names, first.merged) == (second.names, second.merged)
    assert (first.members[order] == second.members).all()


def test_rows_without_a_patient_are_never_one_patient(caplog):
    rows = table(id=list("abcdef"), Subject_ID=["7", "7.0", "", None, "NA", "NA"])
    column, clusters = cluster_ids(rows, None)
    assert (column, clusters[0], clusters[1], len(set(clusters))) == ("Subject_ID", "7", "7", 5)
    assert "4 rows have no 'Subject_ID'" in caplog.text
    assert list(cluster_ids(rows.take([5, 4, 3, 2, 1, 0]), None)[1]) == list(clusters[::-1])


def test_without_patients_each_row_is_a_cluster():
    column, clusters = cluster_ids(table(id=["a", "a"], patient_id=["", ""]), None)
    assert (column, len(set(clusters))) == (None, 2)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["", "NA"], "empty in every row"), (["1", "1.23457E+15"], "row 1: 'site' was rounded")],
)
def test_a_cluster_column_that_cannot_tell_patients_apart(cells, cause):
    with pytest.raises(InputError, match=cause):
        cluster_ids(table(site=cells), "site")
