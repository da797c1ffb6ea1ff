"""Frames for a destination whose columns each have one plain type."""

import polars as pl

from rowmill.core import frames
from rowmill.core.protocols import Context


class TypedTable:
    """Such a column holds either instants or clock times, never both; its first values decide which.

    The stored number does not depend on that: a time with a zone is stored as UTC, and one without as it is.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._zoned: dict[str, bool] = {}

    def fit(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frames.frame_of(
            {name: self.fit_column(name, each) for name, each in frames.columns_of(frame).items()}
        )

    def fit_column(self, name: str, column: pl.Series) -> pl.Series:
        if column.dtype not in (frames.MOMENT, frames.NAIVE):
            return frames.comparable(column)
        with_zone, column = frames.zoned_count(column), frames.comparable(column)
        zoned = self._zoned.setdefault(name, 0 < with_zone == column.count())
        if with_zone != (column.count() if zoned else 0):
            self._context.note(
                "has times with a zone (stored as UTC) and without (stored as they are)", [name]
            )
        return column.dt.replace_time_zone("UTC") if zoned else column
