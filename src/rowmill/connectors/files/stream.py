"""A source's bytes as a reader wants them: inflated, unpacked, in blocks, and without blocking the run."""

import io
import select
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, Protocol, runtime_checkable

from msgspec import Struct, structs

from rowmill.config import registry
from rowmill.connectors.files.pipe_copy import PipeCopy, StoppablePipe
from rowmill.connectors.files.read_ahead import read_ahead
from rowmill.formats.base import BLOCK, Reader, ReadOptions, format_of, reader_format
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Content, Context, Split
from rowmill.storage import compression
from rowmill.storage.archives import kinds
from rowmill.support.files import wait_for
from rowmill.support.scratch_file import ScratchFile, Window

_LAYERS = 2  # a stored .gz file that a web server compresses again
MAX_NESTING = 2
"""How many archives a file may be inside."""
_WORKBOOKS = ("xlsx", "xltx", "xlsb", "xls", "ods")
"""The formats whose files can be zips."""


class SharedFile(Struct, frozen=True):
    """An input as another machine can read it."""

    name: str
    path: str
    """The file's path, whose ending gives the format."""
    size: int
    options: ReadOptions
    open_at: Callable[[int], io.RawIOBase]
    """A picklable function that opens the file at an offset.

    It fails unless the bytes are those that the source saw.
    """
    plain_file: str | None = None
    partition: dict[str, Any] = {}
    """The columns that its Hive partition folders give to each record."""


