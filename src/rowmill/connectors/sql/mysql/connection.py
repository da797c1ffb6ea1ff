"""A transaction in MySQL. Creating or altering a table would commit it, so a second session does that."""

import hashlib
from collections.abc import Sequence
from contextlib import closing, suppress
from copy import copy
from typing import Any, Self

from pymysql.constants import ER

from rowmill.connectors.sql.connection import Connection, Forbidden, quote
from rowmill.connectors.sql.mysql.link import Link, code_of
from rowmill.connectors.sql.mysql.login import Login
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.location import Location
from rowmill.support.retry import Transient

CLEAN_UP_SECONDS = 5
"""How long a failed run waits for its rows to be undone, so as to drop its stages."""

# Dates are checked before they are sent, so an invalid one can only be a copy of one that MySQL has.
_SETTINGS = (
    "SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,"
    "ERROR_FOR_DIVISION_BY_ZERO,ALLOW_INVALID_DATES', sql_notes = 1, "
    "sql_safe_updates = 0, foreign_key_checks = 1, unique_checks = 1",
    # A run that has waited for a lock must see what the other run has committed, and no more.
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
)
_EXISTS = "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = ?"
_LOCK = "SELECT get_lock(?, ?)"
_WHERE = "SELECT @@hostname, @@port, @@datadir, database(), current_user()"


class Home:
    """Where a table is, or will be. Until its first load commits, a new table has the name of its stage."""

    def __init__(self, database: str, table: str) -> None:
        self.database, self.table = database, table
        digest = hashlib.sha256(f"{database}\0{table}".encode()).hexdigest()[:32]
        self.stage = f"_rowmill_new_{digest}"
        """It is also the name of the lock that loads of the table take."""

    def qualified(self, table: str) -> str:
        return f"{quote(self.database)}.{quote(table)}"

    @property
    def renaming(self) -> str:
        return f"{self.qualified(self.stage)} TO {self.qualified(self.table)}"


class MysqlConnection(Connection):
    link: Link

    def __init__(self, name: str, login: Login) -> None:
        self.name, self.login = name, login
        self.database_id = repr(login)
        # Handles share these lists.
        self._links: list[Link] = []
        self.staged: list[Home] = []
        """The tables that the commit renames into place."""
        self.after_commit: list[str] = []
        """Statements that must wait until the transaction has let go of their table."""

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        login, others = Login.at(location)
        return cls(str(location), login), others

    def named(self, name: str) -> Self:
        handle = super().named(name)
        handle.link = copy(self.link)
        handle.link.name = name
        return handle

    def is_like(self, other: Connection, context: Context) -> bool:
        if super().is_like(other, context):
            return True
        return isinstance(other, MysqlConnection) and self._identity(context) == other._identity(context)

    def _identity(self, context: Context) -> tuple[object, ...]:
        """Ask the server what the URL means, since many spellings lead to one place."""
        with closing(Link.open(self.name, self.login, context, _SETTINGS)) as link:
            return link.execute(_WHERE), self.login.options.tls_level

    def begin(self, context: Context, defer_constraints: bool) -> None:
        """Begin the transaction. MySQL cannot defer a constraint."""
        self._context = context
        self.link = self._connect()
        ((self.max_packet_bytes, self.folds_names),) = self.execute(
            "SELECT @@max_allowed_packet, @@lower_case_table_names"
        )
        if self.link.is_mariadb:  # MySQL keeps so many warnings by default, and may not let a user set it
            self.execute("SET max_error_count = 1024")
        self.execute("START TRANSACTION")

    def _connect(self) -> Link:
        self._links.append(Link.open(self.name, self.login, self._context, _SETTINGS))
        return self._links[-1]

    @property
    def aside(self) -> Link:
        """The second session, in which each statement commits by itself."""
        link = copy(self._links[1] if self._links[1:] else self._connect())
        link.name = self.name
        return link

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self.link.execute(statement, parameters)

    def lock(self, home: Home) -> None:
        """Keep other loads of a table waiting until the session ends, and settle a killed one's stage."""
        if not self.execute(_LOCK, (home.stage, self._context.timeout))[0][0]:
            raise self.link.locked_out()
        if self.execute(_EXISTS, (home.database, home.stage)):
            _settle(self.aside, home)

    def create_stage(self, home: Home, definition: str) -> None:
        """Create a table under the name of its stage."""
        # A rename commits before it can fail, so its privileges are tried while there is no stage.
        try:
            self.aside.execute(f"RENAME TABLE {home.renaming}")
        except RowmillError as error:
            if code_of(error.__cause__) not in (ER.NO_SUCH_TABLE, ER.FILE_NOT_FOUND):
                raise
        self.staged.append(home)
        self.aside.execute(f"CREATE TABLE {home.qualified(home.stage)} {definition}")

    def commit(self) -> None:
        if self.staged:
            # This commits first. Since it is one statement, no client can die between the two steps.
            self.execute(f"RENAME TABLE {', '.join(home.renaming for home in self.staged)}")
            self.staged.clear()
        else:
            self.execute("COMMIT AND NO CHAIN NO RELEASE")
        for statement in self.after_commit:
            with suppress(Forbidden):
                self.execute(statement)

    def cancel(self) -> None:
        if self._links:
            # By a new session, as either may be in the middle of a statement.
            with suppress(RowmillError, Transient), closing(self._brief_link()) as brief:
                for link in self._links:
                    brief.end_session(link)
        for link in self._links:
            link.hang_up()

    def close(self) -> None:
        while self._links:
            self._links.pop().close()
        while self.staged:
            home = self.staged.pop()
            # Whatever this fails to do, the table's next load does.
            with suppress(RowmillError, Transient), closing(self._brief_link()) as brief:
                if brief.execute(_LOCK, (home.stage, CLEAN_UP_SECONDS))[0][0]:
                    _settle(brief, home)

    def _brief_link(self) -> Link:
        return Link(self.name, self.login, CLEAN_UP_SECONDS, _SETTINGS)


def _settle(link: Link, home: Home) -> None:
    """Drop a stage. If it has rows, its load has committed, and it gets its table's name instead."""
    stage = home.qualified(home.stage)
    if not link.execute(f"SELECT 1 FROM {stage} LIMIT 1"):
        link.execute(f"DROP TABLE {stage}")
    elif link.execute(_EXISTS, (home.database, home.table)):
        raise RowmillError.public(
            f"{link.name} was created by another program during an earlier load, whose rows are in "
            f"{home.stage}. Move them, and drop that table"
        )
    else:
        link.execute(f"RENAME TABLE {home.renaming}")
