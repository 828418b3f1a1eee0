"""How settings name a metric or a labeler: a built-in, FILE.py:NAME, MODULE:NAME, or in Python a callable."""

import os
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from genfair.errors import InputError

# Its metrics keep the prefix in results, since some share a name with a built-in.
RADEVAL = "radeval:"


class NamedCallable(str):
    """A callable as text, so that settings which hold it can be stored. What is stored has the name alone."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        inner = getattr(function, "func", function)  # A partial has no name of its own.
        name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        named = cls(f"{getattr(inner, '__module__', None) or 'python'}:{name}")
        named.function = function
        return named


def function_name(value: Any) -> str:
    if callable(value):
        return NamedCallable.of(value)
    if not isinstance(value, str | os.PathLike) or not value:
        raise ValueError("must be a built-in's name, FILE.py:NAME or MODULE:NAME")
    return value if isinstance(value, str) else str(value)


FunctionName = Annotated[str, PlainValidator(function_name)]


def result_name(name: str) -> str:
    """What results call a metric: `recall` for `metrics.py:recall`."""
    return str(name if name.startswith(RADEVAL) else name.rpartition(":")[2])


def require_distinct(names: Iterable[str]) -> None:
    called = list(map(result_name, names))
    for name in called:
        if called.count(name) > 1:
            raise InputError(f"Two metrics would both be called '{name}' in the results. Rename one.")
