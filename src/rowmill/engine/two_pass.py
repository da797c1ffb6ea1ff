"""Records without a schema, on their way to a table.

Their columns and types are known only when the last has been seen. Until then they wait in a temporary
file, so that a late key is never dropped and no value is forced into its neighbours' type.
"""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.model import frames, values
from rowmill.model.batch import Batch
from rowmill.model.names import match_names
from rowmill.model.protocols import Context, Sink
from rowmill.model.reject import Fault
from rowmill.model.schema import Schema
from rowmill.model.spelling import with_cells_spelt
from rowmill.schema import columns
from rowmill.schema.casts import dtype_of
from rowmill.support.spool import EncryptedSpool, Spool

MAX_CELLS = 8_000_000
"""A batch whose records have many different keys is released in pieces of at most this many cells."""
MAX_CELLS_WITH_LACKING = 2_000_000
"""The same for a sink that is told which fields each record lacked, which takes more memory."""


class TwoPass:
    def __init__(self, sink: Sink[Any], context: Context) -> None:
        self._sink = sink
        self._context = context
        self._spool = EncryptedSpool() if context.redacts else Spool()
        self._held: list[int] = []
        self._values: dict[str, columns.Column] = {}
        """Every column, in order, with what was seen of it in dicts."""
        self._dtypes: dict[str, set[pl.DataType]] = {}
        """What frames had."""
        self._schema: Schema | None = None
        self._from_json = self._spells_nan = False

    def hold(self, batch: Batch) -> None:
        """The first pass. It rejects, on the batch, what no table can hold."""
        self._schema = batch.schema or self._schema
        self._from_json |= batch.origin.layout.is_json and not self._sink.spec.casts
        self._spells_nan = batch.spells_nan
        if batch.frame is None:
            if batch.spells_nan:
                batch.replace(list(map(with_cells_spelt, batch.dicts())), batch.columns)
            if self._context.follow:
                self._reject_past_limit(batch)
            columns.check_width(len(columns.names_in(batch.dicts())), self._context.max_columns)
            present = columns.sparse_columns(batch)
            if not batch.is_raw:
                batch.replace(_records(present, batch.dicts()), batch.columns)
            for name, spelling in self._align(batch, list(present)).items():
                self._values[name].see(present[spelling].values)
        else:
            for name, spelling in self._align(batch, batch.frame.columns).items():
                self._dtypes.setdefault(name, set()).add(batch.frame.schema[spelling])
        waiting = batch.part()
        # Any sink refuses the records of a table that has no columns.
        if self._values and not (self._sink.spec.refuses or self._context.acks_as_it_goes):
            waiting.origin = structs.replace(batch.origin, texts=())
        self._held.append(self._spool.put(waiting))

    def release(self) -> Iterator[Batch]:
        """The second pass: the same batches, as frames that all have the same columns."""
        if not self._values and self._schema:  # a step's dicts, of which there were none
            self._values = {name: columns.Column() for name in self._schema.names}
        kept = {name: next(iter(seen)) for name, seen in self._dtypes.items() if self._is_settled(name)}
        self._see_frames([name for name in self._dtypes if name not in kept])
        dtypes = {name: kept.get(name) or self._choose(name) for name in self._values}
        cells = MAX_CELLS_WITH_LACKING if self._sink.spec.refuses else MAX_CELLS
        size = max(cells // max(len(dtypes), 1), 1)
        for place in self._held:
            batch: Batch = self._spool.get(place)
            # The cells of a frame that has every column are in memory already.
            is_whole = batch.frame is not None and batch.frame.width == len(dtypes)
            if is_whole or len(batch) <= size:
                yield self._as_table(batch, dtypes, kept)
            else:
                for start in range(0, len(batch), size):
                    yield self._as_table(batch.part(slice(start, start + size)), dtypes, kept)

    def close(self) -> None:
        self._spool.close()

    def _reject_past_limit(self, batch: Batch) -> None:
        """A followed queue would give a failed run the same records after each restart."""
        limit, names, faults = self._context.max_columns, set(self._values), {}
        for index, record in enumerate(batch.dicts()):
            if len(names) + len(new := record.keys() - names) > limit:
                faults[index] = Fault(f"would give the table more than the {limit:,} fields of --max-columns")
            else:
                names |= new
        batch.reject(faults)

    def _as_table(self, batch: Batch, dtypes: dict[str, pl.DataType], kept: Container[str]) -> Batch:
        """`kept` has the columns whose type in frames is their type in the table."""
        present: Mapping[str, pl.Series | columns.SparseColumn]
        present = columns.sparse_columns(batch) if batch.frame is None else frames.columns_of(batch.frame)
        found = self._align(batch, list(present))
        empty = {dtype: pl.Series(dtype=dtype).clear(len(batch)) for dtype in set(dtypes.values())}
        table = {}
        for name, dtype in dtypes.items():
            column = present[found[name]] if name in found else None
            if isinstance(column, pl.Series):
                table[name] = column if name in kept else self._convert(name, _basic_values(column), dtype)
            elif column and column.values:
                converted = self._convert(name, column.values, dtype)
                table[name] = columns.spread(converted, column.indexes, len(batch))
            else:
                table[name] = empty[dtype]
        if batch.columns is not None:
            batch.absent = {*batch.absent, *(name for name in dtypes if name not in found)}
        elif self._sink.spec.refuses:
            batch.mark_lacking(frozenset(dtypes), {spelling: name for name, spelling in found.items()})
        batch.replace(frames.frame_of(table))
        batch.fixed = True
        return batch

    def _align(self, batch: Batch, present: list[str]) -> dict[str, str]:
        """Each column's spelling in the batch. Two files' headers may differ in case; JSON keys may not."""
        known = list(self._values)
        found = match_names(known, present) if batch.columns else {}
        taken = set(found.values())
        found |= {name: name for name in present if name not in taken}
        self._values |= {name: columns.Column() for name in found if name not in self._values}
        columns.check_width(len(self._values), self._context.max_columns)
        return found

    def _is_settled(self, name: str) -> bool:
        return (
            len(self._dtypes[name]) == 1
            and not self._values[name].kinds
            and pl.Null not in self._dtypes[name]
        )

    def _see_frames(self, names: list[str]) -> None:
        for place in self._held if names else ():
            batch: Batch = self._spool.get(place)
            if batch.frame is not None:
                present = frames.columns_of(batch.frame)
                for name, spelling in self._align(batch, list(present)).items():
                    if name in names:
                        self._values[name].see(_basic_values(present[spelling]))

    def _choose(self, name: str) -> pl.DataType:
        seen = self._values[name]
        dtype = seen.dtype()
        if dtype == pl.Null:
            field = self._schema and self._schema.field(name)
            return dtype_of(field) if field else pl.String()
        if seen.kinds == {"number"} and not (self._sink.spec.typed or (self._spells_nan and dtype)):
            return pl.String()
        if dtype is None and seen.kinds == {"number"}:
            self._context.warn("has numbers that no one type holds exactly, so it is text", [name])
        elif dtype is None and (self._from_json or self._sink.spec.typed) and not self._sink.spec.casts:
            self._context.warn(
                f"has mixed types, so it is {'JSON text' if self._from_json else 'text'}", [name]
            )
        return dtype or pl.String()

    def _convert(self, name: str, column: list[Any], dtype: pl.DataType) -> pl.Series:
        seen = self._values[name]
        if not seen.kinds:
            return pl.Series(dtype=dtype).clear(len(column))
        if self._from_json and seen.dtype() is None:
            column = [None if value is None else values.lenient_line(value).decode() for value in column]
        return columns.to_series(column, dtype)


def _records(present: dict[str, columns.SparseColumn], given: list[values.Record]) -> list[values.Record]:
    """Of basic values alone, since a user's own objects may not survive the wait."""
    records: list[values.Record] = [{} for _ in given]
    for name, column in present.items():
        for index, value in zip(column.indexes, column.values, strict=True):
            if name in given[index]:
                records[index][name] = value
    return records


def _basic_values(column: pl.Series) -> list[Any]:
    return list(map(columns.basic, frames.to_values(column)))
