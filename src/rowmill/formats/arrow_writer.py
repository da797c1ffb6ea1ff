"""Writing Arrow IPC, uncompressed and without views, so that every implementation reads it."""

from typing import BinaryIO

import polars as pl

from rowmill.formats.frame_writer import WIDE_INTEGERS, FrameWriter, portable
from rowmill.formats.parquet_writer import group_size
from rowmill.formats.pulled_writer import PulledWriter
from rowmill.model import frames, nested
from rowmill.model.protocols import Context

_PREFIX = 8
"""The bytes before a message's metadata: a marker, and then the metadata's length."""
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowFileWriter(PulledWriter):
    limits = WIDE_INTEGERS

    def write_frame(self, frame: pl.DataFrame) -> None:
        super().write_frame(_portable_frame(frame))

    def sink(self, rows: pl.LazyFrame, first: pl.DataFrame) -> None:
        rows.sink_ipc(
            self.out,
            compression="uncompressed",
            compat_level=pl.CompatLevel.oldest(),
            record_batch_size=group_size(first),
        )


class ArrowStreamWriter(FrameWriter):
    """Polars writes only whole streams, so each frame's is written without its schema and its end."""

    limits = WIDE_INTEGERS

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._has_schema = False

    def write_frame(self, frame: pl.DataFrame) -> None:
        stream = (
            _portable_frame(frame).write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
        )
        start = _PREFIX + int.from_bytes(stream[4:_PREFIX], "little") if self._has_schema else 0
        self.out.write(stream[start : -len(_END_OF_STREAM)])
        self._has_schema = True

    def end(self) -> None:
        self.out.write(_END_OF_STREAM)


def _portable_frame(frame: pl.DataFrame) -> pl.DataFrame:
    columns = frames.columns_of(frame).items()
    return frames.frame_of({name: nested.with_leaves(each, portable) for name, each in columns})
