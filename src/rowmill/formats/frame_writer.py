"""What the formats that store types share in writing: they take frames, all of the same types."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

import polars as pl

from rowmill.formats.base import Writer
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames, nested
from rowmill.model.batch import Batch
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.spool import new_spool

_NO_FIELDS = Fault("has no fields, and a file without columns holds no rows")

Limit = tuple[str, Callable[[pl.Series], pl.Series]]
"""The reason why a format cannot hold some values, and a function that marks them in a leaf."""


class FrameWriter(Writer):
    """A subclass gets `write_frame` at least once, and then `end` unless the output is aborted."""

    shape = "typed"
    nested = "native"
    limits: dict[type[pl.DataType], Limit] = {}  # noqa: RUF012
    """For a type of which the format cannot hold every value, how to find those that it cannot."""

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return partial(_encode, Zones(), self.limits)

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._zones = Zones()
        self._spool = new_spool(encrypted=context.redacts)
        self._held: list[int] = []
        """Frames that wait until each timestamp column has had a value, which decides its type."""
        self._is_empty = True

    def write(self, payload: pl.DataFrame) -> None:
        self._is_empty = False
        if self._zones.learn(payload):
            self._write_held()
            self.write_frame(self._zones.stored_frame(payload))
        else:
            self._held.append(self._spool.put(payload))

    def _write_held(self) -> None:
        for offset in self._held:
            self.write_frame(self._zones.stored_frame(self._spool.get(offset)))
        self._held.clear()

    def finish(self) -> None:
        self._write_held()
        if self._is_empty:
            self.write_frame(pl.DataFrame())
        self._spool.close()
        self.end()

    def abort(self) -> None:
        self._spool.close()

    @abstractmethod
    def write_frame(self, frame: pl.DataFrame) -> None: ...

    def end(self) -> None:
        """Write whatever ends the format."""


def beyond_limits(frame: pl.DataFrame, limits: dict[type[pl.DataType], Limit]) -> dict[int, Fault]:
    """Return a fault for each row that has a value, at any depth, that one of the `limits` marks."""
    faults: dict[int, Fault] = {}
    for name, column in frames.columns_of(frame).items() if limits else ():
        for kind in limits.keys() & {leaf.dtype.base_type() for leaf in nested.leaves_of(column.clear())}:
            reason, marks = limits[kind]
            rows = nested.any_leaf(column, partial(_marked, kind, marks)).arg_true()
            faults = dict.fromkeys(rows, Fault(reason, name)) | faults
    return faults


def _marked(kind: type[pl.DataType], marks: Callable[[pl.Series], pl.Series], leaf: pl.Series) -> pl.Series:
    return marks(leaf) if leaf.dtype == kind else pl.repeat(False, len(leaf), eager=True)


def _encode(zones: Zones, limits: dict[type[pl.DataType], Limit], batch: Batch) -> pl.DataFrame:
    """Return a batch's frame.

    `zones` can keep state, since a tabular sink's records are encoded in one process, in order.
    """
    batch.reject(beyond_limits(batch.frame, limits))
    zones.reject_mixed(batch)
    if not batch.frame.width:
        batch.reject(dict.fromkeys(range(len(batch)), _NO_FIELDS))
    return batch.frame


def _has_over_38_digits(integers: pl.Series) -> pl.Series:
    return integers.is_not_null() & integers.cast(pl.Decimal(38, 0), strict=False).is_null()


WIDE_INTEGERS: dict[type[pl.DataType], Limit] = dict.fromkeys(
    (pl.Int128, pl.UInt128), ("is an integer of more than 38 digits", _has_over_38_digits)
)
"""The limits of a format that has `portable` types."""


def portable(leaf: pl.Series) -> pl.Series:
    """Return a leaf in a type that programs other than Polars have, and that is the same in every batch."""
    if leaf.dtype in (pl.Categorical, pl.Enum):
        return leaf.cast(pl.String)
    return leaf.cast(pl.Decimal(38, 0)) if leaf.dtype in (pl.Int128, pl.UInt128) else leaf
