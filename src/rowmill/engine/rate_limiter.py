"""A cap on records per second."""

import time
from collections.abc import Iterator

from rowmill.model.batch import Batch
from rowmill.support import interrupts

PARTS_PER_SECOND = 20


class RateLimiter:
    """Lets records through in small parts. Time spent waiting for input earns no burst."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._size = max(int(rate / PARTS_PER_SECOND), 1)
        self._due = time.monotonic()

    def parts(self, batch: Batch) -> Iterator[Batch]:
        for start in range(0, len(batch), self._size):
            yield batch.part(slice(start, start + self._size))

    def wait(self, records: int) -> None:
        """Sleep until so many more records may go."""
        now = time.monotonic()
        self._due = max(self._due + records / self._rate, now)
        interrupts.sleep(self._due - now)
