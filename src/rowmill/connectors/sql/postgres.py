"""PostgreSQL, by COPY. A COPY that fails is split until the rows at fault are found."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from math import ceil
from typing import Any
from urllib.parse import unquote

import polars as pl
import psycopg
from psycopg import errors, pq

from rowmill.connectors.sql.database import (
    Database,
    Forbidden,
    Table,
    listed,
    on_conflict,
    quote,
    unaccounted,
)
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.sink import SqlSink
from rowmill.core import frames
from rowmill.core.errors import RowmillError
from rowmill.core.location import Location, scrub
from rowmill.core.options import parse_options
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault
from rowmill.core.retry import Patience, Transient
from rowmill.core.schema.model import Field, Type
from rowmill.core.schema.numbers import DECIMAL_DIGITS
from rowmill.core.typed_table import TypedTable

LONGEST_NAME = 63
STAGE = "pg_temp.rowmill_stage"

# SQLSTATE: bad data, a constraint, a check option, RAISE, a row too big.
_ABOUT_A_ROW = ("22", "23", "44", "P0", "54000")
_MAY_PASS = re.compile(
    "refused|timeout|timed out|starting up|shutting down|too many|resolve|closed the|recovery"
)
_TYPES: dict[str, Type] = {
    "smallint": "integer",
    "integer": "integer",
    "bigint": "integer",
    "boolean": "boolean",
}
_TYPES |= {"real": "number", "double precision": "number", "date": "date", "time without time zone": "time"}
_TYPES |= {"timestamp without time zone": "datetime", "timestamp with time zone": "datetime"}
_TYPES |= {"text": "string", "character varying": "string", "character": "string"}
_NAMES = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Binary: "bytea",
    pl.UInt64: "numeric(20)",
}

_COLUMNS = """
    SELECT attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), greatest(atttypmod, typtypmod)),
           array_position(indkey::smallint[], attnum)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CASCADES = """
    SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(?) AND conrelid <> confrelid AND confdeltype NOT IN ('a', 'r')
"""
_HOME = (
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE "
    "pg_class.oid = to_regclass(?)"
)


class PostgresSink(SqlSink):
    def __init__(self, location: Location, **options: Any) -> None:
        """Parameters that libpq knows go to it; so do its variables, such as PGPASSWORD."""
        known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
        url, query = location.url, location.query
        ours = {name: value for name, value in query.items() if name not in known}
        chosen = parse_options(SqlOptions, ours | options, str(location))
        given = {
            "host": url.hostname,
            "port": url.port,
            "user": url.username,
            "password": url.password,
            "dbname": url.path[1:],
        }
        login = {name: unquote(str(value)) for name, value in given.items() if value}
        login |= {name: value for name, value in query.items() if name in known}
        super().__init__(Postgres(f"{location} (table {chosen.table})", login, chosen.table), chosen)


