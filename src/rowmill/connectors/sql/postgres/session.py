"""Declared tables in PostgreSQL. Names are in lower case, as scripts without quotes spell them."""

import re
from collections.abc import Sequence

import polars as pl

from rowmill.connectors.sql.connection import column_definitions, listed, quote
from rowmill.connectors.sql.postgres.connection import PLACE, PostgresConnection, check_length
from rowmill.connectors.sql.postgres.dependents import Dependents
from rowmill.connectors.sql.session import SqlSession, required
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import ForeignKey, Table

_TYPE = re.compile(r"\w[\w ]*(\([0-9, ]+\))?[\w ]*(\[[0-9]*\])*")


class PostgresSession(SqlSession):
    dialect = "postgres"
    database: PostgresConnection

    def begin(self, context: Context) -> None:
        super().begin(context)
        self.database.has_arrays = True
        self._dependents = Dependents(self.database)
        self.declared = {_place(each.namespace, each.name): each for each in context.tables}
        self._finished: set[str] = set()
        self._waiting_keys: dict[str, list[ForeignKey]] = {}
        for namespace in sorted({namespace for namespace, _ in self.declared}):
            self.database.lock(namespace)

    def target(self, table: Table) -> str:
        return _qualified("pg_temp" if table.temporary else table.namespace, table.name)

    def exists(self, table: Table) -> bool:
        return bool(self.database.execute("SELECT to_regclass(?)", (self.target(table),))[0][0])

    def finish(self, table: Table) -> None:
        """Complete a table. A key to a table that is still being filled waits for the end of the run."""
        self._finished.add(table.name)
        self._waiting_keys[table.name] = []
        for key in () if table.is_view else table.foreign_keys:
            parent = self.declared.get(_place(key.namespace, key.table))
            if parent is None or parent.name in self._finished:
                self._add_key(table, key)
            else:
                self._waiting_keys[table.name].append(key)

    def prepare_commit(self) -> None:
        self.database.check_constraints()
        for table in self.context.tables:
            for key in self._waiting_keys.get(table.name, ()):
                self._add_key(table, key)
        self._dependents.restore()
        self.database.execute("DISCARD TEMP")  # a pooler lends the connection on, with its temporary tables

    def insert(self, table: Table, frame: pl.DataFrame, upsert: bool) -> dict[int, Fault]:
        names, target = _names(table, frame.columns), self.target(table)
        if not upsert:
            return self.database.copy_rows(frame, target, names)
        return self.database.upsert_rows(frame, target, names, _names(table, table.schema.primary_key))

    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        """Compare rows with the stored ones in the columns' types, as a `real` has lost digits by then."""
        stage = self.database.stage(self.target(table)).name
        names, key = _names(table, frame.columns), _names(table, table.schema.primary_key)
        numbered = frames.columns_of(frame) | {PLACE: pl.int_range(frame.height, eager=True)}
        self.database.copy_rows(frames.frame_of(numbered), stage, [*names, PLACE])
        new, old = (", ".join(f"{side}.{quote(name)}" for name in names) for side in ("a", "b"))
        found = self.database.execute(
            f"SELECT {quote(PLACE)}, ROW({new})::text = ROW({old})::text "
            f"FROM {stage} AS a JOIN {self.target(table)} AS b USING ({listed(key)})"
        )
        self.database.execute(f"TRUNCATE {stage}")
        return dict(found)

    def _drop(self, table: Table) -> None:
        self._finished.discard(table.name)
        self._waiting_keys.pop(table.name, None)
        self.database.drop_stage(self.target(table))
        self._dependents.drop(self.target(table))

    def _create(self, table: Table) -> None:
        namespace, names = table.namespace.lower(), _names(table, table.schema.names)
        check_length([namespace, table.name, *names])
        # IF NOT EXISTS would ask for the right to create a schema, even where it exists.
        if (
            not table.temporary
            and not self.database.execute("SELECT to_regnamespace(?)", (quote(namespace),))[0][0]
        ):
            self.database.execute(f"CREATE SCHEMA {quote(namespace)}")
        if table.is_view:
            return
        if len(set(names)) < len(names):
            raise RowmillError.public(
                f"PostgreSQL takes two columns of {table.name} for one, whatever their case"
            )
        types = {}
        for column, name in zip(table.schema.names, names, strict=True):
            kind = types[name] = table.sql_types[column]
            if not _TYPE.fullmatch(kind):
                raise RowmillError.public(f"the column {column} of {table.name} cannot have the type {kind}")
        key, needed = _names(table, table.schema.primary_key), _names(table, required(table))
        parts = column_definitions(types, key, needed)
        self.database.execute(f"CREATE TABLE {self.target(table)} ({', '.join(parts)})")

    def _add_key(self, table: Table, key: ForeignKey) -> None:
        parent = self.declared.get(_place(key.namespace, key.table))
        target = self.target(parent) if parent else _qualified(key.namespace, key.table)
        references = _names(parent, key.references) if parent else [name.lower() for name in key.references]
        self.database.execute(
            f"ALTER TABLE {self.target(table)} ADD FOREIGN KEY ({listed(_names(table, key.columns))}) "
            f"REFERENCES {target} ({listed(references)}) DEFERRABLE INITIALLY DEFERRED"
        )


def _place(namespace: str, name: str) -> tuple[str, str]:
    return namespace.lower(), name.lower()


def _qualified(namespace: str, name: str) -> str:
    return ".".join(map(quote, _place(namespace, name)))


def _names(table: Table, columns: Sequence[str]) -> list[str]:
    return [name if name in table.exact_names else name.lower() for name in columns]
