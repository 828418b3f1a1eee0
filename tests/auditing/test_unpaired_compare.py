import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import genfair
from genfair.cli import app
from tests.views.made_up import rated, reports, saved


def later(frame):
    """The same rows as other patients' other examples."""
    return frame.assign(id="later " + frame.id, patient_id="later " + frame.patient_id.astype(str))


BEFORE, AFTER = rated({"A": 0.8, "B": 0.5}), later(rated({"A": 0.8, "B": 0.7}, size=[90, 70], seed=1))


def compare(before, after, **options):
    return genfair.compare(before, after, unpaired=True, **{"by": "site", "score": "rating"} | options)


def fields(value):
    return {key: fields(each) for key, each in value.items()} if isinstance(value, dict) else None


def test_it_has_the_fields_and_verdicts_of_a_paired_comparison():
    data = compare(BEFORE, AFTER, margin=0.06).to_dict()
    paired = genfair.compare(BEFORE, BEFORE, by="site", score="rating").to_dict()
    assert data["settings"].pop("unpaired")
    assert fields(data | {"sides": None}) == fields(paired)
    result = data["attributes"]["site"]["metrics"]["rating"]
    assert (result["verdict"], result["mfd"]["change"]) == ("fairer", pytest.approx(-0.2))
    assert data["sides"]["treated"]["attributes"]["site"]["groups"]["B"] == {"n": 70, "clusters": 70}
    assert (data["rows"], data["clusters"], data["warnings"]) == (280, 280, [])


def test_each_sides_scores_are_those_of_its_audit():
    before, after = reports(), later(reports(200, old_errors=0.2, seed=1))
    options = {"by": "age:65", "metric": ["rougeL", "chexpert_f1", "bleu2"], "adjust": ["findings", "length"]}
    result = genfair.compare(before, after, unpaired=True, **options)
    for side, frame in (("baseline", before), ("treated", after)):
        alone = genfair.audit(frame, resamples=100, **options).by_group
        pd.testing.assert_frame_equal(result.by_group.xs(side, axis=1, level=1), alone)
    assert result.to_dict()["attributes"]["age"]["metrics"]["bleu2"]["adjusted_mfd"]["ci"][1] < 0


def test_spellings_and_row_order_change_nothing_and_a_lone_group_is_shown():
    after = pd.concat([AFTER.assign(site=AFTER.site.str.lower()), rated({"New": 0.2}).assign(id=range(60))])
    result = compare(BEFORE, after.assign(patient_id=after.patient_id.astype(str) + "x"))
    assert result.to_frame().mfd_change[0] == pytest.approx(-0.2)
    assert result.by_group.loc[("site", "New"), "rating"].isna().tolist() == [True, False, True, True, True]
    assert "New" in result._repr_html_()
    assert compare(BEFORE[::-1], AFTER[::-1]).to_dict() == compare(BEFORE, AFTER).to_dict()


def test_patients_on_both_sides_count_once_and_are_told():
    result = compare(BEFORE, AFTER.assign(patient_id=range(100, 260)))
    assert result.to_dict()["clusters"] == 260
    assert "rows on both sides (20)" in result.warnings[0]


@pytest.mark.parametrize(
    ("after", "options", "words"),
    [
        (AFTER.drop(columns="site"), {}, "no column 'site'"),
        (AFTER, {"adjust": "ward"}, "no column 'ward'"),
        (AFTER.rename(columns={"patient_id": "subject_id"}), {}, "in the same column"),
        ([AFTER, later(AFTER)], {}, "are seeds of one system"),
        (AFTER, {"common": True}, "Give one"),
        (AFTER, {"discover": "site"}, "searches for no subgroups"),
        (BEFORE[1:], {"shareable": True}, "subtracting one side"),
    ],
)
def test_what_cannot_be_compared_is_refused(after, options, words):
    with pytest.raises(genfair.InputError, match=words):
        compare(BEFORE.assign(ward="x"), after, **options)


def test_a_group_that_is_small_on_one_side_is_suppressed_there():
    before = rated({"A": 0.8, "B": 0.5, "C": 0.1, "Tiny": 0.1}, size=[60, 60, 3, 2])
    after = later(rated({"A": 0.8, "B": 0.7, "C": 0.1}, seed=1))
    result = compare(before, after, shareable=True, floor="rating=0.3")
    data = result.to_dict()
    assert data["overall"]["rating"]["baseline"] == pytest.approx(0.65)
    assert data["attributes"]["site"]["metrics"]["rating"]["groups"]["C"]["baseline"] is None
    assert data["sides"]["baseline"]["attributes"]["site"]["groups"]["C"] is None
    assert (data["attributes"]["site"]["suppressed"], len(result.failed_gates)) == (2, 1)
    assert "Tiny" not in json.dumps(data) + result._repr_html_()


def test_the_command_takes_the_flag_and_suggests_it(tmp_path):
    before, after = (
        str(saved(frame, tmp_path / name)) for frame, name in ((BEFORE, "a.csv"), (AFTER, "b.csv"))
    )
    command = ["compare", "--baseline", before, "--treated", after, "--by", "site", "--score", "rating"]
    assert "give --unpaired" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--unpaired", "--floor", "rating=0.6"]).exit_code == 0
    assert CliRunner().invoke(app, [*command, "--unpaired", "--floor", "rating=0.75"]).exit_code == 1


def test_a_paired_comparison_counts_each_runs_missed_findings():
    frame = reports(20).assign(reference="Mild cardiomegaly.")
    runs = [frame.assign(prediction=text) for text in ("Mild cardiomegaly.", "Small left pleural effusion.")]
    missed = genfair.compare(runs, runs[0], metric="chexpert_f1").to_dict()["missed_findings"]
    assert missed == {"stated": 40, "baseline": [0, 40], "treated": [0]}


def test_an_unpaired_comparison_counts_missed_findings_of_each_sides_own_references():
    frame = reports(40).assign(reference="Mild cardiomegaly.", prediction="Mild cardiomegaly.")
    before, after = frame[:30], frame[30:].assign(prediction=["Normal."] * 40 + ["Mild cardiomegaly."] * 10)
    options = {"unpaired": True, "metric": "chexpert_f1"}
    screen = genfair.compare(before, after, **options)._document().summary.answers[0]
    assert screen.lead == "It now misses about 8 in 10 findings."
    assert screen.text.startswith("That is 40 of 50, against 0 of 30 before.")
    assert genfair.compare(before, after, shareable=True, **options).to_dict()["missed_findings"] is None
