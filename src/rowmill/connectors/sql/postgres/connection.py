"""A transaction in PostgreSQL. Rows go by COPY; one that fails is split until the rows at fault are found."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count, pairwise
from math import ceil
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import polars as pl
import psycopg
from psycopg import errors, pq

from rowmill.connectors.sql.connection import (
    PASSED_OVER,
    Connection,
    Forbidden,
    Lacking,
    PassedOver,
    listed,
    on_conflict,
    quote,
    unaccounted,
)
from rowmill.connectors.sql.postgres.copy_text import CopyText
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.location import Location, scrub
from rowmill.support.retry import RetryPolicy, Transient

MAX_NAME_BYTES = 63
MAX_INSERT_ROWS = 1000
MAX_DEAD_ROWS = 1000
"""A stage is truncated once it has had more rows: each scan passes those that were deleted or undone."""
PLACE = "rowmill place"
"""A stage's column for the number of each row."""

# SQLSTATE: a key upserted twice, bad data, a constraint, a check option, RAISE, a row too big or deep.
_ABOUT_A_ROW = ("21000", "22", "23", "44", "P0", "54000", "54001")
_STATES_WITHOUT_VALUES = ("08", "25", "28", "2B", "3D", "3F", "40", "42501", "53", "57")
"""How the SQLSTATEs begin that are about the connection, the transaction, privileges or resources."""
_MAY_PASS = re.compile(
    "refused|timeout|timed out|starting up|shutting down|too many|resolve|closed the|recovery"
)
_STAGE_NUMBERS = count()
# A server that was cloned from another has its system identifier, but not the microsecond of its start.
_WHERE = "SELECT pg_postmaster_start_time(), current_database(), current_user"
_CONSTRAINED = """
    SELECT attname, concat('(', coalesce(pg_get_expr(adbin, adrelid), typdefault, 'NULL'), ')::',
                           format_type(atttypid, atttypmod))
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND attgenerated = '' AND attidentity = ''
    AND (attnotnull AND adbin IS NULL OR EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c' AND attnum = ANY (conkey)))
"""


class Stage(NamedTuple):
    """An empty temporary table with the columns of another and `PLACE`, and without constraints."""

    name: str
    constrained: dict[str, str]
    """The other's columns that a constraint could refuse if an insert left them out, and their defaults."""


def login_of(location: Location) -> tuple[dict[str, str], dict[str, str]]:
    """What goes to libpq, which also reads its variables, such as PGPASSWORD; and the other parameters."""
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    url, query = location.url, location.query
    servers = [urlsplit(f"//{server}") for server in location.host.split(",")]
    ports = [str(server.port or "") for server in servers]
    given = {
        "host": ",".join(server.hostname or "" for server in servers),
        "port": ",".join(ports) if any(ports) else None,
        "user": url.username,
        "password": url.password,
        "dbname": url.path[1:],
    }
    login = {name: unquote(str(value)) for name, value in given.items() if value}
    login |= {name: value for name, value in query.items() if name in known}
    return login, {name: value for name, value in query.items() if name not in known}


