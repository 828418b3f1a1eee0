"""Which rows a study trains on, chooses on and is judged on."""

import pytest

import genfair
from genfair.files import read_json
from tests.studies.planted import BEST_RATE, STUDY, reports


@pytest.mark.parametrize(("column", "leaks"), [("patient_id", False), ("mrn", True)])
def test_patients_that_folds_cannot_keep_together_are_named(study_file, tmp_path, caplog, column, leaks):
    rows = [{column if key == "patient_id" else key: cell for key, cell in row.items()} for row in reports()]
    result = genfair.study(
        study_file(rows=rows, audit=STUDY["audit"] | {"cluster": column}), tmp_path / "out"
    )
    doubt = f"by '{column}', are also in its training"
    assert (doubt in caplog.text, doubt in " ".join(result.warnings)) == (leaks, leaks)


def test_folds_that_share_validation_rows_each_keep_some(study_file, tmp_path):
    file = study_file(folds={"count": 5, "validation_share": 0.5})
    result = genfair.study(file, tmp_path / "out", validation_only=True)
    folds = read_json(tmp_path / "out/validation/scores/_sample.json")["folds"]
    assert result.failed_runs == []
    assert [folds.count(fold) for fold in range(5)] == pytest.approx([20] * 5, abs=4)
    assert "fold.validation_share: 0.5" in (tmp_path / "out/validation/report.html").read_text()


def test_a_trial_that_diverges_is_passed_over(study_file, tmp_path):
    result = genfair.study(study_file(tune={"training.learning_rate": [9, BEST_RATE]}), tmp_path / "some")
    assert {(run["status"], run["chosen"]) for run in result.to_dict()["runs"]} == {("finished", 1)}
    assert (tmp_path / "some/tables.md").read_text().count("diverged") == 4
    result = genfair.study(study_file(tune={"training.learning_rate": [8, 9]}), tmp_path / "all")
    assert all(run["error"].startswith("Every trial diverged") for run in result.to_dict()["runs"])


def test_only_the_studys_audit_need_suit_the_data(study_file, tmp_path):
    file = study_file()
    with (tmp_path / "recipe.yaml").open("a") as recipe:
        recipe.write("audit: {by: [absent]}\n")
    assert genfair.study(file, tmp_path / "out").failed_runs == []
    with pytest.raises(genfair.InputError, match=r"no column 'absent'.* Add it\.$"):
        genfair.study(study_file(audit=STUDY["audit"] | {"by": ["age:65", "absent"]}), tmp_path / "other")
