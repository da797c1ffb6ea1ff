"""Blocks of bytes as a file, for code that wants to call `read`."""

import io
from collections.abc import Generator, Iterator


class BlockFile(io.RawIOBase):
    """A file that gives the bytes of some blocks. An empty block is not its end."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._left = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        left = self._left or memoryview(next(filter(None, self._blocks), b""))
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size

    def close(self) -> None:
        if isinstance(self._blocks, Generator):
            self._blocks.close()
        super().close()
