"""Reading Parquet a piece at a time. A record's line is its row's number."""

import io
import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO

import polars as pl
from msgspec import Struct

from rowmill.config import registry
from rowmill.formats.base import BLOCK, Input, Reader
from rowmill.formats.joinable import Joinable
from rowmill.formats.parquet_footer import Footer
from rowmill.formats.parquet_timestamps import NoExactType, exact_scan, scan_file
from rowmill.formats.parquet_types import rows_with_lost_values, with_logical_types
from rowmill.formats.typed_frames import (
    CELLS_A_BATCH,
    POLARS_ERRORS,
    UnreadableFile,
    check_width,
    frame_splits,
    unreadable,
)
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.protocols import Split
from rowmill.model.reject import Layout

_USUAL_FOOTER = 64 << 10
_READ_ERRORS = (*POLARS_ERRORS, OSError, UnreadableFile, NoExactType)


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
        raise unreadable(file.name, "Parquet", error) from error


def _needs_nothing(schema: pl.Schema, footer: Footer) -> bool:
    """Whether Polars reads every value of these types as it is meant, `with_logical_types` apart."""
    is_plain = "Map(" not in str(schema) and "Extension(" not in str(schema)
    leaves = (leaf for column in footer.leaves for leaf in column)
    return is_plain and not any(leaf.is_int96 or leaf.is_legacy_utc or leaf.ticks_a_day for leaf in leaves)


class ParquetReader(Reader):
    _earlier: Footer | None = None
    _plain_types = b""
    """The `Footer.types` of an earlier file that Polars could read as it was."""

    def splits(self, data: Input, rows: slice | None = None) -> Iterator[Split | None]:
        with data.as_file() as file, ExitStack() as copies:
            try:
                yield from self._splits(data.name, file, rows, copies)
            except _READ_ERRORS as error:
                raise unreadable(data.name, "Parquet", error) from error

    def _splits(self, name: str, file: IO[bytes], rows: slice | None, copies: ExitStack) -> Iterator[Split]:
        footer = self._earlier = Footer(file, self._earlier)
        if footer.has_split_bytes:
            what = f"{name}, with its BYTE_STREAM_SPLIT of decimals or bytes,"
            rewrite = registry.import_part("formats.parquet_rewrite", "rewrite", what)
            rewrite(file, file := copies.enter_context(self._scratch_file()))
            footer = Footer(file)
        cells = footer.stated_rows * sum(map(len, footer.leaves))
        is_small = 0 < cells <= CELLS_A_BATCH and footer.start < BLOCK and not rows
        if is_small and self._plain_types and footer.types == self._plain_types:
            yield _SmallFiles([_File(name, file.read(), footer.stated_rows, cells)], self._plain_types)
            return

        def copy_with(other_footer: bytes) -> IO[bytes]:
            footer.copy_with(other_footer, copy := copies.enter_context(self._scratch_file()))
            return copy

        readable = copy_with(mended) if (mended := footer.mended()) else file
        try:
            schema = (scan := scan_file(readable)).collect_schema()
        except pl.exceptions.ComputeError:
            readable = copy_with(mended := footer.without_hints())
            schema = (scan := scan_file(readable)).collect_schema()
        check_width(name, len(schema), self.options.max_columns)
        first_line = rows.start + 1 if rows else 1
        lost = rows_with_lost_values(scan, schema, footer, copy_with)
        if any(leaf.is_int96 or leaf.is_legacy_utc for column in footer.leaves for leaf in column):
            scan = exact_scan(readable, footer, rows, copy_with)
        elif rows:
            scan = scan[rows]
        is_whole = self.context.one_input and rows is None
        if self.context.limit:  # or Polars decodes a whole row group
            scan = scan.head(self.context.limit)
        meant = with_logical_types(scan, footer)
        if meant is scan and not mended and _needs_nothing(schema, footer):
            self._plain_types = footer.types
        yield from frame_splits(name, "parquet", meant, first_line, lost, one_input=is_whole)

    def _scratch_file(self) -> IO[bytes]:
        return io.BytesIO() if self.context.redacts else tempfile.TemporaryFile(prefix="rowmill-")


def rows_in(path: str) -> int | None:
    """How many rows a file has. None if it cannot be read in ranges, as when its footer miscounts them."""
    with suppress(*_READ_ERRORS), open(path, "rb") as file:
        footer = Footer(file)
        if footer.rows != footer.stated_rows or footer.mended() or footer.has_split_bytes:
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
        raise unreadable(name, "Parquet", error) from error
