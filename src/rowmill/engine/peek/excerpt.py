"""Whole records from the beginning, the middle and the end of a large text file, as a small file."""

import io
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from rowmill.model.errors import os_errors

HEAD_BYTES = 1 << 19
WINDOWS = 24
WINDOW_BYTES = 1 << 16
MAX_LINES_TRIED = 200
"""How many line ends are tried before a window is given up."""

MayGoOn = Callable[[bytes, int], bool]
"""Says whether a record could go on past the line that ends at this offset of the data."""


class Excerpt:
    """An `Input` of a file's head and of evenly spaced windows. The last window ends where the file does."""

    plain_file = None
    waits = False
    consumed = 0

    def __init__(self, name: str, path: str, may_go_on: MayGoOn) -> None:
        self.name = name
        with os_errors(f"read {name}"), open(path, "rb") as file:
            self.file_size = os.fstat(file.fileno()).st_size
            head = file.read(HEAD_BYTES)
            self._pieces = [(0, head[: next(_record_ends(head, may_go_on, backwards=True), 0)])]
            step = (self.file_size - HEAD_BYTES) / WINDOWS
            for number in range(1, WINDOWS + 1):
                start = file.seek(HEAD_BYTES + round(number * step) - WINDOW_BYTES)
                window = file.read(WINDOW_BYTES)
                first, last = _whole_records(window, may_go_on, is_last=number == WINDOWS)
                if first < last:
                    self._pieces.append((start + first, window[first:last]))
        self.size = sum(len(piece) for _, piece in self._pieces)
        self._first_lines = [1]
        for _, piece in self._pieces[:-1]:
            self._first_lines.append(self._first_lines[-1] + len(piece.splitlines()))

    @property
    def is_usable(self) -> bool:
        """Whether records were told apart both at the top and further on. Very long ones may not be."""
        return len(self._pieces) > 1 and bool(self._pieces[0][1])

    def offset_of(self, line: int) -> int | None:
        """Return the byte at which a line of the excerpt begins in the file. None if its number is true."""
        if (index := bisect_right(self._first_lines, line) - 1) < 1:
            return None
        start, piece = self._pieces[index]
        return start + sum(map(len, piece.splitlines(keepends=True)[: line - self._first_lines[index]]))

    def relocated(self, message: str) -> str:
        """Return a message in which each line whose true number is not known is named by its byte."""

        def place(found: re.Match[str]) -> str:
            offset = self.offset_of(int(found[1].replace(",", "")))
            return found[0] if offset is None else f"byte {offset:,}"

        return re.sub(r"\bline (\d+(?:,\d{3})*)", place, message)

    def blocks(self) -> Iterator[bytes]:
        yield b"".join(piece for _, piece in self._pieces)

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        yield io.BytesIO(next(self.blocks()))


def _whole_records(window: bytes, may_go_on: MayGoOn, *, is_last: bool) -> tuple[int, int]:
    """Return where the whole records of a window start and end.

    Its first eighth is only evidence of whether a quoted cell is open.
    """
    first = next(_record_ends(window, may_go_on, start=len(window) // 8), len(window))
    last = len(window) if is_last else next(_record_ends(window, may_go_on, backwards=True), 0)
    return first, last


def _record_ends(
    data: bytes, may_go_on: MayGoOn, *, start: int = 0, backwards: bool = False
) -> Iterator[int]:
    """Yield the offsets after line ends at which a record surely ends."""
    end = data.rfind(b"\n") if backwards else data.find(b"\n", start)
    for _ in range(MAX_LINES_TRIED):
        if end < 0:
            return
        if not may_go_on(data, end + 1):
            yield end + 1
        end = data.rfind(b"\n", 0, end) if backwards else data.find(b"\n", end + 1)