class PostgresConnection(Connection):
    def __init__(self, name: str, login: dict[str, str]) -> None:
        self.name = name
        self.has_arrays = False
        """Whether a list goes to an array. Otherwise it is stored as JSON."""
        self.login = login
        self.database_id = repr(sorted(login.items()))
        self._connection: psycopg.Connection[Any] | None = None

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        login, others = login_of(location)
        return cls(str(location), login), others

    @property
    def driver(self) -> psycopg.Connection[Any]:
        assert self._connection is not None
        return self._connection

    def is_like(self, other: Connection, context: Context) -> bool:
        if super().is_like(other, context):
            return True
        return isinstance(other, PostgresConnection) and self._identity(context) == other._identity(context)

    def _identity(self, context: Context) -> tuple[object, ...]:
        """Ask the server what the URL means, since many spellings, aliases and defaults lead to one place."""
        with closing(PostgresConnection(self.name, self.login)) as brief:
            brief.begin(context, defer_constraints=True)
            given = brief.driver.info.get_parameters()
            is_verified = given.get("sslmode", "").startswith("verify")
            return brief.execute(_WHERE), given.get("options"), brief.driver.pgconn.ssl_in_use, is_verified

    def begin(self, context: Context, defer_constraints: bool) -> None:
        self._timeout, self._follows = context.timeout, context.follow
        self._stages: dict[str, Stage] = {}
        self._connection = RetryPolicy(self.name, context).call(self._connect)
        # In UTC, a time without a zone is stored as it reads.
        self.execute(f"SET LOCAL TimeZone = 'UTC'; SET LOCAL lock_timeout = {ceil(context.timeout * 1000)}")
        self.execute(
            "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL lc_monetary = 'C'"
        )  # so that it guesses at nothing
        if not defer_constraints:
            self.check_constraints()

    def begin_reading(self, context: Context, settings: str) -> None:
        """Begin, in place of `begin`, a transaction that sees one snapshot and cannot write."""
        self._timeout = context.timeout
        driver = self._connection = RetryPolicy(self.name, context).call(self._connect)
        driver.isolation_level, driver.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
        self.execute(f"SET LOCAL lock_timeout = {ceil(context.timeout * 1000)}; {settings}")

    def lock(self, name: str) -> None:
        """Other runs that ask for this name wait until the transaction ends."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", (f"rowmill {name}",))

    def check_constraints(self) -> None:
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def _connect(self) -> psycopg.Connection[Any]:
        defaults: dict[str, Any] = {"application_name": "rowmill", "connect_timeout": ceil(self._timeout)}
        defaults |= {"keepalives_idle": ceil(self._timeout), "keepalives_interval": 5, "keepalives_count": 3}
        settings: dict[str, Any] = defaults | self.login | {"client_encoding": "UTF8"}
        try:
            # A prepared statement would outlive the transaction, in a connection that a pooler lends on.
            return psycopg.connect(**settings, prepare_threshold=None)
        except psycopg.Error as error:
            text = scrub(str(error).strip().partition("\n")[0]).removeprefix("connection failed: ")
            if _MAY_PASS.search(text):
                raise Transient(text) from error
            raise RowmillError.public(f"{self.name}: {text}") from error

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if parameters:
            names, mark, rest = statement.rpartition('"')
            statement = names.replace("%", "%%") + mark + rest.replace("?", "%s")
        with self.explained(), self.savepoint():
            cursor = self.driver.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def stage(self, table: str) -> Stage:
        if table not in self._stages:
            name = f"pg_temp.rowmill_stage_{next(_STAGE_NUMBERS)}"
            columns = f"SELECT *, 0 AS {quote(PLACE)} FROM {table} LIMIT 0"
            self.execute(f"CREATE TEMP TABLE {name} ON COMMIT DROP AS {columns}")
            self._stages[table] = Stage(name, dict(self.execute(_CONSTRAINED, (table,))))
        return self._stages[table]

    def drop_stage(self, table: str) -> None:
        """Call this when the columns of `table` have changed."""
        if stage := self._stages.pop(table, None):
            self.execute(f"DROP TABLE {stage.name}")

    def copy_rows(self, frame: pl.DataFrame, table: str, names: Sequence[str]) -> dict[int, Fault]:
        """Copy a frame into the columns `names`, and return the faults of the rows that were refused."""
        rows = self._for_copy(frame)
        return self.in_spans(frame.height, lambda start, stop: self._copy(rows, start, stop, table, names))

    def upsert_rows(
        self, frame: pl.DataFrame, table: str, names: Sequence[str], key: list[str]
    ) -> dict[int, Fault]:
        """Copy rows through the table's stage, so that each can update the one with its key.

        Return faults.
        """
        rows, stage = self._for_copy(frame), self.stage(table)
        merge = _merge(stage, table, names, key)
        staged = 0

        def store(start: int, stop: int) -> None:
            nonlocal staged
            staged += stop - start
            self._copy(rows, start, stop, stage.name, names)
            self._require_stored(stop - start, self.driver.execute(merge).rowcount)
            if staged > MAX_DEAD_ROWS:
                self.driver.execute(f"TRUNCATE {stage.name}")
                staged = 0
            else:
                self.driver.execute(f"DELETE FROM {stage.name}")

        return self.in_spans(frame.height, store)

    def insert_rows(self, frame: pl.DataFrame, insert: str, lacking: Lacking) -> dict[int, Fault]:
        """Store rows by `insert` and VALUES, which is slower than COPY but can give one row a default."""
        literals, faults = {}, dict[int, Fault]()
        for name, column in frames.columns_of(frame).items():
            texts = _for_copy(column, self.has_arrays).cast(pl.String)
            with_nul = texts.str.contains("\0", literal=True).arg_true()
            faults |= dict.fromkeys(with_nul, Fault("holds a NUL character, which PostgreSQL cannot", name))
            literals[name] = ("E'" + texts.str.replace_all(r"['\\]", "$0$0") + "'").fill_null("NULL")
            if lacks := [index for index, lacked in enumerate(lacking) if name in lacked]:
                literals[name] = literals[name].scatter(lacks, "DEFAULT")
        rows = [f"({','.join(row)})" for row in frames.frame_of(literals).iter_rows()]

        def store(start: int, stop: int) -> None:
            for first in range(start, stop, MAX_INSERT_ROWS):
                some = rows[first : min(first + MAX_INSERT_ROWS, stop)]
                if missing := len(some) - self.driver.execute(f"{insert} VALUES {','.join(some)}").rowcount:
                    raise unaccounted(self.name, abs(missing))

        return faults | self.in_spans(frame.height, store, faults)

    def in_spans(
        self, height: int, attempt: Callable[[int, int], None], unfit: Collection[int] = ()
    ) -> dict[int, Fault]:
        """Calls `attempt(start, stop)` for the rows that are not `unfit`, and gives the refused rows' faults.

        A span that the database refuses is undone and split, until the rows at fault are found.
        """
        faults = {}
        edges = [-1, *sorted(unfit), height]
        spans = [(first + 1, last) for first, last in pairwise(edges) if first + 1 < last][::-1]
        with self.explained():
            while spans:
                start, stop = spans.pop()
                try:
                    with self.savepoint():
                        attempt(start, stop)
                except (psycopg.Error, PassedOver) as error:
                    if not (self._follows if isinstance(error, PassedOver) else _is_about_a_row(error)):
                        raise
                    if stop - start > 1:
                        spans += reversed(_split(start, stop, error))
                    else:
                        faults[start] = PASSED_OVER if isinstance(error, PassedOver) else _fault(error)
        return faults

    def _for_copy(self, frame: pl.DataFrame) -> CopyText:
        return CopyText([_for_copy(each, self.has_arrays) for each in frames.columns_of(frame).values()])

    def _require_stored(self, given: int, stored: int) -> None:
        if stored < given:
            raise unaccounted(self.name, given - stored)

    def _copy(self, rows: CopyText, start: int, stop: int, table: str, names: Sequence[str]) -> None:
        with self.driver.cursor() as cursor:
            with cursor.copy(f"COPY {table} ({listed(names)}) FROM STDIN") as stream:
                for block in rows.blocks(start, stop):
                    stream.write(block)
            self._require_stored(stop - start, cursor.rowcount)

    def commit(self) -> None:
        with self.explained():
            self.driver.commit()

    def cancel(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Run a block in a savepoint, so that one failed statement does not end the transaction."""
        self.driver.execute("SAVEPOINT attempt")
        try:
            yield
        except Exception:
            if not self.driver.broken:
                self.driver.execute("ROLLBACK TO attempt; RELEASE attempt")
            raise
        self.driver.execute("RELEASE attempt")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except errors.LockNotAvailable as error:
            waited = f"another transaction has kept it locked for {self._timeout:g} s"
            raise RowmillError.public(
                f"{self.name}: {waited}. Run again, or wait longer with --timeout"
            ) from error
        except psycopg.Error as error:
            kind = Forbidden if isinstance(error, errors.InsufficientPrivilege) else RowmillError
            text = error.diag.message_primary or str(error).partition("\n")[0]
            if isinstance(error, errors.IntegrityError | errors.DependentObjectsStillExist):
                text = ". ".join(filter(None, [text, *(error.diag.message_detail or "").splitlines()[:3]]))
            text = text.rstrip(".")
            if (error.sqlstate or "08").startswith(_STATES_WITHOUT_VALUES):
                text = Public(text)
            raise kind(Message("{}: {}", Public(self.name), text)) from error


