"""The cursors of a table that is loaded incrementally, kept beside it and in the same transaction."""

from rowmill.connectors.sql.target import Target
from rowmill.model.errors import RowmillError

TABLE = "_rowmill_cursors"
VERSION = 1
PIECE_BYTES = 60_000
"""A cursor takes a row for each piece of this size, which fits MySQL's `text`."""

_COLUMNS = ["version integer", "table_name text", "cursor_key text", "piece integer", "state text"]


class CursorTable:
    """Reads and writes the rows of one table's cursors."""

    def __init__(self, target: Target) -> None:
        self._target, self._execute, self._table = target, target.connection.execute, target.qualified(TABLE)

    def read(self) -> dict[str, str]:
        """Return the cursors by key."""
        if not self._exists():
            return {}
        query = f"SELECT version, cursor_key, state FROM {self._table} WHERE table_name = ? ORDER BY piece"
        pieces: dict[str, list[str]] = {}
        for version, key, piece in self._execute(query, (self._target.table,)):
            if version > VERSION:
                raise RowmillError.public(
                    f"{self._target.name}: {TABLE} was written by a newer rowmill: upgrade"
                )
            pieces.setdefault(key, []).append(piece)
        return {key: "".join(texts) for key, texts in pieces.items()}

    def write(self, key: str, cursor: str | None) -> None:
        """Replace a cursor, or with None remove it."""
        if self._exists():
            delete = f"DELETE FROM {self._table} WHERE table_name = ? AND cursor_key = ?"
            self._execute(delete, (self._target.table, key))
        elif cursor:
            columns = ", ".join(f"{column} NOT NULL" for column in _COLUMNS)
            self._target.create_shared(f"CREATE TABLE IF NOT EXISTS {self._table} ({columns})")
        text, insert = cursor or "", f"INSERT INTO {self._table} VALUES (?, ?, ?, ?, ?)"
        for number, start in enumerate(range(0, len(text), PIECE_BYTES)):
            self._execute(
                insert, (VERSION, self._target.table, key, number, text[start : start + PIECE_BYTES])
            )

    def forget(self) -> None:
        if self._exists():
            self._execute(f"DELETE FROM {self._table} WHERE table_name = ?", (self._target.table,))

    def _exists(self) -> bool:
        return self._target.describe(TABLE) is not None
