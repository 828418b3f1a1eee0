from functools import partial

import pytest

import genfair
from genfair.workflows.study import running
from tests.workflows.study.planted import STUDY, StandIn, write_study


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(running, "trained", StandIn())
    return running.trained


@pytest.fixture
def study_file(tmp_path, tiny_model, stand_in):
    """Write the planted study, with changes to its keys."""
    return partial(write_study, tmp_path, tiny_model("t5"))


@pytest.fixture(scope="package")
def full(tmp_path_factory, tiny_model):
    """The folder and the result of a planted study with seeds, a sweep and a baseline that sees groups."""
    folder, once = tmp_path_factory.mktemp("full"), {"first_folds": 1, "first_seeds": 1}
    arms = STUDY["arms"] | {
        "by_age": {"overrides": {"objective": {"method": "reweight", "by": "age:65"}}, **once},
        "gamma": {"sweep": {"objective.gamma": [1, 0.25, 0.75]}, **once},
    }
    audit = STUDY["audit"] | {"adjust": "length"}
    file = write_study(folder, tiny_model("t5"), arms=arms, audit=audit, seeds=[0, 1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "trained", StandIn())
        return folder / "out", genfair.study(file, folder / "out")
