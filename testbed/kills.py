"""Killing a run at random moments, and resuming it."""

import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

from genfair.files import file_hash, remove
from testbed.launching import Forked, wait_until
from testbed.tiny_runs import timeless

SETTINGS = ("training.keep=best", "training.validate_every=2", "generation.batch_size=3")
STAGES = ("start", "warmup", "candidates", "train", "predict", "audit")
FILES = ("warm_model/model.safetensors", "model/model.safetensors", "candidates.jsonl", "predictions.jsonl")


def stage_of(run: Path) -> str:
    if (run / "report.html").is_file():
        return "finished"
    return STAGES[(run / "run.json").is_file() + len(list(run.glob("stages/[a-z]*.json")))]


def outcome_of(run: Path) -> list[Any]:
    return [*(file_hash(run / name) for name in (*FILES, "scores.csv")), timeless(run)]


def kill_and_resume(recipe: Path, mode: str, kills: int, seed: int = 0) -> dict[str, Any]:
    """The kills go to the stages in turn, each at a random moment of the time that its stage takes."""
    run, log, chance = recipe.parent / mode, recipe.parent / "log", random.Random(seed)

    def start() -> Forked:
        return Forked(mode, ["train", recipe, *SETTINGS, "--out", run], log)

    def reach(stage: str, job: Forked) -> float:
        order = (*STAGES, "finished")
        wait_until(lambda: order.index(stage_of(run)) >= order.index(stage), job)
        return time.monotonic()

    job = start()
    begins = [reach(stage, job) for stage in (*STAGES, "finished")]
    statuses, output = job.finish()
    assert not any(statuses), output
    expected, hit, same = outcome_of(run), Counter[str](), 0
    from_checkpoint = 0
    for number in range(kills):
        remove(run)
        job, stage = start(), (number + 3) % len(STAGES)
        reach(STAGES[stage], job)
        time.sleep(chance.uniform(0, begins[stage + 1] - begins[stage]))
        # Before the ranks have met, a survivor could only wait for its launcher.
        for rank in chance.choice([job.ranks, job.ranks[:1], job.ranks[-1:]]) if stage else job.ranks:
            rank.kill()
        hit[stage_of(run)] += 1
        job.finish()
        # Starting again would give the same result, so a checkpoint must be seen to be used.
        saved = [path for path in run.glob("checkpoints/*/step-*") if path.parent.name == stage_of(run)]
        statuses, output = start().finish()
        used = not saved or f"resuming after step {int(max(saved).name.removeprefix('step-'))} " in output
        same += not any(statuses) and used and outcome_of(run) == expected
        from_checkpoint += bool(saved)
    return {
        "mode": mode,
        "kills": kills,
        "resumed_exactly": same,
        "from_a_checkpoint": from_checkpoint,
        "kills_by_stage": dict(hit),
    }
