"""The values of cursors and keys: how they are fetched, compared in the database, and stored exactly."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from rowmill.connectors.sql.reader import Parameter, Reader, Relation, Sql

Value = int | float | Decimal | str | bytes | date
Spelt = tuple[str, str]
"""A value as it is stored: its kind, and its text."""

_KINDS: dict[str, tuple[type, Callable[[str], Value]]] = {
    "integer": (int, int),
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "text": (str, str),
    "bytes": (bytes, bytes.fromhex),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
}


def spelt(value: Value) -> Spelt:
    kind = next(name for name, (kind, _) in _KINDS.items() if isinstance(value, kind))
    return kind, value.hex() if isinstance(value, bytes) else str(value)


def value_of(stored: Sequence[str]) -> Value:
    kind, text = stored
    return _KINDS[kind][1](text)


def all_of(*conditions: Sql) -> Sql:
    """Join the conditions that are not empty with AND."""
    return [piece for each in conditions if each for piece in (" AND ", *each)][1:]


def beyond(columns: Sequence[str], values: Sequence[Value] | None) -> Sql:
    """Return the condition that quoted columns sort after these values. Without values, it is empty."""
    return _compared(columns, values, ">", ">") if values else ()


def up_to(columns: Sequence[str], values: Sequence[Value] | None) -> Sql:
    """Return the condition that quoted columns do not sort after these values."""
    return _compared(columns, values, "<", "<=") if values else ()


def sorted_values(
    reader: Reader,
    relation: Relation,
    columns: Sequence[str],
    where: Sql,
    *,
    descending: bool = False,
    count: int = 1,
    offset: int = 0,
) -> list[list[Value]]:
    """Return the values of quoted columns in `count` rows, after `offset` others. No value may be null."""
    # Under its own name, a column's text would take its place in ORDER BY.
    chosen = ", ".join(f"{reader.exact(column)} AS rowmill_{at}" for at, column in enumerate(columns))
    order = ", ".join(f"{column} DESC" if descending else column for column in columns)
    statement = [
        f"SELECT {chosen} FROM {relation.sql}{' WHERE ' if where else ''}",
        *where,
        f" ORDER BY {order} {reader.limit_clause(count, offset)}",
    ]
    return [[_as_value(each) for each in row] for row in reader.fetch(statement)]


def _compared(columns: Sequence[str], values: Sequence[Value], operator: str, last: str) -> Sql:
    """Compare column by column, since not every database uses an index for `(a, b) > (1, 2)`."""
    column, value = columns[0], Parameter(values[0])
    if len(columns) == 1:
        return [f"{column} {last} ", value]
    rest = _compared(columns[1:], values[1:], operator, last)
    return [f"{column} {operator}= ", value, f" AND ({column} {operator} ", value, " OR ", *rest, ")"]


def _as_value(fetched: Any) -> Value:
    if isinstance(fetched, bool):
        return int(fetched)
    if isinstance(fetched, memoryview | bytearray):
        return bytes(fetched)
    return fetched if isinstance(fetched, Value) else str(fetched)
