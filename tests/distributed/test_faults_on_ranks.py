"""Faults that only real processes show: kills, a dead rank, and a job over two nodes."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import genfair
from genfair.files import read_json
from testbed.kills import kill_and_resume
from testbed.launching import ENVIRONMENT, ROOT, Forked, finish, free_port, started, wait_until
from testbed.tiny import read_lines
from testbed.tiny_runs import assert_same_weights, write_recipe

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() or find_spec("deepspeed") is None, reason="needs DeepSpeed, and no GPU"
)

SETTINGS = {
    "model.dropout": 0,
    "training.optimizer": "sgd",
    "training.epochs": 10,
    "training.validate_every": 99,
}

# Each node is a process of this machine. A signal to srun reaches the nodes' tasks, as Slurm's would.
SRUN = """#!/bin/bash
while [ "$1" != bash ]; do shift; done
for node in 0 1; do SLURM_NODEID=$node "$@" & tasks="$tasks $!"; done
trap 'kill -TERM $tasks' TERM
for task in $tasks; do while kill -0 $task 2>/dev/null; do wait $task; done; wait $task; status=$?; done
exit $status
"""
SCONTROL = """#!/bin/bash
case "$1 $2" in
  "show hostnames") echo 127.0.0.1; echo 127.0.0.1;;
  "show job") echo JobState=RUNNING PreemptTime=2026-01-01T10:00:00;;
  *) echo "scontrol $*" >&2;;
esac
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("whole")
    genfair.train(write_recipe(folder, tiny_model("bart")), folder / "run", overrides=SETTINGS)
    return folder / "run"


def has_trained(run):
    return (run / "candidates.jsonl").exists() and '"train", "step": 3' in (run / "metrics.jsonl").read_text()


@pytest.mark.parametrize(("mode", "kills"), [("single", 2), ("zero3", 1)])
def test_a_killed_run_resumes_to_exactly_an_unbroken_one(tmp_path, tiny_model, mode, kills):
    assert (
        kill_and_resume(write_recipe(tmp_path, tiny_model("bart")), mode, kills)["resumed_exactly"] == kills
    )


def test_a_dead_rank_ends_the_other_with_a_message_and_one_process_goes_on(whole, cli, tmp_path):
    command = ["train", whole / "recipe.yaml", "--out", tmp_path / "run"]
    job = Forked("ddp", command, tmp_path / "log")
    wait_until(lambda: has_trained(tmp_path / "run"), job)
    job.ranks[1].kill()
    statuses, output = job.finish()
    assert (statuses, "Traceback" in output) == ([2, -signal.SIGKILL], False)
    assert "Another rank has died" in output
    assert "train: resuming after step" in cli(*command).err
    assert_same_weights(whole, tmp_path / "run", tolerance=1e-5)


def test_a_signal_to_one_rank_saves_and_stops_both_and_zero_keeps_its_number_of_ranks(whole, cli, tmp_path):
    command = ["train", whole / "recipe.yaml", "training.checkpoint_every=99", "--out", tmp_path / "run"]
    job = Forked("zero2", command, tmp_path / "log")
    wait_until(lambda: has_trained(tmp_path / "run"), job)
    os.kill(job.ranks[1].pid, signal.SIGSTOP)
    second_job = cli(*command)
    job.ranks[1].terminate()
    os.kill(job.ranks[1].pid, signal.SIGCONT)
    assert "Another job is writing" in second_job.err
    statuses, output = job.finish()
    assert (statuses, "train: saved after step" in output) == ([143, 143], True)
    refused = cli(*command)
    assert (refused.status, "saved under zero2 on 2 ranks" in refused.err) == (2, True)
    assert f"delete {tmp_path / 'run/checkpoints/train'} to start" in refused.err


@pytest.mark.parametrize("mode", ["ddp", "zero3"])
def test_a_full_disk_ends_every_rank_with_a_message(whole, tmp_path, mode):
    command = ["train", whole / "recipe.yaml", "--out", tmp_path / "run"]
    statuses, output = Forked(mode, command, tmp_path / "log", largest_file=50_000).finish()
    assert (statuses, "Traceback" in output) == ([2, 2], False), output
    assert "cannot be written" in output


def test_a_slurm_job_on_two_nodes_that_is_preempted_saves_requeues_and_goes_on(whole, tmp_path):
    for name, script in (("srun", SRUN), ("scontrol", SCONTROL)):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    environment = ENVIRONMENT | {
        "PATH": os.pathsep.join(map(str, [tmp_path, Path(sys.executable).parent, os.defpath]))
    }
    environment |= {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": "a,b",
        "SLURM_NNODES": "2",
        "SLURM_GPUS_ON_NODE": "1",
        "SLURM_CPUS_PER_TASK": "1",
    }
    run, log = tmp_path / "a run", tmp_path / "log"
    job = ["bash", ROOT / "launch/slurm.sh", ROOT / "launch/zero2.yaml", "train", whole / "recipe.yaml"]
    job += ["training.checkpoint_every=99", "--out", run]
    with started(job, log, env=environment | {"PORT": str(free_port())}) as batch:
        wait_until(lambda: has_trained(run), batch)
        (srun,) = batch.children()
        srun.terminate()
        assert batch.wait(timeout=300) != 0, log.read_text()
    assert log.read_text().endswith("scontrol requeue 7\n")
    status, output = finish(job, log, env=environment | {"PORT": str(free_port())})
    assert (status, "train: resuming after step" in output, "queue" in output) == (0, True, False), output
    assert read_json(run / "run.json")["world_size"] == 2
    assert_same_weights(whole, run, tolerance=1e-5)
    assert read_lines(run / "predictions.jsonl") == read_lines(whole / "predictions.jsonl")
