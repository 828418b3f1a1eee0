"""Starting GenFair in processes of its own, on loopback."""

import gc
import multiprocessing
import os
import resource
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).resolve().parents[1]
# The launch files for CPUs stay on CPUs on any machine.
ENVIRONMENT = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
# A run imports the last three only when it comes to them, which would cost each fork seconds.
PRELOADED = (
    "genfair.finetuning.train",
    "peft",
    "deepspeed",
    "deepspeed.runtime.zero.muon.muon_optimizer",
    "nltk",
    "transformers.models.bart.modeling_bart",
)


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


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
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

    def __init__(self, mode, arguments, log, largest_file=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([*PRELOADED, __name__])
        environment = {"CUDA_VISIBLE_DEVICES": ""}
        if mode != "single":
            environment |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        if mode.startswith("zero"):
            environment |= {"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_DEEPSPEED_ZERO_STAGE": mode[-1]}
        places = [{}] if mode == "single" else [{"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
        self._log, arguments = log, list(map(str, arguments))
        log.write_text("")
        self.ranks = [
            context.Process(
                target=_run, args=(arguments, environment | place, log, largest_file), daemon=True
            )
            for place in places
        ]
        for rank in self.ranks:
            rank.start()

    def poll(self):
        return self.ranks[0].exitcode

    def finish(self):
        """Each rank's exit status, and the output."""
        try:
            wait_until(lambda: not any(rank.is_alive() for rank in self.ranks))
        finally:
            for rank in self.ranks:
                rank.kill()
        return [rank.exitcode for rank in self.ranks], self._log.read_text()


def _run(arguments, environment, log, largest_file):
    import torch

    from genfair.cli import main

    gc.freeze()
    torch.set_num_threads(1)
    os.environ.update(environment)
    with log.open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv = ["genfair", *arguments]
    main()
