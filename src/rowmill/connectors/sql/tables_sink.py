"""A database as the sink of declared tables. The source has them built, through the session."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowmill.config.options import parse_options
from rowmill.connectors.sql.dialect import dialect_of
from rowmill.connectors.sql.options import TablesOptions
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.reject import Fault
from rowmill.model.tables import Table
from rowmill.schema import table_frames
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class TablesSink(Sink[pl.DataFrame]):
    """The sink of declared tables.

    It stores a batch before `write` returns, so the session is free whenever the source runs.
    """

    Options = TablesOptions

    def __init__(self, location: Location, **given: Any) -> None:
        dialect = dialect_of(location)
        self._database, query = dialect.connection.at(location)
        self._allows_shrink = parse_options(TablesOptions, query | given, self._database.name).allow_shrink
        self._session = dialect.session(self._database)
        self.name = self._database.name
        self.spec = SinkSpec(commit="atomic", refuses=True, tables="all", path=self._database.path)
        self.replaced_tables = self._session.replaced

    def open(self, context: Context) -> None:
        self._tables: dict[str | None, Table] = {table.name: table for table in context.tables}
        with interruptible():
            self._session.begin(context)
        context.sessions.append(self._session)

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return partial(_fitted, {name: table.sql_types for name, table in self._tables.items()})

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        if not encoded.rows:
            return WriteResult()
        name = encoded.origin.table
        with interruptible():
            left = self._store(self._tables[name], encoded.payload)
        refused = [
            encoded.origin.reject(encoded.rows[index], fault) for index, fault in left.items() if fault
        ]
        stored, dropped = len(encoded.rows) - len(left), len(left) - len(refused)
        return WriteResult(Counter({name: stored}), refused, Counter({name: dropped}))

    def would_erase_records(self) -> bool:
        """Whether a rebuilt table would be left empty. A script may have filled it, with no record read."""
        tables = [self._session.target(self._tables[name]) for name in self._session.replaced]
        is_empty = (not self._database.execute(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)
        return not self._allows_shrink and any(is_empty)

    def prepare_commit(self) -> None:
        with interruptible():
            self._session.prepare_commit()

    def commit(self) -> None:
        self._database.commit()
        self._database.close()

    def abort(self) -> WriteResult:
        self._database.cancel()
        self._database.close()
        return WriteResult()

    def _store(self, table: Table, frame: pl.DataFrame) -> dict[int, Fault | None]:
        """The rows that were not stored: each with its fault, or None if it was dropped."""
        session, keyed = self._session, bool(table.schema.primary_key)
        if not keyed or table.on_repeat == "replace":
            return dict(session.insert(table, frame, upsert=keyed))
        # Asking first is far quicker than having each repeat refused.
        left = {} if table.name in session.made else self._repeats(table, frame)
        going = [index for index in range(frame.height) if index not in left]
        faults = session.insert(table, frame[going] if left else frame, upsert=False) if going else {}
        if refused := [going[position] for position in faults]:
            left |= zip(refused, faults.values(), strict=True)
            left |= {
                refused[position]: each for position, each in self._repeats(table, frame[refused]).items()
            }
        return left

    def _repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, Fault | None]:
        found = self._session.repeats(table, frame)
        columns, key = frames.columns_of(frame), table.schema.primary_key
        texts = [frames.as_text(columns[name]) for name in key] if found else []
        reason = f"the database has {'another' if table.on_repeat == 'check' else 'a'} row with this key"
        return {
            index: None
            if table.on_repeat == "drop" or (table.on_repeat == "check" and equal)
            else Fault(reason, ", ".join(key), ", ".join(str(each[index]) for each in texts))
            for index, equal in found.items()
        }


def _fitted(sql_types: dict[str | None, dict[str, str]], batch: Batch) -> pl.DataFrame:
    return table_frames.fitted(batch, sql_types[batch.origin.table])
