"""Parquet, read and written a piece at a time. A record's line is its row's number."""

import io
import queue
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from rowmill.formats.base import BLOCK, Decoded, Input, Reader, Writer
from rowmill.formats.parquet_footer import DamagedFooter, Footer
from rowmill.formats.parquet_timestamps import NoExactType, exact_scan, scan_file
from rowmill.formats.parquet_types import rows_with_lost_values, with_logical_types
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames, nested
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context, Split
from rowmill.model.reject import Fault, Layout
from rowmill.support.spool import new_spool

CELLS_A_BATCH = 400_000
MAX_ROWS_READ_WHOLE = 5000
"""The streaming engine takes longer to start than to read so few rows of a small file."""
ROW_GROUP = 65_536
MAX_CELLS_A_ROW_GROUP = 16_000_000
MAX_BYTES_A_ROW_GROUP = 32 << 20
"""A row group is held in memory until it is full, so a wide table or long text gets shorter ones."""
MAX_SMALL_BYTES = 16 << 20
_USUAL_FOOTER = 64 << 10
_NO_FIELDS = Fault("has no fields, and a Parquet file without columns holds no rows")
_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, DamagedFooter, NoExactType)


class ParquetReader(Reader):
    _earlier: Footer | None = None

    def splits(self, data: Input, rows: slice | None = None) -> Iterator[Split | None]:
        with data.as_file() as file, ExitStack() as copies:
            try:
                footer = self._earlier = Footer(file, self._earlier)

                def copy_with(other_footer: bytes) -> IO[bytes]:
                    footer.copy_with(other_footer, copy := copies.enter_context(self._scratch_file()))
                    return copy

                readable = copy_with(mended) if (mended := footer.mended()) else file
                schema = (scan := scan_file(readable)).collect_schema()
                if (width := len(schema)) > self.options.max_columns:
                    raise RowmillError.public(
                        f"{data.name} has {width:,} columns, more than --max-columns allows"
                    )
                first_line = rows.start + 1 if rows else 1
                lost = rows_with_lost_values(scan, schema, footer, copy_with)
                if any(leaf.is_int96 or leaf.is_legacy_utc for column in footer.leaves for leaf in column):
                    scan = exact_scan(readable, footer, rows, copy_with)
                elif rows:
                    scan = scan[rows]
                is_whole = self.context.one_input and rows is None
                table: pl.LazyFrame | pl.DataFrame = (scan := with_logical_types(scan, footer))
                if 0 < footer.stated_rows <= MAX_ROWS_READ_WHOLE and footer.start < BLOCK:
                    table = scan.collect(engine="in-memory")
                yield from frame_splits(data.name, "parquet", table, first_line, lost, one_input=is_whole)
            except _READ_ERRORS as error:
                raise RowmillError(
                    Message("cannot read {} as Parquet: {}", Public(data.name), _first_line(error))
                ) from error

    def _scratch_file(self) -> IO[bytes]:
        return io.BytesIO() if self.context.redacts else tempfile.TemporaryFile(prefix="rowmill-")


def rows_in(path: str) -> int | None:
    """How many rows a file has. None if it cannot be read in ranges, as when its footer miscounts them."""
    with suppress(*_READ_ERRORS), open(path, "rb") as file:
        footer = Footer(file)
        if footer.rows != footer.stated_rows or footer.mended():
            return None
        if any(leaf.is_int96 for column in footer.leaves for leaf in column):
            return None  # its unit depends on all its values, and finding it can take a copy of the file
        # The search for repeated keys reads all of a map's column, which each range would do again.
        return None if "Map(" in str(scan_file(file).collect_schema()) else footer.rows
    return None


def schema_in(name: str, size: int, open_at: Callable[[int], io.RawIOBase]) -> dict[str, pl.DataType]:
    """Return the columns of a file, for which only its end is read."""

    def tail(count: int) -> bytes:
        with open_at(max(size - count, 0)) as file:
            return file.readall()

    try:
        end = tail(_USUAL_FOOTER)
        needed = int.from_bytes(end[-8:-4], "little") + 8
        end = end if needed <= len(end) else tail(needed)
        return dict(pl.read_parquet_schema(b"PAR1" + end[-needed:]))
    except _READ_ERRORS as error:
        raise RowmillError(
            Message("cannot read {} as Parquet: {}", Public(name), _first_line(error))
        ) from error


