"""Temporary files are listed before they are made, so that the next run can remove what a kill leaves."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from rowmill.support.home import state_folder
from rowmill.support.locks import FileLock

_list: ContextVar[tuple[BinaryIO, list[str]] | None] = ContextVar("temp_files", default=None)


@contextmanager
def listing() -> Iterator[None]:
    """First clears up after dead runs: their lists are not locked. No run fails for want of a list."""
    with ExitStack() as stack:
        with suppress(OSError):
            os.makedirs(folder := state_folder("temp-files"), 0o700, exist_ok=True)
            for name in {name.removesuffix(".lock") for name in os.listdir(folder)}:
                _clear(os.path.join(folder, name))
            path = os.path.join(folder, os.urandom(8).hex())
            stack.enter_context(FileLock(f"{path}.lock", remove=True))
            stack.callback(remove, path)
            file = stack.enter_context(open(path, "xb", buffering=0))
            stack.callback(_list.reset, _list.set((file, [])))
        yield


def announce(path: str) -> str:
    """List a temporary path, and return it. It must be absolute, and a name that nothing else will have."""
    _rewrite(added=[path])
    return path


def keep(paths: Collection[str | None]) -> None:
    """Take paths off the list, since a checkpoint answers for them from now on."""
    _rewrite(kept=paths)


def remove(path: str | None) -> None:
    if path and os.path.isdir(path):
        import shutil

        shutil.rmtree(path, ignore_errors=True)
    elif path:
        with suppress(OSError):
            os.unlink(path)


def _rewrite(added: Collection[str] = (), kept: Collection[str | None] = ()) -> None:
    if not (found := _list.get()):
        return
    file, paths = found
    if added or any(path in kept for path in paths):
        paths[:] = [*(path for path in paths if path not in kept and os.path.lexists(path)), *added]
        with suppress(OSError):
            file.truncate(file.seek(0))
            file.write(b"".join(os.fsencode(path) + b"\0" for path in paths))


def _clear(list_path: str) -> None:
    with suppress(OSError), FileLock(f"{list_path}.lock", remove=True):
        with open(list_path, "rb") as file:
            # A path without its NUL was cut short, and may name a folder above.
            paths = file.read().split(b"\0")[:-1]
        for path in paths:
            remove(os.fsdecode(path))
        os.unlink(list_path)
