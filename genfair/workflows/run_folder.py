"""The folder of a run or an evaluation: who may write it, and which of its stages are finished."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from genfair.errors import InputError
from genfair.files import atomic, content_hash, read_json, remove, write_json
from genfair.progress import log
from genfair.report.results import Audit
from genfair.training.ranks import Ranks

Stage = dict[str, Any]
"""A finished stage's record: its `key`, where and how long it ran, and whatever its work returned."""

# A folder that has any of these, but not the record that we expect, is someone else's.
_OUR_NAMES = (
    *("run.json", "evaluation.json", "recipe.yaml", "metrics.jsonl", "stages", "checkpoints"),
    *("warm_model", "candidates.jsonl", "model", "predictions.jsonl", "predictions.meta.json"),
    *Audit.files,
)


class RunFolder:
    def __init__(self, path: Path, ranks: Ranks, cache: Path | None = None) -> None:
        self.path, self._ranks, self._cache = path, ranks, cache

    @contextmanager
    def claimed(
        self, name: str, record: dict[str, Any], identity: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> Iterator[None]:
        """Lock the folder and write `record` as `name`, unless it holds a record of another `identity`."""
        with ExitStack() as held:

            def claim() -> None:
                self._lock(held)
                self._check_owner(name, record, identity)
                for leftover in list(self.path.rglob(".partial-*")):
                    remove(leftover)
                write_json(self.path / name, record)

            self._ranks.on_main(claim)
            yield

    def stage(self, name: str, inputs: Any, artifact: str, work: Callable[[Path], dict[str, Any]]) -> Stage:
        """Make `artifact`, unless this folder or the cache has it.

        `inputs` is all that the artifact depends on. `work` runs on every rank, and is given a folder for
        what it needs to resume.
        """
        key, unfinished = content_hash([name, inputs]), self.path / "checkpoints" / name
        stage = self._ranks.on_main(lambda: self._recall(name, key, artifact))
        if stage is None:
            started = time.perf_counter()
            stage = {"format": 1, "key": key, **work(unfinished), **self._ranks.describe()}
            stage["seconds"] = time.perf_counter() - started
            self._ranks.on_main(lambda: write_json(self._record(name), stage))
            log.info("%s: done in %.0f s", name, stage["seconds"])
        self._ranks.on_main(lambda: self._tidy_and_share(name, stage, artifact, unfinished))
        return stage

    def _record(self, name: str) -> Path:
        return self.path / "stages" / f"{name}.json"

    def _recall(self, name: str, key: str, artifact: str) -> Stage | None:
        entry = self._cache / f"{name}-{key[:32]}" if self._cache else None
        if self._record(name).is_file() and (self.path / artifact).exists():
            log.info("%s: already done", name)
        elif entry and (entry / artifact).exists():
            with atomic(self.path / artifact) as scratch:
                _copy(entry / artifact, scratch)
            write_json(self._record(name), read_json(entry / "stage.json"))
            log.info("%s: taken from the cache", name)
        else:
            return None
        stage: Stage = read_json(self._record(name))
        return stage

    def _tidy_and_share(self, name: str, stage: Stage, artifact: str, unfinished: Path) -> None:
        remove(unfinished)
        if unfinished.parent.is_dir() and not any(unfinished.parent.iterdir()):
            unfinished.parent.rmdir()
        if self._cache is None:
            return
        entry = self._cache / f"{name}-{stage['key'][:32]}"
        # Runs side by side may finish the same stage. The first keeps the entry, since others may be reading.
        with FileLock(self._cache / ".lock"):
            if not (entry / artifact).exists():
                with atomic(entry) as scratch:
                    write_json(scratch / "stage.json", stage)
                    _copy(self.path / artifact, scratch / artifact)

    def _lock(self, held: ExitStack) -> None:
        for folder in filter(None, (self._cache, self.path)):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"{folder} cannot be a folder: {error.strerror}. Choose another.") from None
            if not os.access(folder, os.W_OK):
                raise InputError(f"{folder} cannot be written. Choose another folder.")
        try:
            held.enter_context(FileLock(self.path / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"Another job is writing {self.path}. Wait, or choose another --out.") from None

    def _check_owner(
        self, name: str, record: dict[str, Any], identity: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> None:
        if not (self.path / name).is_file():
            if taken := [ours for ours in _OUR_NAMES if (self.path / ours).exists()]:
                raise InputError(
                    f"{self.path} already holds a {taken[0]} of other work. Choose another --out."
                )
            return
        try:
            before = _flatten(identity(read_json(self.path / name)))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path / name} is not a record of ours. Choose another --out.") from None
        now = _flatten(identity(record))
        changes = [
            f"{key} differs"
            if key.endswith("contents")
            else f"{key} was {before.get(key)}, not {now.get(key)}"
            for key in now | before
            if before.get(key) != now.get(key)
        ]
        if changes:
            raise InputError(
                f"{self.path} was made with other settings ({'; '.join(changes)}), and is left as it is. "
                "Choose another --out."
            )


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target)
    else:
        shutil.copyfile(source, target)
