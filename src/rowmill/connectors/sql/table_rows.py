"""A batch as a sink with typed columns takes it: a database's table, or a lookup."""

from collections.abc import Collection
from typing import Self

import polars as pl
from msgspec import Struct

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.schema import Schema


class TableRows(Struct):
    frame: pl.DataFrame
    schema: Schema
    """Without fields, if the records were checked against none."""
    absent: Collection[str]
    """Columns of the frame that the input's header lacked."""
    lacking: list[frozenset[str]]
    """See `Batch.lacking`."""

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls(frames.of_batch(batch), batch.schema or Schema(()), batch.absent, batch.lacking)

    def still_lacking(self, among: Collection[str] | None = None) -> list[frozenset[str]]:
        """Without the fields that a step has since filled or taken away, and those not `among` these."""
        columns = frames.columns_of(self.frame)
        named = frozenset[str]().union(*set(self.lacking)).intersection(columns if among is None else among)
        if not named:
            return []
        empty = {name: frames.comparable(columns[name]).is_null().to_list() for name in named}
        left = [
            frozenset(name for name in lacked & named if empty[name][index]) if lacked else lacked
            for index, lacked in enumerate(self.lacking)
        ]
        return left if any(left) else []
