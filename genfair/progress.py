"""What the user is told along the way: progress on standard error, and warnings."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

log = logging.getLogger("genfair")
console = Console(stderr=True)

SECONDS_BETWEEN_LINES = 20

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def is_main_process() -> bool:
    """False on the other ranks of a launch, which keep quiet."""
    return os.environ.get("RANK", "0") == "0"


def warn(message: str, *arguments: object) -> None:
    """Warn about the input. The warning joins the result that is being made, or else the log."""
    if (collected := _collected.get()) is None:
        log.warning(message, *arguments)
    elif (text := message % arguments if arguments else message) not in collected:
        collected.append(text)


@contextmanager
def collect_warnings(*, enabled: bool = True) -> Iterator[list[str]]:
    """Yield the list that `warn` adds to. How logging is set up has no bearing on it."""
    messages: list[str] = []
    token = _collected.set(messages if enabled else None)
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount of work just finished. Silent unless `log` shows INFO."""
    if not log.isEnabledFor(logging.INFO):
        yield lambda amount: None
    elif console.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, speed_estimate_period=300) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)
    else:
        yield _line_logger(title, total, done)


def _line_logger(title: str, total: int, done_before: int) -> Callable[[int], None]:
    start = last_line = time.monotonic()
    done = done_before

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and done > done_before:
            left = (now - start) * (total - done) / (done - done_before)
            log.info("%s: %d/%d, about %s left", title, done, total, timedelta(seconds=round(left)))
            last_line = now

    return advance
