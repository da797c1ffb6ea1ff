"""A source's bytes as a reader wants them: inflated, in blocks, and without blocking the run."""

import io
import queue
import select
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, Protocol, runtime_checkable

from msgspec import Struct

from rowmill.core import registry
from rowmill.core.errors import RowmillError, os_errors
from rowmill.core.files import wait_for
from rowmill.core.protocols import Chunk, Context
from rowmill.formats import compression
from rowmill.formats.base import BLOCK, Reader, ReadOptions, format_of

PAUSE = 0.2
"""Seconds without input after which what came before is delivered."""

_LAYERS = 2  # a stored .gz file that a web server compresses again


class SharedFile(Struct, frozen=True):
    """An input as another machine can read it."""

    name: str
    path: str
    """Its ending tells the format."""
    size: int
    options: ReadOptions
    open_at: Callable[[int], io.RawIOBase]
    """From an offset. It is pickled, and fails unless the bytes are those that the source saw."""
    plain_file: str | None = None


@runtime_checkable
class SharedSource(Protocol):
    def shared_files(self) -> list[SharedFile]:
        """After `open`, in order."""


class Stream:
    """The `Input` of one file, download or pipe. Its first bytes tell how it is compressed."""

    def __init__(
        self,
        name: str,
        open_raw: Callable[[], io.RawIOBase],
        *,
        waits: bool,
        plain_file: str | None = None,
        must_be: compression.Compression | None = None,
    ) -> None:
        self.name = name
        self.consumed = 0
        self.plain_file = plain_file
        self._open_raw = open_raw
        self.waits = waits
        self._must_be = must_be
        self._copy: int | None = None
        """The descriptor of a temporary file that has its content already."""

    def chunks(self, path: str, options: ReadOptions, context: Context) -> Iterator[Chunk | None]:
        """The format is that of `path`'s ending. For any kind of JSON, the first bytes tell the layout."""
        named = format_of(path)
        format = options.format or ("json" if named in (None, "jsonl") else named)
        if format in ("json", "jsonl", "tsv"):
            format = context.text_format or format
        reader: Reader = registry.find("reader", format)(options, context)
        if context.has_input is None:
            yield from reader.chunks(self)
            return
        with self.as_file() as whole:
            if not context.has_input(self.name, _digest(self.name, whole, options)):
                copy = Stream(self.name, partial(_from_start, whole.fileno()), waits=False)
                copy._copy = whole.fileno()
                yield from reader.chunks(self if self.plain_file else copy)

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        with ExitStack() as files:
            if self._copy is not None:
                raw = _from_start(self._copy)
            elif self.plain_file:
                with os_errors(f"read {self.name}"):
                    raw = io.FileIO(self.plain_file)
            else:
                import tempfile

                # It has no name, so that no kill can leave behind what a later step would have encrypted.
                with os_errors(f"copy {self.name} to {tempfile.gettempdir()} (TMPDIR names another folder)"):
                    copy = files.enter_context(tempfile.TemporaryFile(prefix="rowmill-"))
                    with open(copy.fileno(), "wb", closefd=False) as out:
                        out.writelines(self.blocks())
                raw = _from_start(copy.fileno())
            yield files.enter_context(io.BufferedReader(raw))

    def blocks(self) -> Iterator[bytes]:
        return _read_ahead(self._inflated()) if self.waits else self._inflated()

    def _inflated(self) -> Generator[bytes, None, None]:
        with os_errors(f"read {self.name}"), self._open_raw() as raw:
            counted = _Counted(raw, self)
            head = counted.head()
            if self._must_be:
                self._must_be.require(self.name, head)
            yield from self._unpacked(io.BufferedReader(counted), head, _LAYERS)

    def _unpacked(self, stream: io.BufferedReader, head: bytes, layers: int) -> Iterator[bytes]:
        if not (layers and (packing := compression.by_head(head))):
            yield from iter(lambda: stream.read1(BLOCK), b"")
            return
        try:
            inner = packing.reading(stream)
            yield from self._unpacked(inner, inner.peek(compression.HEAD), layers - 1)
        except EOFError:
            raise RowmillError(
                f"{self.name} is cut short: its {packing.name} data ends early. Get it again"
            ) from None
        except packing.errors() as error:
            raise RowmillError(f"{self.name} is damaged {packing.name} ({error}). Get it again") from None


def _from_start(descriptor: int) -> io.FileIO:
    file = io.FileIO(descriptor, closefd=False)
    file.seek(0)
    return file


def _digest(name: str, file: Any, options: ReadOptions) -> str:
    """Of the content; and of which part of it is read, since each sheet of a workbook is an input."""
    import hashlib

    with os_errors(f"read {name}"):
        digest = hashlib.file_digest(file, "sha256")
    if part := options.sheet or options.records_key:
        digest.update(f"\0{part}".encode())
    return digest.hexdigest()


class _Counted(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase, stream: Stream) -> None:
        self._raw = raw
        self._stream = stream
        self._ahead = b""

    def head(self) -> bytes:
        """Before any read: enough to tell the compression, which a pipe may give a byte at a time."""
        head = b""
        while compression.is_undecided(head) and (more := self.read(io.DEFAULT_BUFFER_SIZE)):
            head += more
        self._ahead = head
        return head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._ahead:
            data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
            buffer[: len(data)] = data
            return len(data)
        # None means that a parent left the pipe non-blocking; it must not be taken for the end.
        while (count := self._raw.readinto(buffer)) is None:
            wait_for(self._raw.fileno(), select.POLLIN)
        self._stream.consumed += count
        return count


def _read_ahead(blocks: Generator[bytes, None, None]) -> Iterator[bytes]:
    """Read on a thread, join what has piled up, and yield b"" while nothing comes."""
    pile: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=8)
    left = threading.Event()

    def fill() -> None:
        with closing(blocks):
            try:
                for block in blocks:
                    pile.put(block)
                    if left.is_set():
                        return
            except Exception as error:
                pile.put(error)
            else:
                pile.put(None)

    threading.Thread(target=fill, name="rowmill-read", daemon=True).start()
    try:
        item: bytes | Exception | None = b""
        while isinstance(item, bytes):
            taken: list[bytes] = []
            with suppress(queue.Empty):
                while sum(map(len, taken)) < BLOCK:
                    item = pile.get(timeout=0.002 if taken else PAUSE)
                    if not isinstance(item, bytes):
                        break
                    taken.append(item)
                    if len(taken) == 64:  # a trickle must not be held back until it fills a block
                        break
            if isinstance(item, Exception):
                raise item
            yield b"".join(taken)
    finally:
        left.set()
        with suppress(queue.Empty):
            while True:
                pile.get_nowait()
