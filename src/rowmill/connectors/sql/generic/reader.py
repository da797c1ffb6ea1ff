"""A database behind any SQLAlchemy URL, read by a plain cursor in a transaction that is rolled back."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl
import sqlalchemy as sa

from rowmill.connectors.sql.generic.values import DriverRows, dtype_of, picklable
from rowmill.connectors.sql.reader import Listed, Reader, Relation, Rows, Select, SourceColumn, Sql, sql_of
from rowmill.connectors.sql.source_options import SourceOptions
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support.location import Location

_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# SQLAlchemy has no word for a snapshot that cannot write.
_BEGINNINGS = {
    "postgresql": [_SNAPSHOT],
    "mysql": [_SNAPSHOT],
    "mariadb": [_SNAPSHOT],
    "oracle": ["SET TRANSACTION READ ONLY"],
    "sqlite": ["PRAGMA query_only = 1", "BEGIN"],
}
# SQLAlchemy lists PostgreSQL's partitions and heirs as tables, though their parents show their rows too.
_HEIRS = """
    SELECT relname FROM pg_class JOIN pg_inherits ON inhrelid = oid
    WHERE relkind IN ('r', 'p') AND pg_table_is_visible(oid)
"""
_INTERVALS = (1186, 1187)
"""PostgreSQL's ids of the type interval, and of its arrays."""
_FETCHING = ("mssql", "oracle")
"""The databases that have the standard's OFFSET and FETCH in the place of LIMIT."""
_SECRET_NAME = re.compile("pass|pwd|secret|token|key", re.IGNORECASE)
_ODBC_PASSWORD = re.compile(r"(?:pwd|password)\s*=\s*(\{.*?\}|[^;]*)", re.IGNORECASE)


