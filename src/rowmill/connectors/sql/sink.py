"""A database as a sink: it loads each of the source's tables, usually one, in one transaction."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.sql.dialect import dialect_of
from rowmill.connectors.sql.options import SqlOptions, TablesOptions
from rowmill.connectors.sql.table_load import Account, TableLoad
from rowmill.connectors.sql.table_rows import TableRows
from rowmill.connectors.sql.transaction import Transaction
from rowmill.model import zones
from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError, limit_would_replace
from rowmill.model.protocols import Content, Context, EncodedBatch, Loaded, Sink, SinkSpec, WriteResult
from rowmill.model.tables import Table, TableSet
from rowmill.schema import table_frames
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class SqlSink(Sink[Any]):
    """Gives each table to a `TableLoad`, or all to the session through which their source builds them.

    A load stores one batch, on a thread, while the run prepares the next. A session stores a batch before
    `write` returns, so that it is free whenever the source runs.
    """

    Options = SqlOptions

    def __init__(self, location: Location, *, tables: TableSet = "one", **given: Any) -> None:
        """With `tables` other than one, the location is a whole database, and the source names the tables."""
        dialect = self._dialect = dialect_of(location)
        connection, query = dialect.connection.at(location)
        self.name, self.database_id, given = connection.name, connection.database_id, query | given
        self._session = None
        if tables == "built":
            if dialect.session is None:
                raise UsageError(f"{self.name} cannot take a descriptor's tables: use SQLite or PostgreSQL")
            self._session = dialect.session(connection)
            parse_options(TablesOptions, given, self.name)  # it refuses the options of a load
        given |= {} if tables == "one" else {"table": "*"}
        options = self._options = parse_options(self.Options, given, self.name)
        if options.timezone is not None:
            zones.require_zone(options.timezone)
        self._transaction = Transaction(connection, self._session)
        self._loads: dict[str | None, TableLoad] = {}
        self._only = self._add_load(None, options.table) if tables == "one" else None
        if self._only:
            self.name = connection.name = self._only.name
        else:  # it shares its transaction with no other sink
            self.database_id = str(id(self))
        self.replaced_tables = self._session.replaced if self._session else ()
        self.spec = SinkSpec(
            commit="atomic",
            shape="records" if self._session else "typed",
            dialect=None if self._session else dialect.target.dialect,
            nested=dialect.target.nested,
            exact_decimals=dialect.target.exact_decimals,
            refuses=True,
            tables="one" if self._only else "all",
            replaces=options.mode == "replace",
            may_shrink=options.allow_shrink,
            tracks_loads=options.mode == "append" and tables != "built",
            path=connection.path,
            isolates_readers=connection.isolates_readers,
        )
        self._storing: Future[Account] | None = None
        self._owed: WriteResult | None = None
        self._input: tuple[Content, str] | None = None

    def join(self, first: Self, context: Context) -> bool:
        mine, shared = self._transaction, first._transaction
        with interruptible():
            if not (self._only and first._only and mine.connection.is_like(shared.connection, context)):
                return False
        shared.loads += mine.loads
        self._transaction, self.database_id = shared, first.database_id
        return True

    def open(self, context: Context) -> None:
        self._is_limited, self._add_change = bool(context.limit), context.add_change
        self._tables: dict[str | None, Table] = {table.name: table for table in context.tables}
        self._add_named_loads(context)
        with interruptible():
            self._transaction.begin(context)
        adds = self._options.new_columns == "add"
        self.spec = structs.replace(
            self.spec, surveys=adds and any(each.table for each in self._loads.values())
        )
        if self._only and (found := self._only.table):
            self.spec = structs.replace(
                self.spec,
                casts=True,
                typed_columns=found.typed_columns,
                json_typed=found.json_typed,
                text_columns=found.text_columns if found.is_inferred else None,
                known_columns=list(found.columns) if adds else None,
            )

    def load_rank(self, table: str | None) -> int:
        return 0 if self._session else len((self._only or self._loads[table]).ancestors)

    def loaded_part(self, content: Content, steps: str) -> Loaded | None:
        if not self._only:  # it is entered at the commit, when the tables' schemas exist
            self._input = content, steps
            return None
        self._owed = self.flush()
        return self._only.ledger.admit(content, steps)

    def note_limited_load(self, inputs: str) -> None:
        if self._only:
            self._only.ledger.admit_limited(inputs)

    def stored_cursors(self, table: str | None) -> dict[str, str]:
        return (self._only or self._loads[table]).cursors.read()

    def store_cursor(self, table: str | None, key: str, cursor: str | None) -> None:
        self._transaction.wait()
        (self._only or self._loads[table]).store_cursor(key, cursor)

    def succeed(self, previous: Self) -> None:
        if self._only and previous._only:
            self._only.succeed(previous._only)

    def upsert_key(self) -> Sequence[str] | None:
        key = [name for load in self._loads.values() for name in load.key]
        return key if self._options.mode == "upsert" else None

    def encoder(self) -> Callable[[Batch], Any]:
        if self._session:
            return partial(_as_declared, {name: table.sql_types for name, table in self._tables.items()})
        return TableRows.of

    def survey(self, encoded: EncodedBatch[Any]) -> None:
        (self._only or self._loads[encoded.origin.table]).survey(encoded)

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        if self._session:
            with interruptible():
                return self._session.write(self._tables[encoded.origin.table], encoded)
        load = self._only or self._loads[encoded.origin.table]
        store = load.prepare(encoded)
        account = self._settle()
        self._storing = self._transaction.submit(store)
        return account()

    def flush(self) -> WriteResult:
        return self._settle()()

    def would_erase_records(self) -> bool:
        return bool(self._session and not self._options.allow_shrink and self._session.has_emptied_a_table())

    def prepare_commit(self) -> None:
        if self._is_limited and self.replaced_tables and not self._options.allow_shrink:
            raise limit_would_replace(", ".join(sorted(self.replaced_tables)))
        with interruptible():
            if self._session:
                self._session.prepare_commit()
            for load in self._loads.values():
                load.prepare_commit()
                if self._input and load.table:
                    load.ledger.admit(*self._input)

    def commit_token(self) -> Any:
        return self._transaction.commit_token()

    def has_committed(self, context: Context, token: Any) -> bool:
        self._add_named_loads(context)
        with interruptible():
            return self._transaction.has_committed(context, token)

    def commit(self) -> None:
        self._transaction.commit()
        for load in self._loads.values():
            for change in load.drift.changes:
                self._add_change(change)

    def abort(self) -> WriteResult:
        self._transaction.abort()
        return self._owed or WriteResult()

    def _settle(self) -> Account:
        """Wait until the connection is free, and return the account of this sink's last batch."""
        self._transaction.wait()
        storing, owed = self._storing, self._owed or WriteResult()
        self._storing = self._owed = None
        return storing.result() if storing else lambda: owed

    def _add_named_loads(self, context: Context) -> None:
        for table in () if self._loads or self._session else context.tables:
            self._add_load(table.name, table.name).target.is_named_by_source = True

    def _add_load(self, source_table: str | None, table: str) -> TableLoad:
        options = structs.replace(self._options, table=table)
        load = TableLoad(self._dialect.target(f"{self.name} (table {table})", options))
        self._loads[source_table] = load
        self._transaction.loads.append(load)
        return load


def _as_declared(sql_types: dict[str | None, dict[str, str]], batch: Batch) -> Any:
    return table_frames.fitted(batch, sql_types[batch.origin.table])
