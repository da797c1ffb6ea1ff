"""The sink that hands records to the calling program as one data frame."""

from collections.abc import Callable
from functools import partial

import polars as pl

from rowmill.formats.base import NO_FIELDS
from rowmill.formats.parquet_zones import Zones
from rowmill.model.batch import Batch
from rowmill.model.protocols import EncodedBatch, Sink, SinkSpec, WriteResult


class FrameSink(Sink[pl.DataFrame]):
    """Collects a frame in memory, with the types that a Parquet file would have."""

    name = "Python"
    spec = SinkSpec(commit="atomic", shape="typed", nested="native", refuses=True)
    frame: pl.DataFrame
    """The result, after the commit."""

    def __init__(self) -> None:
        self._zones = Zones()
        self._frames: list[pl.DataFrame] = []

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return partial(_encode, self._zones)

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        self._frames.append(encoded.payload)
        return WriteResult.for_all(encoded)

    def prepare_commit(self) -> None:
        self.frame = pl.concat([*map(self._zones.stored_frame, self._frames)] or [pl.DataFrame()])
        self._frames.clear()

    def abort(self) -> WriteResult:
        self._frames.clear()
        return WriteResult()


def _encode(zones: Zones, batch: Batch) -> pl.DataFrame:
    zones.reject_mixed(batch)
    if not batch.frame.width:
        batch.reject(dict.fromkeys(range(len(batch)), NO_FIELDS))
    return batch.frame
