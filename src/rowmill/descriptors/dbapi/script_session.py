"""Users' SQL in a run's one transaction, in any kind of database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any

from rowmill.config import registry
from rowmill.descriptors.dbapi import statements
from rowmill.descriptors.dbapi.connection import Result, UserConnection
from rowmill.descriptors.dbapi.statements import Parameters
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.tables import Session, StatementFailed

_BEGINS_OR_COMMITS = re.compile(r"(BEGIN|START|COMMIT|END)\b", re.IGNORECASE)
_GIVES_UP = re.compile(r"(ROLLBACK|ABORT|PREPARE\s+TRANSACTION)\b(?!.*\bTO\b)", re.IGNORECASE | re.DOTALL)


class ScriptSession(ABC):
    """Runs SQL that was written for PostgreSQL and psycopg2.

    It may name a table as NAMESPACE.NAME, even where the database has no schemas. A failed statement raises
    `StatementFailed`.
    """

    def __init__(self, session: Any) -> None:
        self.session, self.database = session, session.database

    def run_script(self, script: str, forgiving: bool = False) -> None:
        """Run statements that semicolons separate. `forgiving` goes on after one that fails."""
        for statement in statements.split(script):
            try:
                self._run_within(statement, {})
            except RowmillError:
                if not forgiving:
                    raise
                topic = "SQL that failed, where that is allowed"
                self.session.context.warn(topic, [statements.excerpt(statement)])

    def query(self, statement: str, parameters: Parameters = None) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Return the columns' names, and the rows. Parameters are marked %s or %(name)s."""
        result = self.run(statement, parameters)
        return result.names, result.rows

    @property
    def connection(self) -> UserConnection:
        return UserConnection(self)

    def run(self, text: str, parameters: Parameters = None) -> Result:
        """The result is that of the last statement."""
        result, marked = Result(), dict[str, Any]()
        for statement in statements.split(statements.bound(text, parameters, self._marker(marked))):
            result = self._run_within(statement, marked)
        return result

    def _run_within(self, statement: str, marked: dict[str, Any]) -> Result:
        """The run is one transaction, whatever a script says."""
        if _BEGINS_OR_COMMITS.match(statement):
            return Result()
        if _GIVES_UP.match(statement):
            raise RowmillError.public(
                f"{statements.excerpt(statement)} would end the run's one transaction: use a savepoint"
            )
        try:
            return self._run(statement, marked)
        except RowmillError as error:
            raise StatementFailed(
                Message("{}, in {}", text_of(error), Public(statements.excerpt(statement)))
            ) from error

    @abstractmethod
    def copy(self, statement: str, file: IO[Any]) -> int:
        """A user's COPY, from or to `file`. Gives the number of rows."""

    @abstractmethod
    def _marker(self, marked: dict[str, Any]) -> Callable[[Any], str]:
        """What gives a value's SQL: a literal, or the name under which it puts the value in `marked`."""

    @abstractmethod
    def _run(self, statement: str, marked: dict[str, Any]) -> Result: ...


def script_session(session: Session) -> ScriptSession:
    """Return what runs users' SQL in a session, from the module that is named after its dialect."""
    kind = registry.import_part(f"descriptors.dbapi.{session.dialect}", "Scripts", session.dialect)
    scripts: ScriptSession = kind(session)
    return scripts
