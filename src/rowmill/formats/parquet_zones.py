"""A Parquet timestamp column holds either instants or clock times, never both."""

import polars as pl

from rowmill.model import frames, nested, zones
from rowmill.model.batch import Batch
from rowmill.model.reject import Fault

_UNLIKE = {
    True: "has no time zone, and the column's other times have one: give the field a timezone in a schema",
    False: "has a time zone, and the column's other times have none: give the field a timezone in a schema",
}


class Zones:
    """Whether each timestamp column of an output has a zone. Its first value decides."""

    def __init__(self) -> None:
        self.zoned: dict[str, bool] = {}

    def learn(self, frame: pl.DataFrame) -> bool:
        """Let a frame's first values decide. Says whether all its timestamp columns are decided now."""
        columns = _timestamp_columns(frame)
        for name, column in columns.items():
            if name not in self.zoned and (first := zones.first_has_zone(column)) is not None:
                self.zoned[name] = first
        return columns.keys() <= self.zoned.keys()

    def reject_mixed(self, batch: Batch) -> None:
        """Reject the records whose time is of the other kind, since no one knows a clock time's zone."""
        self.learn(frame := batch.frame)
        faults: dict[int, Fault] = {}
        for name, column in _timestamp_columns(frame).items():
            if (zoned := self.zoned.get(name)) is not None:
                unlike = (zones.has_zone(column) != zoned).arg_true()
                faults = dict.fromkeys(unlike, Fault(_UNLIKE[zoned], name)) | faults
        batch.reject(faults)

    def stored_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = frames.columns_of(frame)
        return frames.frame_of({name: self.stored(name, column) for name, column in columns.items()})

    def stored(self, name: str, column: pl.Series) -> pl.Series:
        """Return a column in a type that Parquet has, after `reject_mixed`. Instants are stored as UTC."""
        if nested.is_container(column.dtype):
            return nested.with_leaves(column, _stored_inside)
        plain = frames.comparable(column)
        if plain.dtype == frames.NAIVE and self.zoned.get(name):
            return plain.dt.replace_time_zone("UTC")
        return plain


def _stored_inside(leaf: pl.Series) -> pl.Series:
    """Inside a struct or list, times that each have their own zone are text."""
    return frames.as_text(leaf) if leaf.dtype == frames.MOMENT else frames.comparable(leaf)


def _timestamp_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return the timestamp columns whose type leaves the zone open."""
    kinds = (frames.MOMENT, frames.NAIVE)
    return {name: column for name, column in frames.columns_of(frame).items() if column.dtype in kinds}
