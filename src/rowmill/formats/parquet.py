"""Reading Parquet a piece at a time. A record's line is its row's number."""

import io
import tempfile
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO

import polars as pl
from msgspec import Struct

from rowmill.formats.base import BLOCK, Decoded, Input, Reader
from rowmill.formats.joinable import Joinable
from rowmill.formats.parquet_footer import DamagedFooter, Footer
from rowmill.formats.parquet_timestamps import NoExactType, exact_scan, scan_file
from rowmill.formats.parquet_types import rows_with_lost_values, with_logical_types
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError, first_line_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault, Layout

CELLS_A_BATCH = 400_000
_USUAL_FOOTER = 64 << 10
_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, DamagedFooter, NoExactType)


class _File(Struct, frozen=True):
    name: str
    data: bytes
    rows: int
    cells: int


class _SmallFiles(Joinable, frozen=True):
    """Whole files that have the same types. Polars reads them five times as fast together as one by one."""

    files: list[_File]
    types: bytes
    position = None
    continues = False

    @property
    def size(self) -> int:
        return sum(max(len(each.data), 8 * each.cells) for each in self.files)

    def is_continued_by(self, other: Joinable) -> bool:
        return isinstance(other, _SmallFiles) and other.types == self.types

    def joined(self, others: Sequence["_SmallFiles"]) -> "_SmallFiles":
        return _SmallFiles([each for some in (self, *others) for each in some.files], self.types)

    def decode(self) -> Batch:
        frame, counts = None, [each.rows for each in self.files]
        with suppress(*_READ_ERRORS):
            frame = _read_whole([each.data for each in self.files])
        if frame is None or frame.height != sum(counts):  # a file is damaged, or its footer miscounts
            parts = list(map(_read_alone, self.files))
            frame, counts = pl.concat(parts), [each.height for each in parts]
        texts = frames.FrameTexts(frame, typed=True)
        origin = Origin(self.files[0].name, Layout("parquet"), texts, frame.height)
        if len(self.files) > 1:
            sources, lines = list[str](), array("I")
            for each, count in zip(self.files, counts, strict=True):
                sources += [each.name] * count
                lines += first_rows(count)
            origin.sources, origin.lines = sources, lines
        return Batch(origin, first_rows(frame.height), frame=frame)


def _read_whole(files: list[bytes]) -> pl.DataFrame:
    return pl.scan_parquet(files).collect(engine="in-memory").rechunk()


def _read_alone(file: _File) -> pl.DataFrame:
    try:
        return _read_whole([file.data])
    except _READ_ERRORS as error:
        raise _unreadable(file.name, error) from error


def _needs_nothing(schema: pl.Schema, footer: Footer) -> bool:
    """Whether Polars reads every value of these types as it is meant."""
    return "Map(" not in str(schema) and not any(any(leaf) for column in footer.leaves for leaf in column)


def _unreadable(name: str, error: BaseException) -> RowmillError:
    return RowmillError(Message("cannot read {} as Parquet: {}", Public(name), first_line_of(error)))


class ParquetReader(Reader):
    _earlier: Footer | None = None
    _plain_types = b""
    """The `Footer.types` of an earlier file that Polars could read as it was."""

    def splits(self, data: Input, rows: slice | None = None) -> Iterator[Split | None]:
        with data.as_file() as file, ExitStack() as copies:
            try:
                footer = self._earlier = Footer(file, self._earlier)
                cells = footer.stated_rows * sum(map(len, footer.leaves))
                is_small = 0 < cells <= CELLS_A_BATCH and footer.start < BLOCK and not rows
                if is_small and self._plain_types and footer.types == self._plain_types:
                    whole = _File(data.name, file.read(), footer.stated_rows, cells)
                    yield _SmallFiles([whole], self._plain_types)
                    return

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
                if not mended and _needs_nothing(schema, footer):
                    self._plain_types = footer.types
                scan = with_logical_types(scan, footer)
                yield from frame_splits(data.name, "parquet", scan, first_line, lost, one_input=is_whole)
            except _READ_ERRORS as error:
                raise _unreadable(data.name, error) from error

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
        raise _unreadable(name, error) from error


def frame_splits(
    name: str,
    format: str,
    scan: pl.LazyFrame,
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

    schema, line = scan.collect_schema(), first_line
    is_open = [dtype.is_nested() or dtype in (pl.Null, pl.Object) for dtype in schema.values()]
    fixed = one_input and bool(schema) and not any(is_open)
    for frame in scan.collect_batches(chunk_size=max(CELLS_A_BATCH // max(len(schema), 8), 1)):
        yield split(frame)
        line += frame.height
    if line == first_line:
        yield split(pl.DataFrame(schema=schema))
