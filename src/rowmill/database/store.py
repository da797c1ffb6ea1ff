"""The server's state: a database, and a folder that only its owner can enter."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.support.files import AtomicFile
from rowmill.support.home import state_folder
from rowmill.support.location import Location, scrub
from rowmill.support.locks import FileLock

DATABASE_VARIABLE = "ROWMILL_DATABASE"
MIGRATIONS = Path(__file__).with_name("migrations")
CONNECTIONS = 20


class Store:
    """Opening it brings the tables up to date. Any number of processes on one machine may share it."""

    def __init__(self, database: str | None = None, folder: Path | None = None) -> None:
        self.folder = Path(folder or state_folder("server")).absolute()
        given = database or os.environ.get(DATABASE_VARIABLE)
        self.database = Location(given) if given else None
        if self.database and self.database.scheme not in ("postgresql", "postgres"):
            raise UsageError("--database takes a postgresql:// URL; without it, SQLite is used")
        with os_errors(f"make the folder {self.folder}"):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._one_writer: AbstractContextManager[Any] = nullcontext() if self.database else threading.Lock()
        self.engine = create_engine(
            self._url(),
            connect_args=self._login(),
            pool_size=CONNECTIONS,
            pool_pre_ping=bool(given),
            hide_parameters=True,
        )
        if not self.database:
            event.listen(self.engine, "connect", _set_up_sqlite)
            event.listen(self.engine, "begin", _begin_in_sqlite)
        with self.locked("open"):
            self._refuse_another_database()
            self._migrate()
            self.kept("database", str(self.database or "SQLite").encode())

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """What it has loaded stays readable afterwards."""
        with Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One transaction, on disk when the block ends. Keep it short: SQLite has one writer at a time.

        PostgreSQL has many, so read `with_for_update` what a change depends on.
        """
        engine = self.engine.execution_options(writes=True)
        with self._one_writer, Session(engine, expire_on_commit=False) as session, session.begin():
            yield session

    def locked(self, name: str, busy: str | None = None) -> FileLock:
        """Take the lock called `name`. If another holds it, wait, or else fail with the text `busy`."""
        with os_errors(f"write in {self.folder}"):
            try:
                return FileLock(self.folder / f"{name}.lock", wait=not busy)
            except BlockingIOError:
                raise RowmillError(str(busy)) from None

    def kept(self, name: str, first: bytes) -> bytes:
        """A small file's content, which is `first` unless it had some before."""
        path = self.folder / name
        if not path.exists():
            whole = AtomicFile(str(path), overwrite=True, private=True)
            whole.file.write(first)
            whole.commit()
        return path.read_bytes()

    def _login(self) -> dict[str, Any]:
        """The driver's own arguments. A prepared statement would not survive a pooler such as PgBouncer."""
        if not self.database:
            return {}
        from rowmill.connectors.sql.postgres.connection import login_of

        login, others = login_of(self.database)
        return {**login, **others, "prepare_threshold": None}

    def _url(self) -> URL:
        if self.database:
            return URL.create("postgresql+psycopg")
        return URL.create("sqlite", database=str(self.folder / "server.db"))

    def _refuse_another_database(self) -> None:
        """Its rows would know nothing of the folder's files, which would be swept away."""
        with suppress(FileNotFoundError):
            before = (self.folder / "database").read_text()
            if before != str(self.database or "SQLite"):
                raise UsageError(
                    f"the files in {self.folder} belong with {before}: use that database (--database, or "
                    f"{DATABASE_VARIABLE}), or another ROWMILL_HOME. If it has only moved, delete the file "
                    "called database there"
                )

    def _migrate(self) -> None:
        newest = max(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))
        try:
            with self.writing() as session:
                is_new = not inspect(session.connection()).has_table("alembic_version")
                found = None if is_new else session.scalar(text("SELECT version_num FROM alembic_version"))
                if found and found > newest:
                    raise RowmillError("the server's database was written by a newer rowmill: upgrade")
                if found != newest:
                    _upgrade(session.connection())
        except DBAPIError as error:
            reason = scrub(str(error.orig)).partition("\n")[0]
            raise RowmillError(
                f"cannot open {self.database or self.folder / 'server.db'}: {reason}"
            ) from error


def _upgrade(connection: Connection) -> None:
    """Revisions are numbered in order, so most processes need not load Alembic."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _set_up_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    for setting in ("busy_timeout = 60000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {setting}")
    connection.execute("PRAGMA secure_delete = ON")


def _begin_in_sqlite(connection: Connection) -> None:
    """A transaction that began as a reader fails at its first write, if another has written since."""
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
