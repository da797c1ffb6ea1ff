"""A transaction in a DuckDB file."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar
from weakref import WeakSet

import duckdb
import polars as pl

from rowmill.connectors.sql.connection import Connection
from rowmill.model.errors import RowmillError, UsageError, first_line_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support.files import require_folder
from rowmill.support.interrupts import stop_request
from rowmill.support.location import Location, readable
from rowmill.support.retry import RetryPolicy, Transient

Result = TypeVar("Result")

BATCH = "temp.main.rowmill_batch"
"""The view that `DuckConnection.showing` makes of a frame."""

_SETTINGS: dict[str, Any] = {
    # No statement, view or kind of file can make DuckDB fetch or load an extension, or touch another file.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
    "write_buffer_row_group_count": 1,  # rows are compressed as they come, and not all at the commit
}
_INSERT_ROWS, _INSERT_BYTES = 2 * 122_880, 48 << 20
"""What `insert` gathers. DuckDB compresses a statement's whole row groups at once, each on its own thread."""
_HEADER_BYTES = 3 * 4096
_NOT_DUCKDB = "{} is not a DuckDB database: name another file"

_SINKS: WeakSet["DuckConnection"] = WeakSet()
"""The connections that this process has made for writing, and is not done with."""
_WRITE_LOCKS: dict[str, threading.Lock] = {}
"""By database. DuckDB's own lock on a file keeps out only other processes."""


