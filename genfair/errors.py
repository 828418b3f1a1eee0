"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that GenFair cannot use. The message names the place, the cause and the remedy.

    The command line prints it and exits with status 2. It never quotes patient text.
    """


class SharedError(InputError):
    """One that every rank of a launch raises, so that only the main rank need print it."""


class DivergedError(SharedError):
    """A loss, a gradient or a weight is not finite."""


def missing_package(needed_by: str, package: str, *, install: str = "", instead: str = "") -> InputError:
    """The error for an optional package that is absent, with the command that installs it.

    Args:
        needed_by: the subject of the sentence, such as "ZeRO".
        package: its name.
        install: what to give pip, if that is not `package`, such as "'genfair[radeval]'".
        instead: what the user can do without it, such as "launch with DDP".
    """
    remedy = f"Run `pip install {install or package}`" + (f", or {instead}" if instead else "")
    return InputError(f"{needed_by} needs the package {package}. {remedy}.")


def first_line(error: BaseException) -> str:
    """Another library's error as a clause for a message. One that says nothing is named by its type."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or all of them if none is near."""
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
