"""How a worker writes one attempt at a shard: as a local run writes a folder, but where no reader looks."""

from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Protocol

import polars as pl
from msgspec import Struct

from rowmill.config.options import parse_options
from rowmill.connectors.files.partitioning import Payload
from rowmill.connectors.files.partitions import FolderOptions, Partitions
from rowmill.engine.nested_cells import fit_nested
from rowmill.formats.parquet_zones import Zones
from rowmill.model import datatypes as dt
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.conversion import convert
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context, EncodedBatch
from rowmill.model.reject import TYPED_FORMATS
from rowmill.model.schema import Schema, type_of_field

Columns = dict[str, str]
"""The type of each column, by name and in order."""


class Part(Struct):
    """One file that a worker has written for the output folder."""

    path: str
    """The path that the part will have inside the folder."""
    size: int = 0
    ticket: Any = None
    """JSON by which the store finds the waiting part."""


class Staged(Struct):
    """The parts that one attempt at a shard has left in the store for one sink."""

    parts: list[Part]
    fields: set[str]
    """The fields to partition by that the shard's records had."""
    columns: Columns | None


class Store(Protocol):
    """Where parts wait for the driver to take them. A store must be picklable."""

    def check(self) -> None:
        """Raise unless this worker can reach the store."""

    def create(self, part: Part, attempt: str) -> AbstractContextManager[BinaryIO]:
        """Open a part for writing. It is durable, and has its ticket, when the block ends."""


class PartsTarget(Struct):
    """What a worker needs to write parts for one folder sink."""

    name: str
    options: dict[str, Any]
    store: Store
    mark: str = ""
    """Text for the names of this run's parts, where they may lie beside an earlier run's."""


class PartWriter:
    """Encodes and holds one shard's records for one sink, and then writes them as parts."""

    def __init__(self, target: PartsTarget, shard: int, context: Context) -> None:
        self.name, self._store, self._context = target.name, target.store, context
        options = parse_options(FolderOptions, target.options, target.name)
        self._partitions = Partitions(target.name, f"{shard:07}{target.mark}", options)
        self._partitions.open(context)
        self.spec = self._partitions.spec
        self._columns: Columns | None = None
        self._zones = Zones()
        self._keeps_empty = not shard  # so that an output without records still has its columns

    def encode(self, batch: Batch) -> Payload:
        if self.spec.tabular:
            if batch.dialect and batch.schema and batch.columns == batch.schema.names:
                self._make_frame(batch, batch.schema)
            if not batch.is_frame:
                if len(batch):
                    raise RowmillError.public(
                        unknown_columns(self.name, f"{batch.origin.source} does not fix them")
                    )
                return {}, set()
            fit_nested(batch, self.spec.nested, self._context.nested_as_json)
            if self._partitions.format in TYPED_FORMATS:
                self._settle_zones(batch)
            if len(batch) or batch.fixed:
                found = {name: str(dtype) for name, dtype in batch.frame.schema.items()}
                self._columns = same_columns(self.name, self._columns, found, batch.origin.source)
            elif self._columns or not self._keeps_empty:
                return {}, set()
            if not batch.fixed:  # as two passes would have it
                batch.replace(batch.frame.cast({pl.Null: pl.String}))
        return self._partitions.encode(batch)

    def write(self, encoded: EncodedBatch[Payload]) -> None:
        self._partitions.hold(encoded.payload, is_wanted=bool(encoded.rows) or self._keeps_empty)

    def stage(self, attempt: str) -> Staged:
        """Write a part for each partition to the store."""
        parts = []
        for number, folder in enumerate(self._partitions.folders):
            name = self._partitions.file_name(number)
            part = Part(f"{folder}/{name}" if folder else name)
            parts.append(part)
            with os_errors(f"write {self.name}"), self._store.create(part, attempt) as file:
                self._partitions.write(folder, file)
                part.size = file.tell()
        return Staged(parts, self._partitions.seen, self._columns)

    def close(self) -> None:
        self._partitions.close()

    def _settle_zones(self, batch: Batch) -> None:
        """Give the batch's times their stored types.

        This precedes partitioning, so that every part has the types that the driver is told of.
        """
        self._zones.reject_mixed(batch)
        batch.replace(self._zones.stored_frame(batch.frame))

    def _make_frame(self, batch: Batch, schema: Schema) -> None:
        """Turn verified logs, which are still dicts, into a frame with their schema's columns and types."""
        present, table = batch.fields(schema.names), {}
        for field in schema.fields:
            column = present[field.name].spread(len(batch))
            kind = dt.unify(column.data_type(), type_of_field(field))
            is_text = kind in (dt.Json("mixed"), dt.Json("numbers")) or (
                dt.is_number(kind) and not self.spec.typed
            )
            table[field.name] = frames.as_text(column.values) if is_text else convert(column, kind)
        batch.replace(frames.frame_of(table))


def same_columns(sink: str, known: Columns | None, new: Columns | None, source: str) -> Columns | None:
    """Return the columns of a sink's parts. Raises if the `new` ones differ from those `known`."""
    if known is not None and new is not None and list(known.items()) != list(new.items()):
        raise RowmillError.public(unknown_columns(sink, f"they, or their types, change in {source}"))
    return new if known is None else known


def unknown_columns(sink: str, why: str) -> str:
    """Return the message for a run whose columns cannot be known in one pass."""
    return (
        f"this run cannot be spread, as every part of {sink} needs the same columns, and {why}: only two "
        "passes could know them. Give a --schema that has them all, write JSON Lines, or leave out --cluster"
    )
