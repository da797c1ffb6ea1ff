"""The types of SQLAlchemy's columns, and a driver's values as columns."""

from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

import polars as pl
import sqlalchemy as sa
from msgspec import Struct

from rowmill.connectors.sql.reader import Cells
from rowmill.connectors.sql.stored_values import stored_column, typed
from rowmill.model import frames, values
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.datatypes import DECIMAL_DIGITS, Json
from rowmill.model.native import NotText

# The first that a column's type is an instance of.
_DTYPES: list[tuple[type, pl.DataType]] = [
    (sa.Boolean, pl.Boolean()),
    (sa.Float, pl.Float64()),
    (sa.Integer, pl.Int64()),
    (sa.DateTime, frames.NAIVE),
    (sa.Date, pl.Date()),
    (sa.Time, pl.Time()),
    (sa.String, pl.String()),
    (sa.Uuid, pl.String()),
    (sa.LargeBinary, pl.Binary()),
    (sa.BINARY, pl.Binary()),
    (sa.VARBINARY, pl.Binary()),
]
_STORED = {type(None), int, float, str, bytes}


def dtype_of(kind: sa.types.TypeEngine[Any]) -> pl.DataType:
    """Return the type in which a column is read. Null leaves it to the values."""
    if isinstance(kind, sa.Numeric) and not isinstance(kind, sa.Float):
        precision, scale = kind.precision or 0, kind.scale or 0
        fits = scale >= 0 and max(scale, 1) <= precision <= DECIMAL_DIGITS
        return pl.Decimal(precision, scale) if fits else pl.Null()
    if isinstance(kind, sa.BigInteger) and getattr(kind, "unsigned", False):
        return pl.Decimal(20, 0)
    if isinstance(kind, sa.Time) and kind.timezone:
        return pl.String()
    return next((dtype for family, dtype in _DTYPES if isinstance(kind, family)), pl.Null())


class DriverRows(Struct, frozen=True):
    """Rows as each column's Python values, with the type that it is to have."""

    given: Mapping[str, Sequence[Any]]
    dtypes: Mapping[str, pl.DataType]

    def __len__(self) -> int:
        return len(next(iter(self.given.values())))

    def decode(self) -> Cells:
        columns, unheld = {}, dict[str, dict[int, str]]()
        for name, given in self.given.items():
            if (dtype := self.dtypes[name]) == pl.Null:
                columns[name], texts = _by_values(given)
            else:
                columns[name], texts = typed(stored_column(_as_stored(given)), dtype)
            unheld |= {name: texts} if texts else {}
        return Cells(columns, unheld)


def picklable(given: Sequence[Any]) -> Sequence[Any]:
    """Return a column's values with bytes in the place of views, which psycopg2 gives."""
    if memoryview not in set(map(type, given)):
        return given
    return [bytes(value) if type(value) is memoryview else value for value in given]


def _as_stored(given: Sequence[Any]) -> Sequence[Any]:
    kinds = set(map(type, given))
    return given if kinds <= _STORED - {int} else list(map(_stored, given))


def _stored(value: Any) -> Any:
    """Return a value in one of SQLite's storage classes, from which the conversions are known."""
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)
    if type(value) in _STORED:
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return value.isoformat()
    return bytes(value) if isinstance(value, bytearray) else values.text_of(_known(value))


def _known(value: Any) -> Any:
    """Return a value that rowmill can write: itself or, as for a network address or a range, its text."""
    if isinstance(value, list):
        return list(map(_known, value))
    is_known = type(value).__module__ in ("builtins", "datetime", "decimal")
    return value if is_known else str(value)


def _by_values(given: Sequence[Any]) -> tuple[pl.Series, dict[int, str]]:
    """Return a column in the type that its values have, and the text of those that none holds."""
    column, problems = Column.of(list(map(_known, given)))
    unheld: dict[int, str] = {row: NotText(repr(given[row])) for row in problems}
    if column.values.dtype == pl.Null:
        return column.values.cast(pl.String), unheld
    kind = column.data_type()
    return column.values if isinstance(kind, Json) else convert(column, kind), unheld
