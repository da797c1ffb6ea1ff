"""A store over an asynchronous fsspec file system. Every call is retried, and is given up if it stalls."""

import asyncio
import io
import tempfile
import time
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from fsspec.asyn import get_loop
from fsspec.callbacks import Callback

from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.storage.store import Exists, Refused, Store, Stored, changed
from rowmill.support.block_file import BlockFile
from rowmill.support.location import Location, readable, scrub
from rowmill.support.retry import RetryPolicy, Transient

T = TypeVar("T")

MIN_RANGE = 256 << 10
MAX_RANGE = 16 << 20


class Missing(Refused):
    """A file, or the folder or bucket that it should be in, does not exist."""


class FsspecStore(Store):
    """A subclass makes the file system, and knows its errors. It connects at the first call."""

    missing = "its bucket does not exist"
    put_options: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, location: Location, context: Context) -> None:
        self._location, self._context = location, context
        self._progress = Callback()

    @classmethod
    def at(cls, location: Location, context: Context) -> Self:
        return cls(location, context)

    @abstractmethod
    def _new_file_system(self) -> Any: ...

    @abstractmethod
    def _version(self, info: dict[str, Any]) -> tuple[str, float]:
        """Return the `etag` and the time of a file that fsspec describes so."""

    @abstractmethod
    def _is_passing(self, error: Exception) -> bool:
        """Whether an error of the library's own is worth another try."""

    @cached_property
    def _fs(self) -> Any:
        return self._new_file_system()

    def _path(self, key: str) -> str:
        return f"{self._location.host}/{key}"

    def url(self, key: str) -> str:
        return readable(f"{self._location.root}/{key}")

    def head(self, key: str) -> Stored | None:
        with suppress(Missing):
            info = self._call(key, partial(self._fs._info, self._path(key)))
            if info["type"] == "file":
                return Stored(key, info["size"], self._version(info)[0])
        return None

    def dated_under(self, prefix: str, *, depth: int | None = None) -> Iterator[tuple[Stored, float]]:
        folder = prefix[: prefix.rfind("/") + 1]
        path = self._path(folder)
        try:
            entries = self._call(folder, partial(self._fs._ls, path, detail=True))
        except Missing:
            return
        for info in entries:
            # A listing also has the folder's own marker, or a file that is named like the folder.
            key = folder + info["name"].removeprefix(path)
            if not (info["name"].startswith(path) and key.startswith(prefix) and key != folder):
                continue
            if info["type"] == "file":
                etag, modified = self._version(info)
                yield Stored(key, info["size"], etag), modified
            elif info["type"] == "directory" and depth != 0:
                yield from self.dated_under(f"{key}/", depth=depth and depth - 1)

    def open(self, stored: Stored, offset: int = 0) -> io.RawIOBase:
        return BlockFile(self._ranges(stored, offset))

    def _ranges(self, stored: Stored, start: int) -> Iterator[bytes]:
        """Yield a file in ranges, which grow while each takes a small part of the timeout."""
        size, quick = MIN_RANGE, min(self._context.timeout / 16, 1)
        while start < stored.size:
            began, end = time.monotonic(), min(start + size, stored.size)
            data = self._read(stored, start, end)
            is_quick = time.monotonic() - began < quick
            start, size = end, min(size * 4, MAX_RANGE) if is_quick else max(size // 2, MIN_RANGE)
            yield data

    def put(self, key: str, data: bytes, *, only_if_absent: bool = False) -> None:
        with os_errors("write a temporary file"), tempfile.NamedTemporaryFile(prefix="rowmill-") as file:
            file.write(data)
            file.flush()
            self.upload(file.name, key, only_if_absent=only_if_absent)

    def upload(self, local: str, key: str, *, only_if_absent: bool) -> None:
        """Copy a local file to a key, where it appears whole. The folders above it are made."""
        self.publish(local, key, only_if_absent=only_if_absent)

    def require_folder(self, key: str) -> None:
        """Fail if the store has real folders, and the one for this key does not exist."""

    def refuse_folder(self, key: str) -> None:
        """Fail if the store has real folders, and this key of a file names one."""

    def stage(self, local: str, key: str) -> None:
        """Do as much of an upload as can be done without it showing."""

    def publish(self, local: str, key: str, *, only_if_absent: bool) -> None:
        """Finish an upload. An object store shows nothing before the last byte, so this is all of it."""
        options = {"mode": "create" if only_if_absent else "overwrite", **self.put_options}
        self._call(
            key, partial(self._fs._put_file, local, self._path(key), callback=self._progress, **options)
        )

    def unstage(self, local: str, key: str) -> None:
        """Remove what `stage` has left, if that can be done quickly."""

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(Missing):
                self._call(key, partial(self._fs._rm_file, self._path(key)))

    def _hang_up(self) -> None:
        """Drop a connection that has failed. The next call connects again."""

    def _read(self, stored: Stored, start: int, end: int) -> bytes:
        """Return a range of a file. The file is looked at afterwards, so no byte is of a later version."""
        name, path = self.url(stored.key), self._path(stored.key)

        async def require_same() -> None:
            info = await self._fs._info(path)
            if info["type"] != "file" or (info["size"], self._version(info)[0]) != (stored.size, stored.etag):
                raise changed(name)
            if self._is_encoded(info):
                raise RowmillError.public(
                    f"{name} has a Content-Encoding, so it cannot be read in ranges: "
                    "clear that from its metadata, and it is read as the compressed file that it is"
                )

        async def read() -> bytes:
            try:
                data: bytes = await self._fs._cat_file(path, start=start, end=end)
            except Exception:
                await require_same()
                raise
            await require_same()
            if len(data) != end - start:
                raise Transient(
                    "the download ended early" if len(data) < end - start else "a range was ignored"
                )
            return data

        try:
            return self._call(stored.key, read)
        except Missing:
            raise changed(name) from None

    def _is_encoded(self, info: dict[str, Any]) -> bool:
        """Whether a file has a Content-Encoding, which the library would undo in each range by itself."""
        return False

    def _call(self, key: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return RetryPolicy(self.url(key), self._context).call(partial(self._attempt, key, work))

    def _attempt(self, key: str, work: Callable[[], Coroutine[Any, Any, T]], timeout: float = 0) -> T:
        """Make one try, on fsspec's thread. It has `timeout` seconds for each sign of progress."""
        timeout = timeout or self._context.timeout
        future = asyncio.run_coroutine_threadsafe(work(), get_loop())
        try:
            sent, deadline = self._progress.value, time.monotonic() + timeout
            while not futures.wait([future], min(timeout / 4, 1)).done:
                if self._progress.value != sent:
                    sent, deadline = self._progress.value, time.monotonic() + timeout
                elif time.monotonic() > deadline:
                    self._hang_up()
                    raise Transient(f"the server did not answer for {timeout:g} s")
            return future.result()
        except (RowmillError, Transient):
            raise
        except Exception as error:  # each library fails in its own ways
            raise self._explain(self.url(key), error) from None
        finally:
            future.cancel()

    def _explain(self, name: str, error: Exception) -> Exception:
        if isinstance(error, FileNotFoundError):
            return Missing.public(f"{name}: {self.missing}")
        if isinstance(error, FileExistsError):
            return Exists.at(name)
        lines = scrub(getattr(error, "strerror", None) or str(error)).strip().splitlines()
        reason = (lines[0] if lines else type(error).__name__).rstrip(".")
        if isinstance(error, ConnectionError | TimeoutError) or self._is_passing(error):
            self._hang_up()
            return Transient(reason)
        return Refused.public(f"{name}: {reason}")
