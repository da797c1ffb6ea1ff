"""The rows that one record has made, kept out of memory until it is known that the record has no fault."""

import pickle
from collections.abc import Iterator
from typing import Generic, TypeVar

from rowmill.support.spool import new_spool

Row = TypeVar("Row")


class RowSpill(Generic[Row]):
    def __init__(self, *, encrypted: bool) -> None:
        """Begin with no rows. `encrypted` says whether the temporary file is."""
        self._spool = new_spool(encrypted=encrypted)
        self._blocks: list[int | list[Row]] = []
        self.count = 0

    def add(self, rows: list[Row]) -> None:
        self.count += len(rows)
        try:
            self._blocks.append(self._spool.put(rows))
        except (pickle.PicklingError, TypeError, AttributeError):  # a user's object, meant for a later step
            self._blocks.append(rows)

    def __iter__(self) -> Iterator[list[Row]]:
        for block in self._blocks:
            yield self._spool.get(block) if isinstance(block, int) else block

    def close(self) -> None:
        self._spool.close()
