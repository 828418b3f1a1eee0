"""The folder of a run or an evaluation: who may write it, and which of its stages are finished."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from genfair.data.images import KeepImage, check_images
from genfair.data.tables import Table
from genfair.errors import InputError, SharedError
from genfair.files import content_hash, files_under, read_json, remove, write_json
from genfair.progress import log
from genfair.runs.artifacts import Stage, artifact_hash, is_intact
from genfair.runs.cache import StageCache
from genfair.runs.ownership import lock, require_ours, require_same_settings, require_writable
from genfair.runs.processes import Processes
from genfair.runs.provenance import training_software
from genfair.runs.result import VIEWS

WARM_MODEL, CANDIDATES, MODEL, PREDICTIONS = "warm_model", "candidates.jsonl", "model", "predictions.jsonl"
# The hashes of the images that have been checked, and their small copies.
_CHECKED_IMAGES, _IMAGE_STORE = "images.json", ".small-images"
_OUR_FOLDERS = ("stages", "checkpoints", WARM_MODEL, MODEL)
# Nothing is made from these stages, and either may come first.
_LAST_STAGES = ("predict", "predict_validation")
_STAGES = ("warmup", "candidates", "train", *_LAST_STAGES)
# A folder that has any of these, but not the record that we expect, is someone else's.
_OUR_NAMES = (
    *("run.json", "evaluation.json", "recipe.yaml", "metrics.jsonl", CANDIDATES, PREDICTIONS),
    *("predictions.meta.json", "audit.json", "scores.csv", *VIEWS, _CHECKED_IMAGES, *_OUR_FOLDERS),
)
INCOMPLETE = "incomplete"
"""A stage's work returns this as true if its artifact can be used, but a rerun should try to finish it."""
_COMMANDS = {"run.json": "train", "evaluation.json": "evaluate"}


