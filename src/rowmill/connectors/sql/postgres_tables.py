"""Declared tables in PostgreSQL. Names are in lower case, as scripts without quotes spell them."""

import codecs
import io
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import IO, Any

import polars as pl
from psycopg import sql

from rowmill.config.options import parse_options
from rowmill.connectors.sql import statements
from rowmill.connectors.sql.database import listed, on_conflict, quote
from rowmill.connectors.sql.options import TablesOptions
from rowmill.connectors.sql.postgres_connection import Merge, PostgresConnection, check_length, login_of
from rowmill.connectors.sql.postgres_dependents import Dependents
from rowmill.connectors.sql.session import Result, SqlSession, required
from rowmill.connectors.sql.tables_sink import TablesSink
from rowmill.model import frames, values
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import ForeignKey, Table
from rowmill.support.location import Location

_TYPE = re.compile(r"\w[\w ]*(\([0-9, ]+\))?[\w ]*(\[[0-9]*\])*")
_ABOUT_SAVEPOINTS = re.compile(r"(SAVEPOINT|RELEASE|ROLLBACK)\b", re.IGNORECASE)
_PLACE = "rowmill place"


class PostgresTablesSink(TablesSink):
    def __init__(self, location: Location, **options: Any) -> None:
        login, ours = login_of(location)
        chosen = parse_options(TablesOptions, ours | options, str(location))
        super().__init__(PostgresSession(PostgresConnection(str(location), login, has_arrays=True)), chosen)


class PostgresSession(SqlSession):
    database: PostgresConnection

    def begin(self, context: Context) -> None:
        super().begin(context)
        self._dependents = Dependents(self.database)
        self._declared = {_place(each.namespace, each.name): each for each in context.tables}
        self._finished: set[str] = set()
        self._waiting_keys: dict[str, list[ForeignKey]] = {}
        for namespace in sorted({namespace for namespace, _ in self._declared}):
            self.database.lock(namespace)

    def target(self, table: Table) -> str:
        return _qualified("pg_temp" if table.temporary else table.namespace, table.name)

    def exists(self, table: Table) -> bool:
        return bool(self.database.execute("SELECT to_regclass(?)", (self.target(table),))[0][0])

    def finish(self, table: Table) -> None:
        """A key to a table that is still being filled waits for the end of the run."""
        self._finished.add(table.name)
        self._waiting_keys[table.name] = []
        for key in () if table.is_view else table.foreign_keys:
            parent = self._declared.get(_place(key.namespace, key.table))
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
        stage = self._stage(table)
        merge = f"INSERT INTO {target} ({listed(names)}) SELECT {listed(names)} FROM {stage}"
        merge += on_conflict(names, _names(table, table.schema.primary_key))
        return self.database.copy_rows(frame, stage, names, Merge(stage, merge))

    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        """Rows are compared once they have the columns' types, as a `real` has lost digits by then."""
        stage = self._stage(table)
        names, key = _names(table, frame.columns), _names(table, table.schema.primary_key)
        numbered = frames.columns_of(frame) | {_PLACE: pl.int_range(frame.height, eager=True)}
        self.database.copy_rows(frames.frame_of(numbered), stage, [*names, _PLACE])
        new, old = (", ".join(f"{side}.{quote(name)}" for name in names) for side in ("a", "b"))
        found = self.database.execute(
            f"SELECT {quote(_PLACE)}, ROW({new})::text = ROW({old})::text "
            f"FROM {stage} AS a JOIN {self.target(table)} AS b USING ({listed(key)})"
        )
        self.database.execute(f"TRUNCATE {stage}")
        return dict(found)

    def copy(self, statement: str, file: IO[Any]) -> int:
        first, *others = list(statements.split(statement)) or [""]
        if others or not first.upper().startswith("COPY"):
            raise RowmillError(f"copy_expert takes one COPY, not {statements.excerpt(statement)}")
        database = self.database
        with database.explained(), database.savepoint(), database.driver.cursor() as cursor:
            with cursor.copy(self._resolved(first)) as stream:
                if re.search(r"\bTO\s+STDOUT\b", first, re.IGNORECASE):
                    blocks = map(bytes, stream)
                    file.writelines(
                        codecs.iterdecode(blocks, "utf-8") if isinstance(file, io.TextIOBase) else blocks
                    )
                else:
                    while block := file.read(1 << 16):
                        stream.write(block)
            return cursor.rowcount

    def _drop(self, table: Table) -> None:
        self._finished.discard(table.name)
        self._waiting_keys.pop(table.name, None)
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
        parts, needed = [], required(table)
        for column, name in zip(table.schema.names, names, strict=True):
            if not _TYPE.fullmatch(kind := table.sql_types[column]):
                raise RowmillError(f"the column {column} of {table.name} cannot have the type {kind}")
            parts.append(f"{quote(name)} {kind}{' NOT NULL' * (column in needed)}")
        if key := _names(table, table.schema.primary_key):
            parts.append(f"PRIMARY KEY ({listed(key)})")
        self.database.execute(f"CREATE TABLE {self.target(table)} ({', '.join(parts)})")

    def _add_key(self, table: Table, key: ForeignKey) -> None:
        parent = self._declared.get(_place(key.namespace, key.table))
        target = self.target(parent) if parent else _qualified(key.namespace, key.table)
        references = _names(parent, key.references) if parent else [name.lower() for name in key.references]
        self.database.execute(
            f"ALTER TABLE {self.target(table)} ADD FOREIGN KEY ({listed(_names(table, key.columns))}) "
            f"REFERENCES {target} ({listed(references)}) DEFERRABLE INITIALLY DEFERRED"
        )

    def _stage(self, table: Table) -> str:
        """An empty table like this one. It stays, since a dropped one holds its locks until the commit."""
        stage = f"pg_temp.rowmill_stage_{list(self.context.tables).index(table)}"
        self.database.execute(
            f"CREATE TABLE IF NOT EXISTS {stage} AS "
            f"SELECT *, 0 AS {quote(_PLACE)} FROM {self.target(table)} LIMIT 0"
        )
        return stage

    def _marker(self, marked: dict[str, Any]) -> Callable[[Any], str]:
        """Literals, as in psycopg2, since the server takes no parameters in DDL."""

        def literal(value: Any) -> str:
            with self.database.explained():
                return sql.Literal(values.plain(value)).as_string(self.database.driver)

        return literal

    def _run(self, statement: str, marked: dict[str, Any]) -> Result:
        # Releasing rowmill's savepoint would release the user's too.
        guard = nullcontext() if _ABOUT_SAVEPOINTS.match(statement) else self.database.savepoint()
        with self.database.explained(), guard:
            cursor = self.database.driver.execute(self._resolved(statement), prepare=False)
            if cursor.description is None:
                return Result(count=cursor.rowcount)
            return Result([column.name for column in cursor.description], cursor.fetchall(), cursor.rowcount)

    def _resolved(self, statement: str) -> str:
        def prefix(namespace: str, name: str) -> str | None:
            table = self._declared.get((namespace, name))
            return "pg_temp." if table and table.temporary else None

        return statements.requalified(statement, prefix)


def _place(namespace: str, name: str) -> tuple[str, str]:
    return namespace.lower(), name.lower()


def _qualified(namespace: str, name: str) -> str:
    return ".".join(map(quote, _place(namespace, name)))


def _names(table: Table, columns: Sequence[str]) -> list[str]:
    return [name if name in table.exact_names else name.lower() for name in columns]
