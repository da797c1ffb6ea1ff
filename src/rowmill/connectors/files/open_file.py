"""An input that the caller has opened: a file object, binary or text."""

import io
import os
from collections.abc import Iterator
from inspect import iscoroutinefunction
from typing import Any

from rowmill.config.options import parse_options
from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.support.location import readable, scrub


def is_open_file(given: object) -> bool:
    """Some path classes have a `read` method too."""
    return callable(getattr(given, "read", None)) and not isinstance(given, os.PathLike)


def name_of(file: Any) -> str:
    """Return a file object's name, whose ending may tell its format."""
    name = _text(getattr(file, "name", None))
    # In a web framework's upload, `name` is that of the form's field.
    uploaded = "" if isinstance(file, io.IOBase) else _text(getattr(file, "filename", None))
    return uploaded or name


class OpenFileSource(Source):
    """Reads a file object from its present position, and leaves it open."""

    spec = SourceSpec(cpu_bound=True)

    def __init__(self, file: Any, **options: Any) -> None:
        self._file, self._path = file, name_of(file)
        self.name = scrub(readable(self._path)) or "an open file"
        self._options = parse_options(ReadOptions, options, self.name)
        if iscoroutinefunction(file.read):
            raise UsageError(f"{self.name} is asynchronous: give the file inside it, such as upload.file")

    def open(self, context: Context) -> None:
        self._context = context
        self.paths = [self._path] if os.path.isfile(self._path) else []

    def splits(self) -> Iterator[Split | None]:
        stream = Stream(self.name, lambda: _Borrowed(self._file, self.name, self._options), waits=False)
        for split in stream.splits(self._path, self._options, self._context):
            self.consumed = stream.consumed
            yield split


class _Borrowed(io.RawIOBase):
    """The bytes of a file object, with text as UTF-8. Closing this does not close the file."""

    def __init__(self, file: Any, name: str, options: ReadOptions) -> None:
        self._file, self._name, self._options = file, name, options
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        ahead = self._ahead or memoryview(self._read(len(buffer)))
        count = min(len(buffer), len(ahead))
        buffer[:count], self._ahead = ahead[:count], ahead[count:]
        return count

    def _read(self, size: int) -> bytes:
        try:
            data: str | bytes | None = self._file.read(size)
        except UnicodeError as error:
            raise RowmillError.public(
                f"{self._name} was opened with the wrong encoding: name another, or open it as binary"
            ) from error
        except Exception as error:  # each kind of file object fails in its own way
            raise RowmillError(
                Message("cannot read {}: {}", Public(self._name), scrub(str(error)))
            ) from error
        if data is None:
            raise RowmillError.public(f"cannot read {self._name}: it is non-blocking")
        if not isinstance(data, str):
            return data
        if self._options.encoding:
            raise UsageError(f"{self._name} is text already: leave out encoding, or open it as binary")
        return data.encode(errors="surrogatepass")  # which is no UTF-8, so that its record is rejected


def _text(name: object) -> str:
    """A file that was opened from a descriptor has a number for its name."""
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""
