"""Who may write an output folder. Every command asks here before it writes, and so replaces only its own."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from genfair.errors import InputError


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
