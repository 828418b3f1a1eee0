import gc
from functools import partial

import pytest

import genfair
from tests.studies.planted import STUDY, StandIn, reports, write_study


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """A study collects before each model, which takes longer than a tiny one if it walks every library."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def stand_in(monkeypatch):
    return StandIn(monkeypatch)


@pytest.fixture
def study_file(tmp_path, stand_in):
    """Write the planted study, with changes to its keys."""
    return partial(write_study, tmp_path)


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """The folder and the result of a planted study with seeds, a sweep and a baseline that sees groups."""
    folder, once = tmp_path_factory.mktemp("full"), {"first_folds": 1, "first_seeds": 1}
    arms = STUDY["arms"] | {
        "by_age": {"overrides": {"objective": {"method": "reweight", "by": "age:65"}}, **once},
        "gamma": {"sweep": {"objective.gamma": [1, 0.25, 0.75]}, **once},
    }
    audit = STUDY["audit"] | {"adjust": "length"}
    file = write_study(folder, rows=reports(200), arms=arms, audit=audit, seeds=[0, 1])
    with pytest.MonkeyPatch.context() as patch:
        StandIn(patch)
        gc.freeze()
        return folder / "out", genfair.study(file, folder / "out")
