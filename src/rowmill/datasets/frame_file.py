"""A list kept as the frames that it was read in.

Every file made from one list has a frame for each of the list's, about the same contacts. So two of them are
compared frame by frame, in the memory of one.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

import polars as pl

from rowmill.formats.base import Decoded
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, Source, Split, WriteResult
from rowmill.model.reject import Layout
from rowmill.support.files import AtomicFile

_LENGTH_BYTES = 8


def read_frames(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        while length := int.from_bytes(file.read(_LENGTH_BYTES)):
            yield pl.read_ipc_stream(io.BytesIO(file.read(length)))


def packed(frame: pl.DataFrame) -> bytes:
    frame.write_ipc_stream(out := io.BytesIO(), compression="zstd", compat_level=pl.CompatLevel.oldest())
    return out.tell().to_bytes(_LENGTH_BYTES) + out.getvalue()


class FrameSource(Source):
    """Frames that all have the same columns."""

    name = "the contacts"

    def __init__(self, given: Iterable[pl.DataFrame]) -> None:
        self._frames = given

    def splits(self) -> Iterator[Split]:
        line = 1
        for frame in self._frames:
            origin = Origin(self.name, Layout("jsonl"), frames.FrameTexts(frame), frame.height, line)
            batch = Batch(origin, first_rows(frame.height), frame=frame)
            batch.fixed = True
            line += frame.height
            yield Decoded(batch, line)


class FrameSink(Sink[pl.DataFrame]):
    """It keeps an empty frame only where there is no other to tell the columns."""

    name = "the server"
    spec = SinkSpec(commit="atomic", shape="table", casts=True, small_batches=True)
    """All ends as text, so a JSON key that is now a number and now a string must gain no quotes."""

    def __init__(self, path: Path, max_rows: int | None = None) -> None:
        self._path, self._max_rows, self._empty = path, max_rows, pl.DataFrame()
        self._whole: AtomicFile | None = None

    def open(self, context: Context) -> None:
        self._whole = AtomicFile(str(self._path), overwrite=True)

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return attrgetter("frame")

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        assert self._whole
        if height := encoded.payload.height:
            self._whole.file.writelines(map(packed, encoded.payload.iter_slices(self._max_rows or height)))
        else:
            self._empty = encoded.payload
        return WriteResult.for_all(encoded)

    def commit(self) -> None:
        assert self._whole
        if not self._whole.file.tell():
            self._whole.file.write(packed(self._empty))
        self._whole.commit()

    def abort(self) -> WriteResult:
        if self._whole:
            self._whole.discard()
        return WriteResult()
