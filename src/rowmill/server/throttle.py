"""Slows down the guessing of passwords."""

import time
from collections import deque

from rowmill.database.refusals import Refusal

WINDOW = 300
"""Seconds for which a failed login counts."""
MAX_FOR_ONE_ACCOUNT_FROM_ONE_ADDRESS = 10
MAX_FROM_ONE_ADDRESS = 50
MAX_FOR_ONE_ACCOUNT = 100
"""More than one address is allowed, so that a single stranger cannot lock the owner out."""


class Throttled(Refusal):
    status = 429


class Throttle:
    """Logins take turns, so it needs no lock, and many at once gain nothing."""

    def __init__(self) -> None:
        self._failures: deque[tuple[float, str, str]] = deque()

    def check(self, email: str, address: str) -> None:
        while self._failures and self._failures[0][0] < time.monotonic() - WINDOW:
            self._failures.popleft()
        alike = [(each == email, its_address == address) for _, each, its_address in self._failures]
        both = alike.count((True, True))
        if (
            both >= MAX_FOR_ONE_ACCOUNT_FROM_ONE_ADDRESS
            or both + alike.count((False, True)) >= MAX_FROM_ONE_ADDRESS
            or both + alike.count((True, False)) >= MAX_FOR_ONE_ACCOUNT
        ):
            raise Throttled(f"too many failed logins: wait {WINDOW // 60} minutes")

    def fail(self, email: str, address: str) -> None:
        self._failures.append((time.monotonic(), email, address))
