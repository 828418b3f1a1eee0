"""Who may write an output folder. Every command asks here before it writes, and so replaces only its own."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from genfair.config.loading import flatten
from genfair.errors import InputError

_MOST_NAMED = 5


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written. Choose another.")


def require_ours(
    folder: Path,
    command: str,
    names: Iterable[str],
    wrote: Callable[[Path], bool],
    inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> None:
    """Raise InputError unless `command` can write `names` in `folder` and lose nothing of anyone else's.

    `wrote` tells whether an existing file is the command's own, from an earlier call.
    """
    require_writable(folder)
    sources = {Path(source).resolve() for source in inputs if source}
    for path in (folder / name for name in names):
        if path.resolve() in sources:
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")
        if path.exists() and not wrote(path):
            raise InputError(
                f"{path} was not written by genfair {command}, and would be lost. Move it, or choose "
                "another --out."
            )


def require_same_settings(out: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    before, now = flatten(stored), flatten(wanted)
    changes = [
        f"{key} differs" if key.endswith("contents") else f"{key} was {before.get(key)}, not {now.get(key)}"
        for key in now | before
        if before.get(key) != now.get(key)
    ]
    if more := changes[_MOST_NAMED:]:  # Another kind of model differs in nearly every key.
        changes[_MOST_NAMED:] = [f"and {len(more)} more"]
    if changes:
        raise InputError(
            f"{out} was made with other settings ({'; '.join(changes)}), and is left as it is. "
            "Choose another --out."
        )


@contextmanager
def lock(file: Path, out: Path) -> Iterator[None]:
    """Hold the lock `file`, by which one job at a time writes `out`."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(file, timeout=0))
        except Timeout:
            raise InputError(f"Another job is writing {out}. Wait, or choose another --out.") from None
        yield
