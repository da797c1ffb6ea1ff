"""A database as a source: a table or a query, read from one snapshot."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import msgspec
from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.sql.dialect import reader_of
from rowmill.connectors.sql.incremental.reading import IncrementalReading
from rowmill.connectors.sql.pages import PageEnd, paged_splits, why_not_by_key
from rowmill.connectors.sql.query_url import query_in
from rowmill.connectors.sql.reader import Relation, Select
from rowmill.connectors.sql.source_options import SourceOptions
from rowmill.connectors.sql.table_choice import chosen_tables
from rowmill.connectors.sql.table_splits import table_splits
from rowmill.formats.base import ReadOptions
from rowmill.formats.typed_frames import check_width
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.protocols import Content, Context, Source, SourceSpec, Split
from rowmill.model.schema import Schema
from rowmill.model.tables import Table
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
        what = "query" if options.query else f"table{'s' * options.has_many} {', '.join(options.tables)}"
        self.name = f"{reader.name} ({what})"
        self.paths = [reader.path] if reader.path else []
        place = os.path.realpath(reader.path) if reader.path else reader.name
        self.spec = structs.replace(
            self.spec,
            source_id=repr([place, options.table, options.query, options.cursor]),
            tables="named" if options.has_many else "one",
            takes_steps=not options.has_many,
        )
        self.incremental: IncrementalReading | None = None
        if options.cursor:
            self.incremental = IncrementalReading(reader, options, self._relations)
        self._last_page: PageEnd | None = None

    def open(self, context: Context) -> None:
        self._context = context
        with interruptible():
            self._reader.begin(context)
            self._described = self._relations(context.add_finding)
            if self._options.has_many:
                self.tables = [Table(str(name), "", Schema(()), {}) for name in self._described]
            if self.incremental:
                self.incremental.open(context, self._described)

    def version(self) -> object:
        """Return the tables' columns and keys. Their rows may change, since a run resumes from a key."""
        return [
            [each.sql, each.key, [[c.name, c.types] for c in each.columns]]
            for each in self._described.values()
        ]

    def read_in_pages(self, rows: int | None) -> str | None:
        if self.incremental:
            self.incremental.read_in_pages(rows)
        elif why_not := why_not_by_key(self._reader, self._described[None]):
            return f"{self.name} {why_not} to carry on from"
        else:
            self._last_page, self._page_rows = PageEnd([], 1), rows
        return None

    def carry_on(self, position: Any) -> None:
        self._last_page = msgspec.convert(position, PageEnd)
        if self.incremental:
            self.incremental.carry_on(self._last_page)

    def splits(self) -> Iterator[Split | None]:
        reader, context = self._reader, self._context
        if context.has_input and (not self.incremental or self.incremental.is_first):
            # No two readings count as the same input. The entry shows a resumed run whether it has committed.
            context.has_input(Content(name=self.name, path=self.name, size=0, sha256=os.urandom(32).hex()))
        if self.incremental:
            yield from self.incremental.splits()
            return
        with closing(reader):  # a sink in the same SQLite file cannot commit before the snapshot has ended
            for table, relation in self._described.items():
                if self._last_page:
                    select = Select(relation, order_by=relation.key)
                    yield from paged_splits(reader, select, context, self._last_page, self._page_rows)
                else:
                    yield from table_splits(reader, Select(relation), context, table=table)

    def close(self) -> None:
        self._reader.close()

    def _relations(self, tell: Callable[[str], None] = lambda _: None) -> dict[str | None, Relation]:
        """Describe the source's tables in the present snapshot, and `tell` what a pattern has passed over."""
        tables = self._options.tables
        if not self._options.has_many:
            return {None: self._describe(tables[0])}
        return chosen_tables(self._reader, tables, self._describe, tell)

    def _describe(self, table: str) -> Relation:
        """Describe a table or, without one, the query."""
        reader = self._reader
        relation = reader.describe_table(table) if table else reader.describe_query(self._options.query)
        if relation is None:
            hint = suggestion(table, [each.name for each in reader.catalog()])
            raise RowmillError.public(f"{reader.name} has no table {table}: {hint}")
        name = f"{reader.name} (table {table})" if table else self.name
        names = Counter(column.name for column in relation.columns)
        if not names:
            raise RowmillError.public(f"{name} has no columns")
        if repeated := [column for column, count in names.items() if count > 1]:
            raise RowmillError.public(f"{self.name} has two columns called {repeated[0]}: rename one with AS")
        check_width(name, len(names), self._context.max_columns)
        return relation
