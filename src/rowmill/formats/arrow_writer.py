"""Writing Arrow IPC, uncompressed, so that every implementation reads it and a file can be mapped."""

import io
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa

from rowmill.formats.frame_writer import WIDE_INTEGERS, FrameWriter, portable
from rowmill.model import frames, nested
from rowmill.model.protocols import Context


class ArrowFileWriter(FrameWriter):
    limits = WIDE_INTEGERS
    _new_writer = staticmethod(pa.ipc.new_file)

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._writer: Any = None
        self._encoded = io.BytesIO()
        """Where pyarrow writes, since it would hide the output's own errors and signals in one of its own."""

    def write_frame(self, frame: pl.DataFrame) -> None:
        columns = {
            name: nested.with_leaves(each, portable) for name, each in frames.columns_of(frame).items()
        }
        table = frames.frame_of(columns).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        self._writer = self._writer or self._new_writer(self._encoded, table.schema)
        if table.num_rows:
            self._writer.write_table(table)
        self._pass_on()

    def end(self) -> None:
        self._writer.close()
        self._pass_on()

    def _pass_on(self) -> None:
        self.out.write(self._encoded.getvalue())
        self._encoded.seek(0)
        self._encoded.truncate()


class ArrowStreamWriter(ArrowFileWriter):
    _new_writer = staticmethod(pa.ipc.new_stream)
