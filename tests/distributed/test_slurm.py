"""When a job is requeued, against stand-ins for Slurm's commands. eval/slurm/ checks it on a real Slurm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.launching import ROOT

# The step sends a signal to the job's script, and ends only when scancel has been called.
WARNED = "kill -USR1 $PPID; until [ -e signalled ]; do sleep 0.01; done; exit 143"
STAND_INS = {
    "scancel": 'echo "scancel $*" >> calls; touch signalled',
    "scontrol": 'if [ "$1" = show ]; then echo "$RECORD"; else echo "scontrol $*" >> calls; fi',
    # The first look finds that the step does not exist yet.
    "squeue": "echo 7_2.batch; if [ -e looked ]; then echo 7_2.0; fi; touch looked",
}
RUNNING, PREEMPTED = "JobState=RUNNING PreemptTime=None", "JobState=RUNNING PreemptTime=2026-01-01T10:00:00"
SIGNAL, REQUEUE = "scancel --signal=TERM 7_2", "scontrol requeue 7_2"


def run_job(folder, step, **environment):
    for name, script in (STAND_INS | {"srun": f'printf "%s|" "$@"; {step}'}).items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "calls").touch()
    path = os.pathsep.join(map(str, [folder, Path(sys.executable).parent, os.defpath]))
    usual = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2", "SLURM_CPUS_PER_TASK": "8"}
    usual |= {"PATH": path, "PYTHONPATH": str(ROOT), "GENFAIR_SHORTEST_RUN": "0", "RECORD": RUNNING}
    command = ["bash", ROOT / "launch/slurm_study.sh", "my study.yaml", "--out", "here"]
    job = subprocess.run(
        command, cwd=folder, env=usual | environment, capture_output=True, text=True, timeout=300
    )
    assert job.stdout.endswith("|genfair|study|my study.yaml|--out|here|")
    return job.returncode, (folder / "calls").read_text().splitlines(), job.stderr


@pytest.mark.parametrize(
    ("step", "environment", "status", "calls"),
    [
        ("exit 0", {}, 0, []),
        ("exit 2", {}, 2, []),
        (WARNED, {}, 143, [SIGNAL, REQUEUE]),
        (WARNED.replace("143", "0"), {}, 0, [SIGNAL]),
        ("exit 143", {"RECORD": PREEMPTED}, 143, [REQUEUE]),
        ("kill -TERM $PPID; exit 143", {"RECORD": "JobState=COMPLETING PreemptTime=None"}, 143, []),
        (WARNED, {"RECORD": "JobState=CANCELLED PreemptTime=None"}, 143, [SIGNAL]),
        (WARNED, {"SLURM_RESTART_COUNT": "50"}, 143, [SIGNAL]),
    ],
    ids=[
        "finished",
        "failed",
        "out of time",
        "finished while warned",
        "pre-empted",
        "cancelled",
        "cancelled while saving",
        "requeued too often",
    ],
)
def test_a_task_requeues_itself_only_when_out_of_time_or_preempted(
    tmp_path, step, environment, status, calls
):
    assert run_job(tmp_path, step, **environment)[:2] == (status, calls)


def test_a_warning_that_comes_at_once_is_passed_over_and_the_remedy_named(tmp_path):
    status, calls, said = run_job(tmp_path, "kill -USR1 $PPID", GENFAIR_SHORTEST_RUN="1e9")
    assert (status, calls, "Raise --time" in said) == (0, [], True)
