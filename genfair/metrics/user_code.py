"""A user's own function: finding it, hashing its source, and turning its failures into one message."""

import inspect
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from genfair.config.functions import NamedCallable, result_name
from genfair.errors import InputError, suggest
from genfair.files import content_hash, file_hash

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages())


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
            return cls(kind, str(source), source.function, content_hash(_fingerprint(source.function)))
        target = source if ":" in source else installed(group).get(source)
        if target is None and source.endswith(".py"):
            raise InputError(f"The {kind} '{source}' names a file alone. Add its function: {source}:NAME.")
        if target is None:
            return None
        place, _, name = target.rpartition(":")
        try:
            module = _import(place)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
            raise InputError(f"The {kind} '{source}' cannot be imported: {cause}. Mend that.") from error
        if not callable(function := getattr(module, name, None)):
            known = [each for each, _ in inspect.getmembers(module, callable) if not each.startswith("_")]
            advice = suggest(name, known) if known else "Define it there."
            raise InputError(f"The {kind} '{source}' cannot be imported: there is no '{name}'. {advice}")
        # A package often hands on a function from another of its files.
        files = [getattr(each, "__file__", None) for each in (module, inspect.getmodule(function))]
        hashes = [file_hash(Path(file)) for file in dict.fromkeys(files) if file and Path(file).is_file()]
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


def _import(place: str) -> ModuleType:
    """As when Python runs a script, a file can import its neighbours, and a module may lie in this folder."""
    path = Path(place).expanduser().resolve()
    if (folder := str(path.parent if place.endswith(".py") else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    return _run_file(path, path.read_bytes()) if place.endswith(".py") else import_module(place)


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """A file runs again only once it is edited, and under a name that hides no other module."""
    name = f"genfair_user_{content_hash(str(path))[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _fingerprint(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """A callable's code, with the plain values that it holds and the user's own functions that it calls."""
    if isinstance(value, str | int | float | bytes | Path | re.Pattern | None):
        return repr(value)
    parts = [] if id(value) in seen else _parts(value, is_outermost=not seen)
    hashes = [content_hash(_fingerprint(part, seen | {id(value)})) for part in parts]
    return [type(value).__qualname__, sorted(hashes) if isinstance(value, set | frozenset) else hashes]


def _parts(value: Any, *, is_outermost: bool) -> Iterable[Any]:
    if isinstance(value, list | tuple | set | frozenset | dict):
        return value.items() if isinstance(value, dict) else value
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.iscode(value):
        return value.co_code, value.co_names, value.co_consts
    home = getattr(inspect.getmodule(value), "__file__", None) or ""
    if inspect.ismodule(value) or (home.startswith(_LIBRARIES) and not is_outermost):
        return ()  # A library's objects can be huge, and hold caches that change.
    if inspect.isfunction(value):
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        cells = inspect.getclosurevars(value).nonlocals
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
    methods = inspect.getmembers(value if inspect.isclass(value) else type(value), inspect.isfunction)
    return methods, getattr(value, "__dict__", None)


def _names(code: CodeType) -> list[str]:
    """Comprehensions and lambdas have code of their own."""
    return [
        *code.co_names,
        *(name for each in code.co_consts if inspect.iscode(each) for name in _names(each)),
    ]
