"""An input whose beginning can be read again, so that a pipe or a download can be tried in several ways."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from rowmill.formats.base import Input
from rowmill.model.errors import os_errors

HEAD_BYTES = 1 << 16
MAX_WAIT_SECONDS = 0.5
"""For how long the head of a pipe may wait to be filled."""


class Replay:
    """An `Input` that keeps the blocks of another, until `forget` is called."""

    waits = True
    """So no reader takes the next block on a thread of its own, behind the back of the next reader."""

    def __init__(self, data: Input, cleanup: ExitStack) -> None:
        self.name, self.consumed = data.name, 0
        self.plain_file = data.plain_file
        self.is_file = False
        """A reader has asked for a file, in place of blocks."""
        self._block_bytes = 0
        self._data, self._cleanup = data, cleanup
        self._rest = data.blocks()
        self._kept: list[bytes] = []
        self._keeps = True
        self._failure: Exception | None = None
        self._copy: BinaryIO | None = None

    @property
    def size(self) -> int:
        """How many bytes have been taken from the input, after decompression."""
        return max(self._block_bytes, self.consumed)

    def head(self) -> bytes:
        """Return the first bytes, which tell the format."""
        head, deadline = b"", time.monotonic() + MAX_WAIT_SECONDS
        for block in self.blocks():
            head += block
            if len(head) >= HEAD_BYTES or (head and not block and time.monotonic() > deadline):
                break
        return head

    def forget(self) -> None:
        """Keep no further blocks, as the present reader is the last."""
        self._keeps = False

    def blocks(self) -> Iterator[bytes]:
        yield from self._kept[:]
        if self._failure:
            raise self._failure
        try:
            while (block := next(self._rest, None)) is not None:
                self._block_bytes += len(block)
                if block and self._keeps:
                    self._kept.append(block)
                yield block
        except Exception as error:  # the next reader must not take it for the end
            self._failure = error
            raise

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        self.is_file = True
        if self._data.plain_file:
            with self._data.as_file() as file:
                yield file
            return
        if self._copy is None:
            self.forget()
            with os_errors(f"keep a temporary copy of {self.name}"):
                copy = self._cleanup.enter_context(tempfile.TemporaryFile(prefix="rowmill-"))  # noqa: SIM115
                copy.writelines(self.blocks())
            self._copy = copy
        self._copy.seek(0)
        yield self._copy
