"""A user's own function: finding it, hashing its source, and turning its failures into one message."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from re import Pattern
from types import ModuleType
from typing import Any, Self

from genfair.config.functions import NamedCallable, result_name
from genfair.errors import InputError, suggest
from genfair.files import content_hash, file_hash


@dataclass(frozen=True)
class UserFunction:
    """`kind` is "metric" or "labeler", and `source` is the text that named it."""

    kind: str
    source: str
    function: Callable[..., Any]
    sha256: str

    @classmethod
    def find(cls, source: str, kind: str, group: str) -> Self | None:
        """The function that `source` names, or None for a bare name that no package registers in `group`."""
        if isinstance(source, NamedCallable):
            return cls(kind, str(source), source.function, content_hash(_fingerprint(source.function, set())))
        target = source if ":" in source else installed(group).get(source)
        if target is None and source.endswith(".py"):
            raise InputError(f"The {kind} '{source}' names a file alone. Add its function: {source}:NAME.")
        if target is None:
            return None
        place, _, name = target.rpartition(":")
        module = _import(place, f"The {kind} '{source}' cannot be imported")
        if not callable(function := getattr(module, name, None)):
            known = [each for each, _ in inspect.getmembers(module, callable) if not each.startswith("_")]
            raise InputError(
                f"The {kind} '{source}' cannot be imported: {place} has no function '{name}'. "
                + (suggest(name, known) if known else "Define it there.")
            )
        # A package often hands on a function from another of its files.
        files = dict.fromkeys(
            getattr(each, "__file__", None) for each in (module, inspect.getmodule(function))
        )
        hashes = [file_hash(Path(file)) for file in files if file and Path(file).is_file()]
        return cls(kind, source, function, hashes[0] if len(hashes) == 1 else content_hash(hashes))

    @property
    def name(self) -> str:
        return result_name(self.source)

    def error(self, problem: str) -> InputError:
        return InputError(f"The {self.kind} '{self.source}' {problem}")

    def __call__(self, *texts: list[str]) -> Any:
        try:
            result = self.function(*texts)
            return list(result) if isinstance(result, Iterator) else result
        except (Exception, SystemExit) as error:
            # Its own message may quote a patient's text, so only the kind and the place are given.
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [frame for frame in frames if frame.filename == frames[0].filename]
            arguments = "predictions, references" if self.kind == "metric" else "texts"
            raise self.error(
                f"raised {type(error).__name__}"
                + (f" at {own[-1].filename}, line {own[-1].lineno}" if own else "")
                + f". It is called as {self.name}({arguments}) with lists of texts, which may be blank."
            ) from error


def installed(group: str) -> dict[str, str]:
    """The functions that installed packages register by entry point, as MODULE:NAME."""
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=group)}


def _import(place: str, failure: str) -> ModuleType:
    path = Path(place).expanduser().resolve()
    if place.endswith(".py") and not path.is_file():
        raise InputError(f"{failure}: {place} does not exist. Give its path from the current folder.")
    name = ""
    try:
        if not place.endswith(".py"):
            with _on_path(os.curdir):
                return import_module(place)
        # Named by its contents, so that it hides no other module, and runs again only once it is edited.
        name = f"genfair_user_{content_hash([str(path), file_hash(path)])[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            with _on_path(str(path.parent)):
                exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        return sys.modules[name]
    except (Exception, SystemExit) as error:
        sys.modules.pop(name, None)
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{failure}: {type(error).__name__}: {cause}. Mend that, or name another."
        ) from error


@contextmanager
def _on_path(folder: str) -> Iterator[None]:
    """A file may import its neighbours, and a module may lie in the current folder."""
    sys.path.append(folder := str(Path(folder).resolve()))
    try:
        yield
    finally:
        sys.path.remove(folder)


def _fingerprint(value: Any, seen: set[int]) -> Any:
    """A callable's source, with the plain values that it holds and the user's functions that it calls."""
    if isinstance(value, str | int | float | bytes | Path | Pattern | None):
        return repr(value)
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    if isinstance(value, dict):
        return sorted([repr(key), _fingerprint(each, seen)] for key, each in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        items = [_fingerprint(each, seen) for each in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, partial):
        return _fingerprint([value.func, value.args, value.keywords], seen)
    if inspect.ismethod(value):
        return _fingerprint([value.__func__, value.__self__], seen)
    kind = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    if "site-packages" in str(getattr(inspect.getmodule(kind), "__file__", "")) and len(seen) > 1:
        return kind.__qualname__  # A library's objects can be huge, and hold caches that change.
    held = [getattr(value, "__dict__", None)] if kind is not value and not inspect.ismodule(value) else []
    if inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        held = [used.nonlocals, used.globals, value.__defaults__, value.__kwdefaults__]
        held += [value.__code__.co_code, value.__code__.co_names, value.__code__.co_consts]
    with suppress(OSError, TypeError):  # What was typed at a prompt has no source.
        held.append(inspect.getsource(kind))
    return [kind.__qualname__, _fingerprint(held, seen)]
