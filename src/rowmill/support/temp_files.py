"""Temporary files are listed before they are made, so that the next run can remove what a kill leaves."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from rowmill.support.home import state_folder

_list: ContextVar[tuple[BinaryIO, list[str]] | None] = ContextVar("leftovers", default=None)


@contextmanager
def listing() -> Iterator[None]:
    """First clears up after dead runs: their lists are not locked. No run fails for want of a list."""
    with ExitStack() as stack:
        with suppress(OSError):
            if sys.platform != "win32":
                os.makedirs(folder := state_folder("unfinished"), 0o700, exist_ok=True)
                for name in os.listdir(folder):
                    _clear(os.path.join(folder, name))
                file = stack.enter_context(_locked(os.path.join(folder, os.urandom(8).hex()), "xb"))
                stack.callback(remove, file.name)
                stack.callback(_list.reset, _list.set((file, [])))
        yield


def announce(path: str) -> str:
    """Gives `path`, which must be absolute, and a name that nothing else will ever have."""
    _rewrite(added=[path])
    return path


def keep(paths: Collection[str | None]) -> None:
    """A checkpoint answers for these from now on."""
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
    with suppress(OSError), _locked(list_path, "r+b") as file:
        # A path without its NUL was cut short, and may name a folder above.
        for path in file.read().split(b"\0")[:-1]:
            remove(os.fsdecode(path))
        os.unlink(list_path)


@contextmanager
def _locked(path: str, mode: str) -> Iterator[BinaryIO]:
    import fcntl

    with open(path, mode, buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield file  # type: ignore[misc]
