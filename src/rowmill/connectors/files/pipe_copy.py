"""A temporary copy of what a run has taken from a pipe, which cannot be read again."""

import io
import os
import select
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator

from rowmill.formats.base import BLOCK, MIB
from rowmill.support.scratch_file import ScratchFile

COMPACT_AFTER = 32 * MIB
"""Bytes that are delivered, after which the rest moves to a new file."""
QUIET_SECONDS = 0.2
MAX_DRAIN_SECONDS, MAX_DRAIN_BYTES = 1, 16 * MIB
"""A run that stops still takes what the pipe's writer has sent, until it is quiet or within these limits."""


class PipeCopy:
    """The reading thread adds the pipe's content, and the run releases the lines that it has delivered."""

    def __init__(self, name: str, ending: str, *, encrypted: bool) -> None:
        """`ending` is that of a file in the pipe's format, such as `.csv`."""
        self.name, self.ending = name, ending
        self.first_line = 1
        """The lines before this one are released."""
        self.stopping = threading.Event()
        """Tells the reading thread to take what the pipe holds now, and end."""
        self.ended = threading.Event()
        self._encrypted = encrypted
        self._file = ScratchFile(name, encrypted=encrypted)
        self._lock = threading.Lock()
        self._blocks: list[tuple[int, int]] = []
        """For each block, how many line ends came before it, and its offset in the file."""
        self._line_ends = 0
        self._after_cr = False

    def add(self, block: bytes) -> None:
        """CR ends a line too. Where a reader disagrees, this counts more lines, and so releases fewer."""
        with self._lock:
            is_split_crlf = self._after_cr and block.startswith(b"\n")
            self._blocks.append((self._line_ends, self._file.size + is_split_crlf))
            self._file.append(block)
            self._line_ends += block.count(b"\n") - is_split_crlf
            if b"\r" in block:
                self._line_ends += block.count(b"\r") - block.count(b"\r\n")
            self._after_cr = block.endswith(b"\r")

    def release(self, first_line: int) -> None:
        """Let go of the lines before `first_line`, which are delivered or are in the reject file."""
        with self._lock:
            self.first_line = first_line
            del self._blocks[: self._block_with_first_line()]
            if self._blocks and (start := self._blocks[0][1]) > max(COMPACT_AFTER, self._file.size // 2):
                rest = ScratchFile(self.name, encrypted=self._encrypted)
                for block in self._read_from(start):
                    rest.append(block)
                self._file.close()
                self._file = rest
                self._blocks = [(line_ends, offset - start) for line_ends, offset in self._blocks]

    def stop(self) -> None:
        self.stopping.set()
        self.ended.wait(MAX_DRAIN_SECONDS + 1)

    def unreleased(self) -> Iterator[bytes]:
        """Yield the content from `first_line` on. Call `stop` first."""
        if not self._blocks:
            return
        (line_ends, start), *later = self._blocks
        lines = self._file.read(start, (later[0][1] if later else self._file.size) - start).splitlines(True)
        yield from self._read_from(start + sum(map(len, lines[: self.first_line - 1 - line_ends])))

    def close(self) -> None:
        self.stopping.set()
        with self._lock:
            self._file.close()

    def _block_with_first_line(self) -> int:
        """The index of the block that holds the line end just before `first_line`."""
        return max(bisect_right(self._blocks, self.first_line - 2, key=lambda block: block[0]) - 1, 0)

    def _read_from(self, start: int) -> Iterator[bytes]:
        return (self._file.read(offset, BLOCK) for offset in range(start, self._file.size, BLOCK))


class StoppablePipe(io.RawIOBase):
    """A pipe that ends soon after `stopping` is set. No read is left waiting, to take bytes later."""

    def __init__(self, pipe: io.RawIOBase, stopping: threading.Event) -> None:
        self._pipe, self._stopping = pipe, stopping
        self._deadline: float | None = None
        self._drained = 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._pipe.fileno()

    def readinto(self, buffer: memoryview) -> int | None:  # type: ignore[override]
        while not self._has_bytes():
            if self._stopping.is_set():
                return 0
        if not self._stopping.is_set():
            return self._pipe.readinto(buffer)
        self._deadline = self._deadline or time.monotonic() + MAX_DRAIN_SECONDS
        if self._drained > MAX_DRAIN_BYTES or time.monotonic() > self._deadline:
            return 0
        count = self._pipe.readinto(buffer)
        self._drained += count or 0
        return count

    def _has_bytes(self) -> bool:
        """Wait a moment, and return whether the pipe has bytes or has ended."""
        if os.name != "posix":
            return True
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        return bool(poll.poll(QUIET_SECONDS * 1000))
