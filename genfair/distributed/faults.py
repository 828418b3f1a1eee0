"""What ends a run early, each turned into one message: a signal, a lack of memory or disk, a lost rank."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from torch.distributed import DistError

from genfair.devices import is_out_of_memory
from genfair.distributed.ranks import Ranks
from genfair.errors import InputError, first_line
from genfair.files import explaining_full_disk
from genfair.progress import log

RERUN = "The same command resumes the run."
RERUN_WITH_SETTING = "Rerun the command with that setting, and it resumes."
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# gloo raises plain RuntimeErrors.
_LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "Timed out waiting", "Broken pipe")


class Stop(BaseException):
    """SIGTERM or Ctrl-C. Like KeyboardInterrupt, it is no error."""

    def __init__(self, number: int, between_steps: bool = False) -> None:
        self.number, self.between_steps = number, between_steps
        """Raised by all ranks between two steps, where they can still save together."""


class Signals:
    """A signal stops a run at once, except within `deferred`, where the step may finish and be saved."""

    def __init__(self) -> None:
        self._defers, self._pending = False, 0

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._defers = True
        try:
            yield
        finally:
            self._defers = False

    def check(self, ranks: Ranks) -> None:
        """Raise Stop on all ranks, if a signal has reached any."""
        if number := max(ranks.gather([self._pending])):
            raise Stop(number, between_steps=True)

    def handle(self, number: int, frame: FrameType | None) -> None:
        # A scheduler and a launcher may each send SIGTERM, so only a second Ctrl-C means "now".
        is_second_interrupt = number == self._pending == signal.SIGINT
        is_repeat, self._pending = bool(self._pending), number
        if is_second_interrupt or not (self._defers or is_repeat):
            raise Stop(number)


@contextmanager
def guarded(out: Path) -> Iterator[Signals]:
    """Around a whole run or evaluation. SIGTERM ends in exit status 143, and Ctrl-C in KeyboardInterrupt."""
    signals, is_main_thread = Signals(), threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, signals.handle) for number in _SIGNALS if is_main_thread}
    try:
        with explaining_full_disk(out):
            yield signals
    except Stop as stop:
        log.warning("Stopped by %s. %s", signal.Signals(stop.number).name, RERUN)
        raise KeyboardInterrupt if stop.number == signal.SIGINT else SystemExit(128 + stop.number) from None
    except RuntimeError as error:
        if not isinstance(error, DistError) and not any(sign in str(error) for sign in _LOST_RANK):
            raise
        cause = first_line(error).partition("] ")[2].partition(". ")[0] or type(error).__name__
        raise InputError(f"Another rank has died or does not answer ({cause}). {RERUN}") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def explaining_out_of_memory(work: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise InputError(f"Out of memory while {work}. {remedy}") from None
        raise
