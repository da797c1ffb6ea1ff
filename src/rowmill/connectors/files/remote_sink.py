"""What every sink of one remote file does: it looks at the file that it would replace, and at its series."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file_sink import OneFileSink
from rowmill.connectors.files.names import around_part, with_part
from rowmill.connectors.files.remote_listing import earlier_file
from rowmill.model.protocols import Context, SinkSpec
from rowmill.storage.store import Exists, Refused, Store
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class RemoteFileSink(OneFileSink):
    """One file in a `Store`. A subclass calls `_check` when it opens or resumes."""

    def __init__(self, location: Location, part: str | None, options: dict[str, Any]) -> None:
        self._series = location.key
        self._key = with_part(self._series, part)
        super().__init__(str(location), self._key, part, SinkSpec(commit="atomic", rolls=True), options)

    def _check(self, store: Store, context: Context) -> None:
        self._store, self._overwrite = store, context.overwrite
        with suppress(Refused):  # a writer may not be allowed to read, and the commit makes sure anyway
            if not context.overwrite and store.head(self._key):
                raise Exists.at(store.url(self._key))

    def _others_in_series(self) -> Iterator[EarlierFile]:
        start, end = around_part(self._series)
        for stored, modified in self._store.dated_under(start, depth=0):
            if stored.key != self._key and stored.key.endswith(end):
                yield earlier_file(self._store, stored, self.format, modified)

    def _replaces_records(self) -> bool:
        try:
            with interruptible():
                stored = self._store.head(self._key) if self._overwrite else None
                return stored is not None and earlier_file(self._store, stored, self.format).has_records()
        except Refused:  # the account may not read, so there is no telling
            return True
