"""Writing Parquet a piece at a time."""

import io
import queue
import threading
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from rowmill.formats.frame_writer import FrameWriter
from rowmill.model import nested
from rowmill.model.errors import first_line_of
from rowmill.model.protocols import Context

ROW_GROUP = 65_536
MAX_CELLS_A_ROW_GROUP = 16_000_000
MAX_BYTES_A_ROW_GROUP = 32 << 20
"""A row group is held in memory until it is full, so a wide table or long text gets shorter ones."""
MAX_SMALL_BYTES = 16 << 20


class ParquetWriter(FrameWriter):
    """Polars streams Parquet only by pulling frames, so it does that on a thread, from a short queue."""

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._frames: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def write_frame(self, frame: pl.DataFrame) -> None:
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._sink, args=(frame.schema, _group_size(frame)), daemon=True
            )
            self._thread.start()
        self._put(frame)
        self._check()

    def end(self) -> None:
        self.abort()
        self._check()

    def abort(self) -> None:
        super().abort()
        if self._thread:
            self._put(None)
            self._thread.join()

    def _put(self, frame: pl.DataFrame | None) -> None:
        while self._thread and self._thread.is_alive():
            try:
                return self._frames.put(frame, timeout=0.1)
            except queue.Full:
                continue
        return None

    def _pulled(self, *_: object) -> Iterator[pl.DataFrame]:
        while self._error is None:
            try:
                frame = self._frames.get(timeout=0.1)
            except queue.Empty:
                continue
            if frame is None:
                return
            yield frame

    def _sink(self, schema: pl.Schema, rows: int) -> None:
        try:
            register_io_source(self._pulled, schema=schema).sink_parquet(
                self.out, compression="snappy", row_group_size=rows
            )
        except BaseException as error:
            self._error = error

    def _check(self) -> None:
        if self._error:
            raise OSError(first_line_of(self._error)) from self._error


def write_if_small(given: Iterator[pl.DataFrame], out: BinaryIO) -> list[pl.DataFrame]:
    """Write frames of stored types that fill at most a row group, at far less cost than `ParquetWriter`.

    If they prove larger, nothing is written, and those that have been taken from `given` are returned.
    """
    taken, rows, size = [], 0, 0.0
    for frame in given:
        taken.append(frame)
        rows += frame.height
        size += frame.estimated_size()
        if rows > ROW_GROUP or size > MAX_SMALL_BYTES:
            return taken
    try:
        pl.concat(taken).write_parquet(whole := io.BytesIO(), compression="snappy", row_group_size=ROW_GROUP)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise OSError(first_line_of(error)) from error
    out.write(whole.getbuffer())
    return []


def _group_size(first: pl.DataFrame) -> int:
    """Return the rows of a row group, going by the first rows' bytes and their cells at all depths."""
    leaves = [leaf for column in first.get_columns() for leaf in nested.leaves_of(column)]
    cells = max(sum(map(len, leaves)) // max(first.height, 1), len(leaves), 1)
    size = max(int(first.estimated_size()) // max(first.height, 1), 1)
    return max(min(ROW_GROUP, MAX_CELLS_A_ROW_GROUP // cells, MAX_BYTES_A_ROW_GROUP // size), 1)
