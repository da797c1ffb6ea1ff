"""`--limit`: a run that reads only its first records."""

from collections.abc import Generator, Iterator

from rowmill.engine.checkpoint.skipping import cut
from rowmill.engine.job import LineCounter, size_of
from rowmill.formats.base import Decoded
from rowmill.model.batch import BLANK_ROWS
from rowmill.model.protocols import Split


class RecordLimit:
    """A filter of splits that passes the first records of a run's inputs, and then reads no further.

    Rejects count as records.
    """

    def __init__(self, count: int, *, is_queue: bool) -> None:
        """A queue is acknowledged by whole splits, so none of those is cut. It keeps to `Context.limit`."""
        self._left, self._is_queue = count, is_queue
        self._lines = LineCounter()

    @property
    def is_reached(self) -> bool:
        return self._left <= 0

    def __call__(self, splits: Iterator[Split | None]) -> Iterator[Split | None]:
        try:
            for split in () if self.is_reached else splits:
                yield split and self._within_limit(split)
                if self.is_reached:
                    return
        finally:
            if isinstance(splits, Generator):
                splits.close()

    def _within_limit(self, split: Split) -> Split:
        batch = self._lines.decoded(split)
        if size_of(batch) > self._left and not self._is_queue:
            notes = {topic: items for topic, items in batch.notes.items() if topic != BLANK_ROWS}
            batch, _ = cut(batch, self._left)
            batch.notes = notes
        self._left -= size_of(batch)
        return Decoded(batch, split.position)
