import numpy as np
import pytest

from genfair.fairness import Groups, Inference, Measure, audit_gaps


def groups_of(labels):
    """Groups from a label a row: "a", "a|b" for both, or "" for unknown."""
    sets = [set(label.split("|")) - {""} for label in labels]
    names = tuple(sorted(set().union(*sets)))
    return Groups(names, np.array([[name in each for name in names] for each in sets], dtype=bool))


@pytest.fixture
def groups():
    return groups_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def audit_one():
    """Audit one metric, "m", over one attribute, and return that attribute's result."""

    def run(measure, labels, clusters=None, strata=None, **settings):
        measure = measure if isinstance(measure, Measure) else Measure.mean(measure)
        clusters = np.arange(len(labels)) if clusters is None else clusters
        audit = audit_gaps({"m": measure}, {"by": groups_of(labels)}, clusters, Inference(**settings), strata)
        return audit.attributes["by"]

    return run
