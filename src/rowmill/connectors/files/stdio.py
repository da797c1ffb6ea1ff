"""Standard input and output."""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.file_sink import FileSink
from rowmill.connectors.files.stream import Stream
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.formats.base import ReadOptions
from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.model.tables import TableSet
from rowmill.support.location import Location


class StdinSource(Source):
    """Standard input: a pipe or a redirected file, plain or compressed."""

    Options = ReadOptions
    name = "stdin"
    spec = SourceSpec(cpu_bound=True)

    def __init__(self, _location: Location, **options: Any) -> None:
        self._options = parse_options(ReadOptions, options, self.name)

    def open(self, context: Context) -> None:
        self._context = context
        with os_errors("read stdin"):
            status = os.fstat(0)
        self._file = Unchanged.since_now(self.name, "/dev/stdin")
        is_file = stat.S_ISREG(status.st_mode)
        self._stream = Stream(self.name, lambda: io.FileIO(0, closefd=False), waits=True, is_pipe=not is_file)
        if is_file:
            self.size, self.paths = status.st_size, ["/dev/stdin"]
        elif os.isatty(0):
            context.log("reading records from the terminal; end with Ctrl-D")

    def splits(self) -> Iterator[Split | None]:
        for split in self._file.splits(self._stream.splits("", self._options, self._context)):
            self.consumed = self._stream.consumed
            yield split


class StdoutSink(FileSink):
    """Standard output. A record is delivered once its line end has been written.

    Named tables are lines of {"table": NAME, "row": {...}}, and at the end their "params".
    """

    def __init__(self, _location: Location, *, tables: TableSet = "one", **options: Any) -> None:
        super().__init__(Location("/dev/stdout"), **options)
        self.name, self._names_tables = "stdout", tables != "one"
        if self._names_tables:
            self.spec = structs.replace(self.spec, tables="stored", holds_params=True)

    def open(self, context: Context) -> None:
        if sys.__stdout__ is None:
            raise RowmillError("cannot write stdout: it is closed")
        sys.__stdout__.flush()
        self._tables = context.tables if self._names_tables else ()
        super().open(context)

    def encoder(self) -> Callable[[Batch], Any]:
        return _table_lines if self._names_tables else super().encoder()

    def prepare_commit(self) -> None:
        for table in self._tables:
            if table.params and table.is_stored:
                from rowmill.model.spelling import spelt

                assert self._output is not None
                self._line_a_record = False
                line = values.lenient_line({"table": table.name, "params": spelt(table.params)})
                with os_errors("write stdout"):
                    self._output.write(line + b"\n")
        super().prepare_commit()


def _table_lines(batch: Batch) -> bytes:
    start = b'{"table":%b,"row":' % values.encode(batch.origin.table)
    return start + (b"}\n" + start).join(lines) + b"}\n" if (lines := batch.json_lines()) else b""
