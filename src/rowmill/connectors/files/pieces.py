"""The pieces of many files, which wait until each file is written."""

import threading
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import polars as pl

from rowmill.support.spool import new_spool

MAX_HELD_BYTES = 64 << 20
MAX_HELD_FRAMES = 64
MIN_HELD_PIECES = 16
"""A frame of fewer pieces is not kept in memory, as they are large enough already."""


class SortedFrame(Mapping[str, pl.DataFrame]):
    """A frame in which each file's rows are together. A piece is cut only when it is asked for."""

    def __init__(self, frame: pl.DataFrame, lengths: dict[str, int]) -> None:
        """`lengths` has the number of each file's rows, in the frame's order."""
        starts = accumulate(lengths.values(), initial=0)
        self.frame = frame
        self.spans = {file: (next(starts), length) for file, length in lengths.items()}

    def __getitem__(self, file: str) -> pl.DataFrame:
        return self.frame.slice(*self.spans[file])

    def __iter__(self) -> Iterator[str]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)


class Pieces:
    """Pieces wait in a temporary file. Small slices of frames are first joined, as each piece has a cost."""

    def __init__(self, *, encrypted: bool) -> None:
        self._spool = new_spool(encrypted=encrypted)
        self._offsets: dict[str, list[int]] = {}
        self._held: list[SortedFrame] = []
        self._held_bytes = 0.0
        self._reading = threading.Lock()

    def add(self, pieces: Mapping[str, Any]) -> None:
        """Keep one more piece for each of some files."""
        if not isinstance(pieces, SortedFrame):
            self._spill()
            self._put(pieces)
            return
        if self._held and self._held[0].frame.schema != pieces.frame.schema:
            self._spill()
        self._held.append(pieces)
        self._held_bytes += pieces.frame.estimated_size()
        is_full = self._held_bytes > MAX_HELD_BYTES or len(self._held) >= MAX_HELD_FRAMES
        if is_full or len(self._offsets.keys() | pieces.keys()) < MIN_HELD_PIECES:
            self._spill()

    def of(self, file: str) -> Iterator[Any]:
        """Yield a file's pieces, in order. Several threads may do this at once."""
        for offset in self._offsets.get(file, ()):
            with self._reading:
                piece = self._spool.get(offset)
            yield piece
        if (joined := self._joined(file)) is not None:
            yield joined

    def close(self) -> None:
        self._held.clear()
        self._spool.close()

    def _joined(self, file: str) -> pl.DataFrame | None:
        slices = [each[file] for each in self._held if file in each.spans]
        return pl.concat(slices) if slices else None

    def _spill(self) -> None:
        for file in {file for each in self._held for file in each}:
            self._put({file: self._joined(file)})
        self._held, self._held_bytes = [], 0

    def _put(self, pieces: Mapping[str, Any]) -> None:
        for file, piece in pieces.items():
            self._offsets.setdefault(file, []).append(self._spool.put(piece))
