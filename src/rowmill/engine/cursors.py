"""Moves the cursors of an incremental run, each with the commit of its sink."""

import os
from typing import Any

from msgspec import structs

from rowmill.engine.commit import new_label
from rowmill.engine.cursor_files import CursorEntry, CursorFile, Pending
from rowmill.engine.delivery import Delivery
from rowmill.engine.plan import Plan, output_id
from rowmill.engine.routes import Route
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context, Sink
from rowmill.model.protocols.capabilities import Addressable, Recoverable, Replacing, Upserting
from rowmill.model.protocols.cursors import Accumulating, Destination, Incremental, KeepsCursors
from rowmill.support.interrupts import interruptible

Table = str | None
_ADVICE = {
    True: "Name a folder that ends in /, or add a file with --part",
    False: "Load them into a database",
}
"""What to do in place of replacing files, by whether the sink holds one table."""


class Cursors:
    """The cursor of each sink and table. Sinks go by number.

    The run calls `before_open` and `after_open` around the opening of its sinks, `before_commit`,
    `prepared` and `committed` during each commit, and `close` in any case.
    """

    def __init__(self, plan: Plan, source: Incremental, delivery: Delivery) -> None:
        self._source, self._delivery, self._sinks, self._follows = (
            source,
            delivery,
            delivery.sinks,
            plan.follows,
        )
        self._cipher = plan.redactor.keys if plan.redactor else None
        self._keys = source.cursor_keys()
        self._files: dict[tuple[int, Table], CursorFile] = {}
        self._entries: dict[tuple[int, Table], CursorEntry] = {}
        self._stored: dict[tuple[int, Table], str | None] = {}
        """The cursors that are in the sinks' own transactions."""
        self.had_any = False
        """Some sink has rows from an earlier run."""

    @classmethod
    def of(cls, plan: Plan, source: Incremental, delivery: Delivery) -> "Cursors | None":
        """Return the run's cursors, or None if no sink keeps one."""
        is_kept = any(_has_file(route) or isinstance(route.sink, KeepsCursors) for route in plan.routes)
        return cls(plan, source, delivery) if is_kept else None

    def before_open(self, context: Context) -> None:
        """Lock the cursors of files, and give each folder a part to add."""
        for number, route in enumerate(self._delivery.routes):
            sink, spec = route.sink, route.sink.spec
            if spec.replaces and not spec.may_shrink:
                raise _would_replace(sink, "Use mode=upsert or mode=append, or for a lookup action=inc")
            if route.part and context.overwrite and not (spec.may_shrink or self._follows):
                raise _would_replace(sink, "Leave out --overwrite")
            if not _has_file(route) or isinstance(sink, Addressable):
                continue
            self._lock(number, context)
            unfinished = self._settle_files(number, context)
            if spec.rolls and sink.name.endswith("/") and (self._follows or not route.part):
                # The part that a crash has left, whole or not, is written again.
                self._delivery.set_part(number, unfinished or new_label(), is_repeat=bool(unfinished))

    def after_open(self, context: Context, *, is_resumed: bool) -> None:
        """Tell the source what each sink has. `is_resumed` says that the run carries on from a checkpoint."""
        destinations = []
        for number, route in enumerate(self._delivery.routes):
            sink = route.sink
            if _has_file(route) and isinstance(sink, Addressable):
                self._lock(number, context)
            with interruptible():
                cursors = {table: self._cursors_of(number, table, is_resumed) for table in self._keys}
            if any(key in cursors[table] for table, key in self._keys.items()):
                self.had_any = True
                if isinstance(sink, Replacing) and sink.would_erase_records():
                    raise _would_replace(sink, _ADVICE[sink.spec.tables == "one"])
            upserts = isinstance(sink, Upserting) and sink.upsert_key() is not None
            keeps_repeats = sink.spec.atomic and not (upserts or sink.spec.may_shrink)
            destinations.append(Destination(sink.name, cursors, upserts, keeps_repeats))
        self._source.start_from(destinations, self._cipher)

    def before_commit(self) -> None:
        """Put the new cursors in the transactions of the sinks that are about to be prepared."""
        for (number, table), old in self._stored.items():
            sink, key = self._sinks[number], self._keys[table]
            if not (self._delivery.is_open(number) and isinstance(sink, KeepsCursors)):
                continue
            with interruptible():
                if (new := self._source.cursor_for(number, table)) not in (None, old):
                    sink.store_cursor(table, key, new)
                    if self._follows:
                        self._stored[number, table] = sink.stored_cursors(table).get(key)

    def prepared(self) -> None:
        """Note the cursors that are to follow the commit, so that a crash in between repeats nothing."""
        for (number, table), entry in self._entries.items():
            route, new = self._delivery.routes[number], self._source.cursor_for(number, table)
            if new is not None and new != entry.cursor:
                token = route.sink.commit_token() if isinstance(route.sink, Recoverable) else None
                self._write(number, table, structs.replace(entry, pending=Pending(new, route.part, token)))
            elif entry.pending:
                self._write(number, table, structs.replace(entry, pending=None))

    def committed(self) -> None:
        """Move the cursors that `prepared` has noted."""
        for (number, table), entry in self._entries.items():
            if entry.pending:
                self._write(number, table, _moved(entry))

    def check_renewed(self) -> None:
        """Raise if a cursor has changed between two commits of a followed run."""
        for (number, table), expected in self._stored.items():
            sink = self._sinks[number]
            if (
                isinstance(sink, KeepsCursors)
                and sink.stored_cursors(table).get(self._keys[table]) != expected
            ):
                raise RowmillError.public(
                    f"{sink.name} was emptied, or another run has moved its cursor. Run again to carry on"
                )

    def close(self) -> None:
        for file in self._files.values():
            file.unlock()

    def _lock(self, number: int, context: Context) -> None:
        route = self._delivery.routes[number]
        sink = route.remade().sink if route.part else route.sink
        identity = (isinstance(sink, Addressable) and sink.address) or output_id(sink)
        for table, key in sorted(self._keys.items(), key=lambda pair: pair[1]):
            file = self._files[number, table] = CursorFile.of(identity, table, key)
            with interruptible():
                file.lock(sink.name, context)
            self._entries[number, table] = file.read() or CursorEntry(destination=name_of(sink), table=table)

    def _settle_files(self, number: int, context: Context) -> str | None:
        """Move a cursor whose file was committed just before a crash, or return the part that may not be."""
        route, unfinished = self._delivery.routes[number], None
        for table in self._keys:
            entry = self._entries[number, table]
            if not (pending := entry.pending):
                continue
            sink = route.remade(part=pending.part).sink if pending.part else route.sink
            if pending.token and isinstance(sink, Recoverable) and sink.has_committed(context, pending.token):
                self._write(number, table, _moved(entry))
            else:
                unfinished = pending.part
        return unfinished

    def _cursors_of(self, number: int, table: Table, is_resumed: bool) -> dict[str, str]:
        sink, key = self._sinks[number], self._keys[table]
        if isinstance(sink, KeepsCursors):
            cursors = sink.stored_cursors(table)
            self._stored[number, table] = cursors.get(key)
            return cursors
        if not (entry := self._entries.get((number, table))):
            return {}
        if entry.pending and not (sink.spec.atomic or is_resumed):  # it had confirmed every record
            self._write(number, table, entry := _moved(entry))
        must_keep = sink.spec.atomic and not sink.spec.may_shrink
        if must_keep and isinstance(sink, Accumulating) and not sink.has_earlier_records():
            if entry.cursor:
                self._write(number, table, structs.replace(entry, cursor=None))
            return {}
        if entry.cursor:
            return {key: entry.cursor}
        others = {file.key: file.read() for file in self._files[number, table].siblings()}
        return {other: each.cursor for other, each in others.items() if each and each.cursor}

    def _write(self, number: int, table: Table, entry: CursorEntry) -> None:
        self._files[number, table].write(entry)
        self._entries[number, table] = entry


def name_of(sink: Sink[Any]) -> str:
    """Return a sink's name as it is from any working folder."""
    path = sink.spec.path
    return os.path.realpath(path) + "/" * sink.name.endswith("/") if path else sink.name


def _has_file(route: Route) -> bool:
    """Whether a route's cursor is under ROWMILL_HOME. A check, or a sink of the caller's own, has none."""
    return bool(route.factory and route.sink.spec.delivers and not isinstance(route.sink, KeepsCursors))


def _moved(entry: CursorEntry) -> CursorEntry:
    assert entry.pending is not None
    return structs.replace(entry, cursor=entry.pending.cursor, pending=None)


def _would_replace(sink: Sink[Any], advice: str) -> UsageError:
    return UsageError.public(
        f"a source with a cursor gives only its new rows, and they would replace those of {sink.name}. "
        f"{advice}; or pass --allow-shrink to keep only the new rows"
    )
