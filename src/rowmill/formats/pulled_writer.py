"""Writing a file with one of Polars' streaming sinks."""

import queue
import threading
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from rowmill.formats.frame_writer import FrameWriter
from rowmill.model.errors import first_line_of
from rowmill.model.protocols import Context


class PulledWriter(FrameWriter):
    """Polars streams a file only by pulling frames, so it does that on a thread, from a short queue."""

    @abstractmethod
    def sink(self, rows: pl.LazyFrame, first: pl.DataFrame) -> None:
        """Write all the `rows` to `out`. They begin with the frame `first`."""

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._frames: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._is_aborted = False

    def write_frame(self, frame: pl.DataFrame) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._sink, args=(frame,), daemon=True)
            self._thread.start()
        self._put(frame)
        self._check()

    def end(self) -> None:
        self._stop()
        self._check()

    def abort(self) -> None:
        super().abort()
        self._is_aborted = True
        self._stop()

    def _stop(self) -> None:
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
            if frame is None and self._is_aborted:  # or Polars would end the file as if it were whole
                raise CancelledError
            if frame is None:
                return
            yield frame

    def _sink(self, first: pl.DataFrame) -> None:
        try:
            self.sink(register_io_source(self._pulled, schema=first.schema), first)
        except BaseException as error:
            self._error = error

    def _check(self) -> None:
        if self._error:
            raise OSError(first_line_of(self._error)) from self._error
