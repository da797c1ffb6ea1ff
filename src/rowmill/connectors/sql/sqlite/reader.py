"""A read-only snapshot of a SQLite file."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rowmill.connectors.sql.connection import quote
from rowmill.connectors.sql.reader import Listed, Reader, Relation, Rows, Select, SourceColumn, Sql, sql_of
from rowmill.connectors.sql.sqlite import types
from rowmill.connectors.sql.sqlite.connection import SqliteConnection
from rowmill.connectors.sql.sqlite.streaming import ROWID, plain_rows, table_rows
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.interrupts import stop_request
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy

SAMPLE_ROWS = 1000
"""How many rows show whether a column of times or blobs holds something else altogether."""
STEPS_BETWEEN_SIGNALS = 1_000_000

_QUERY = "rowmill query"
_CLASSES = ("integer", "real", "text", "blob")
_CATALOG = """
    SELECT name, CASE WHEN name GLOB 'sqlite_*' THEN 'SQLite''s own' ELSE type END
    FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name
"""
_FIND = "SELECT name, type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')"
# A virtual table's hidden columns are 1, and generated columns 2 and 3.
_COLUMNS = 'SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1'
_HAS_KEY_INDEX = "SELECT 1 FROM pragma_index_list(?, 'main') WHERE origin = 'pk'"
_COMPOUND = re.compile(r"\b(?:UNION|INTERSECT|EXCEPT|VALUES)\b", re.IGNORECASE)


class _ReadOnlyConnection(SqliteConnection):
    def begin_reading(self, context: Context) -> None:
        if not os.path.isfile(self._path):
            raise RowmillError.public(
                f"{self.name}: no such file. A SQLite URL has a fourth slash for an absolute path"
            )
        self._retry_policy = RetryPolicy(self.name, context)
        with self.explained():
            self._connection = sqlite3.connect(
                f"{Path(self._path).absolute().as_uri()}?mode=ro",
                uri=True,
                timeout=0.1,
                isolation_level=None,
                check_same_thread=False,
            )
        # Python runs its signal handlers only when SQLite calls it.
        self.driver.set_progress_handler(lambda: 0, STEPS_BETWEEN_SIGNALS)
        self.execute("BEGIN")
        self.execute("SELECT count(*) FROM sqlite_master")  # the first read takes the snapshot

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            with super().explained():
                yield
        except RowmillError:
            if stop := stop_request():  # the driver has swallowed it, and ended the statement
                raise stop from None
            raise


class SqliteReader(Reader):
    dialect = "sqlite"
    mixes_types = True

    def __init__(self, location: Location) -> None:
        self._connection, self.options = _ReadOnlyConnection.at(location)
        self.name, self.path = self._connection.name, self._connection.path

    def begin(self, context: Context) -> None:
        self._connection.begin_reading(context)
        self._limit = SAMPLE_ROWS if self.defers_surveys else context.limit or -1
        self._surveys: dict[str, Callable[[], list[SourceColumn]]] = {}
        self._listed = self._connection.execute("PRAGMA main.table_list")
        self._with_rowid = {
            name for _, name, kind, _, lacks, _ in self._listed if kind == "table" and not lacks
        }
        self._paged: set[str] = set()
        """The tables that `table_rows` can read, as SQL."""

    def catalog(self) -> list[Listed]:
        parts = {name for _, name, kind, *_ in self._listed if kind == "shadow"}
        return [
            Listed(name, "main", "part of a virtual table" if name in parts else kind)
            for name, kind in self._connection.execute(_CATALOG)
        ]

    def describe_table(self, table: str) -> Relation | None:
        if not (found := self._connection.execute(_FIND, (table,))):
            return None
        name, kind = found[0]
        columns = self._connection.execute(_COLUMNS, (name, "main"))
        key = [column for column, _, _, place, _ in sorted(columns, key=lambda each: each[3]) if place]
        declared = {column: declared for column, declared, *_ in columns}
        # In a copy, this INTEGER would be the rowid, which can be neither text nor null.
        is_integer = len(key) == 1 and declared[key[0]].upper() == "INTEGER"
        if is_integer and self._connection.execute(_HAS_KEY_INDEX, (name,)):
            declared[key[0]] = "INT"
        required = [column for column, _, is_required, *_ in columns if is_required]
        sql = f"main.{quote(name)}"
        if name in self._with_rowid and not any(
            hidden or each.lower() == ROWID for each, *_, hidden in columns
        ):
            self._paged.add(sql)
        is_compound = kind == "view" and self._may_be_compound("")
        return Relation(table, sql, self._columns(sql, declared, required, is_compound, self._limit), key)

    def describe_query(self, query: str) -> Relation:
        """The query becomes a view in the connection's temporary database, which tells its declared types."""
        sql = f"temp.{quote(_QUERY)}"
        self._connection.execute(f"DROP VIEW IF EXISTS {sql}")
        try:
            self._connection.execute(f"CREATE VIEW {sql} AS {query}")
        except RowmillError as error:
            raise RowmillError(f"{error}. The query must be one SELECT") from error
        declared = {name: kind for name, kind, *_ in self._connection.execute(_COLUMNS, (_QUERY, "temp"))}
        columns = self._columns(sql, declared, [], self._may_be_compound(query), self._limit)
        by_name = {column.name.lower(): column for column in columns}
        # A view calls the second id of a query id:1. Under its own name, the source refuses it.
        firsts = [by_name.get(re.sub(":[0-9]+$", "", each.name.lower()), each) for each in columns]
        return Relation(None, sql, firsts)

    def deferred_survey(self, relation: Relation) -> Callable[[], list[SourceColumn]] | None:
        return self._surveys.get(relation.sql)

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        dtypes = {column.name: column.dtype for column in select.relation.columns}
        parameters: list[object] = []
        statement = select.sql(quote, lambda value: _bound(parameters, value))
        with self._connection.explained():
            driver, table = self._connection.driver, select.relation.sql
            if table in self._paged and select == Select(select.relation):
                yield from table_rows(driver, table, dtypes, rows_a_batch)
            else:
                yield from plain_rows(driver.execute(statement, parameters), dtypes, rows_a_batch)

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        parameters: list[object] = []
        return self._connection.execute(
            sql_of(statement, lambda value: _bound(parameters, value)), parameters
        )

    def close(self) -> None:
        self._connection.close()

    def _may_be_compound(self, query: str) -> bool:
        """Whether a query or any view joins SELECTs, of which only one gives the declared types."""
        views = self._connection.execute("SELECT sql FROM sqlite_master WHERE type = 'view'")
        return any(map(_COMPOUND.search, [query, *(sql for (sql,) in views)]))

    def _columns(
        self, relation: str, declared: dict[str, str], required: list[str], is_compound: bool, limit: int
    ) -> list[SourceColumn]:
        """Describe the columns, and look at the values of those whose declared types leave theirs open."""
        declared = {name: "" if kind.upper() == "ANY" else kind for name, kind in declared.items()}
        dtypes = {name: dtype for name, kind in declared.items() if (dtype := types.declared_dtype(kind))}
        doubted = [name for name, dtype in dtypes.items() if types.usual_class(dtype)]
        for name, classes in self._classes(relation, doubted, SAMPLE_ROWS).items():
            if classes and types.usual_class(dtypes[name]) not in classes:
                del dtypes[name]
        surveyed = [name for name in declared if is_compound or name not in dtypes]
        found = self._classes(relation, surveyed, limit)
        is_deferred = self.defers_surveys and limit > 0
        if is_deferred:  # a sample of nulls tells no type
            found |= self._classes(relation, [name for name in found if not found[name]], -1)
        if is_deferred and (surveyed or any(map(_is_decimal_text, declared.values()))):
            self._surveys[relation] = partial(
                self._columns, relation, {**declared}, required, is_compound, -1
            )
        for name, classes in found.items():
            dtypes.setdefault(name, types.dtype_of_classes(classes))
            if is_compound and not types.keeps_classes(declared[name], classes):
                declared[name] = ""
        for name, kind in declared.items():
            if _is_decimal_text(kind) and isinstance(dtype := dtypes[name], pl.Decimal):
                dtypes[name] = self._widened(relation, name, dtype, limit)
        return [
            SourceColumn(name, dtypes[name], (types.type_sql(kind),), name in required)
            for name, kind in declared.items()
        ]

    def _classes(self, relation: str, names: list[str], limit: int) -> dict[str, list[str]]:
        """Return the storage classes that each column has in the first rows, or with -1 in all."""
        if not names:
            return {}
        sets = ", ".join(f"group_concat(DISTINCT typeof({quote(name)}))" for name in names)
        rows = (
            relation
            if limit < 0
            else f"(SELECT {', '.join(map(quote, names))} FROM {relation} LIMIT {limit})"
        )
        (found,) = self._connection.execute(f"SELECT {sets} FROM {rows}")
        return {
            name: [each for each in _CLASSES if each in (text or "")]
            for name, text in zip(names, found, strict=True)
        }

    def _widened(self, relation: str, name: str, dtype: pl.Decimal, limit: int) -> pl.Decimal:
        """Return a type for all of a column of decimal text, to which later loads may have added digits."""
        texts = f"(SELECT {quote(name)} || '' AS v FROM {relation} LIMIT {limit})"
        ((whole, scale),) = self._connection.execute(
            "SELECT max(instr(ltrim(v, '-') || '.', '.') - 1), max(length(v) - instr(v || '.', '.')) "
            f"FROM {texts} WHERE v NOT GLOB '*[^0-9.-]*'"
        )
        scale = max(scale or 0, dtype.scale)
        precision = max((whole or 0) + scale, dtype.precision)
        return pl.Decimal(precision, scale) if precision <= DECIMAL_DIGITS else dtype


def _is_decimal_text(declared: str) -> bool:
    return declared.startswith(types.DECIMAL_TEXT)


def _bound(parameters: list[object], value: object) -> str:
    parameters.append(value)
    return "?"
