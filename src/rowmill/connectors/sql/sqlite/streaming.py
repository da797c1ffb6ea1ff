"""A SQLite statement's rows as columns.

`plain_rows` is the definition. The driver takes a tenth of a microsecond for each value, so `table_rows` has
SQLite pack a table's integers and texts into JSON arrays, which Polars reads on another thread.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.connection import listed, quote
from rowmill.connectors.sql.reader import Cells, Rows
from rowmill.connectors.sql.stored_values import BrokenText, StoredRows, stored_column

ROWID = "_rowid_"

Dtypes = Mapping[str, pl.DataType]

# Numbers sort before any text, and blobs after. A real among integers shows in the array itself.
_OTHER_CLASS = {
    pl.Int64(): "{0} COLLATE BINARY >= ''",
    pl.String(): "{0} COLLATE BINARY < '' OR {0} COLLATE BINARY >= X''",
}
_MARKS_OF_A_REAL = ".eI"


class _PackedRows(Struct, frozen=True):
    count: int
    arrays: Mapping[str, str]
    others: Mapping[str, pl.Series]
    dtypes: Dtypes

    def __len__(self) -> int:
        return self.count

    def decode(self) -> Cells:
        stored = dict(self.others)
        for name, array in self.arrays.items():
            stored[name] = pl.Series([array]).str.json_decode(pl.List(_packed_as(self.dtypes[name])))[0]
        return StoredRows(stored, self.dtypes).decode()


def plain_rows(cursor: sqlite3.Cursor, dtypes: Dtypes, rows_a_batch: int) -> Iterator[StoredRows]:
    """Yield the rows of a statement that has been executed, and whose columns are those of `dtypes`."""
    while cells := _next_cells(cursor, rows_a_batch):
        stored = {name: stored_column(cells[at :: len(dtypes)]) for at, name in enumerate(dtypes)}
        yield StoredRows(stored, dtypes)


def table_rows(driver: sqlite3.Connection, table: str, dtypes: Dtypes, rows_a_batch: int) -> Iterator[Rows]:
    """Yield all rows of a table that has a rowid and no generated column, which might be JSON already."""
    later = f"SELECT {ROWID} FROM {table} WHERE {ROWID} >= ? ORDER BY {ROWID} LIMIT 1 OFFSET ?"
    page = f"{table} NOT INDEXED WHERE {ROWID} BETWEEN ? AND ?"
    first = driver.execute(later, (-(2**63), 0)).fetchone()
    while first:
        following = driver.execute(later, (first[0], rows_a_batch)).fetchone()
        bounds = (first[0], following[0] - 1 if following else 2**63 - 1)
        if packed := _packed(driver, page, bounds, dtypes):
            yield packed
        else:
            cursor = driver.execute(f"SELECT {listed(list(dtypes))} FROM {page}", bounds)
            yield from plain_rows(cursor, dtypes, rows_a_batch)
        first = following


def _packed(
    driver: sqlite3.Connection, page: str, bounds: Sequence[int], dtypes: Dtypes
) -> _PackedRows | None:
    """Return a page's rows, or None if a value is not of its column's usual storage class."""
    packing = {name: packed for name, dtype in dtypes.items() if (packed := _packed_as(dtype)) != pl.Null}
    if not packing:
        return None
    arrays = ", ".join(f"json_group_array({quote(name)})" for name in packing)
    is_unusual = " OR ".join(_OTHER_CLASS[dtype].format(quote(name)) for name, dtype in packing.items())
    statement = f"SELECT count(*), count(*) FILTER (WHERE {is_unusual}), {arrays} FROM {page}"
    try:
        count, unusual, *found = driver.execute(statement, bounds).fetchone()
    except (sqlite3.OperationalError, sqlite3.DataError) as error:  # a blob, broken text, or too much
        if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise
        return None
    texts = dict(zip(packing, found, strict=True))
    integers = [texts[name] for name, dtype in packing.items() if dtype == pl.Int64]
    if unusual or any(mark in text for text in integers for mark in _MARKS_OF_A_REAL):
        return None
    others: Mapping[str, pl.Series] = {}
    if rest := {name: dtype for name, dtype in dtypes.items() if name not in packing}:
        cursor = driver.execute(f"SELECT {listed(list(rest))} FROM {page}", bounds)
        (rows,) = plain_rows(cursor, rest, count)
        others = rows.stored
    return _PackedRows(count, texts, others, dtypes)


def _packed_as(dtype: pl.DataType) -> pl.DataType:
    """Return the type of a column's array, or Null if it has none. SQLite would round a real."""
    if dtype in (pl.Int64, pl.Boolean):
        return pl.Int64()
    return pl.String() if dtype == pl.String or dtype.is_temporal() else pl.Null()


def _next_cells(cursor: sqlite3.Cursor, count: int) -> list[Any]:
    """Return the values of some rows, row after row. Text is decoded in Python only where some is broken."""
    cells: list[Any] = []
    try:
        cells.extend(chain.from_iterable(islice(cursor, count)))
    except sqlite3.OperationalError as error:
        if hasattr(error, "sqlite_errorcode"):
            raise
        cursor.connection.text_factory = _text  # the cursor has stayed on the row that it could not decode
        cells.extend(chain.from_iterable(islice(cursor, count - len(cells) // len(cursor.description))))
        cursor.connection.text_factory = str
    return cells


def _text(stored: bytes) -> str | BrokenText:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return BrokenText(stored)
