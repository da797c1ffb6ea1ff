"""Saves what a signed URL gives, whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rowmill.client.progress import Progress
from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import MIB
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import Context
from rowmill.storage.http.download import Download
from rowmill.support.files import AtomicFile, DirectFile, is_special
from rowmill.support.location import Location, readable


def save(find_url: Callable[[], str], path: str, context: Context, progress: Progress) -> None:
    """`find_url` is called once `path` is known to be writable. `-` is stdout."""
    with os_errors(f"write {readable(path)}"), _writing("/dev/stdout" if path == "-" else path) as write:
        location = Location(find_url())
        try:
            with closing(Download(location, context)) as download:
                stream = Stream(str(location), lambda: download, waits=False)
                for block in stream.blocks():
                    write(block)
                    share = stream.consumed / download.size if download.size else None
                    progress.advance(f"{stream.consumed // MIB:,} MiB downloaded", share)
        except RowmillError as error:
            raise RowmillError(f"Unable to download file: {error}") from error


@contextmanager
def _writing(path: str) -> Iterator[Callable[[bytes], object]]:
    if is_special(path):
        with DirectFile(path) as direct:
            yield direct.write
        return
    try:
        whole = AtomicFile(path, overwrite=True)
    except RowmillError as error:
        raise UsageError(str(error)) from error
    try:
        yield whole.file.write
        whole.commit()
    finally:
        whole.discard()