def check_length(names: Sequence[str]) -> None:
    for name in names:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise RowmillError.public(
                f"PostgreSQL would cut the name {name} to {MAX_NAME_BYTES} bytes: rename it"
            )


def _merge(stage: Stage, table: str, names: Sequence[str], key: list[str]) -> str:
    """PostgreSQL checks the row to insert before it finds the key, so that row borrows stored values."""
    borrowed = {
        name: f"CASE WHEN stored.{quote(key[0])} IS NULL THEN {default} ELSE stored.{quote(name)} END"
        for name, default in stage.constrained.items()
        if name not in names
    }
    values = ", ".join([*(f"given.{quote(name)}" for name in names), *borrowed.values()])
    join = f" LEFT JOIN {table} AS stored USING ({listed(key)})" if borrowed else ""
    return (
        f"INSERT INTO {table} ({listed([*names, *borrowed])}) OVERRIDING SYSTEM VALUE "
        f"SELECT {values} FROM {stage.name} AS given{join}{on_conflict(names, key)}"
    )


def _for_copy(column: pl.Series, arrays: bool) -> pl.Series:
    dtype = column.dtype
    if dtype == pl.Binary:
        return "\\x" + column.bin.encode("hex")
    if dtype == pl.List and arrays:
        return column.to_frame("cell").select(_array_text(pl.col("cell"), dtype)).to_series()
    direct = dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, frames.NAIVE)
    return column if direct else frames.as_text(column)


def _array_text(cell: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype == pl.List:
        inner = _array_text(pl.element(), dtype.inner).fill_null("NULL")
        return "{" + cell.list.eval(inner).list.join(",") + "}"
    if dtype == pl.Time:
        return cell.dt.to_string(frames.ISO_TIME)
    text = "\\x" + cell.bin.encode("hex") if dtype == pl.Binary else cell.cast(pl.String)
    return text if dtype.is_numeric() else '"' + text.str.replace_all(r'["\\]', r"\$0") + '"'


def _is_about_a_row(error: psycopg.Error) -> bool:
    # A row that a security policy refuses has the SQLSTATE of a missing privilege.
    by_policy = error.diag.source_function == "ExecWithCheckOptions"
    return by_policy or (error.sqlstate or "").startswith(_ABOUT_A_ROW)


def _split(start: int, stop: int, error: psycopg.Error | PassedOver) -> list[tuple[int, int]]:
    """The error's line is only a hint: messages are translated, and a row may fail because of another."""
    context = None if isinstance(error, PassedOver) else error.diag.context
    hint = re.search(r"COPY .*?, \w+ ([0-9]+)", context or "")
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
