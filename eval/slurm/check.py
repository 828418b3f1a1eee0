"""A real run and a real study, through the scripts of launch/, on a real Slurm that interrupts them.

    eval/slurm/cluster.sh python -m eval.slurm.check

Each must end with the unbroken result after a time limit and after a pre-emption, and stay cancelled when it
is cancelled. The run is a tiny BART on two ranks. The time limit is real, but is lowered once training is
under way, so that the check need not wait for it. Slurm looks at time limits twice a minute.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from genfair.files import file_hash, write_json
from testbed.launching import ROOT, wait_until
from testbed.tiny import save_tiny_model
from testbed.tiny_runs import write_recipe

# Enough steps to outlast Slurm's half minute between two looks.
EPOCHS = {"run": 300, "study": 350}
RESULTS = ("**/model/model.safetensors", "**/predictions.jsonl", "**/candidates.jsonl")


def slurm(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@dataclass(frozen=True)
class Job:
    id: str
    out: Path

    @classmethod
    def submit(cls, kind: str, file: Path, out: Path, *options: str) -> "Job":
        script = {
            "run": [
                "--nodes=1",
                "--gpus-per-node=2",
                ROOT / "launch/slurm.sh",
                ROOT / "launch/ddp.yaml",
                "train",
            ],
            "study": ["--array=0", ROOT / "launch/slurm_study.sh"],
        }[kind]
        usual = ["--parsable", "--cpus-per-task=2", f"--output={out}.log"]
        id_ = slurm("sbatch", *usual, *options, *script, file, "--out", out)
        return cls(f"{id_}_0" if kind == "study" else id_, out)

    def field(self, name: str) -> str:
        return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", self.id))[1]

    @property
    def log(self) -> str:
        return Path(f"{self.out}.log").read_text()

    def wait_for_training(self) -> None:
        wait_until(
            lambda: any('"train", "step": 3' in path.read_text() for path in self.out.rglob("metrics.jsonl"))
        )

    def wait_for_end(self) -> str:
        deadline = time.monotonic() + 900
        while slurm("squeue", "--noheader") and time.monotonic() < deadline:
            time.sleep(1)
        return self.field("JobState")

    def results(self) -> dict[str, str]:
        files = [path for pattern in RESULTS for path in self.out.glob(pattern) if "cache" not in path.parts]
        return {str(path.relative_to(self.out)): file_hash(path) for path in files}


def reach_time_limit(job: Job) -> None:
    slurm("scontrol", "update", f"JobId={job.id}", "TimeLimit=10")
    wait_until(lambda: "back to the queue" in job.log)
    slurm("scontrol", "update", f"JobId={job.id}", "TimeLimit=600")


def preempt(job: Job) -> None:
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")


def cancel(job: Job) -> None:
    slurm("scancel", job.id)


INTERRUPTIONS: dict[str, Callable[[Job], None]] = {
    "time_limit": reach_time_limit,
    "preemption": preempt,
    "cancellation": cancel,
}


def write_input(kind: str, folder: Path) -> Path:
    recipe = write_recipe(folder, save_tiny_model(folder / "bart", "bart"))
    values = yaml.safe_load(recipe.read_text())
    values["training"] |= {"epochs": EPOCHS[kind], "checkpoint_every": 10**6, "validate_every": 10**6}
    values["training"]["learning_rate"] = 1e-4
    recipe.write_text(yaml.safe_dump(values))
    if kind == "run":
        return recipe
    arms = {"selective": {}, "ce": {"overrides": {"objective.method": "ce"}}}
    study = {"recipe": str(recipe), "arms": arms, "seeds": [0], "audit": values["audit"]}
    study |= {"primary": {"baseline": "ce", "treated": "selective", "attribute": "age", "metric": "rougeL"}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def check(kind: str, folder: Path) -> dict[str, dict[str, object]]:
    file = write_input(kind, folder)
    # With a limit of ten minutes, the warning comes at once. That must not requeue the job.
    unbroken, found = Job.submit(kind, file, folder / "unbroken", "--time=10"), {}
    state, restarts = unbroken.wait_for_end(), int(unbroken.field("Restarts"))
    passed = (state, restarts) == ("COMPLETED", 0) and "is not requeued" in unbroken.log
    found["unbroken"] = {"state": state, "restarts": restarts, "passed": passed}
    print(kind, "unbroken", found["unbroken"], "" if passed else unbroken.log, flush=True)
    for name, interrupt in INTERRUPTIONS.items():
        job = Job.submit(kind, file, folder / name, "--export=ALL,GENFAIR_SHORTEST_RUN=0")
        job.wait_for_training()
        interrupt(job)
        state, restarts, saved = job.wait_for_end(), int(job.field("Restarts")), "saved after step" in job.log
        is_same = job.results() == unbroken.results() != {}
        wanted = ("CANCELLED", 0, False) if interrupt is cancel else ("COMPLETED", 1, True)
        passed = (state, restarts, is_same) == wanted and (saved or interrupt is cancel)
        found[name] = {
            "state": state,
            "restarts": restarts,
            "saved": saved,
            "same": is_same,
            "passed": passed,
        }
        print(kind, name, found[name], "" if passed else job.log, flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kinds", nargs="+", choices=EPOCHS, default=list(EPOCHS))
    parser.add_argument("--out", type=Path, default=Path("eval/results/slurm.json"))
    arguments, results = parser.parse_args(), {}
    os.environ["OMP_NUM_THREADS"] = "1"
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            results[kind] = check(kind, Path(scratch))
    write_json(arguments.out, {"slurm": slurm("sinfo", "--version"), **results})
    return int(not all(case["passed"] for cases in results.values() for case in cases.values()))


if __name__ == "__main__":
    sys.exit(main())