class Postgres(Database):
    def __init__(self, name: str, login: dict[str, str], table: str) -> None:
        self.name = name
        self._login = login
        self._schema, _, self.table = table.partition(".") if "." in table else ("", "", table)
        self._connection: psycopg.Connection[Any] | None = None
        self._times: TypedTable | None = None
        self._staged = False

    def begin(self, context: Context, defer_constraints: bool) -> None:
        self._timeout = context.timeout
        self._connection = Patience(self.name, context).call(self._connect)
        # In UTC, a time without a zone is stored as it reads.
        self.execute(f"SET LOCAL TimeZone = 'UTC'; SET LOCAL lock_timeout = {ceil(context.timeout * 1000)}")
        self.execute(
            "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL lc_monetary = 'C'"
        )  # so that it guesses at nothing
        if not defer_constraints:
            self.check_constraints()
        given = ".".join(quote(part) for part in (self._schema, self.table) if part)
        # An unquoted name in CREATE TABLE is stored in lower case.
        if home := self.execute(_HOME, (given,)) or self.execute(_HOME, (given.lower(),)):
            self._schema, self.table = home[0]
        self._schema = self._schema or self.execute("SELECT coalesce(current_schema(), 'public')")[0][0]
        self._check_length([self.table])
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", (f"rowmill {self.qualified(self.table)}",)
        )

    def check_constraints(self) -> None:
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def _connect(self) -> psycopg.Connection[Any]:
        defaults: dict[str, Any] = {"application_name": "rowmill", "connect_timeout": ceil(self._timeout)}
        defaults |= {"keepalives_idle": ceil(self._timeout), "keepalives_interval": 5, "keepalives_count": 3}
        settings: dict[str, Any] = defaults | self._login | {"client_encoding": "UTF8"}
        try:
            return psycopg.connect(**settings)
        except psycopg.Error as error:
            text = scrub(str(error).strip().partition("\n")[0]).removeprefix("connection failed: ")
            if _MAY_PASS.search(text):
                raise Transient(text) from error
            raise RowmillError(f"{self.name}: {text}") from error

    def qualified(self, table: str) -> str:
        return f"{quote(self._schema)}.{quote(table)}"

    def describe(self, table: str) -> Table | None:
        if not (columns := self.execute(_COLUMNS, (self.qualified(table),))):
            return None
        if table == self.table:
            self._declared = {name: declared for name, declared, _ in columns}
        key = [name for _, name in sorted((place, name) for name, _, place in columns if place is not None)]
        children = [row[0] for row in self.execute(_CASCADES, (self.qualified(table),))]
        return Table({name: _field(name, declared) for name, declared, _ in columns}, key, children)

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        assert self._connection is not None
        if parameters:
            names, mark, rest = statement.rpartition('"')
            statement = names.replace("%", "%%") + mark + rest.replace("?", "%s")
        with self._errors(), self._savepoint():
            cursor = self._connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def type_name(self, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Datetime):
            return "timestamptz" if dtype.time_zone else "timestamp"
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision}, {dtype.scale})"
        other = "bigint" if dtype.is_integer() else "double precision" if dtype.is_float() else "text"
        return "jsonb" if dtype.is_nested() else _NAMES.get(dtype.base_type(), other)

    def prepare(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        self._check_length(frame.columns)
        times = self._times = self._times or TypedTable(context)
        columns = frames.columns_of(frame).items()
        return frames.frame_of(
            {
                name: each if each.dtype == frames.JSON else times.fit_column(name, each)
                for name, each in columns
            }
        )

    def insert(self, frame: pl.DataFrame, upsert_key: list[str]) -> dict[int, Fault]:
        target, names = self.qualified(self.table), listed(frame.columns)
        if upsert_key and not self._staged:
            self.execute(f"CREATE TEMP TABLE {STAGE} ON COMMIT DROP AS SELECT * FROM {target} LIMIT 0")
            self._staged = True
        copy = f"COPY {STAGE if upsert_key else target} ({names}) FROM STDIN (FORMAT csv)"
        merge = (
            upsert_key
            and f"INSERT INTO {target} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {STAGE}"
        )
        merge = merge and merge + on_conflict(frame.columns, upsert_key)
        rows = frames.frame_of({name: _for_copy(column) for name, column in frames.columns_of(frame).items()})
        faults = self._rounded(frame)
        edges = [-1, *sorted(faults), frame.height]
        spans = [(first + 1, last) for first, last in pairwise(edges) if first + 1 < last][::-1]
        with self._errors():
            while spans:
                start, stop = spans.pop()
                try:
                    self._copy(rows[start:stop], copy, merge or None)
                except psycopg.Error as error:
                    if not (error.sqlstate or "").startswith(_ABOUT_A_ROW):
                        raise
                    if stop - start == 1:
                        faults[start] = _fault(error)
                    else:
                        spans += reversed(_split(start, stop, error))
        return faults

    def _rounded(self, frame: pl.DataFrame) -> dict[int, Fault]:
        """The values that their columns would round."""
        faults: dict[int, Fault] = {}
        for name, column in frames.columns_of(frame).items():
            declared = self._declared[name]
            if declared == "real":
                changed = column.cast(pl.Float32).cast(pl.String).cast(pl.Float64) != column
            elif places := re.match(r"time(?:stamp)?\(([0-5])\)", declared):
                changed = column.dt.microsecond() % 10 ** (6 - int(places[1])) != 0
            else:
                continue
            faults |= dict.fromkeys(
                changed.arg_true(), Fault(f"has more digits than its column, {declared}", name)
            )
        return faults

    def _copy(self, rows: pl.DataFrame, copy: str, merge: str | None) -> None:
        assert self._connection is not None
        data = io.BytesIO()
        # A lone \. ends a COPY unless it is quoted.
        rows.write_csv(
            data, include_header=False, quote_style="necessary" if rows.width > 1 else "non_numeric"
        )
        with self._savepoint(), self._connection.cursor() as cursor:
            with cursor.copy(copy) as stream:
                stream.write(data.getbuffer())
            if merge:
                cursor.execute(merge)
            if cursor.rowcount < rows.height:
                raise unaccounted(self.name, rows.height - cursor.rowcount)
            if merge:
                cursor.execute(f"TRUNCATE {STAGE}" if rows.height > 1000 else f"DELETE FROM {STAGE}")

    def commit(self) -> None:
        assert self._connection is not None
        with self._errors():
            self._connection.commit()

    def cancel(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _check_length(self, names: Sequence[str]) -> None:
        for name in names:
            if len(name.encode()) > LONGEST_NAME:
                raise RowmillError(f"PostgreSQL would cut the name {name} to {LONGEST_NAME} bytes: rename it")

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        """So that one failed statement does not end the transaction."""
        assert self._connection is not None
        self._connection.execute("SAVEPOINT attempt")
        try:
            yield
        except psycopg.Error:
            if not self._connection.broken:
                self._connection.execute("ROLLBACK TO attempt; RELEASE attempt")
            raise
        self._connection.execute("RELEASE attempt")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except errors.LockNotAvailable as error:
            waited = f"another transaction has kept it locked for {self._timeout:g} s"
            raise RowmillError(f"{self.name}: {waited}. Run again, or wait longer with --timeout") from error
        except psycopg.Error as error:
            kind = Forbidden if isinstance(error, errors.InsufficientPrivilege) else RowmillError
            raise kind(
                f"{self.name}: {error.diag.message_primary or str(error).partition(chr(10))[0]}"
            ) from error


def _field(name: str, declared: str) -> Field | None:
    if (sized := re.fullmatch(r"numeric\(([0-9]+),([0-9]+)\)", declared)) and int(sized[1]) <= DECIMAL_DIGITS:
        return Field(name, "number", scale=min(int(sized[2]), DECIMAL_DIGITS - 1))
    if declared == "money":
        return Field(name, "number", scale=2)
    kind = _TYPES.get(re.sub(r"\(.*\)", "", declared))
    return kind and Field(name, kind)


def _for_copy(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype == pl.Binary:
        return "\\x" + column.bin.encode("hex")
    direct = dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, frames.NAIVE)
    return column if direct else frames.as_text(column)


def _split(start: int, stop: int, error: psycopg.Error) -> list[tuple[int, int]]:
    """The error's line is only a hint: a cell can have line ends, and messages are translated."""
    hint = re.search(r"COPY .*?, \w+ ([0-9]+)", error.diag.context or "")
    row = start + int(hint[1]) - 1 if hint else stop
    cuts = (
        [start, row, row + 1, (row + 1 + stop) // 2, stop]
        if row < stop
        else [start, (start + stop) // 2, stop]
    )
    return [(first, last) for first, last in pairwise(cuts) if first < last]


def _fault(error: psycopg.Error) -> Fault:
    """The reason is the same for all such rows; the message, which may quote a value, is the detail."""
    facts = error.diag
    kind = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
    column = facts.column_name or next(iter(re.findall(r", column (.*?): ", facts.context or "")), None)
    reason = f"the database refused it: {kind}" + (
        f" ({facts.constraint_name})" if facts.constraint_name else ""
    )
    return Fault(
        reason, column, ". ".join(filter(None, [facts.message_primary, facts.message_detail]))[:1000]
    )
