"""The folder through which runs share their stages. Whoever may write it may use all that it holds."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from genfair.errors import InputError
from genfair.files import atomic, read_json, write_json
from genfair.progress import log
from genfair.runs.artifacts import Stage, copy_artifact, is_intact
from genfair.runs.ownership import require_writable

_RECORD = "stage.json"


@dataclass(frozen=True)
class StageCache:
    """With `link`, a run and the cache share one copy of a model's weights on disk."""

    path: Path
    link: bool = False

    def create(self) -> None:
        if self.path.is_dir() and not os.access(self.path, os.W_OK):
            raise InputError(
                f"The cache {self.path} cannot be written by this user. Its owner can share it with a group: "
                "chgrp -R GROUP and chmod -R g+rwX on that folder. Or choose another --cache."
            )
        require_writable(self.path)
        self.path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def locked(self, name: str, key: str) -> Iterator[None]:
        """If several jobs need one stage, the first makes it, and the rest wait and take it from here."""
        lock = self.path / f".{self._entry(name, key).name}.lock"
        with self._explaining_permissions():
            with suppress(FileExistsError):
                lock.touch(exist_ok=False)
            self._share(lock, writable=True)
            # filelock refuses another user's file in a sticky folder, as does an open that may create it.
            file = lock.open("r+b")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("%s: waiting for another job that is making it", name)
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def restore(self, name: str, key: str, artifact: Path) -> Stage | None:
        """Copy the stage's artifact to this path, and return its record, if the cache has it."""
        entry = self._entry(name, key)
        with self._explaining_permissions():
            if not is_intact(entry / _RECORD, entry / artifact.name):
                return None
            stage: Stage = read_json(entry / _RECORD)
        copy_artifact(entry / artifact.name, artifact, stage, self.link)
        return stage

    def store(self, name: str, stage: Stage, artifact: Path) -> None:
        """Add a finished stage, under its lock. An intact entry stays, since others may be reading it."""
        entry = self._entry(name, stage["key"])
        with self._explaining_permissions():
            if is_intact(entry / _RECORD, entry / artifact.name):
                return
            with atomic(entry) as scratch:
                write_json(scratch / _RECORD, stage)
                copy_artifact(artifact, scratch / artifact.name, stage, self.link)
                for path in (scratch, *scratch.rglob("*")):
                    self._share(path, writable=path.is_dir())

    def _entry(self, name: str, key: str) -> Path:
        return self.path / f"{name}-{key[:32]}"

    def _share(self, path: Path, writable: bool) -> None:
        """Open `path` to the group and the others who may write the cache, whatever this user's umask."""
        folder, own = self.path.stat(), path.stat()
        if own.st_uid != os.geteuid():
            return
        wanted = 0o4 | (0o2 if writable else 0) | (0o1 if path.is_dir() else 0)
        granted = wanted << 3 | wanted if folder.st_mode & stat.S_IWOTH else 0
        if folder.st_mode & stat.S_IWGRP:
            # A user outside the folder's group cannot give it the file, and must not open it to their own.
            with suppress(PermissionError):
                os.chown(path, -1, folder.st_gid)
                granted |= wanted << 3
        if granted:
            path.chmod(stat.S_IMODE(own.st_mode) | granted)

    @contextmanager
    def _explaining_permissions(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise InputError(
                f"The cache holds {error.filename}, which is closed to this user. Its owner can run chmod -R "
                f"g+rwX {self.path}. Or choose another --cache: the run then resumes."
            ) from None
