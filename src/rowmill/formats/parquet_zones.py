"""A Parquet timestamp column holds either instants or clock times, never both."""

import polars as pl

from rowmill.core import frames
from rowmill.core.batch import Batch
from rowmill.core.reject import Fault

_UNLIKE = {
    True: "has no time zone, and the column's other times have one",
    False: "has a time zone, and the column's other times have none",
}


class Zones:
    """Whether each timestamp column of an output has a zone. Its first value decides."""

    def __init__(self) -> None:
        self.zoned: dict[str, bool] = {}

    def learn(self, frame: pl.DataFrame) -> bool:
        """Let a frame's first values decide. Says whether all its timestamp columns are decided now."""
        columns = _timestamp_columns(frame)
        for name, column in columns.items():
            if name not in self.zoned and len(known := _has_zone(column).drop_nulls()):
                self.zoned[name] = known[0]
        return columns.keys() <= self.zoned.keys()

    def reject_mixed(self, batch: Batch) -> None:
        """Reject the records whose time is of the other kind, since no one knows a clock time's zone."""
        self.learn(frame := frames.of_batch(batch))
        faults: dict[int, Fault] = {}
        for name, column in _timestamp_columns(frame).items():
            if (zoned := self.zoned.get(name)) is not None:
                unlike = (_has_zone(column) != zoned).arg_true()
                faults = dict.fromkeys(unlike, Fault(_UNLIKE[zoned], name)) | faults
        batch.reject(faults)

    def stored_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = frames.columns_of(frame)
        return frames.frame_of({name: self.stored(name, column) for name, column in columns.items()})

    def stored(self, name: str, column: pl.Series) -> pl.Series:
        """A column in a type that Parquet has, after `reject_mixed`. Instants are stored as UTC."""
        plain = frames.comparable(column)
        if plain.dtype == frames.NAIVE and self.zoned.get(name):
            return plain.dt.replace_time_zone("UTC")
        return plain


def _timestamp_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Those whose type leaves the zone open."""
    kinds = (frames.MOMENT, frames.NAIVE)
    return {name: column for name, column in frames.columns_of(frame).items() if column.dtype in kinds}


def _has_zone(column: pl.Series) -> pl.Series:
    """Null where the column is."""
    clock = column.struct[0] if column.dtype == frames.MOMENT else column
    has_zone = pl.lit(column.struct[1]).is_not_null() if column.dtype == frames.MOMENT else pl.lit(False)
    return pl.select(pl.when(clock.is_not_null()).then(has_zone)).to_series()
