"""A snapshot of a DuckDB file, read through Arrow."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import duckdb
import polars as pl
from msgspec import structs

from rowmill.connectors.sql.connection import quote
from rowmill.connectors.sql.duckdb import catalog
from rowmill.connectors.sql.duckdb.connection import DuckConnection
from rowmill.connectors.sql.duckdb.decoding import WireRows, dtype_of
from rowmill.connectors.sql.duckdb.types import ColumnType, identity, literal
from rowmill.connectors.sql.reader import Listed, Reader, Relation, Select, SourceColumn, Sql, sql_of
from rowmill.model.errors import RowmillError, UsageError, first_line_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support.location import Location


class DuckReader(Reader):
    dialect = "duckdb"

    def __init__(self, location: Location) -> None:
        connection = self._connection = DuckConnection(location)
        self.name, self.path, self.options = connection.name, connection.path, connection.options

    def begin(self, context: Context) -> None:
        self._connection.begin_reading(context)
        self._connection.execute("SET arrow_large_buffer_size = true")

    def catalog(self) -> list[Listed]:
        places = catalog.places(self._connection)
        return [Listed(each.name, each.schema, "view" if each.is_view else "table") for each in places]

    def describe_table(self, table: str) -> Relation | None:
        place = catalog.place_of(self._connection, table)
        if not (found := catalog.columns_of(self._connection, place)):
            return None
        columns = [_column(name, each.kind, each.is_required) for name, each in found.items()]
        return Relation(place.name, place.sql, columns, catalog.primary_key(self._connection, place))

    def describe_query(self, query: str) -> Relation:
        with self._connection.explained():
            statements = self._connection.driver.extract_statements(query)
        if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
            raise UsageError("a query must be one statement that only reads, such as a SELECT")
        found = catalog.types_of(self._connection, query)
        # Names that differ only in case get one spelling, since DuckDB takes them for one.
        spellings = {identity(name): name for name, _ in found}
        columns = [_column(spellings[identity(name)], kind, False) for name, kind in found]
        return Relation(None, f"query({literal(query)}) AS query", columns)

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        parameters: list[object] = []
        return self._connection.execute(sql_of(statement, partial(_bind, parameters)), parameters)

    def exact(self, column: str) -> str:
        """Python has no nanoseconds and no infinite times. DuckDB casts the text back itself."""
        return f"CAST({column} AS VARCHAR)"

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[WireRows]:
        parameters: list[object] = []
        bind = partial(_bind, parameters)
        whole = structs.replace(select, where=(), order_by=()).sql(quote, bind)
        kinds = dict(catalog.types_of(self._connection, whole))
        wire = ", ".join(
            f"{kind.on_wire(quote(name))} AS c{at}" for at, (name, kind) in enumerate(kinds.items())
        )
        with self._connection.explained():
            query = f"SELECT {wire} FROM ({select.sql(quote, bind)})"
            run = partial(self._connection.driver.sql, query, params=parameters)
            try:
                batches = self._connection.stoppably(lambda: run().to_arrow_reader(rows_a_batch))
                while (batch := self._connection.stoppably(lambda: next(batches, None))) is not None:
                    yield WireRows(pl.DataFrame(batch), kinds)
            except OSError as error:  # pyarrow's form of an error in the middle of a result
                raise RowmillError(Message("{}: {}", Public(self.name), first_line_of(error))) from error

    def close(self) -> None:
        self._connection.cancel()
        self._connection.close()


def _column(name: str, kind: ColumnType, is_required: bool) -> SourceColumn:
    declared = "JSON" if kind.name == "variant" else kind.declared
    return SourceColumn(name, dtype_of(kind), (declared,), is_required, is_number=kind.name == "bignum")


def _bind(parameters: list[object], value: object) -> str:
    parameters.append(value)
    return "?"
