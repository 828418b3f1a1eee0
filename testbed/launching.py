"""Starting GenFair in processes of its own, on loopback."""

import json
import multiprocessing
import os
import resource
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).resolve().parents[1]
# The launch files for CPUs stay on CPUs on any machine.
ENVIRONMENT = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def command(mode, *arguments, module="genfair"):
    """`mode` is `single`, or the end of a launch file's name, as in `zero3`, or such a file's path."""
    if mode == "single":
        return [sys.executable, "-m", module, *map(str, arguments)]
    file = mode if isinstance(mode, Path) else ROOT / "launch" / f"cpu_{mode}.yaml"
    launcher = ["-m", "accelerate.commands.launch", "--config_file", file, "--main_process_port", free_port()]
    return [sys.executable, *map(str, [*launcher, "-m", module, *arguments])]


@contextmanager
def started(arguments, log, **options):
    """The process, which with all that it started is gone after the block."""
    options = {"env": ENVIRONMENT} | options
    with log.open("w") as output:
        process = psutil.Popen(arguments, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    if process.poll() is None:
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        # The run folder's lock goes only with its process.
        wait_until(lambda: not any(map(_is_alive, family)))
        process.wait()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def finish(arguments, log, **options):
    """The exit status and the output."""
    with started(arguments, log, **options) as process:
        return process.wait(timeout=600), log.read_text()


def wait_until(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        assert process is None or process.poll() is None, "the process ended first"
        time.sleep(0.01)


def launch_file(folder, name, **changes):
    """A file of launch/, for two processes, with some of DeepSpeed's settings changed."""
    config = yaml.safe_load((ROOT / "launch" / f"{name}.yaml").read_text()) | {"num_processes": 2}
    config["deepspeed_config"] |= changes
    (folder / "launch.yaml").write_text(yaml.safe_dump(config))
    return folder / "launch.yaml"


class Forked:
    """A command on one rank or two, with no launcher to clean up after it.

    Its processes are forked from one that has imported everything, so they start at once.
    """

    def __init__(self, mode, arguments, log, largest_file=None, module="genfair"):
        environment = {"CUDA_VISIBLE_DEVICES": ""}
        if mode != "single":
            environment |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        if mode.startswith("zero"):
            environment |= {"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_DEEPSPEED_ZERO_STAGE": mode[-1]}
        places = [{}] if mode == "single" else [{"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
        self._log = log
        log.write_text("")
        self.ranks = [_fork(module, arguments, environment | place, log, largest_file) for place in places]

    def poll(self):
        return self.ranks[0].exitcode

    def finish(self):
        """Each rank's exit status, and the output."""
        return _statuses(self.ranks), self._log.read_text()


def finish_forked(mode, *arguments, module, log):
    """As `finish(command(...))` on two ranks, but the launcher and the ranks are forked.

    The launcher still reads its file and gives the ranks their environment.
    """
    log.write_text("")
    with tempfile.TemporaryDirectory() as folder:
        _, _, launch, *options = command(mode, folder, module="testbed.stand_in")
        launcher = _fork(launch, options, ENVIRONMENT, log)
        files = [Path(folder) / f"{rank}.json" for rank in (0, 1)]
        wait_until(lambda: all(map(Path.exists, files)) or not launcher.is_alive())
        assert launcher.is_alive(), log.read_text()
        ranks = [_fork(module, arguments, json.loads(file.read_text()), log) for file in files]
        statuses = _statuses(ranks, seconds=600)
    return max([*statuses, *_statuses([launcher])], key=abs), log.read_text()


def _statuses(processes, seconds=300):
    try:
        wait_until(lambda: not any(process.is_alive() for process in processes), seconds=seconds)
    finally:
        for process in processes:
            process.kill()
    return [process.exitcode for process in processes]


def _fork(module, arguments, environment, log, largest_file=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["testbed.preloaded", __name__])
    process = context.Process(
        target=_run, args=(module, list(map(str, arguments)), environment, log, largest_file), daemon=True
    )
    process.start()
    return process


def _run(module, arguments, environment, log, largest_file):
    import torch

    import testbed.preloaded  # noqa: F401  The fork server passes over a failed import in silence.

    torch.set_num_threads(1)
    os.environ.update(environment)
    with log.open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
