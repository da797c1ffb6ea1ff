"""Taking exact numbers of bytes from an input that comes in blocks, and may have to be waited for."""

from collections.abc import Generator, Iterable
from typing import TypeVar

from rowmill.formats.typed_frames import UnreadableFile

_T = TypeVar("_T")
Waiting = Generator[None, None, _T]
"""A generator that yields None while the input waits, and then returns its result. Use `yield from`."""


class ByteFeed:
    def __init__(self, blocks: Iterable[bytes]) -> None:
        """`blocks` are cut anywhere, and an empty one says that the input is waiting."""
        self._blocks = iter(blocks)
        self._held, self._offset = b"", 0

    def peek(self, count: int) -> Waiting[bytes]:
        """Return the next `count` bytes without taking them, or fewer if the input ends first."""
        if (missing := count - (len(self._held) - self._offset)) > 0:
            parts = [self._held[self._offset :]]
            for block in self._blocks:
                if not block:
                    yield None
                parts.append(block)
                if (missing := missing - len(block)) <= 0:
                    break
            self._held, self._offset = b"".join(parts), 0
        return self._held[self._offset : self._offset + count]

    def take(self, count: int) -> Waiting[bytes]:
        """Return the next `count` bytes. Raises `UnreadableFile` if the input ends first."""
        taken = yield from self.peek(count)
        if len(taken) < count:
            raise UnreadableFile("it is cut short. Get it again")
        self._offset += count
        return taken

    def rest(self) -> Iterable[bytes]:
        """Yield the blocks that have not been taken."""
        yield self._held[self._offset :]
        yield from self._blocks
