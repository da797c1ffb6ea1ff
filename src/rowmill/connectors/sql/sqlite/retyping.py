"""Changes a column's declared type, for which SQLite has no statement."""

import re

from rowmill.connectors.sql.connection import Connection, quote

_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_GAP = r"(?:\s|/\*.*?\*/|--[^\n]*\n)"


def retype(connection: Connection, table: str, column: str, old: str, new: str) -> bool:
    """Edit the table's definition, as SQLite's manual allows where no stored value is affected.

    The two types must have the same affinity. Return False if the column's definition is not plain to see.
    """
    ((definition,),) = connection.execute(_DEFINITION, (table,))
    names = "|".join(map(re.escape, [quote(column), f"`{column}`", f"[{column}]", f"{column} "]))
    pattern = rf"[(,]{_GAP}*(?:{names}){_GAP}*({re.escape(old)})(?![\w(])"
    found = list(re.finditer(pattern, definition, re.IGNORECASE | re.DOTALL))
    if len(found) != 1:
        return False
    edited = definition[: found[0].start(1)] + new + definition[found[0].end(1) :]
    connection.execute("SAVEPOINT retype")
    ((version,),) = connection.execute("PRAGMA schema_version")
    connection.execute("PRAGMA writable_schema = ON")
    connection.execute("UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ?", (edited, table))
    connection.execute(f"PRAGMA schema_version = {version + 1}")
    connection.execute("PRAGMA writable_schema = RESET")
    types = dict(connection.execute("SELECT name, type FROM pragma_table_info(?)", (table,)))
    if types.get(column) != new:  # what was found stood in a comment or a string
        connection.execute("ROLLBACK TO retype")
    connection.execute("RELEASE retype")
    return bool(types.get(column) == new)