@runtime_checkable
class SharedSource(Protocol):
    def shared_files(self) -> list[SharedFile]:
        """Return the source's files in order. Call `open` first."""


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
        input_id: str | None = None,
        is_pipe: bool = False,
        archives: bool = True,
        hive: bool = True,
    ) -> None:
        """`input_id` identifies the input from any working folder, where `name` does not.

        `is_pipe` says that what is read is gone from the input, so that a failed run must keep it.
        `archives` lets it be a zip or tar, and `hive` adds the partition columns of the folders in one.
        """
        self._archives, self._hive = archives, hive
        self._describe: Callable[[str, object], None] = lambda *_: None
        self._depth = 0
        """How many archives the input is inside."""
        self._begun: Iterator[bytes] | None = None
        """The content, if its first bytes have been looked at."""
        self._is_pipe = is_pipe
        self._pipe_copy: PipeCopy | None = None
        self._input_id = input_id or name
        self.name = name
        self.consumed = 0
        self.plain_file = plain_file
        self._open_raw = open_raw
        self.waits = waits
        self._must_be = must_be
        self.holds_secrets = False
        """A temporary copy of the content must be encrypted."""
        self._open_copy: Callable[[], io.RawIOBase] | None = None
        """Opens a file that has the content already."""

    def splits(
        self, path: str, options: ReadOptions, context: Context, readers: dict[str, Reader] | None = None
    ) -> Iterator[Split | None]:
        """Yield splits in the format of `path`'s ending, or if the input is an archive those of its members.

        `readers` keeps each format's reader for a source's next file, which may be like this one.
        """
        self.holds_secrets, self._describe = context.redacts, context.describe
        readers = {} if readers is None else readers
        format = reader_format(path, options, context.text_format)
        make_reader: Callable[[ReadOptions, Context], Reader] = registry.find("reader", format)
        if self._is_pipe and context.watch_pipe:
            ending = options.format or format_of(path) or ("log" if context.text_format else "jsonl")
            self._pipe_copy = PipeCopy(self.name, f".{ending}", encrypted=context.redacts)
            context.watch_pipe(self._pipe_copy)
        try:
            kind = kinds.by_ending(path)
            if self._archives and (kind or options.members or format not in _WORKBOOKS):
                kind = kinds.by_head((yield from self._head())) or kind
            if kind:
                yield from self._member_splits(kind, path, options, context)
            elif options.members:
                raise UsageError(f"{self.name} is not a zip or tar archive: leave out --members", "members")
            elif context.inspect_input:
                yield from context.inspect_input(self, path, options, context)
            else:
                reader = readers.setdefault(format, make_reader(options, context))
                yield from self._record_splits(reader, context)
        finally:
            self._begun = None

    def _head(self) -> Generator[None, None, bytes]:
        """Return enough of the content to tell an archive, and yield None while the input waits."""
        if self.plain_file:
            with self._open_plain_file() as file, os_errors(f"read {self.name}"):
                return file.read(kinds.HEAD) or b""
        blocks, head = self.blocks(), b""
        while kinds.is_undecided(head) and (block := next(blocks, None)) is not None:
            head += block
            if not block:
                yield None
        self._begun = chain([head] if head else [], blocks)
        return head

    def _member_splits(
        self, kind: kinds.Kind, path: str, options: ReadOptions, context: Context
    ) -> Iterator[Split | None]:
        from rowmill.connectors.files import archive
        from rowmill.storage.archives.member import ArchiveFile

        if self._pipe_copy:
            self._pipe_copy.ending = f".{kind}"
        if self._depth == MAX_NESTING:
            raise RowmillError.public(f"{self.name} is an archive inside {MAX_NESTING} others: unpack them")

        def splits_of(chosen: archive.Chosen, context: Context) -> Iterator[Split | None]:
            stream = Stream(
                chosen.name,
                chosen.open,
                waits=False,
                must_be=compression.by_ending(chosen.member.path),
                input_id=self._input_id + chosen.name.removeprefix(self.name),
                hive=self._hive,
            )
            stream._depth = self._depth + 1
            for split in stream.splits(chosen.member.path, chosen.options, context, member_readers):
                if self.plain_file:
                    self.consumed = chosen.member.offset_after(stream.consumed)
                yield split

        member_readers = dict[str, Reader]()
        with self._opener() as open_whole, open_whole() as whole, os_errors(f"read {self.name}"):
            file = ArchiveFile(self.name, whole)
            try:
                splits = archive.splits(file, kind, options, context, splits_of, hive=self._hive)
            except archive.IsDocument:
                if not context.inspect_input:
                    raise
                splits = context.inspect_input(self._beginning(whole, file.size), path, options, context)
            yield from splits

    def _record_splits(self, reader: Reader, context: Context) -> Iterator[Split | None]:
        options = reader.options
        if context.has_input is None:
            yield from reader.splits(self)
            return
        with self._opener() as open_whole, open_whole() as whole:
            quiet = structs.replace(context, warn=lambda *_: None)
            content = self._content(whole, options, type(reader)(options, quiet))
            if not context.has_input(content):
                hashed = self._beginning(whole, content.size)
                hashed._open_copy = open_whole
                for split in reader.splits(hashed):
                    self.consumed = hashed.consumed if self.plain_file else self.consumed
                    yield split

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        with self._opener() as open_whole, io.BufferedReader(open_whole()) as file:
            yield file

    @contextmanager
    def _opener(self) -> Iterator[Callable[[], io.RawIOBase]]:
        """Yield a function that opens the content as a seekable file, which may take a temporary copy."""
        if self._open_copy or self.plain_file:
            yield self._open_copy or self._open_plain_file
            return
        with closing(ScratchFile(self.name, encrypted=self.holds_secrets)) as copy:
            for block in self.blocks():
                copy.append(block)
            yield copy.open

    def _open_plain_file(self) -> io.RawIOBase:
        assert self.plain_file is not None
        with os_errors(f"read {self.name}"):
            return io.FileIO(self.plain_file)

    def _content(self, whole: io.RawIOBase, options: ReadOptions, reader: Reader) -> Content:
        import hashlib

        from rowmill.support.digest import digest_of

        with os_errors(f"read {self.name}"):
            size, sha256 = whole.seek(0, io.SEEK_END), hashlib.sha256()
        for block in self._beginning(whole, size)._raw_blocks():
            sha256.update(block)
        part = "/".join(sorted(options.sheets)) or options.records_key
        return Content(
            name=self.name,
            path=self._input_id,
            size=size,
            sha256=sha256.hexdigest(),
            part=part or None,
            options=digest_of(structs.replace(options, sheet=None, records_key=None)),
            blocks=self._beginning(whole, size)._raw_blocks,
            splits=lambda count: reader.splits(self._beginning(whole, count)),
        )

    def _beginning(self, whole: io.RawIOBase, size: int) -> "Stream":
        """The first bytes of the content, as an input of its own. What is added to the file is not read."""

        def read(offset: int, count: int) -> bytes:
            whole.seek(offset)
            return whole.read(count) or b""

        stream = Stream(self.name, partial(Window, read, size), waits=False)
        stream.holds_secrets = self.holds_secrets
        return stream

    def _raw_blocks(self) -> Iterator[bytes]:
        with os_errors(f"read {self.name}"), self._open_raw() as raw:
            yield from iter(partial(raw.read, BLOCK), b"")

    def blocks(self) -> Iterator[bytes]:
        if begun := self._begun:
            self._begun = None
            return begun
        return read_ahead(self._inflated(), self._pipe_copy) if self.waits else self._inflated()

    def _inflated(self) -> Generator[bytes, None, None]:
        with os_errors(f"read {self.name}"), self._open_raw() as raw:
            counted = _Counted(StoppablePipe(raw, self._pipe_copy.stopping) if self._pipe_copy else raw, self)
            head = counted.head()
            if self._must_be:
                self._must_be.require(self.name, head)
            yield from self._unpacked(io.BufferedReader(counted), head, _LAYERS)

    def _unpacked(self, stream: io.BufferedReader, head: bytes, layers: int) -> Iterator[bytes]:
        if not (layers and (packing := compression.by_head(head))):
            yield from iter(lambda: stream.read1(BLOCK), b"")
            return
        self._describe("compression", packing.name)
        try:
            inner = packing.reading(stream)
            yield from self._unpacked(inner, inner.peek(compression.HEAD), layers - 1)
        except EOFError:
            raise RowmillError.public(
                f"{self.name} is cut short: its {packing.name} data ends early. Get it again"
            ) from None
        except packing.errors() as error:
            if "memory" in str(error).lower():  # neither zstd nor lzma has a class for passing its limit
                raise RowmillError.public(
                    f"{self.name} needs more memory than rowmill allows: unpack it with {packing.name}"
                ) from None
            raise RowmillError(
                Message("{} is damaged {} ({}). Get it again", Public(self.name), Public(packing.name), error)
            ) from None


class _Counted(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase, stream: Stream) -> None:
        self._raw = raw
        self._stream = stream
        self._ahead = b""

    def head(self) -> bytes:
        """Peek, before any read, at enough bytes to tell the compression. A pipe may give one at a time."""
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
