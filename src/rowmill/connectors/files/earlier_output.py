"""What a file that an earlier run wrote holds: whether it has records, and its columns."""

import io
import os
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import MIB, ReadOptions
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.support.location import readable

if TYPE_CHECKING:
    import polars as pl

MAX_EMPTY_FILE = 4 * MIB
"""A file with only a header or a schema is smaller than this."""
_SEPARATORS = {"csv": ",", "tsv": "\t"}


class EarlierFile(Struct, frozen=True):
    name: str
    format: str
    size: int
    open_at: Callable[[int], io.RawIOBase]
    """Opens it from an offset."""
    modified: float = 0

    @classmethod
    def local(cls, path: str, format: str) -> "EarlierFile":
        with os_errors(f"read {readable(path)}"):
            status = os.stat(path)
        return cls(readable(path), format, status.st_size, partial(_open_at, path), status.st_mtime)

    def has_records(self) -> bool:
        """Whether the file has more than a header. A file that cannot be read counts as having records."""
        if not 0 < self.size <= MAX_EMPTY_FILE:
            return self.size > 0
        try:
            if self.format == "votable":  # which has no reader
                return b"<TR>" in b"".join(self._stream().blocks())
            return any(batch.read for batch in self._batches())
        except RowmillError:
            return True

    def columns(self) -> "dict[str, pl.DataType]":
        """Return the file's columns: from a Parquet file's footer, or from a CSV file's header."""
        if self.format == "parquet":
            from rowmill.formats.parquet import schema_in

            return schema_in(self.name, self.size, self.open_at)
        with closing(self._batches()) as batches:
            first = next(batches, None)
        return {} if first is None or first.columns is None else dict(first.frame.schema)

    def _stream(self) -> Stream:
        return Stream(self.name, partial(self.open_at, 0), waits=False)

    def _batches(self) -> Generator[Batch, None, None]:
        settings: dict[str, Any] = {"format": self.format}
        if self.format in _SEPARATORS:
            settings |= {"separator": _SEPARATORS[self.format], "header_row": 1}
        silent = Context(lambda _: None, lambda *_: None)
        for split in self._stream().splits(self.name, ReadOptions(**settings), silent):
            if split is not None:
                yield split.decode()


def _open_at(path: str, offset: int) -> io.RawIOBase:
    file = io.FileIO(path)
    file.seek(offset)
    return file
