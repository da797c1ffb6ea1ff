"""`show_state` and `reset_state`: the cursors and load ledgers that destinations have."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import Literal

from msgspec import Struct

from rowmill.config import registry
from rowmill.connectors.sql.cursor_table import CursorTable
from rowmill.connectors.sql.incremental.cursor import decode
from rowmill.connectors.sql.incremental.fingerprints import BYTES
from rowmill.connectors.sql.stored_state import DatabaseState
from rowmill.engine.cursor_files import CursorFile
from rowmill.engine.cursors import name_of
from rowmill.engine.pipeline import PathOrUrl, make_route
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context
from rowmill.support.location import Location


class StateEntry(Struct, frozen=True, kw_only=True):
    """A cursor, or one input in a table's load ledger."""

    kind: Literal["cursor", "load"]
    destination: str
    source: str
    saved_at: str
    column: str | None = None
    value: str | None = None
    """The highest value that the column had."""
    window_rows: int | None = None
    """How many rows the next run will read again, and recognise."""
    cursor_id: str | None = None


Forget = Callable[[], object]
"""Removes an entry. A ledger's entries all go at once."""


def show_state(destination: PathOrUrl | None = None, *, timeout: float = 30) -> list[StateEntry]:
    """Return a destination's cursors and loaded inputs, or without one the cursors under ROWMILL_HOME.

    Args:
        destination: An output, as `load` takes it. A database without a table stands for all its tables.
        timeout: Seconds to wait for a server, or for a run that is using the state.

    Example:
        for entry in rowmill.show_state("sqlite:///copy.db?table=orders"):
            print(entry.source, entry.column, entry.value)
    """
    with ExitStack() as cleanup:
        return [entry for entry, _ in _entries(destination, timeout, cleanup, [])]


def reset_state(
    destination: PathOrUrl | None = None,
    *,
    all: bool = False,
    only: Literal["cursors", "loads"] | None = None,
    cursor_id: str | None = None,
    timeout: float = 30,
) -> list[StateEntry]:
    """Clear what `show_state` lists, and return it. No record is touched.

    Args:
        destination: As for `show_state`.
        all: In place of a destination, clear every cursor under ROWMILL_HOME.
        only: Clear only the cursors, or only the load ledger.
        cursor_id: Clear only the cursors of the source that has this id.
        timeout: As for `show_state`.

    Example:
        rowmill.reset_state("sqlite:///copy.db?table=orders", only="cursors")
    """
    if all == (destination is not None):
        raise UsageError("name a destination, or pass --all for every cursor under ROWMILL_HOME")
    if only not in (None, "cursors", "loads"):
        raise UsageError(f"only takes cursors or loads, not {only}", "only")
    cleared, commits = [], list[Callable[[], None]]()
    with ExitStack() as cleanup:
        for entry, forget in list(_entries(destination, timeout, cleanup, commits)):
            if only in (None, f"{entry.kind}s") and cursor_id in (None, entry.cursor_id):
                forget()
                cleared.append(entry)
        for commit in commits if cleared else ():
            commit()
    return cleared


def _entries(
    destination: PathOrUrl | None, timeout: float, cleanup: ExitStack, commits: list[Callable[[], None]]
) -> Iterator[tuple[StateEntry, Forget]]:
    """Yield the entries, and add to `commits` what makes their removal final."""
    context = Context(lambda _: None, lambda *_: None, timeout=timeout)
    if destination is None:
        yield from _in_home(None, context)
    elif (location := Location(destination)).scheme in registry.DIALECTS:
        state = cleanup.enter_context(DatabaseState(location, context))
        commits.append(state.commit)
        yield from _in_database(state)
    elif location.scheme == "file":
        yield from _in_home(os.path.realpath(location.path), context)
    else:
        yield from _in_home(name_of(make_route(destination).sink), context)


def _in_database(state: DatabaseState) -> Iterator[tuple[StateEntry, Forget]]:
    for target in state.targets:
        name, cursors = state.name_of(target), CursorTable(target)
        for key, text in cursors.read().items():
            yield _cursor_entry(text, name), partial(cursors.write, key, None)
        forget = cache(partial(state.forget_loads, target))
        for source, loaded_at in state.loads(target):
            yield StateEntry(kind="load", destination=name, source=source, saved_at=loaded_at), forget


def _in_home(name: str | None, context: Context) -> Iterator[tuple[StateEntry, Forget]]:
    for file in CursorFile.all():
        if not (stored := file.read()) or (name and name.rstrip("/") != stored.destination.rstrip("/")):
            continue
        if text := stored.cursor or (stored.pending and stored.pending.cursor):
            yield _cursor_entry(text, stored.destination), partial(_remove, file, stored.destination, context)


def _remove(file: CursorFile, name: str, context: Context) -> None:
    file.lock(name, context)
    try:
        file.remove()
    finally:
        file.unlock()


def _cursor_entry(text: str, destination: str) -> StateEntry:
    try:
        cursor = decode(text, destination)
    except RowmillError:  # it must still be possible to clear it
        return StateEntry(kind="cursor", destination=destination, source="(unreadable)", saved_at="")
    return StateEntry(
        kind="cursor",
        destination=destination,
        source=cursor.source,
        saved_at=cursor.saved_at,
        column=cursor.column,
        value=cursor.highest[1] if cursor.highest else None,
        window_rows=len(cursor.window) // BYTES,
        cursor_id=cursor.id,
    )
