"""Enforces a schema's primary key and unique fields, except where an upsert makes a repeat an update."""

from collections.abc import Mapping

import polars as pl

from rowmill.model.batch import Batch
from rowmill.model.names import match_names
from rowmill.model.protocols.capabilities import Upsert
from rowmill.model.reject import Fault
from rowmill.model.schema import Schema
from rowmill.steps.unique import UniqueKeys


class KeyCheck:
    def __init__(self, schema: Schema, upsert: Upsert | None, *, encrypted: bool) -> None:
        """Check the schema's keys. `encrypted` is as for `UniqueKeys`."""
        self._upsert, self._encrypted = upsert, encrypted
        is_needed = upsert is None or not upsert.is_everywhere
        self._among_records = UniqueKeys(schema.keys, encrypted=encrypted) if is_needed else None
        self._row_keys: list[tuple[str, ...]] = []
        """The key of the upserted rows, and then the keys that two of those rows could share."""
        if upsert:
            row_key = _row_key(schema, upsert)
            if others := [key for key in schema.keys if not set(key) >= set(row_key)]:
                self._row_keys = [row_key, *others]
        self.forget_updated_rows()

    def forget_updated_rows(self) -> None:
        """Forget the upserted rows after a commit.

        From then on only the table's own constraints guard them, as they do between two runs.
        """
        keys = self._row_keys
        self._among_rows = UniqueKeys(keys, encrypted=self._encrypted, updates=True) if keys else None

    def faults(
        self, batch: Batch, typed: Mapping[str, pl.Series], rejected: dict[int, Fault]
    ) -> dict[int, Fault]:
        """The records that no sink may have. Those that only an upsert may have go in `batch.repeats`."""
        faults = self._among_rows.repeats(batch, typed, rejected) if self._among_rows else {}
        repeats = self._among_records.repeats(batch, typed, rejected | faults) if self._among_records else {}
        if self._upsert is None:
            return repeats
        if repeats:
            earlier = batch.repeats or [None] * len(batch)
            batch.repeats = [fault or repeats.get(index) for index, fault in enumerate(earlier)]
        return faults


def _row_key(schema: Schema, upsert: Upsert) -> tuple[str, ...]:
    """The fields of the table's key. If a later step makes or renames those, the schema's first key."""
    found = match_names(upsert.key, schema.names)
    return tuple(found.values()) if found and len(found) == len(upsert.key) else schema.keys[0]
