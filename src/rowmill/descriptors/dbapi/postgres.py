"""Users' SQL in PostgreSQL."""

import codecs
import io
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any

from psycopg import sql

from rowmill.connectors.sql.postgres.connection import PostgresConnection
from rowmill.connectors.sql.postgres.session import PostgresSession
from rowmill.descriptors.dbapi import statements
from rowmill.descriptors.dbapi.connection import Result
from rowmill.descriptors.dbapi.script_session import ScriptSession
from rowmill.model import values
from rowmill.model.errors import RowmillError

_ABOUT_SAVEPOINTS = re.compile(r"(SAVEPOINT|RELEASE|ROLLBACK)\b", re.IGNORECASE)


class Scripts(ScriptSession):
    session: PostgresSession
    database: PostgresConnection

    def copy(self, statement: str, file: IO[Any]) -> int:
        first, *others = list(statements.split(statement)) or [""]
        if others or not first.upper().startswith("COPY"):
            raise RowmillError(f"copy_expert takes one COPY, not {statements.excerpt(statement)}")
        database = self.database
        with database.explained(), database.savepoint(), database.driver.cursor() as cursor:
            with cursor.copy(self._resolved(first)) as stream:
                if re.search(r"\bTO\s+STDOUT\b", first, re.IGNORECASE):
                    blocks = map(bytes, stream)
                    file.writelines(
                        codecs.iterdecode(blocks, "utf-8") if isinstance(file, io.TextIOBase) else blocks
                    )
                else:
                    while block := file.read(1 << 16):
                        stream.write(block)
            return cursor.rowcount

    def _marker(self, marked: dict[str, Any]) -> Callable[[Any], str]:
        """Literals, as in psycopg2, since the server takes no parameters in DDL."""

        def literal(value: Any) -> str:
            with self.database.explained():
                return sql.Literal(values.plain(value)).as_string(self.database.driver)

        return literal

    def _run(self, statement: str, marked: dict[str, Any]) -> Result:
        # Releasing rowmill's savepoint would release the user's too.
        guard = nullcontext() if _ABOUT_SAVEPOINTS.match(statement) else self.database.savepoint()
        with self.database.explained(), guard:
            cursor = self.database.driver.execute(self._resolved(statement), prepare=False)
            if cursor.description is None:
                return Result(count=cursor.rowcount)
            return Result([column.name for column in cursor.description], cursor.fetchall(), cursor.rowcount)

    def _resolved(self, statement: str) -> str:
        def prefix(namespace: str, name: str) -> str | None:
            table = self.session.declared.get((namespace, name))
            return "pg_temp." if table and table.temporary else None

        return statements.requalified(statement, prefix)
