"""Reads one version of a Delta table with `deltalake`'s SQL engine, which applies deletion vectors."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.delta import partitioning
from rowmill.connectors.sql.delta.arrow_stream import dtypes_of, queried
from rowmill.connectors.sql.delta.column_types import delta_name
from rowmill.connectors.sql.delta.options import TABLE
from rowmill.connectors.sql.delta.place import place_at
from rowmill.connectors.sql.reader import (
    Cells,
    Listed,
    Reader,
    Relation,
    Rows,
    Select,
    SourceColumn,
    Sql,
    sql_of,
)
from rowmill.model import frames
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context
from rowmill.support.location import Location


class _FrameRows(Struct, frozen=True):
    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    def decode(self) -> Cells:
        return Cells(frames.columns_of(self.frame))


class DeltaReader(Reader):
    dialect = "delta"
    version: int | None = None
    """The version to read, if not the latest."""

    def __init__(self, location: Location) -> None:
        place = self._place = place_at(location)
        self.name, self.path = place.name, place.path
        self.options = location.query | {"table": TABLE}

    def begin(self, context: Context) -> None:
        self._place.connect(context)
        if (table := self._place.table()) is None:
            raise RowmillError.public(f"there is no Delta table at {self._place.uri}")
        if self.version is not None:
            if self.version > table.version():
                raise RowmillError.public(
                    f"{self.name} has no version {self.version}: its latest is {table.version()}"
                )
            with self._place.explained("read"):
                table.load_as_version(self.version)
        self._table = table

    def identity(self) -> str:
        return self._place.uri

    def catalog(self) -> list[Listed]:
        return [Listed(TABLE)]

    def describe_table(self, table: str) -> Relation:
        """The relation has no key, since Delta keeps none unique."""
        with self._place.explained("read"):
            dtypes = dtypes_of(self._table)
        partitions = self._table.metadata().partition_columns
        partitioning.require_exact(self.name, partitions, dtypes)
        self._text_partitions = [name for name in partitions if dtypes[name] == pl.String]
        required = {field.name for field in self._table.schema().fields if not field.nullable}
        columns = [
            SourceColumn(name, dtype, (delta_name(dtype),), name in required)
            for name, dtype in dtypes.items()
        ]
        return Relation(self._place.uri.rpartition("/")[2], "t", columns)

    def describe_query(self, query: str) -> Relation:
        raise UsageError(f"{self.name} is read as a whole table, and takes no query: use a filter step")

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        with self._place.explained("read"):
            for frame in queried(self._table, select.sql(self.quote, _literal), rows_a_batch):
                columns = frames.columns_of(frame)
                # By Delta's protocol an empty partition value is null, which deltalake does not apply.
                for name in columns.keys() & self._text_partitions:
                    columns[name] = columns[name].replace("", None)
                yield _FrameRows(frames.frame_of(columns))

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        with self._place.explained("read"):
            return [
                row for frame in queried(self._table, sql_of(statement, _literal)) for row in frame.rows()
            ]

    def close(self) -> None:
        """A version of a table holds nothing open."""


def _literal(value: object) -> str:
    """Return a value as the engine's SQL, which has no parameters here."""
    if isinstance(value, int):
        return str(value)
    text = "'" + str(value).replace("'", "''") + "'"
    if isinstance(value, datetime):
        zone = 'Some("UTC")' if value.tzinfo else "None"
        return f"arrow_cast({text}, 'Timestamp(Microsecond, {zone})')"
    if isinstance(value, Decimal):
        plain = f"{value:f}"
        return f"CAST('{plain}' AS DECIMAL(38, {len(plain.partition('.')[2])}))"
    if isinstance(value, date | float):
        return f"CAST({text} AS {'DATE' if isinstance(value, date) else 'DOUBLE'})"
    if not isinstance(value, str):
        raise UsageError("a Delta table's cursor must be a column of numbers, times or text")
    return text
