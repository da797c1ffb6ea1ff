"""A batch as a sink with typed columns takes it: a database's table, or a lookup."""

from collections.abc import Collection
from typing import Self

import polars as pl
from msgspec import Struct, structs

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.native import NativeColumn, schema_of
from rowmill.model.schema import Schema
from rowmill.steps.lacking import names_by_record


class TableRows(Struct):
    frame: pl.DataFrame
    schema: Schema
    """Without fields, if the records were checked against none, and are from no database."""
    absent: Collection[str]
    """Columns of the frame that the input's header lacked."""
    lacked: dict[str, pl.Series]
    """See `Batch.lacked`."""
    natives: dict[str, NativeColumn] = {}
    """See `Batch.natives`."""

    @classmethod
    def of(cls, batch: Batch) -> Self:
        has_header = not batch.origin.layout.is_json
        absent = [name for name, mask in batch.lacked.items() if has_header and mask.all()]
        return cls(batch.frame, batch.schema or schema_of(batch.natives), absent, batch.lacked, batch.natives)

    def without(self, names: Collection[str]) -> Self:
        """Return the rows without some of their fields."""
        columns = {name: each for name, each in frames.columns_of(self.frame).items() if name not in names}
        natives = {name: each for name, each in self.natives.items() if name in columns}
        return structs.replace(self, frame=frames.frame_of(columns), natives=natives)

    def still_lacking(self, among: Collection[str] | None = None) -> list[frozenset[str]]:
        """Return the fields that each record lacks and no step has filled, of those `among` these.

        The list is empty if no record lacks any.
        """
        columns = frames.columns_of(self.frame)
        named = self.lacked.keys() & columns.keys() & set(columns if among is None else among)
        masks = {name: self.lacked[name] & columns[name].is_null() for name in named}
        masks = {name: mask for name, mask in masks.items() if mask.any()}
        return names_by_record(masks, self.frame.height) if masks else []
