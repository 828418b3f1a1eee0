"""From what a command names as its MODEL to a target. Only a model that GenFair loads imports torch."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from genfair.config.options import ServerOptions
from genfair.errors import InputError
from genfair.files import explaining_full_disk
from genfair.inference.examples import Task
from genfair.inference.external.target import ExternalTarget
from genfair.inference.protocol import Model, Target

_URL = re.compile(r"\s*\w+://|https?:/")


@contextmanager
def open_target(model: Model, task: Task, out: Path) -> Iterator[Target]:
    """Around all work with the model. `out` is named if the disk fills."""
    if callable(model) or _URL.match(name := _name_of(model)):
        with explaining_full_disk(out):
            yield ExternalTarget(model if callable(model) else name.strip(), task)
        return
    if unused := [key for key in ServerOptions.__annotations__ if task.options.get(key) is not None]:
        raise InputError(
            f"--{unused[0].replace('_', '-')} is for a served model. Give MODEL as the server's URL, such as "
            "http://localhost:8000/v1, or leave it out."
        )
    from genfair.distributed.faults import guarded
    from genfair.inference.target import EvaluationTarget
    from genfair.models.hub import quiet_transformers

    with quiet_transformers(), guarded(out) as signals:
        yield EvaluationTarget(name, task, signals)


def _name_of(model: object) -> str:
    if not isinstance(model, str | os.PathLike):
        raise InputError("'model' must be a folder, a hub id, a server's URL or a function.")
    return str(model)
