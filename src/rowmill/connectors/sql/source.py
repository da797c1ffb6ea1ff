"""A database as a source: a table or a query, read from one snapshot."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rowmill.config.options import parse_options
from rowmill.connectors.sql.dialect import reader_of
from rowmill.connectors.sql.query_url import query_in
from rowmill.connectors.sql.reader import Relation, Select
from rowmill.connectors.sql.source_options import SourceOptions
from rowmill.connectors.sql.table_splits import table_splits
from rowmill.formats.base import ReadOptions
from rowmill.formats.typed_frames import check_width
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class SqlSource(Source):
    """Reads through the `Reader` of its kind of database. A record's line is its number in the result."""

    Options = SourceOptions
    spec = SourceSpec(cpu_bound=True)

    def __init__(self, location: Location, **given: Any) -> None:
        reader = self._reader = reader_of(location)
        own = {
            name: given[name] for name in given if name.replace("-", "_") not in ReadOptions.__struct_fields__
        }
        in_url = reader.options | ({"query": query_in(location)} if "query" in reader.options else {})
        options = self._options = parse_options(self.Options, in_url | own, reader.name)
        self.name = f"{reader.name} (table {options.table})" if options.table else f"{reader.name} (query)"
        self.paths = [reader.path] if reader.path else []

    def open(self, context: Context) -> None:
        self._context = context
        with interruptible():
            self._reader.begin(context)
            self._relation = self._describe(self._options.table)

    def splits(self) -> Iterator[Split | None]:
        yield from table_splits(self._reader, Select(self._relation), self._context)

    def close(self) -> None:
        self._reader.close()

    def _describe(self, table: str) -> Relation:
        """Describe a table or, without one, the query."""
        reader = self._reader
        relation = reader.describe_table(table) if table else reader.describe_query(self._options.query)
        if relation is None:
            raise RowmillError.public(
                f"{reader.name} has no table {table}: {suggestion(table, reader.table_names())}"
            )
        names = Counter(column.name for column in relation.columns)
        if not names:
            raise RowmillError.public(f"{self.name} has no columns")
        if repeated := [name for name, count in names.items() if count > 1]:
            raise RowmillError.public(f"{self.name} has two columns called {repeated[0]}: rename one with AS")
        check_width(self.name, len(names), self._context.max_columns)
        return relation
