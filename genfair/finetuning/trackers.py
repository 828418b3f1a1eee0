"""TensorBoard and W&B, through Accelerate's trackers. They get the numbers of metrics.jsonl, and no text."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from accelerate.tracking import TensorBoardTracker, WandBTracker

from genfair.config.loading import flatten
from genfair.config.recipe import Recipe
from genfair.errors import InputError
from genfair.files import content_hash

Track = Callable[[int, dict[str, Any]], None]
"""Takes a step, counted over both stages, and its line of metrics.jsonl."""


def check_trackers(names: Sequence[str]) -> None:
    for name in names:
        if find_spec(name) is None:
            raise InputError(f"training.trackers names {name}. Run `pip install {name}`, or leave it out.")


@contextmanager
def tracking(names: Sequence[str], run: Path, recipe: Recipe) -> Iterator[Track]:
    """The trackers start with the first step, so a finished run starts none."""
    trackers: list[Any] = []
    with ExitStack() as running:

        def track(step: int, line: dict[str, Any]) -> None:
            for name in names[len(trackers) :]:
                trackers.append(_start(name, run, recipe, step))
                running.callback(trackers[-1].finish)
            flat = flatten(line, separator="/")
            numbers = {key: value for key, value in flat.items() if isinstance(value, int | float)}
            for tracker in trackers:
                tracker.log(numbers, step=step)

        yield track


def _start(name: str, run: Path, recipe: Recipe, step: int) -> Any:
    if name == "tensorboard":
        # Drops what a stopped run had logged beyond its checkpoint.
        tracker = TensorBoardTracker("tensorboard", run, purge_step=step)
    else:
        settings = recipe.model_dump(mode="json", include={"warmup", "objective", "training", "generation"})
        # Without `loss`, so that a run which began before that key existed keeps its id.
        objective = recipe.objective.model_dump(exclude={"loss"})
        tracker = WandBTracker(
            os.environ.get("WANDB_PROJECT", "genfair"),
            name=run.absolute().name,
            id=content_hash([str(run.resolve()), objective, recipe.training.seed])[:16],
            resume="allow",
            dir=run,
            config=settings,
            # The terminal and the command line show paths and ids.
            settings={"console": "off", "silent": True, "x_disable_meta": True, "disable_git": True},
        )
    try:
        tracker.start()
    except Exception as error:  # W&B has many kinds, for logins and the network.
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{name} cannot start: {cause}. Mend that, or set training.trackers=[].") from None
    return tracker
