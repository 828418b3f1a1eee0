import contextlib
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.compatibility.stored import FORMATS, read_json
from tests.compatibility.surface import small_results


@dataclass(frozen=True)
class Release:
    """`folder` holds its examples as they were stored, and is only ever read."""

    folder: Path
    commands: dict
    surface: dict


@pytest.fixture(scope="session", params=FORMATS, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param.name)
    with tarfile.open(request.param / "examples.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Release(folder, *(read_json(request.param / name) for name in ("commands.json", "surface.json")))


@pytest.fixture(scope="session")
def results(release, tmp_path_factory):
    """A result of each kind from today's code. Their classes are public only through them."""
    folder = tmp_path_factory.mktemp("results")
    for name in ("inputs", "study/scores"):
        shutil.copytree(release.folder / name, folder / name)
    with contextlib.chdir(folder):
        return small_results()


@pytest.fixture
def bring(release, tmp_path, monkeypatch):
    """Work in a folder that has the stored inputs, and copy more examples into it: bring("selective")."""

    def copy(*names):
        for name in names:
            shutil.copytree(release.folder / name, tmp_path / name)

    monkeypatch.chdir(tmp_path)
    copy("inputs")
    return copy


@pytest.fixture
def rerun(release, bring, cli):
    """Run the command that wrote an example, which must end with the status that it had then."""

    def run(name, *more, out=None):
        stored = release.commands[name]
        outcome = cli(*stored["command"].split(), *more, "--out", out or name)
        assert outcome.status == stored["status"], outcome.err
        return outcome

    return run


@pytest.fixture
def same_labeler(release, monkeypatch):
    """As if the labeler's rules had not been edited since the release, so that its keys still hold."""
    version = read_json(release.folder / "study/primary.json")["settings"]["labeler_version"]
    monkeypatch.setattr("genfair.metrics.chexpert.rules.content_hash", lambda _: version)


@pytest.fixture
def updates():
    """A list that grows with each update that any optimizer makes."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    made = []
    with register_optimizer_step_post_hook(lambda optimizer, *_: made.append(type(optimizer))):
        yield made
