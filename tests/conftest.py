import functools
import gc
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from genfair.cli import main
from genfair.progress import log

SHARED_DATA = Path(
    os.environ.get("GENFAIR_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SLOW = [
    line
    for line in Path(__file__).with_name("slow.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def pytest_collection():
    # Importing torch and transformers makes millions of objects and little garbage.
    gc.disable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(tuple(SLOW)):
            item.add_marker(pytest.mark.slow)
    # Started last, the tests of ranks would leave the other workers idle.
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/distributed/", "tests/test_on_gpu")))


def pytest_collection_finish():
    # Otherwise each collection of garbage walks all that has been imported.
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data sets in $GENFAIR_TEST_DATA or ../shared/data")
    return SHARED_DATA


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process: cli("audit", path, "--by", "sex")."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["genfair", *map(str, arguments)])
        capsys.readouterr()  # What a fixture's imports printed is not the command's output.
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    yield run
    log.handlers, log.propagate = [], True
    log.setLevel("NOTSET")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny random model: tiny_model("bart")."""
    from testbed.tiny import save_tiny_model

    return functools.cache(lambda name: save_tiny_model(tmp_path_factory.mktemp("model"), name))
