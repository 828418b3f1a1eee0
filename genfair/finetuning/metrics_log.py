"""The log of each step: a line of metrics.jsonl, whose numbers also go to TensorBoard and W&B.

Groups enter here, after the step, and never in training.
"""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.tracking import TensorBoardTracker, WandBTracker

from genfair.config.loading import flatten
from genfair.config.recipe import Recipe
from genfair.data.groups import Grouping, columns_of, group_rows
from genfair.data.tables import Table
from genfair.errors import InputError, first_line, missing_package
from genfair.fairness.gaps import mfd
from genfair.files import content_hash, read_json, write_json, write_json_lines
from genfair.training.keeping import Record


class MetricsLog:
    """Only the main rank writes it. The trackers start with the first step, so a finished run starts none."""

    def __init__(self, run: Path, recipe: Recipe, splits: Mapping[str, Table]) -> None:
        self._path, self._recipe = run / "metrics.jsonl", recipe
        self._row = {id_: row for row, id_ in enumerate(splits["train"].text("id"))}
        self._groupings = known_groupings(splits["train"], recipe.audit.by)
        self._validation_ids = splits["validation"].text("id")
        self._validation_groupings = known_groupings(splits["validation"], recipe.audit.by)
        self._finished: list[Record] = []
        self._trackers: list[Any] = []
        self._wandb_id = ""

    def rewrite(self, finished: Sequence[Record] = ()) -> None:
        """Add the records of a finished stage, if any, and drop all other lines, such as a stopped run's."""
        self._finished += finished
        write_json_lines(self._path, map(self._line, self._finished))

    def append(self, record: Record) -> None:
        line, step = self._line(record), len(self._finished) + record["step"]
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        if record["step"] == 1 and "wandb" in self._recipe.training.trackers:
            self._wandb_id = _wandb_id(self._path.parent, record)
        for name in self._recipe.training.trackers[len(self._trackers) :]:
            self._trackers.append(_start_tracker(name, self._path.parent, self._recipe, step, self._wandb_id))
        numbers = {key: value for key, value in flatten(line, "/").items() if isinstance(value, int | float)}
        for tracker in self._trackers:
            tracker.log(numbers, step=step)

    def close(self) -> None:
        while self._trackers:
            self._trackers.pop().finish()

    def _line(self, record: Record) -> dict[str, Any]:
        rows = [self._row[id_] for id_ in record["selected"]]
        shares = {}
        for grouping in self._groupings:
            members = grouping.members[rows]
            shares[grouping.name] = dict(zip(grouping.names, members.mean(0).tolist(), strict=True))
        line: dict[str, Any] = record | {"selected": len(rows), "selected_share": shares}
        if by_id := line.pop("validation_quality", None):
            quality = np.array([by_id[id_] for id_ in self._validation_ids], dtype=float)
            line["validation_mfd"] = {by.name: self._mfd(quality, by) for by in self._validation_groupings}
        return line

    def _mfd(self, quality: np.ndarray, grouping: Grouping) -> float | None:
        scored, min_group = grouping.members.T & ~np.isnan(quality), self._recipe.audit.min_group
        means = [quality[members].mean() for members in scored if members.sum() >= min_group]
        return mfd(np.array(means)) if len(means) > 1 else None


def known_groupings(rows: Table, by: Sequence[str]) -> list[Grouping]:
    # An attribute may be known for the test split alone.
    filled = {name for spec in by for name in columns_of(spec) if rows.find(name) and any(rows.text(name))}
    return [group_rows(rows, spec) for spec in by if filled.issuperset(columns_of(spec))]


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        if find_spec(name) is None:
            raise missing_package("training.trackers", name, instead="leave it out")


def _wandb_id(run: Path, first: Record) -> str:
    """The same id for as long as the run only goes on. `first` is the record of a stage's first step.

    W&B hides steps that it has seen before. So a stage that is made again, or a copy of the folder, needs a
    new W&B run. A resumed stage is told by its first record, whose timing no other attempt would share.
    """
    file, place, stage = run / "wandb" / "genfair.json", str(run.resolve()), first["stage"]
    known = read_json(file) if file.is_file() else {}
    attempt = content_hash(first)
    # A warm-up that was taken from the cache has left no mark, so the training after it tells.
    is_redone = known.get(stage, known.get("train", attempt)) != attempt
    if known.get("folder") != place or is_redone:
        known = {"id": secrets.token_hex(8), "folder": place}
    write_json(file, known | {stage: attempt})
    return str(known["id"])


def _start_tracker(name: str, run: Path, recipe: Recipe, step: int, wandb_id: str) -> Any:
    if name == "tensorboard":
        # Drops what a stopped run had logged beyond its checkpoint.
        tracker = TensorBoardTracker("tensorboard", run, purge_step=step)
    else:
        settings = recipe.model_dump(mode="json", include={"warmup", "objective", "training", "generation"})
        tracker = WandBTracker(
            os.environ.get("WANDB_PROJECT", "genfair"),
            name=run.absolute().name,
            id=wandb_id,
            resume="allow",
            dir=run,
            config=settings,
            # The terminal and the command line show paths and ids.
            settings={"console": "off", "silent": True, "x_disable_meta": True, "disable_git": True},
        )
    try:
        tracker.start()
    except Exception as error:  # W&B has many kinds, for logins and the network.
        cause = first_line(error)
        raise InputError(f"{name} cannot start: {cause}. Fix that, or set training.trackers=[].") from None
    return tracker
