"""A session as users' Python knows a database: with psycopg2's calls, and those that DaCHS adds to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple, Protocol, Self

from msgspec import Struct

from rowmill.descriptors.dbapi.statements import Parameters
from rowmill.model.errors import RowmillError

Row = tuple[Any, ...]


class Result(Struct):
    names: list[str] = []
    rows: list[tuple[Any, ...]] = []
    count: int = -1
    """Rows that the statement gave or changed."""


class Runner(Protocol):
    """What a connection and its cursors need."""

    def run(self, text: str, parameters: Parameters = None) -> Result: ...

    def copy(self, statement: str, file: IO[Any]) -> int: ...


class Column(NamedTuple):
    name: str
    type_code: None = None


class _Closable:
    """Closing does nothing, as the run goes on in the same transaction."""

    def __init__(self, session: Runner) -> None:
        self._session = session

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class UserConnection(_Closable):
    def cursor(self, name: str | None = None) -> Cursor:
        return Cursor(self._session)

    def execute(self, query: str, args: Parameters = None) -> int:
        return self._session.run(query, args).count

    def query(self, query: str, args: Parameters = None, timeout: float | None = None) -> Iterator[Row]:
        return iter(self._session.run(query, args).rows)

    def queryToDicts(
        self, query: str, args: Parameters = None, timeout: float | None = None
    ) -> Iterator[dict[str, Any]]:
        result = self._session.run(query, args)
        return (dict(zip(result.names, row, strict=True)) for row in result.rows)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self._session.run("SAVEPOINT rowmill_block")
        try:
            yield
        except Exception:
            self._session.run("ROLLBACK TO rowmill_block; RELEASE rowmill_block")
            raise
        self._session.run("RELEASE rowmill_block")

    def commit(self) -> None:
        """The run commits, at its end."""

    def rollback(self) -> None:
        self._session.run("ROLLBACK")


class Cursor(_Closable):
    arraysize = 1
    rowcount = -1
    description: list[Column] | None = None

    @property
    def connection(self) -> UserConnection:
        return UserConnection(self._session)

    def execute(self, query: str, vars: Parameters = None) -> None:
        result = self._session.run(query, vars)
        self.description = list(map(Column, result.names)) or None
        self.rowcount, self._rows = result.count, iter(result.rows)

    def executemany(self, query: str, vars_list: Iterable[Parameters]) -> None:
        self.description = None
        self.rowcount = sum(self._session.run(query, each).count for each in vars_list)

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def __iter__(self) -> Iterator[Row]:
        if self.description is None:
            raise RowmillError("there are no rows to fetch: the last statement was not a query")
        return self._rows

    def copy_expert(self, sql: str, file: IO[Any], size: int = 0) -> None:
        self.description, self.rowcount = None, self._session.copy(sql, file)

    def copy_from(
        self,
        file: IO[Any],
        table: str,
        sep: str = "\t",
        null: str = "\\N",
        size: int = 0,
        columns: Sequence[str] | None = None,
    ) -> None:
        names = f" ({', '.join(columns)})" if columns else ""
        sep, null = (each.replace("'", "''") for each in (sep, null))
        self.copy_expert(f"COPY {table}{names} FROM STDIN WITH DELIMITER '{sep}' NULL '{null}'", file)
