"""The one retry policy: keep trying, with growing pauses, until `timeout` passes without progress."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import tenacity

from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support import interrupts

T = TypeVar("T")

FIRST_PAUSE = 0.05
MAX_PAUSE = 2.0


class Transient(Exception):
    """A failure that may pass. Its text says what went wrong, and holds no secret."""

    def __init__(self, text: str, retry_after: float = 0) -> None:
        """`retry_after` is the least pause, in seconds, that the server has asked for."""
        super().__init__(text)
        self.retry_after = retry_after


def retry_after(header: str | None) -> float:
    """The seconds that an HTTP `Retry-After` header asks for, as a number or a date. 0 if it is neither."""
    from email.utils import mktime_tz, parsedate_tz

    text = (header or "").strip()
    if text.isascii() and text.isdecimal():
        return float(text)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return max(mktime_tz(date) - time.time(), 0)
    return 0


class RetryPolicy:
    """Retries work on one server. The clock starts at a failure and is reset by `progress`."""

    def __init__(
        self, server: str, context: Context, sleep: Callable[[float], None] = interrupts.sleep
    ) -> None:
        self._server = server
        self._context = context
        self._sleep = sleep
        self._failing_since: float | None = None
        self._failures = 0
        self._told = ""

    def call(self, work: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            after=self._failed,
            wait=self._pause,
            sleep=self._sleep,
        )
        return retrying(work)

    def progress(self) -> None:
        self._failing_since, self._failures = None, 0

    def _failed(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        now, timeout = time.monotonic(), self._context.timeout
        since = self._failing_since = self._failing_since or now
        self._failures += 1
        if now - since >= timeout:
            raise RowmillError.public(
                f"{self._server}: {error}; gave up after {timeout:g} s. "
                "Mend that, or wait longer with --timeout"
            ) from error
        if (asked := _asked_pause(state)) > timeout:
            raise RowmillError.public(
                f"{self._server}: {error}, and asks for a pause of {asked:,.0f} s. "
                "Try again later, or wait longer with --timeout"
            ) from error
        if since == now and str(error) != self._told:
            self._told = str(error)
            self._context.log(Public(f"{self._server}: {error}; retrying for up to {timeout:g} s"))

    def _pause(self, state: tenacity.RetryCallState) -> float:
        longest = min(FIRST_PAUSE * 2.0 ** min(self._failures, 10), MAX_PAUSE, self._context.timeout / 4)
        return max(longest * random.uniform(0.5, 1), _asked_pause(state))


def _asked_pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after if isinstance(error, Transient) else 0
