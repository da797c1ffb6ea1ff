"""Sinks in one database share a transaction, in which a parent table is filled before its children."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rowmill.model.batch import Batch
from rowmill.model.protocols import Context, Sink, Source
from rowmill.model.protocols.capabilities import SharingTransaction


def commit_groups(sinks: Sequence[Sink[Any]], numbers: Iterable[int]) -> list[list[int]]:
    """Group the sinks of these numbers that commit as one. Any other sink is a group of its own."""
    groups: dict[object, list[int]] = {}
    for number in numbers:
        sink = sinks[number]
        key = sink.database_id if isinstance(sink, SharingTransaction) else number
        groups.setdefault(key, []).append(number)
    return list(groups.values())


def share_transactions(sinks: Iterable[Sink[Any]], context: Context) -> None:
    """Join each sink to the first one in its database. None of them may be open."""
    firsts: list[Any] = []
    for sink in sinks:
        if isinstance(sink, SharingTransaction) and not any(sink.join(first, context) for first in firsts):
            firsts.append(sink)


def load_rank(sink: Sink[Any], table: str | None) -> int:
    """Return a table's rank in the order of loading, which is 0 if it need not wait for any other."""
    return sink.load_rank(table) if isinstance(sink, SharingTransaction) else 0


def sinks_being_read(sinks: Sequence[Sink[Any]], sources: Sequence[Source]) -> set[int]:
    """Return the sinks whose files the run reads, by number. Meanwhile SQLite could write only to memory."""
    databases = {number: sink.spec.path for number, sink in enumerate(sinks) if sink.spec.isolates_readers}
    read = {os.path.realpath(path) for source in sources for path in source.paths} if databases else ()
    return {number for number, path in databases.items() if path and os.path.realpath(path) in read}


class HeldBatches:
    """Batches in a temporary file: a child table's until its parents have had theirs, or a survey's."""

    def __init__(self, context: Context) -> None:
        from rowmill.support.spool import new_spool

        self._spool = new_spool(encrypted=context.redacts)
        self._offsets: list[int] = []

    def hold(self, batch: Batch) -> None:
        self._offsets.append(self._spool.put(batch))

    def release(self) -> Iterator[Batch]:
        return map(self._spool.get, self._offsets)

    def close(self) -> None:
        self._spool.close()