class GenericReader(Reader):
    dialect = "generic"

    def __init__(self, location: Location) -> None:
        self.name, self._scheme = str(location), location.scheme
        own = {*SourceOptions.__struct_encode_fields__}
        self.options = {name: value for name, value in location.query.items() if name in own}
        for_driver = {name: value for name, value in location.query.items() if name not in own}
        try:
            url = sa.make_url(location.text.partition("?")[0])
        except (sa.exc.ArgumentError, ValueError):  # its message has the URL
            raise UsageError(f"{self.name} is not a URL that SQLAlchemy can read") from None
        self._url = url.set(drivername=location.scheme, query=for_driver)
        self._secrets = _secrets_of(self._url)
        self._backend = self._url.get_backend_name()
        self.mixes_types = self._backend == "sqlite"
        self.path = url.database if self._backend == "sqlite" else None
        self._cleanup, self._has_begun = ExitStack(), False

    def begin(self, context: Context) -> None:
        if self.path and not os.path.isfile(self.path):  # the driver would create it
            raise RowmillError.public(f"{self.name}: no such file")
        engine = self._engine()
        with self._explained():
            self._connection = self._cleanup.enter_context(engine.connect())
            for statement in _BEGINNINGS.get(self._backend, ()):
                self._connection.exec_driver_sql(statement)
            self._inspector = sa.inspect(self._connection)
        if self._backend not in _BEGINNINGS and not self._has_begun:
            context.add_finding(
                Public(f"{self.name} was read at its default isolation level, not from a snapshot")
            )
        self._has_begun = True

    def catalog(self) -> list[Listed]:
        """Return the tables and views of the default schema."""
        schema = self._inspector.default_schema_name or ""
        with self._explained():
            tables, views = self._inspector.get_table_names(), self._inspector.get_view_names()
            with suppress(NotImplementedError):
                views = views + self._inspector.get_materialized_view_names()
        kinds = dict.fromkeys(tables, "table") | dict.fromkeys(views, "view")
        for (name,) in self.fetch([_HEIRS]) if self._backend == "postgresql" else ():
            kinds[name] = "read with its parent table"
        return [Listed(name, schema, kinds[name]) for name in sorted(kinds)]

    def describe_table(self, table: str) -> Relation | None:
        first, _, last = table.rpartition(".")
        with self._explained():
            if self._inspector.has_table(table):
                schema, name = None, table
            elif first and self._inspector.has_table(last, first):
                schema, name = first, last
            else:
                return None
            with warnings.catch_warnings(
                action="ignore", category=sa.exc.SAWarning
            ):  # of types that it lacks
                found = self._inspector.get_columns(name, schema)
            key = self._inspector.get_pk_constraint(name, schema)["constrained_columns"]
        columns = [
            SourceColumn(each["name"], dtype_of(each["type"]), (), not each["nullable"]) for each in found
        ]
        sql = ".".join(map(self.quote, [*(schema.split(".") if schema else ()), name]))
        return Relation(table, sql, columns, key)

    def describe_query(self, query: str) -> Relation:
        sql = "({}\n) q".format(query.rstrip("; \t\r\n"))
        with self._explained(), self._run([f"SELECT * FROM {sql} WHERE 1 = 0"]) as result:
            return Relation(None, sql, [SourceColumn(name, pl.Null(), ()) for name in result.keys()])  # noqa: SIM118

    def quote(self, name: str) -> str:
        dialect = self._connection.dialect
        stored = dialect.denormalize_name(name) if dialect.requires_name_normalize else name
        quoted: str = dialect.identifier_preparer.quote_identifier(stored)
        # The dialect has doubled each % for its driver, which `sa.text` will do for the whole statement.
        return quoted.replace("%%", "%") if quoted.count("%") > name.count("%") else quoted

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        dtypes = {column.name: column.dtype for column in select.relation.columns}
        with self._explained(), self._run(select, yield_per=rows_a_batch) as result:
            self._refuse_intervals(result)
            for rows in result.partitions(rows_a_batch):
                columns = map(picklable, zip(*rows, strict=True))
                yield DriverRows(dict(zip(dtypes, columns, strict=True)), dtypes)

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        with self._explained():
            return self._run(statement).all()

    def limit_clause(self, count: int, offset: int) -> str:
        if self._backend in _FETCHING:
            return f"OFFSET {offset} ROWS FETCH NEXT {count} ROWS ONLY"
        return super().limit_clause(count, offset)

    def close(self) -> None:
        with suppress(Exception):  # closing rolls the transaction back
            self._cleanup.close()

    def _refuse_intervals(self, result: sa.CursorResult[Any]) -> None:
        """PostgreSQL's drivers turn a month into 30 days."""
        for name, kind, *_ in result.cursor.description if self._backend == "postgresql" else ():
            if kind in _INTERVALS:
                raise RowmillError.public(
                    f"{self.name}: the driver would change the months of the interval {name}. "
                    "Use a postgresql:// URL, or cast it to text in a query"
                )

    def _engine(self) -> sa.Engine:
        # PostgreSQL's drivers would decode JSON, and round its numbers.
        settings = {"json_deserializer": _json_text} if self._backend == "postgresql" else {}
        try:
            engine = sa.create_engine(self._url, poolclass=sa.NullPool, hide_parameters=True, **settings)
        except sa.exc.NoSuchModuleError:
            raise UsageError.public(
                f"SQLAlchemy has no driver called {self._scheme}: check the URL"
            ) from None
        except ImportError as error:
            missing = f"install {error.name}" if isinstance(error, ModuleNotFoundError) else error
            raise RowmillError.public(f"a {self._scheme} URL needs its driver: {missing}") from None
        except (sa.exc.SQLAlchemyError, ValueError, TypeError) as error:
            raise self._failure(error) from None
        if engine.dialect.is_async:
            raise UsageError.public(f"{self._scheme} is a driver for asyncio: name another")
        return engine

    def _run(self, statement: Select | Sql, **options: Any) -> sa.CursorResult[Any]:
        """Run a statement. Its values come as the driver gives them, since SQLAlchemy's types would round."""
        parameters: dict[str, object] = {}

        def bind(value: object) -> str:
            parameters[name := f"p{len(parameters)}"] = value
            return f"\0{name} "

        sql = statement.sql(self.quote, bind) if isinstance(statement, Select) else sql_of(statement, bind)
        text = sa.text(sql.replace(":", "\\:").replace("\0", " :"))
        return self._connection.execute(text, parameters, execution_options=options)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn any failure into a message. Drivers raise all kinds of error, not only their own."""
        try:
            yield
        except RowmillError:
            raise
        except Exception as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> RowmillError:
        told = " ".join(str(getattr(error, "orig", None) or error).strip().splitlines()[:1])
        for secret in self._secrets:
            told = told.replace(secret, "***")
        return RowmillError(Message("{}: {}", Public(self.name), told))


def _secrets_of(url: sa.URL) -> list[str]:
    """Return what a driver's error might repeat of the URL's passwords, the longest first."""
    found = [url.password or ""]
    for name, value in url.query.items():
        if name == "odbc_connect":
            found += [str(value), *(part.strip("{}") for part in _ODBC_PASSWORD.findall(str(value)))]
        elif _SECRET_NAME.search(name):
            found.append(str(value))
    return sorted(filter(None, found), key=len, reverse=True)


def _json_text(text: str | bytes) -> str:
    return text if isinstance(text, str) else str(text, "utf-8")
