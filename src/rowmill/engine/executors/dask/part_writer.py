"""How a worker writes one attempt at a shard: as a local run writes a folder, but where no reader looks."""

from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Protocol

import polars as pl
from msgspec import Struct

from rowmill.connectors.files.folder import PartitionedSink, Payload
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.model.schema import Schema
from rowmill.schema import columns
from rowmill.schema.casts import dtype_of
from rowmill.support.location import Location

Columns = dict[str, str]
"""Each one's type, in order."""


class Part(Struct):
    path: str
    """That it will have inside the folder."""
    size: int = 0
    ticket: Any = None
    """JSON by which its store finds it."""


class Staged(Struct):
    parts: list[Part]
    fields: set[str]
    """Those to partition by that its records had."""
    columns: Columns | None


class Store(Protocol):
    """Where parts wait. It is pickled."""

    def check(self) -> None:
        """Fails unless this worker can reach it."""

    def create(self, part: Part, attempt: str) -> AbstractContextManager[BinaryIO]:
        """The part is durable, and has its ticket, when the block ends."""


class Target(Struct):
    name: str
    options: dict[str, Any]
    store: Store
    mark: str = ""
    """It goes into the names of this run's parts, where they may lie beside an earlier run's."""


class PartWriter(PartitionedSink):
    def __init__(self, target: Target, shard: int, context: Context) -> None:
        super().__init__(Location(target.name), f"{shard:07}{target.mark}", target.options)
        self._store = target.store
        self._use(context)
        self._columns: Columns | None = None
        self._zones = Zones()
        self._keeps_empty = not shard  # so that an output without records still has its columns

    def encode(self, batch: Batch) -> Payload:
        if self.spec.tabular:
            if batch.frame is None and batch.dialect and batch.schema and batch.columns == batch.schema.names:
                self._make_frame(batch, batch.schema)
            if batch.frame is None:
                if len(batch):
                    raise RowmillError(unknown_columns(self.name, f"{batch.origin.source} does not fix them"))
                return {}, set()
            if self.format == "parquet":
                self._settle_zones(batch)
            if len(batch) or batch.fixed:
                found = {name: str(dtype) for name, dtype in batch.frame.schema.items()}
                self._columns = same_columns(self.name, self._columns, found, batch.origin.source)
            elif self._columns or not self._keeps_empty:
                return {}, set()
            if not batch.fixed:  # as two passes would have it
                batch.replace(batch.frame.cast({pl.Null: pl.String}))
        return self._encoder(batch)

    def stage(self, attempt: str) -> Staged:
        parts = []
        for number, (folder, places) in enumerate(self._places.items()):
            parts.append(part := Part(f"{folder and folder + '/'}{self._file_name(number)}"))
            with os_errors(f"write {self.name}"), self._store.create(part, attempt) as file:
                self._write_pieces(file, places)
                part.size = file.tell()
        return Staged(parts, self._seen, self._columns)

    def close(self) -> None:
        self._spool.close()

    def _settle_zones(self, batch: Batch) -> None:
        """Before it is partitioned, so that every part has the types that the driver is told of."""
        self._zones.reject_mixed(batch)
        batch.replace(self._zones.stored_frame(frames.of_batch(batch)))

    def _make_frame(self, batch: Batch, schema: Schema) -> None:
        """Verified logs stay dicts, though their schema gives the columns and their types."""
        present, table = columns.basic_columns(batch, schema.names), {}
        for field in schema.fields:
            declared, seen = dtype_of(field), columns.Column()
            # With a float among them, whole numbers are a float column too, if it holds them exactly.
            seen.see(present[field.name] + [0.0] * (declared == pl.Float64))
            dtype = seen.dtype() if seen.kinds else declared
            if dtype is None or (dtype.is_numeric() and not self.spec.typed):
                dtype = pl.String()
            table[field.name] = columns.to_series(present[field.name], dtype)
        batch.replace(frames.frame_of(table))


def same_columns(sink: str, known: Columns | None, new: Columns | None, source: str) -> Columns | None:
    if known is not None and new is not None and list(known.items()) != list(new.items()):
        raise RowmillError(unknown_columns(sink, f"they, or their types, change in {source}"))
    return new if known is None else known


def unknown_columns(sink: str, why: str) -> str:
    return (
        f"this run cannot be spread, as every part of {sink} needs the same columns, and {why}: only two "
        "passes could know them. Give a --schema that has them all, write JSON Lines, or leave out --cluster"
    )
