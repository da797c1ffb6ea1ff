"""Standard input and output, and anything else that can only be written straight through."""

import io
import os
import select
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rowmill.connectors.stream import Stream
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, os_errors
from rowmill.core.interrupts import interruptible
from rowmill.core.location import Location
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import Chunk, Context, Parcel, Receipt, Sink, Source
from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import encode_lines


class StdinSource(Source):
    """Standard input: a pipe or a redirected file, plain or gzip."""

    Options = ReadOptions
    name = "stdin"

    def __init__(self, _location: Location, **options: Any) -> None:
        self._options = parse_options(ReadOptions, options, self.name)
        self._stream = Stream(self.name, lambda: io.FileIO(0, closefd=False), waits=True)

    def open(self, context: Context) -> None:
        with os_errors("read stdin"):
            status = os.fstat(0)
        if stat.S_ISREG(status.st_mode):
            self.size = status.st_size
        elif os.isatty(0):
            context.notify("reading records from the terminal; end with Ctrl-D")

    def chunks(self) -> Iterator[Chunk | None]:
        for chunk in self._stream.chunks(self._options.format or "jsonl", self._options):
            self.consumed = self._stream.consumed
            yield chunk


class StdoutSink(Sink[bytes]):
    """JSON Lines on standard output. A record is delivered once its line end has been written."""

    Options = Options
    name = "stdout"

    def __init__(self, _location: Location, **options: Any) -> None:
        parse_options(Options, options, self.name)
        self._receipt = Receipt()

    def open(self, context: Context) -> None:
        if sys.stdout is None:
            raise RowmillError("cannot write to stdout: it is closed")
        sys.stdout.flush()

    def encoder(self) -> Callable[[Batch], bytes]:
        return encode_lines

    def write(self, parcel: Parcel[bytes]) -> Receipt:
        data, done = parcel.payload, 0
        try:
            with os_errors("write to stdout"):
                while done < len(data):
                    # Wait here, not in the write: there a signal would lose the count of what went out.
                    if os.name == "posix":
                        with interruptible():
                            select.select([], [1], [])
                    done += os.write(1, memoryview(data)[done:])
        except BaseException:
            self._receipt = Receipt(Counter({parcel.origin.table: data.count(b"\n", 0, done)}))
            raise
        return Receipt.for_all(parcel)

    def abort(self) -> Receipt:
        return self._receipt
