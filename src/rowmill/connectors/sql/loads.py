"""The inputs that a table has had appended, kept beside it and in the same transaction."""

from datetime import UTC, datetime

from rowmill.connectors.sql.database import Database

TABLE = "_rowmill_loads"
VERSION = 1


class Loads:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = database.qualified(TABLE)
        self._exists = database.describe(TABLE) is not None
        self.last_added: tuple[str, str] | None = None
        """Its digest and time."""

    def count(self, digest: str, when: str) -> int:
        query = f"SELECT count(*) FROM {self._table} WHERE table_name = ? AND sha256 = ? AND loaded_at = ?"
        return (
            self._database.execute(query, (self._database.table, digest, when))[0][0] if self._exists else 0
        )

    def when(self, digest: str) -> str | None:
        query = f"SELECT max(loaded_at) FROM {self._table} WHERE table_name = ? AND sha256 = ?"
        return self._database.execute(query, (self._database.table, digest))[0][0] if self._exists else None

    def add(self, source: str, digest: str) -> None:
        if not self._exists:
            columns = (
                "table_name text NOT NULL, sha256 text NOT NULL, source text NOT NULL, "
                "loaded_at text NOT NULL"
            )
            self._database.create_shared(
                f"CREATE TABLE IF NOT EXISTS {self._table} (version integer NOT NULL, {columns})"
            )
            self._exists = True
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        row = (VERSION, self._database.table, digest, source, now)
        self._database.execute(f"INSERT INTO {self._table} VALUES (?, ?, ?, ?, ?)", row)
        self.last_added = digest, now

    def forget(self) -> None:
        if self._exists:
            self._database.execute(f"DELETE FROM {self._table} WHERE table_name = ?", (self._database.table,))
