"""Runs a Slurm job's one step, and requeues the job if it was stopped in time to save.

    python -m genfair.distributed.slurm SRUN_ARGUMENT...

The scripts of launch/ end in this. Slurm sends USR1 to it before the time limit, and TERM to the step on
pre-emption. A cancelled job gets TERM too, so only Slurm's record of the job can tell those two apart.
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from threading import Event

# A job that was warned sooner would spend its life starting, and saving nothing.
_SHORTEST_RUN = float(os.environ.get("GENFAIR_SHORTEST_RUN", "120"))
_MAX_REQUEUES = int(os.environ.get("GENFAIR_MAX_REQUEUES", "50"))


def supervise(srun_arguments: Sequence[str]) -> int:
    """Returns the job's exit status."""
    job, started, warned = _job_id(), time.monotonic(), Event()

    def note_warning(*_: object) -> None:
        if (seconds := time.monotonic() - started) >= _SHORTEST_RUN:
            warned.set()
        else:
            _say(
                f"The warning of the time limit came after only {seconds:.0f} seconds, so this job runs to "
                "its limit and is not requeued. Raise --time, or ask for a later one: --signal B:USR1@60."
            )

    signal.signal(signal.SIGUSR1, note_warning)
    # The step has its own TERM. If this process ended first, Slurm would kill the step while it saves.
    signal.signal(signal.SIGTERM, lambda *_: None)
    step, is_out_of_time = subprocess.Popen(["srun", *srun_arguments]), False
    # The handler only takes note, so a signal counts whenever it comes, even before the step exists.
    while step.poll() is None:
        if warned.is_set() and not is_out_of_time and _has_step(job):
            is_out_of_time = _slurm("scancel", "--signal=TERM", job) is not None
        with suppress(subprocess.TimeoutExpired):
            step.wait(timeout=0.5)
    if step.returncode != 0:
        _requeue_if_interrupted(job, step.returncode, is_out_of_time)
    return step.returncode if step.returncode >= 0 else 128 - step.returncode


def _requeue_if_interrupted(job: str, status: int, is_out_of_time: bool) -> None:
    record = dict(re.findall(r"(\w+)=(\S*)", _slurm("scontrol", "show", "job", job) or ""))
    is_preempted = record.get("PreemptTime", "None") != "None"
    if record.get("JobState") != "RUNNING" or not (is_out_of_time or is_preempted):
        _say(f"The job's step ended with status {status}. The same command resumes it.")
    elif int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= _MAX_REQUEUES:
        _say(f"The job was requeued {_MAX_REQUEUES} times, which is the limit. The same command resumes it.")
    else:
        _say(
            f"The job {'was pre-empted' if is_preempted else 'is out of time'}, so it goes back to the queue."
        )
        _slurm("scontrol", "requeue", job)


def _job_id() -> str:
    # One task of an array has the id of the whole array, which would stand for them all.
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _has_step(job: str) -> bool:
    steps = _slurm("squeue", "--steps", "--noheader", "--format=%i", f"--jobs={job}") or ""
    return any(name.rpartition(".")[2].isdigit() for name in steps.split())


def _slurm(*command: str) -> str | None:
    """A command's output, or None if it failed. Its own message goes to the job's log."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return done.stdout if done.returncode == 0 else None


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
