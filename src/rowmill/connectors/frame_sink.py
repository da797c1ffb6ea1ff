"""The sink that hands records to the calling program as data frames."""

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock

import polars as pl

from rowmill.formats.base import NO_FIELDS
from rowmill.formats.parquet_zones import Zones
from rowmill.model.batch import Batch
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.support.spool import Spool, new_spool


class FrameSink(Sink[pl.DataFrame]):
    """Keeps frames with the types that a Parquet file would have, in memory or in a temporary file."""

    name = "Python"
    spec = SinkSpec(commit="atomic", shape="typed", nested="native", refuses=True)

    def __init__(self, *, in_memory: bool) -> None:
        self._in_memory = in_memory
        self._zones = Zones()
        self._spool = Spool()
        self._held: list[pl.DataFrame | int] = []
        """Each frame, or its offset in the spool."""
        self._reading = Lock()  # DuckDB may read two streams at once

    def open(self, context: Context) -> None:
        self._spool = new_spool(encrypted=context.redacts)
        weakref.finalize(self, self._spool.close)

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return partial(_encode, self._zones)

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        self._held.append(encoded.payload if self._in_memory else self._spool.put(encoded.payload))
        return WriteResult.for_all(encoded)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the records after the commit, as one frame or more, which all have the same columns."""
        for held in self._held or [pl.DataFrame()]:
            with self._reading:
                frame = self._spool.get(held) if isinstance(held, int) else held
            yield self._zones.stored_frame(frame)

    def abort(self) -> WriteResult:
        self._held.clear()
        self._spool.close()
        return WriteResult()


def _encode(zones: Zones, batch: Batch) -> pl.DataFrame:
    zones.reject_mixed(batch)
    if not batch.frame.width:
        batch.reject(dict.fromkeys(range(len(batch)), NO_FIELDS))
    return batch.frame