def frame_splits(
    name: str,
    format: str,
    table: pl.LazyFrame | pl.DataFrame,
    first_line: int = 1,
    faults: Mapping[int, Fault] | None = None,
    *,
    one_input: bool = False,
) -> Iterator[Split]:
    """Yield at least one split, so that a table without rows has its columns. `faults` go by row, from 0.

    With `one_input`, the run has no other records, so a table's flat columns need no second pass.
    """

    def split(frame: pl.DataFrame) -> Split:
        texts = frames.FrameTexts(frame, typed=format == "parquet")
        origin = Origin(name, Layout(format), texts, frame.height, line)
        batch = Batch(origin, first_rows(frame.height), frame=frame)
        batch.fixed = fixed
        start, stop = line - 1, line - 1 + frame.height
        batch.reject({row - start: fault for row, fault in (faults or {}).items() if start <= row < stop})
        return Decoded(batch, line)

    schema, line = table.collect_schema(), first_line
    is_open = [dtype.is_nested() or dtype in (pl.Null, pl.Object) for dtype in schema.values()]
    fixed = one_input and bool(schema) and not any(is_open)
    size = max(CELLS_A_BATCH // max(len(schema), 8), 1)
    parts = (
        table.iter_slices(size) if isinstance(table, pl.DataFrame) else table.collect_batches(chunk_size=size)
    )
    for frame in parts:
        yield split(frame)
        line += frame.height
    if line == first_line:
        yield split(pl.DataFrame(schema=schema))


class ParquetWriter(Writer):
    """Polars streams Parquet only by pulling frames, so it does that on a thread, from a short queue."""

    shape = "typed"
    nested = "native"

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return partial(_encode, Zones())

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._zones = Zones()
        self._spool = new_spool(encrypted=context.redacts)
        self._held: list[int] = []
        """Frames that wait until each timestamp column has had a value, which decides its type."""
        self._frames: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def write(self, payload: pl.DataFrame) -> None:
        if self._zones.learn(payload):
            self._write_held()
            self._write(payload)
        else:
            self._held.append(self._spool.put(payload))

    def _write_held(self) -> None:
        for offset in self._held:
            self._write(self._spool.get(offset))
        self._held.clear()

    def _write(self, payload: pl.DataFrame) -> None:
        frame = self._zones.stored_frame(payload)
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._sink, args=(frame.schema, _group_size(frame)), daemon=True
            )
            self._thread.start()
        self._put(frame)
        self._check()

    def finish(self) -> None:
        self._write_held()
        if self._thread is None:
            self._write(pl.DataFrame())
        self.abort()
        self._check()

    def abort(self) -> None:
        self._spool.close()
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
            raise OSError(_first_line(self._error)) from self._error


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
        raise OSError(_first_line(error)) from error
    out.write(whole.getbuffer())
    return []


def _group_size(first: pl.DataFrame) -> int:
    """Return the rows of a row group, going by the first rows' bytes and their cells at all depths."""
    leaves = [leaf for column in first.get_columns() for leaf in nested.leaves_of(column)]
    cells = max(sum(map(len, leaves)) // max(first.height, 1), len(leaves), 1)
    size = max(int(first.estimated_size()) // max(first.height, 1), 1)
    return max(min(ROW_GROUP, MAX_CELLS_A_ROW_GROUP // cells, MAX_BYTES_A_ROW_GROUP // size), 1)


def _encode(zones: Zones, batch: Batch) -> pl.DataFrame:
    """Return a batch's frame.

    `zones` can keep state, since a tabular sink's records are encoded in one process, in order.
    """
    zones.reject_mixed(batch)
    if not batch.frame.width:
        batch.reject(dict.fromkeys(range(len(batch)), _NO_FIELDS))
    return batch.frame


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
