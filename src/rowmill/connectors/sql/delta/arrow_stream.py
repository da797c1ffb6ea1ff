"""Frames on their way into and out of `deltalake`, which speaks Arrow's stream interface."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import polars as pl
from arro3 import core as arrow
from deltalake import DeltaTable, QueryBuilder

_KEY_PLACE = "rowmill.key"
"""In a column's metadata, its place in the key, from 1. Delta itself has no keys."""


def schema_of(empty: pl.DataFrame) -> arrow.Schema:
    """Return the Arrow schema in which Polars hands over a frame of these columns."""
    return arrow.Table.from_arrow(empty).schema


def with_rules(schema: arrow.Schema, required: Collection[str], key: Sequence[str] = ()) -> arrow.Schema:
    """Return a schema with its NOT NULL columns, and with the note that `key_of` reads."""
    notes = {name: {_KEY_PLACE: str(place)} for place, name in enumerate(key, 1)}
    fields = (schema.field(name).with_nullable(name not in required) for name in schema.names)
    return arrow.Schema([field.with_metadata(notes.get(field.name, {})) for field in fields])


def key_of(table: DeltaTable) -> list[str]:
    """Return the key that rowmill made a table with, if it did."""
    places = {field.name: field.metadata.get(_KEY_PLACE) for field in table.schema().fields}
    return sorted((name for name in places if places[name]), key=lambda name: int(places[name] or 0))


def dtypes_of(table: DeltaTable) -> dict[str, pl.DataType]:
    return dict(pl.Schema(table.schema().to_arrow()))


def stream_of(schema: arrow.Schema, given: Iterable[pl.DataFrame]) -> arrow.RecordBatchReader:
    """Return a stream that takes each frame only when it is read."""
    batches = (batch for frame in given for batch in arrow.Table.from_arrow(frame).to_batches())
    return arrow.RecordBatchReader.from_batches(schema, (batch.with_schema(schema) for batch in batches))


def queried(table: DeltaTable, query: str, rows_a_batch: int = 8192) -> Iterator[pl.DataFrame]:
    """Yield the result of a query, in which the table is `t`. One thread reads, so the order repeats."""
    settings = {
        "datafusion.execution.target_partitions": "1",
        "datafusion.execution.batch_size": str(rows_a_batch),
    }
    return map(pl.DataFrame, QueryBuilder(settings).register("t", table).execute(query))
