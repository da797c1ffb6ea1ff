"""Parquet, read and written a piece at a time. A record's line is its row's number."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from rowmill.core import frames
from rowmill.core.batch import Batch, Origin, first_rows
from rowmill.core.errors import RowmillError
from rowmill.core.protocols import Chunk, Context
from rowmill.core.reject import Layout
from rowmill.core.typed_table import TypedTable
from rowmill.formats.base import Decoded, Input, Reader, Writer

CELLS_A_BATCH = 400_000
ROW_GROUP = 65_536
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class ParquetReader(Reader):
    def chunks(self, data: Input, rows: slice | None = None) -> Iterator[Chunk | None]:
        with data.as_file() as file:
            try:
                scan = pl.scan_parquet(file)
                if (width := len(scan.collect_schema())) > self.options.max_columns:
                    raise RowmillError(f"{data.name} has {width:,} columns, more than --max-columns allows")
                first_line = rows.start + 1 if rows else 1
                yield from frame_chunks(data.name, "parquet", scan[rows] if rows else scan, first_line)
            except _POLARS_ERRORS as error:
                raise RowmillError(f"cannot read {data.name} as Parquet: {_first_line(error)}") from error


def rows_in(path: str) -> int | None:
    """From its footer. None if that cannot be read."""
    with suppress(*_POLARS_ERRORS), open(path, "rb") as file:
        return int(pl.scan_parquet(file).select(pl.len()).collect().item())
    return None


def frame_chunks(name: str, format: str, scan: pl.LazyFrame, first_line: int = 1) -> Iterator[Chunk]:
    """At least one, so that a table without rows still has its columns."""

    def chunk(frame: pl.DataFrame) -> Chunk:
        origin = Origin(name, Layout(format), frames.FrameTexts(frame), frame.height, line)
        return Decoded(Batch(origin, first_rows(frame.height), frame=frame), line)

    schema, line = scan.collect_schema(), first_line
    for frame in scan.collect_batches(chunk_size=max(CELLS_A_BATCH // max(len(schema), 8), 1)):
        yield chunk(frame)
        line += frame.height
    if line == first_line:
        yield chunk(pl.DataFrame(schema=schema))


class ParquetWriter(Writer):
    """Polars streams Parquet only by pulling frames, so it does that on a thread, from a short queue."""

    tabular = typed = True

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return frames.of_batch

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._table = TypedTable(context)
        self._frames: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def write(self, payload: pl.DataFrame) -> None:
        frame = self._table.fit(payload)
        if self._thread is None:
            self._thread = threading.Thread(target=self._sink, args=(frame.schema,), daemon=True)
            self._thread.start()
        self._put(frame)
        self._check()

    def finish(self) -> None:
        if self._thread is None:
            self.write(pl.DataFrame())
        self.abort()
        self._check()

    def abort(self) -> None:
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

    def _sink(self, schema: pl.Schema) -> None:
        try:
            register_io_source(self._pulled, schema=schema).sink_parquet(
                self.out, compression="snappy", row_group_size=ROW_GROUP
            )
        except BaseException as error:
            self._error = error

    def _check(self) -> None:
        if self._error:
            raise OSError(_first_line(self._error)) from self._error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