class RunFolder:
    def __init__(self, path: Path, ranks: Processes, cache: StageCache | None = None) -> None:
        self.path, self._ranks, self._cache = path, ranks, cache
        self.image_store = path / _IMAGE_STORE
        """Where the model keeps small copies of the images, until the run has finished."""
        self._is_claimed = False
        self._reached: set[str] = set()
        self._checked: dict[str, str] = {}

    def check_images(self, table: Table, keep: KeepImage) -> Table:
        """The table with its images' hashes. An image that this folder has seen is not read again."""
        if not self._checked:
            with suppress(OSError, ValueError, TypeError):
                self._checked = dict(read_json(self.path / _CHECKED_IMAGES))

        def check_share() -> dict[str, str]:
            share = table.take(range(len(table))[self._ranks.index :: self._ranks.count])
            check_images(share, self._checked, keep)
            return self._checked

        for checked in self._ranks.on_each(check_share):
            self._checked |= checked
        return check_images(table, self._checked)

    @contextmanager
    def checking_inputs(self) -> Iterator[None]:
        """Around all work on the folder. Images are stored as they are checked, and a refusal leaves none."""
        is_new = {path: not path.exists() for path in (self.image_store, self.path)}
        try:
            yield
        finally:
            if self._ranks.is_main and is_new[self.image_store] and not self._is_claimed:
                shutil.rmtree(self.image_store, ignore_errors=True)
                if is_new[self.path] and _is_empty_folder(self.path):
                    self.path.rmdir()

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
            self._is_claimed = True
            if not all(self._ranks.gather([(self.path / name).is_file()])):
                raise SharedError(f"Not every rank sees {self.path}. Choose an --out that all nodes share.")
            yield stored
            self._ranks.on_main(lambda: remove(self.image_store))

    def stage(self, name: str, inputs: Any, artifact: str, work: Callable[[Path], dict[str, Any]]) -> Stage:
        """Make `artifact`, unless this folder or the cache has it. Call it for each stage in turn.

        `inputs` is all that the artifact depends on. `work` runs on every rank, and is given a folder for
        what it needs to resume.
        """
        key = content_hash([name, inputs])
        self._reached.add(name)
        with ExitStack() as held:
            if cache := self._cache:
                self._ranks.on_main(lambda: held.enter_context(cache.locked(name, key)))
            return self._stage(name, key, artifact, work)

    def unfinished(self, name: str) -> Path:
        return self.path / "checkpoints" / name

    def forget(self, name: str) -> None:
        """Have a stage done again, even if it has finished."""
        self._ranks.on_main(lambda: remove(self._record(name)))

    def release_if_unused(self, record: str) -> None:
        """If an evaluation failed before its first output, let a corrected command use the folder."""
        has_outputs = (self.path / PREDICTIONS).exists() or files_under(self.path / "checkpoints")
        if self._ranks.is_main and not has_outputs:
            remove(self.path / record)
            remove(self.path / _CHECKED_IMAGES)
            with suppress(OSError):
                self.unfinished("predict").rmdir()

    def _stage(self, name: str, key: str, artifact: str, work: Callable[[Path], dict[str, Any]]) -> Stage:
        unfinished = self.unfinished(name)
        if not self._ranks.on_main(lambda: self._reuse(name, key, artifact)):
            started = time.perf_counter()
            made = {"format": 1, "key": key, **work(unfinished), **self._environment()}
            if made.pop(INCOMPLETE, False):
                return made
            made["seconds"], path = time.perf_counter() - started, self.path / artifact
            self._ranks.on_main(
                lambda: write_json(self._record(name), made | {"hash": artifact_hash(path, made)})
            )
            log.info("%s: done in %.0f s", name, made["seconds"])
        return self._ranks.on_main(lambda: self._close(name, key, artifact))

    def _environment(self) -> dict[str, Any]:
        return {"versions": training_software(), **self._ranks.describe()}

    def _record(self, name: str) -> Path:
        return self.path / "stages" / f"{name}.json"

    def _reuse(self, name: str, key: str, artifact: str) -> bool:
        record = self._record(name)
        if record.is_file():
            if not is_intact(record, self.path / artifact):
                raise InputError(
                    f"{self.path / artifact} is no longer what {record} describes. Restore it, choose "
                    "another --out, or delete that record to make it and all that follows it again."
                )
            log.info("%s: already done", name)
            return True
        # Whatever was made from an earlier version of this artifact is out of date.
        if name not in _LAST_STAGES:
            for later in set(_STAGES) - self._reached:
                remove(self._record(later))
                remove(self.unfinished(later))
        if stage := self._cache and self._cache.restore(name, key, self.path / artifact):
            write_json(record, stage)
            log.info("%s: taken from the cache", name)
        return bool(stage)

    def _close(self, name: str, key: str, artifact: str) -> Stage:
        """Drop what the stage needed to resume, and store its artifact in the cache."""
        remove(self.unfinished(name))
        with suppress(OSError):  # It may be gone, hold other files, or be a link.
            self.unfinished(name).parent.rmdir()
        stage: Stage = read_json(self._record(name))
        # A stage that an earlier release finished may have another key, whose lock this job does not hold.
        if self._cache and stage["key"] == key:
            self._cache.store(name, stage, self.path / artifact)
        return stage

    def _lock(self, held: ExitStack) -> None:
        if self._cache:
            self._cache.create()
        require_writable(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        held.enter_context(lock(self.path / ".lock", self.path))

    def _check_owner(
        self, name: str, record: dict[str, Any], identity: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> None:
        if not (self.path / name).is_file():
            require_ours(self.path, _COMMANDS[name], _OUR_NAMES, _is_empty_folder)
            return
        try:
            before = identity(read_json(self.path / name))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.path / name} is damaged, or not GenFair's. Choose another --out."
            ) from None
        require_same_settings(self.path, before, identity(record))


def _is_empty_folder(path: Path) -> bool:
    """Such as a link that sends the model or the checkpoints to another disk."""
    return path.is_dir() and not any(path.iterdir())
