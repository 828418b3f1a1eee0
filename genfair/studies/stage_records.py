"""A run's stage records: what a study keeps of them, so that its report needs no run folder."""

from pathlib import Path
from typing import Any

from genfair.data.tables import Table
from genfair.files import read_json
from genfair.finetuning.metrics_log import known_groupings
from genfair.inference.predict import STAGES
from genfair.progress import log
from genfair.runs.run_folder import CANDIDATES, MODEL, WARM_MODEL

_MADE = {
    "warmup": f"{WARM_MODEL}/*.safetensors",
    "candidates": CANDIDATES,
    "train": f"{MODEL}/*.safetensors",
    **dict(STAGES.values()),
}


def forget_lost_stages(run: Path) -> None:
    """A study's folder often travels without its weights. A run that still needs them makes them again."""
    for stage, pattern in _MADE.items():
        if (record := run / f"stages/{stage}.json").is_file() and not any(run.glob(pattern)):
            log.info("%s: %s is gone, so this stage is not done", stage, run / pattern)
            record.unlink()


def costs(run: Path) -> dict[str, Any]:
    costs = {}
    for path in sorted(run.glob("stages/*.json")):
        stage = read_json(path)
        steps = stage.get("records", [])
        costs[path.stem] = {
            "key": stage["key"][:32],
            "hash": stage["hash"][:32],
            # A stage that was resumed has timed only its last part.
            "seconds": max(stage["seconds"], sum(step["seconds"] for step in steps)),
            "steps": len(steps),
            "peak_memory_gb": max((step["peak_memory_gb"] for step in steps), default=None),
            "device": stage["hardware"]["device"],
            "world_size": stage["world_size"],
        }
    return costs


def selection(run: Path, training: Table, by: list[str]) -> dict[str, Any]:
    """Each group's share of the training rows, and of those that steps were taken on."""
    if not (run / "stages/train.json").is_file():
        return {}
    place = {id_: row for row, id_ in enumerate(training.text("id"))}
    rows = [
        place[id_] for step in read_json(run / "stages/train.json")["records"] for id_ in step["selected"]
    ]
    return {
        spec: {
            label: {"training": float(members.mean()), "selected": float(members[rows].mean())}
            for label, members in zip(grouping.names, grouping.members.T, strict=True)
        }
        for spec in by
        for grouping in known_groupings(training, [spec])
    }