class DuckConnection(Connection):
    isolates_readers = True
    driver: duckdb.DuckDBPyConnection
    catalog: str
    """The database's name in SQL."""

    def __init__(self, location: Location) -> None:
        path = self.path = location.path[1:]
        if location.host or not path or path.startswith(":memory:"):
            raise UsageError(
                "a DuckDB URL is duckdb:///FILE?table=NAME, with a fourth slash for an absolute path"
            )
        self.name, self.database_id = readable(path), os.path.realpath(path)
        self.options = dict(location.query)
        """The URL's parameters that are not for DuckDB."""
        self._memory_limit = self.options.pop("memory-limit", None)
        self._resources = ExitStack()
        self._is_new = self._follows = False
        self._inserts: list[tuple[str, pl.DataFrame]] = []
        """Frames of one schema that wait for one statement. All handles on the transaction share the list."""

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        connection = cls(location)
        _SINKS.add(connection)
        return connection, connection.options

    def begin(self, context: Context, defer_constraints: bool) -> None:
        require_folder(self.path or "")
        self._follows = context.follow
        retry_policy = RetryPolicy(self.name, context)
        retry_policy.call(self._lock)
        was_missing = not os.path.exists(self.database_id)
        try:
            retry_policy.call(lambda: self._connect(context, read_only=False))
        except RowmillError:
            with suppress(OSError):  # a full disk leaves part of a header, which nothing could open
                if was_missing and os.path.getsize(self.database_id) < _HEADER_BYTES:
                    os.unlink(self.database_id)
            raise
        # Another process may have made the file meanwhile.
        self._is_new = was_missing and not self.execute("SELECT 1 FROM duckdb_tables()")
        self._start("BEGIN")

    def begin_reading(self, context: Context) -> None:
        """Begin, in place of `begin`, a transaction that cannot write."""
        if not os.path.exists(self.database_id):
            raise RowmillError.public(f"cannot read {self.name}: there is no such file")
        # A process has a file open in one mode only, so a sink that is yet to open it decides.
        has_sink = any(each.database_id == self.database_id for each in _SINKS)
        RetryPolicy(self.name, context).call(lambda: self._connect(context, read_only=not has_sink))
        self._start("BEGIN TRANSACTION READ ONLY")

    def _start(self, statement: str) -> None:
        self.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false")
        if self._memory_limit:
            self.execute("SET memory_limit = ?", (self._memory_limit,))
        self.execute(statement)

    def _lock(self) -> None:
        lock = _WRITE_LOCKS.setdefault(self.database_id, threading.Lock())
        if not lock.acquire(blocking=False):
            raise Transient("another load has the database open")
        self._resources.callback(lock.release)

    def _connect(self, context: Context, *, read_only: bool) -> None:
        # DuckDB needs an extension to encrypt what it spills, so a run with secrets spills nothing.
        settings = _SETTINGS | ({"temp_directory": ""} if context.redacts else {})
        with self.explained():
            try:
                self.driver = duckdb.connect(self.database_id, read_only=read_only, config=settings)
            except duckdb.ConnectionException as error:
                raise Transient("this program has the database open in another connection") from error
            except duckdb.Error as error:
                if "Could not set lock" in str(error):
                    raise Transient("another program has the database open") from error
                if "not a valid DuckDB" in str(error) or isinstance(error, duckdb.PermissionException):
                    raise RowmillError.public(_NOT_DUCKDB.format(self.name)) from error
                raise
        self._resources.callback(self.driver.close)

        query = "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
        # Given a CSV, JSON or Parquet file, DuckDB opens a database in memory.
        if not (found := self.execute(query)):
            raise RowmillError.public(_NOT_DUCKDB.format(self.name))
        self.catalog = found[0][0]

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self.flush()
        return self.stoppably(lambda: self.driver.execute(statement, parameters).fetchall())

    def insert(self, statement: str, columns: Sequence[pl.Series]) -> None:
        """Run a statement on `BATCH`, at the latest before any other. Like ones are joined into one."""
        frame = _numbered(columns)
        if any((each, rows.schema) != (statement, frame.schema) for each, rows in self._inserts[:1]):
            self.flush()
        self._inserts.append((statement, frame))
        frames = [rows for _, rows in self._inserts]
        size = sum(rows.estimated_size() for rows in frames)
        if sum(map(len, frames)) >= _INSERT_ROWS or size >= _INSERT_BYTES:
            self.flush()

    def flush(self) -> None:
        """Run what `insert` has put off."""
        if self._inserts:
            statement, rows = self._inserts[0][0], pl.concat([rows for _, rows in self._inserts])
            self._inserts.clear()
            with self.showing(rows.get_columns()):
                self.execute(statement)

    def stoppably(self, call: Callable[[], Result]) -> Result:
        """Make a call of the driver that may take long, and cancel it if a signal is raised meanwhile."""
        # After a signal, DuckDB itself would wait for its running tasks, so this thread stays out of it.
        with self.explained(), ThreadPoolExecutor(1) as pool:
            running = pool.submit(call)
            try:
                return running.result()
            finally:
                while not running.done():
                    self.cancel()
                    wait([running], timeout=0.1)

    def committed(self, query: str) -> list[Any]:
        """Return the rows of a query as they were before this transaction."""
        with self.explained(), self.driver.cursor() as other:
            return other.execute(query).fetchall()

    def frame(self, query: str) -> pl.DataFrame:
        """Return the result of a query whose types Polars has."""
        self.flush()
        with self.explained():
            return pl.DataFrame(_ArrowStream(self.driver.sql(query)))

    @contextmanager
    def showing(self, columns: Sequence[pl.Series]) -> Iterator[None]:
        """Let statements read these columns, without a copy, as `c0`, `c1` and so on of the view `BATCH`."""
        self.flush()
        name, stream = BATCH.rpartition(".")[2], _ArrowStream(_numbered(columns))
        with self.explained():
            self.driver.register(name, stream)
            yield
            self.driver.unregister(name)
        stream.table = None  # DuckDB keeps a dropped view, and so its stream, until the transaction ends

    def commit(self) -> None:
        self.execute("COMMIT")
        self._is_new = False

    def cancel(self) -> None:
        with suppress(duckdb.Error, AttributeError):  # it may not have connected
            self.driver.interrupt()

    def close(self) -> None:
        self._inserts.clear()
        with suppress(duckdb.Error, OSError), self._resources:
            if not self._follows:
                _SINKS.discard(self)
            if self._is_new:
                self._is_new = False
                os.unlink(self.database_id)  # while it is locked, so that no other program has opened it
                os.unlink(f"{self.database_id}.wal")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pl.exceptions.ComputeError) as error:  # the latter for one inside a stream
            # Other errors may quote a value.
            is_public = isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException)
            told = Public(first_line_of(error)) if is_public else first_line_of(error)
            raise RowmillError(Message("{}: {}", Public(self.name), told)) from error
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            # DuckDB drops what a signal's handler has raised.
            raise stop_request() or KeyboardInterrupt from None


def _numbered(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(f"c{number}") for number, column in enumerate(columns)])


class _ArrowStream:
    """Hides what kind of table has the stream. Polars and DuckDB would import pyarrow for each other's."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__()
