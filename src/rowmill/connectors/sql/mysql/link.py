"""One session with a MySQL server, and its errors as messages."""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, ClassVar, Self
from uuid import uuid4
from weakref import WeakSet

import pymysql
from pymysql.constants import CLIENT, CR, ER

from rowmill.connectors.sql.connection import Forbidden
from rowmill.connectors.sql.mysql.login import Login
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support.retry import RetryPolicy, Transient

MAX_WAIT_SECONDS = 2_147_483
"""The longest timeout that a server on any system takes: 24 days."""

_LOST = (CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST, ER.SERVER_SHUTDOWN)
_MAY_PASS = (*_LOST, CR.CR_CONN_HOST_ERROR, ER.CON_COUNT_ERROR, ER.TOO_MANY_USER_CONNECTIONS)
_FORBIDDEN = (ER.DBACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)
_WITHOUT_VALUES = (*_MAY_PASS, *_FORBIDDEN, ER.LOCK_DEADLOCK, ER.RECORD_FILE_FULL)


class Link:
    """A session in UTC and utf8mb4. It never lets the server ask for a local file."""

    _opened: ClassVar["WeakSet[Link]"] = WeakSet()

    def __init__(self, name: str, login: Login, timeout: float, settings: Sequence[str]) -> None:
        """Connect, and run the statements in `settings`. Raises `Transient` if a later try may succeed."""
        self.name, self._timeout = name, timeout
        wait = min(ceil(timeout), MAX_WAIT_SECONDS)
        self.driver = self._connect(login, wait)
        self._opened.add(self)
        # A server's sql_select_limit would cut results short, and its timeouts would drop a run that waits.
        self.execute(
            f"SET time_zone = '+00:00', sql_select_limit = {2**64 - 1}, wait_timeout = {MAX_WAIT_SECONDS}, "
            f"net_write_timeout = {MAX_WAIT_SECONDS}, lock_wait_timeout = {wait}, "
            f"innodb_lock_wait_timeout = {wait}"
        )
        for statement in settings:
            self.execute(statement)
        self.token = f"rowmill {uuid4()}"
        """The lock by which `end_session` finds this one. After a restart, another may have its number."""
        ((version, _),) = self.execute("SELECT version(), get_lock(?, 0)", [self.token])
        self.is_mariadb: bool = "MariaDB" in version

    @classmethod
    def open(cls, name: str, login: Login, context: Context, settings: Sequence[str]) -> Self:
        """Connect, and try again for as long as the run's timeout allows."""
        return RetryPolicy(name, context).call(lambda: cls(name, login, context.timeout, settings))

    def _connect(self, login: Login, wait: int) -> Any:
        try:
            driver: Any = pymysql.connect(
                **login.driver_settings(),
                charset="utf8mb4",
                autocommit=True,
                local_infile=False,
                client_flag=CLIENT.FOUND_ROWS,
                program_name="rowmill",
                connect_timeout=wait,
                read_timeout=wait,
                defer_connect=True,
            )
            if login.options.tls_level == "preferred":
                # For this level, PyMySQL would itself spend 30 ms on authorities that it does not consult.
                driver.ssl, driver.ctx = True, login.tls_context()
            driver.connect()
        except pymysql.Error as error:
            cause = getattr(error, "original_exception", None)
            if code_of(error) in _MAY_PASS and not isinstance(cause, ssl.SSLError):
                raise Transient(str(cause or text_of(error))) from error
            raise RowmillError.public(f"{self.name}: {cause or text_of(error)}") from error
        # PyMySQL has one timeout for the server's greeting and for statements, which may take any time.
        driver._read_timeout = None
        return driver

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows. Parameters are marked ?, after the last quoted name."""
        if parameters:
            names, mark, rest = statement.rpartition('"')
            statement = names.replace("%", "%%") + mark + rest.replace("?", "%s")
        with self.explained(), self.driver.cursor() as cursor:
            cursor.execute(statement, tuple(parameters) or None)
            return list(cursor.fetchall())

    def own_threads(self) -> set[int]:
        """Return the server's numbers for the sessions that this process has with it."""
        drivers = [link.driver for link in list(self._opened) if link.driver.open]
        return {each.thread_id() for each in drivers if each.host_info == self.driver.host_info}

    def end_session(self, other: "Link") -> None:
        """Have the server stop another link's statement and undo its transaction, if it still has them."""
        if number := self.execute("SELECT is_used_lock(?)", [other.token])[0][0]:
            self.execute(f"KILL CONNECTION {number:d}")

    def hang_up(self) -> None:
        """Free a thread that waits for this link's server, which may never answer."""
        if connected := self.driver._sock:
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.driver.close()

    def locked_out(self) -> RowmillError:
        waited = f"another transaction has kept it locked for {self._timeout:g} s"
        return RowmillError.public(f"{self.name}: {waited}. Run again, or wait longer with --timeout")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code, text = code_of(error), text_of(error)
            if code == ER.LOCK_WAIT_TIMEOUT:
                raise self.locked_out() from error
            kind = Forbidden if code in _FORBIDDEN else RowmillError
            told = Public(text) if code in _WITHOUT_VALUES else text
            raise kind(Message("{}: {}", Public(self.name), told)) from error


def code_of(error: BaseException | None) -> int | None:
    """Return the number that the server or the driver has given an error."""
    return error.args[0] if error and error.args and isinstance(error.args[0], int) else None


def text_of(error: pymysql.Error) -> str:
    return str(error.args[-1]).rstrip(".") or "the connection is closed"
