"""Ctrl-C and SIGTERM, taken only where stopping keeps the counts true.

A signal that arrived between a sink's write and the count of it would make the summary wrong. So the
handler only notes the signal, and it is raised inside `interruptible()`, which wraps every long wait
and every stretch of pure work. A second signal is raised wherever it lands.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from rowmill.model.errors import Interrupted, RowmillError

Item = TypeVar("Item")

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stop(BaseException):
    """The signal on its way up; a BaseException, so that no handler of bad records takes it."""

    def as_error(self) -> Interrupted:
        return Interrupted.public(f"stopped by {self.args[0]}")


class _State(threading.local):
    received: str | None = None
    open = False
    patient = False


_state = _State()


@contextmanager
def handling_signals() -> Iterator[None]:
    def note(number: int, _frame: object) -> None:
        again = _state.received is not None
        _state.received = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
        _state.patient &= not again
        if again or _state.open:
            _raise_if_received()

    # nohup has SIGHUP ignored, and it must stay so.
    wanted = [each for each in SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN]
    before = [signal.signal(number, note) for number in wanted]
    try:
        yield
    finally:
        _state.received = None
        for number, handler in zip(wanted, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    was_open, _state.open = _state.open, True
    try:
        _raise_if_received()
        yield
    except Exception as error:
        # A library's C code may put an error of its own in the place of the signal's.
        if not (_state.open or isinstance(error, RowmillError)):
            _raise_if_received()
        raise
    finally:
        _state.open = was_open


def interruptibly(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items. A signal may be raised while the next is being made, but not while one is used."""
    while True:
        with interruptible():
            taken = list(islice(items, 1))
        if not taken:
            return
        yield taken.pop()


@contextmanager
def patiently() -> Iterator[None]:
    """Let the first signal show in `stop_request` instead of raising, for a run that only a signal ends."""
    _state.patient = True
    try:
        yield
    finally:
        _state.patient = False


def stop_request() -> Stop | None:
    return Stop(_state.received) if _state.received else None


def sleep(seconds: float) -> None:
    with interruptible():
        time.sleep(max(seconds, 0))


def _raise_if_received() -> None:
    if _state.received and not _state.patient:
        _state.open = False
        raise Stop(_state.received)
