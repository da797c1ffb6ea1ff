"""A child process for heavy work: its memory goes back when it ends, and its crash harms nothing else."""

import gc
import os
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec

from rowmill.database.store import DATABASE_VARIABLE, Store
from rowmill.datasets.failures import will_pass

_THRIFT = {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0,narenas:1", "MALLOC_ARENA_MAX": "1"}
"""Polars' allocator and the C library's keep freed memory for each thread, unless told otherwise."""


def start(store: Store, *arguments: object, **pipes: Any) -> subprocess.Popen[bytes]:
    """`match FILE_ID`, or `night DAY FILE_ID...`, which prints a line of JSON for each file."""
    command = [sys.executable, "-P", "-m", __name__, str(store.folder), *map(str, arguments)]
    environment = os.environ | _THRIFT | {DATABASE_VARIABLE: store.database.text if store.database else ""}
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, process_group=0, **pipes)


def _match(store: Store, file_id: str) -> None:
    from rowmill.datasets.first_match import advance

    advance(store, UUID(file_id))


def _night(store: Store, day: str, *file_ids: str) -> None:
    from rowmill.datasets.night import make_night

    for file_id in file_ids:
        outcome: dict[str, int] | str
        try:
            outcome = make_night(store, UUID(file_id), date.fromisoformat(day))
        except Exception as error:
            outcome = str(error).partition("\n")[0] or type(error).__name__
        print(msgspec.json.encode(outcome).decode(), flush=True)


def become_a_child() -> None:
    """Give way to the server, and end with it: only it holds stdin's other end, which even a kill closes."""

    def end_with_the_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    os.nice(10)
    with suppress(OSError):  # when memory runs out, Linux should end this process and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")


def _main(folder: str, kind: str, *arguments: str) -> int:
    become_a_child()
    gc.set_threshold(250_000)  # as the command does, since most of a small job is imports
    try:
        (_match if kind == "match" else _night)(Store(folder=Path(folder)), *arguments)
    except Exception as error:
        if will_pass(error):
            print(str(error).partition("\n")[0], file=sys.stderr)
            return os.EX_TEMPFAIL
        if kind != "match" or Path(folder, "files", arguments[0]).exists():  # or it has been deleted
            traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
