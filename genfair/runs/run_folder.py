"""The folder of a run or an evaluation: who may write it, and which of its stages are finished."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from genfair.config.loading import flatten
from genfair.data.images import check_images
from genfair.data.tables import Table
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError, SharedError
from genfair.files import atomic, content_hash, file_hash, files_under, read_json, remove, write_json
from genfair.progress import log
from genfair.runs.ownership import require_ours, require_writable
from genfair.runs.provenance import training_software
from genfair.runs.result import VIEWS

Stage = dict[str, Any]
"""A finished stage's record: its `key`, its artifact's `hash`, how it ran, and what its work returned."""

WARM_MODEL, CANDIDATES, MODEL, PREDICTIONS = "warm_model", "candidates.jsonl", "model", "predictions.jsonl"
# This file is in a trained model's folder, and so goes wherever the model is copied.
MODEL_RECIPE = "genfair.json"
# Written after a model's stage, since runs that differ only in these share its weights.
_MODEL_LABELS = (MODEL_RECIPE, "generation_config.json", "generation.json")
# Which images have been checked, and their hashes.
_CHECKED_IMAGES = "images.json"
_OUR_FOLDERS = ("stages", "checkpoints", WARM_MODEL, MODEL)
# Nothing is made from these stages, and either may come first.
_LAST_STAGES = ("predict", "predict_validation")
# A folder that has any of these, but not the record that we expect, is someone else's.
_OUR_NAMES = (
    *("run.json", "evaluation.json", "recipe.yaml", "metrics.jsonl", CANDIDATES, PREDICTIONS),
    *("predictions.meta.json", "audit.json", "scores.csv", *VIEWS, _CHECKED_IMAGES, *_OUR_FOLDERS),
)
_COMMANDS = {"run.json": "train", "evaluation.json": "evaluate"}


class RunFolder:
    def __init__(self, path: Path, ranks: Ranks, cache: Path | None = None, *, link: bool = False) -> None:
        """With `link`, this folder and the cache share one copy of a model's weights on disk."""
        self.path, self._ranks, self._cache, self._link = path, ranks, cache, link
        self._reached: set[str] = set()
        self._checked: dict[str, str] = {}

    def check_images(self, table: Table) -> Table:
        """The table with its images' hashes. An image that this folder has seen is not read again."""
        if not self._checked:
            with suppress(OSError, ValueError, TypeError):
                self._checked = dict(read_json(self.path / _CHECKED_IMAGES))

        def check_share() -> dict[str, str]:
            check_images(table.take(range(len(table))[self._ranks.index :: self._ranks.count]), self._checked)
            return self._checked

        for checked in self._ranks.on_each(check_share):
            self._checked |= checked
        return check_images(table, self._checked)

    @contextmanager
    def claimed(
        self, name: str, record: dict[str, Any], identity: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> Iterator[dict[str, Any]]:
        """Lock the folder and write `record` as `name`, unless it holds a record of another `identity`.

        Yields the stored record. A finished run keeps its first one, which tells how it was really made.
        """
        with ExitStack() as held:

            def claim() -> Any:
                self._lock(held)
                self._check_owner(name, record, identity)
                for pattern in (".partial-*", *(f"{ours}/**/.partial-*" for ours in _OUR_FOLDERS)):
                    for leftover in list(self.path.glob(pattern)):
                        remove(leftover)
                if not self._record("predict").is_file():
                    write_json(self.path / name, record | self._environment())
                if self._checked:
                    write_json(self.path / _CHECKED_IMAGES, self._checked)
                return read_json(self.path / name)

            stored = self._ranks.on_main(claim)
            if not all(self._ranks.gather([(self.path / name).is_file()])):
                raise SharedError(f"Not every rank sees {self.path}. Choose an --out that all nodes share.")
            yield stored

    def stage(self, name: str, inputs: Any, artifact: str, work: Callable[[Path], dict[str, Any]]) -> Stage:
        """Make `artifact`, unless this folder or the cache has it. Call it for each stage in turn.

        `inputs` is all that the artifact depends on. `work` runs on every rank, and is given a folder for
        what it needs to resume.
        """
        key = content_hash([name, inputs])
        self._reached.add(name)
        with ExitStack() as held:
            self._ranks.on_main(lambda: self._wait_for_turn(name, key, held))
            return self._stage(name, key, artifact, work)

    def unfinished(self, name: str) -> Path:
        return self.path / "checkpoints" / name

    def _wait_for_turn(self, name: str, key: str, held: ExitStack) -> None:
        """If several jobs need one stage, the first makes it, and the rest take it from the cache."""
        if (entry := self._entry(name, key)) and not self._record(name).is_file():
            lock = FileLock(entry.with_name(f".{entry.name}.lock"))
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                log.info("%s: waiting for another job that is making it", name)
                held.enter_context(lock)

    def _stage(self, name: str, key: str, artifact: str, work: Callable[[Path], dict[str, Any]]) -> Stage:
        unfinished = self.unfinished(name)
        if not self._ranks.on_main(lambda: self._reuse(name, key, artifact)):
            started = time.perf_counter()
            made = {"format": 1, "key": key, **work(unfinished), **self._environment()}
            made["seconds"], path = time.perf_counter() - started, self.path / artifact
            self._ranks.on_main(lambda: write_json(self._record(name), made | {"hash": _hash(path)}))
            log.info("%s: done in %.0f s", name, made["seconds"])
        return self._ranks.on_main(lambda: self._close(name, artifact, unfinished))

    def _environment(self) -> dict[str, Any]:
        return {"versions": training_software(), **self._ranks.describe()}

    def _record(self, name: str) -> Path:
        return self.path / "stages" / f"{name}.json"

    def _reuse(self, name: str, key: str, artifact: str) -> bool:
        record = self._record(name)
        if record.is_file():
            if not _is_intact(record, self.path / artifact):
                raise InputError(
                    f"{self.path / artifact} is no longer what {record} describes. Restore it, choose "
                    "another --out, or delete that record to make it and all that follows it again."
                )
            log.info("%s: already done", name)
            return True
        # Whatever was made from an earlier version of this artifact is out of date.
        for later in [*self.path.glob("stages/*.json"), *self.path.glob("checkpoints/*")]:
            if later.stem not in self._reached and name not in _LAST_STAGES:
                remove(later)
        entry = self._entry(name, key)
        if entry is None or not _is_intact(entry / "stage.json", entry / artifact):
            return False
        with atomic(self.path / artifact) as scratch:
            _copy(entry / artifact, scratch, self._link)
        write_json(record, read_json(entry / "stage.json"))
        log.info("%s: taken from the cache", name)
        return True

    def _close(self, name: str, artifact: str, unfinished: Path) -> Stage:
        """Drop what the stage needed to resume, and offer its artifact to the cache."""
        remove(unfinished)
        if unfinished.parent.is_dir() and not any(unfinished.parent.iterdir()):
            unfinished.parent.rmdir()
        stage: Stage = read_json(self._record(name))
        if entry := self._entry(name, stage["key"]):
            # Runs side by side may finish one stage. The first keeps the entry, since others may be reading.
            with FileLock(entry.parent / ".cache.lock"):
                if not _is_intact(entry / "stage.json", entry / artifact):
                    with atomic(entry) as scratch:
                        write_json(scratch / "stage.json", stage)
                        _copy(self.path / artifact, scratch / artifact, self._link)
        return stage

    def _entry(self, name: str, key: str) -> Path | None:
        return self._cache / f"{name}-{key[:32]}" if self._cache else None

    def _lock(self, held: ExitStack) -> None:
        for folder in filter(None, (self._cache, self.path)):
            require_writable(folder)
            folder.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(FileLock(self.path / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"Another job is writing {self.path}. Wait, or choose another --out.") from None

    def _check_owner(
        self, name: str, record: dict[str, Any], identity: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> None:
        if not (self.path / name).is_file():
            require_ours(self.path, _COMMANDS[name], _OUR_NAMES, lambda path: False)
            return
        try:
            before = flatten(identity(read_json(self.path / name)))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.path / name} is damaged, or not GenFair's. Choose another --out."
            ) from None
        now = flatten(identity(record))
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


def _hash(artifact: Path) -> str:
    files = [path for path in files_under(artifact) if path.name not in _MODEL_LABELS]
    # Dot files are a file browser's or an editor's.
    return content_hash([file_hash(path) for path in files if not path.name.startswith(".")])


def _is_intact(record: Path, artifact: Path) -> bool:
    try:
        return bool(read_json(record)["hash"] == _hash(artifact))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _copy(source: Path, target: Path, link: bool) -> None:
    if source.is_dir():
        shutil.copytree(source, target, copy_function=_link_weights if link else shutil.copy2)
    else:
        shutil.copyfile(source, target)


def _link_weights(source: str, target: str) -> None:
    if source.endswith(".safetensors"):
        with suppress(OSError):  # As across two disks.
            os.link(source, target)
            return
    shutil.copy2(source, target)
