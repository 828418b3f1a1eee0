"""What a stopped stage resumes from: the two newest `step-N/`, and with `keep: best`, their `best-N`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from genfair.errors import InputError
from genfair.files import atomic, content_hash, file_hash, files_under, read_json, remove, write_json
from genfair.progress import log
from genfair.training.engine import Engine

Record = dict[str, Any]
"""What one step logged."""

_PROGRESS = "progress.json"
# The one before the newest is there to fall back on.
_KEPT = 2


class Checkpoints:
    """Every rank must make the same calls. The folder must be on a disk that all of them share."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        self._folder, self._engine, self._on_main = folder, engine, engine.ranks.on_main

    @property
    def latest(self) -> Path | None:
        return max(self._folder.glob("step-*"), default=None)

    def resume(self) -> list[Record]:
        """Restore the newest checkpoint that is whole, if any, and return the records of its steps."""
        found, records = self._on_main(self._find_whole)
        if found:
            self._engine.load(found)
        return records

    def save(self, records: list[Record]) -> None:
        # All ranks may write here, and the main one then gives it its name.
        staging = self._folder / ".partial-step"
        self._on_main(lambda: staging.mkdir(parents=True, exist_ok=True))
        try:
            self._engine.save(staging)
            self._on_main(lambda: self._commit(staging, records))
        finally:
            # Another rank might still be writing. The next run of the folder clears it then.
            if self._engine.ranks.count == 1:
                remove(staging)

    def save_best(self, step: int) -> None:
        weights = self._engine.changed_weights()

        def write() -> None:
            with atomic(self._best(step)) as scratch:
                save_file(weights, scratch)

        self._on_main(write)

    def load_best(self, step: int) -> None:
        self._on_main(lambda: self._engine.set_weights(self._best(step)))

    def _commit(self, staging: Path, records: list[Record]) -> None:
        best = self._best(best_step(records))
        progress = {"format": 1, "layout": self._engine.layout, "records": records}
        progress["files"] = _hashes(staging, files_under(staging)) | _hashes(
            self._folder, files_under(best), "../"
        )
        progress["sha256"] = content_hash(progress)
        write_json(staging / _PROGRESS, progress)
        with atomic(self._folder / f"step-{len(records):09d}") as scratch:
            staging.rename(scratch)
        kept = sorted(self._folder.glob("step-*"))[-_KEPT:]
        # A best model stays for as long as a resume could end on it.
        bests = [self._best(best_step(records[: int(path.name.removeprefix("step-"))])) for path in kept]
        for path in set(self._folder.iterdir()) - {*kept, *bests}:
            remove(path)

    def _find_whole(self) -> tuple[Path | None, list[Record]]:
        for path in sorted(self._folder.glob("step-*"), reverse=True):
            progress = _read_if_whole(path)
            if progress is None:
                remove(path)
                way_on = f"goes on from {self.latest.name}" if self.latest else "starts this stage again"
                log.warning("The checkpoint %s is damaged, so the run %s.", path, way_on)
            elif progress["layout"] != self._engine.layout:
                before = "one process or DDP" if progress["layout"] == Engine.layout else progress["layout"]
                raise InputError(
                    f"{path} was saved under {before}, and ZeRO cannot change that within a stage. Launch it "
                    f"so until this stage ends, or delete {self._folder} to start the stage again."
                )
            else:
                return path, progress["records"]
        return None, []

    def _best(self, step: int) -> Path:
        return self._folder / f"best-{step:09d}.safetensors"


def best_step(records: list[Record]) -> int:
    """The earliest step of the highest validation quality, or 0 before any validation."""
    quality = {
        record["step"]: record["validation"]["quality"] for record in records if "validation" in record
    }
    return max(quality, key=quality.__getitem__, default=0)


def _hashes(folder: Path, files: list[Path], prefix: str = "") -> dict[str, str]:
    with ThreadPoolExecutor() as pool:
        names = (prefix + path.relative_to(folder).as_posix() for path in files)
        return dict(zip(names, pool.map(file_hash, files), strict=True))


def _read_if_whole(checkpoint: Path) -> dict[str, Any] | None:
    # Any other error, such as a disk that is briefly away, is no reason to delete a checkpoint.
    try:
        progress: dict[str, Any] = read_json(checkpoint / _PROGRESS)
        if progress.pop("sha256") != content_hash(progress):
            return None
        found = _hashes(checkpoint, [checkpoint / name for name in progress["files"]])
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return progress if found == progress["files"] else None
