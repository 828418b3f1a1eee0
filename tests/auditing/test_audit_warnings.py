import numpy as np
import pytest

import genfair
from tests.views.made_up import REPORTS, rated, reports

FRAME = reports()
VARIED = FRAME.assign(reference=FRAME.reference + " Compared with " + FRAME.id)


def warnings(frame, **options):
    return " ".join(genfair.audit(frame, **{"by": "sex", "resamples": 200} | options).warnings)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (VARIED, "collapsed to templates: 5 texts"),
        (FRAME.assign(prediction=REPORTS[0]), "one text makes up 100%"),
        (FRAME.assign(prediction=REPORTS[0]), "One constant output for everyone scores as well or better"),
        (
            FRAME.assign(prediction=FRAME.prediction.mask(FRAME.index < 3, " ")),
            "empty, and score 0 (3 of 240)",
        ),
        (FRAME.assign(prediction="心脏增大"), "cannot tokenise some outputs (240 of 240)"),
        (FRAME.assign(reference="心脏增大"), "cannot tokenise some references"),
        (FRAME.assign(reference="Knee pain for a week."), "state a chest finding"),
        (FRAME.assign(prediction=FRAME.reference), "Every output equals its reference"),
        (FRAME.drop(columns="patient_id"), "each row counts as one"),
        (FRAME.assign(patient_id=FRAME.patient_id.mask(FRAME.index < 4)), "4 rows have no 'patient_id'"),
        (
            FRAME.assign(split=np.where(FRAME.index < 5, "train", "test")),
            "Training rows are audited too (5 of",
        ),
    ],
)
def test_each_doubt_is_raised(frame, expected):
    assert expected in warnings(frame)


def test_sound_outputs_raise_none_though_they_are_as_templated_as_their_references():
    assert warnings(FRAME) == ""


def test_patients_in_both_splits_of_the_examples_are_counted():
    examples = FRAME.drop(columns="prediction").assign(split=np.where(FRAME.index < 5, "train", "test"))
    assert "also in training (patients: 1)" in warnings(FRAME[5:][["id", "prediction"]], examples=examples)


def test_scores_that_are_blank_or_on_another_scale():
    frame = rated({"A": 3, "B": 4})
    frame.loc[:1, "rating"] = None
    found = warnings(frame, by="site", score="rating")
    assert "left out of it (2 of 120)" in found
    assert "Set --margin" in found
    assert "Set --margin" not in warnings(frame, by="site", score="rating", margin=0.25)


def test_strata_that_the_groups_do_not_share():
    assert "only 0% of the rows lie in strata" in warnings(FRAME, adjust="sex")


def test_resamples_too_few_to_pass_the_correction():
    assert "Give --resamples 240 or more" in warnings(FRAME, by=["sex", "age:65"], resamples=100)


def test_a_cluster_that_divides_patients():
    assert "'id' puts some patients in several clusters (120)" in warnings(FRAME, cluster="id")
    assert warnings(FRAME.assign(family=FRAME.index // 4), cluster="family") == ""
