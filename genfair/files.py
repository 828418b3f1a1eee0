"""Atomic writes and content hashes."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from genfair.errors import InputError

_NO_ROOM = {cause: cause for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))}
# All that torch.save tells of it, when it is given a path.
_NO_ROOM |= dict.fromkeys(("iostream error", "file write failed"), "a write failed, as on a full disk")


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # torch, safetensors and shutil each wrap it in an error of their own.
        told = f"{error} {error.__context__}"
        if cause := next((cause for sign, cause in _NO_ROOM.items() if sign in told), None):
            raise InputError(
                f"{path} cannot be written: {cause}. What was saved before is intact. Make room, and run the "
                "same command again."
            ) from None
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its suffixes, since writers choose format and compression by them.
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        with explaining_full_disk(path):
            yield scratch
            # Or a node that crashes could keep the new name, and lose the contents.
            for written in files_under(scratch):
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        if scratch.is_dir():
            remove(path)
        scratch.replace(path)
    finally:
        remove(scratch)


@contextmanager
def atomic_into(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace those of their names in `folder`. Any others there stay.

    `folder` may be a link. Each file appears whole, but not all of them at once.
    """
    folder = folder.resolve()
    staged = folder / f".partial-{os.getpid()}"
    try:
        with atomic(staged) as scratch:
            yield scratch
        for file in files_under(staged):
            (target := folder / file.relative_to(staged)).parent.mkdir(exist_ok=True, parents=True)
            file.replace(target)
    finally:
        remove(staged)


def files_under(path: Path) -> list[Path]:
    """The files in a folder and its subfolders, or the file itself."""
    return sorted(found for found in (path, *path.rglob("*")) if found.is_file())


def remove(path: Path) -> None:
    """Delete a file, a folder or a link, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(value) + "\n" for value in values))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
