"""Other people's files, links to other disks, and a cache that two users share."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import genfair
from genfair.finetuning.metrics_log import _wandb_id
from testbed.tiny_runs import assert_same_weights, write_recipe

TEAM = 61000
ONE, OTHER = 61001, 61002


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("whole")
    genfair.train(write_recipe(folder, tiny_model("bart")), folder / "run", cache=folder / "cache")
    return folder / "run"


@pytest.mark.parametrize("from_cache", [False, True])
@pytest.mark.parametrize("is_linked", [False, True])
def test_redoing_a_stage_keeps_other_files_and_links(whole, tmp_path, from_cache, is_linked):
    run = shutil.copytree(whole, tmp_path / "run")
    if is_linked:
        (run / "model").symlink_to((run / "model").rename(tmp_path / "elsewhere"))
    (run / "checkpoints").mkdir()
    mine = [
        run / "model/README.md",
        run / "warm_model/notes.txt",
        run / "stages/mine.json",
        run / "checkpoints/mine",
    ]
    for file in mine:
        file.write_text("mine")
    cache = shutil.copytree(whole.parent / "cache", tmp_path / "cache") if from_cache else tmp_path / "cache"
    genfair.train(whole / "recipe.yaml", run)
    (run / "stages/warmup.json").unlink()
    (run / "model/model.safetensors").write_text("stale")
    genfair.train(whole / "recipe.yaml", run, cache=cache)
    assert [file.read_text() for file in mine] == ["mine"] * len(mine)
    assert (run / "model").is_symlink() == is_linked
    assert not list(cache.rglob("README.md"))
    assert_same_weights(whole, run)


def test_a_new_run_may_send_its_models_and_checkpoints_to_another_disk(whole, tmp_path):
    (run := tmp_path / "run").mkdir()
    for name in ("model", "checkpoints"):
        (tmp_path / name).mkdir()
        (run / name).symlink_to(tmp_path / name)
    genfair.train(whole / "recipe.yaml", run)
    assert_same_weights(whole, tmp_path)
    assert (run / "checkpoints").is_symlink()


@contextmanager
def as_user(user, umask):
    before = os.umask(umask), os.getgroups()
    os.setgroups([TEAM])
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(before[1])
        os.umask(before[0])


@pytest.fixture
def train_as(cli, whole, tiny_model):
    """Train as a user, in a folder that all can enter, with a cache that belongs to their team."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as two users")
    with as_user(ONE, 0o022):
        if not all(os.access(module.__file__, os.R_OK) for module in (genfair, pytest)):
            pytest.skip("other users cannot read this checkout")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (folder := Path(name)).chmod(0o777)
        recipe = write_recipe(folder, shutil.copytree(tiny_model("bart"), folder / "bart"))
        for path in folder.rglob("*"):
            path.chmod(0o755)
        (cache := folder / "cache").mkdir()
        os.chown(cache, 0, TEAM)

        def train(user, mode, *overrides):
            cache.chmod(mode)
            with as_user(user, 0o077):
                return cli("train", recipe, *overrides, "--cache", cache, "--out", folder / str(user))

        train.cache = cache
        yield train


@pytest.mark.parametrize("mode", [0o770, 0o3770, 0o1777])
def test_a_cache_that_two_users_may_write_serves_both_whatever_their_umask(train_as, mode):
    assert train_as(ONE, mode).status == 0
    second = train_as(OTHER, mode, "objective.gamma=0.7")
    assert (second.status, "candidates: taken from the cache" in second.err) == (0, True), second.err
    if mode != 0o1777:
        assert not any(path.stat().st_mode & 0o007 for path in train_as.cache.rglob("*"))


def test_a_cache_that_cannot_serve_a_user_says_why(train_as):
    os.chown(train_as.cache, ONE, TEAM)
    assert train_as(ONE, 0o755).status == 0
    closed = train_as(OTHER, 0o755)
    assert (closed.status, "cannot be written by this user" in closed.err) == (2, True)
    half_open = train_as(OTHER, 0o775)
    assert (half_open.status, "closed to this user. Its owner can run chmod" in half_open.err) == (2, True)


def test_an_owner_outside_the_caches_group_opens_nothing_to_their_own_group(train_as):
    os.chown(train_as.cache, ONE, TEAM + 500)
    assert train_as(ONE, 0o775).status == 0
    assert {path.stat().st_mode & 0o077 for path in train_as.cache.rglob("*")} == {0}


def test_only_a_run_that_goes_on_keeps_its_wandb_run(tmp_path):
    def start(stage, seconds, folder="run"):
        return _wandb_id(tmp_path / folder, {"stage": stage, "step": 1, "seconds": seconds})

    first = start("warmup", 0.1)
    assert start("warmup", 0.1) == start("train", 0.2) == start("train", 0.2) == first
    redone = start("train", 0.3)
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    copied = start("train", 0.3, "copy")
    warmed_again = start("warmup", 0.4)
    shutil.rmtree(tmp_path / "run")
    assert len({first, redone, copied, warmed_again, start("warmup", 0.1)}) == 5
