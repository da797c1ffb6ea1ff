"""The columns that all the parts of a folder share. Readers take one part's types for those of every part."""

from collections.abc import Iterable

import polars as pl
from msgspec import structs

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.exact_casts import exactly, with_new_members
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames, values
from rowmill.model.batch import Batch
from rowmill.model.message import Public
from rowmill.model.protocols import Context, SinkSpec
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Type
from rowmill.schema.casts import Cells, cast

NEWEST_READ = 8
"""How many of a folder's latest runs are asked for their columns. Each has those of the runs before it."""
_READ_ALONE: dict[object, Type] = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Datetime: "datetime",
}
"""Types whose cells cannot be codes, so that each is read as a schema would, whatever is beside it."""


def columns_of_parts(parts: Iterable[EarlierFile]) -> dict[str, pl.DataType]:
    """The columns of a folder. Where its parts disagree, the first by name decides, as it does in DuckDB."""
    runs = {part.name.rpartition("/")[2]: part for part in sorted(parts, key=lambda part: part.name)[::-1]}
    first = sorted(runs.values(), key=lambda part: part.name)[:1]
    newest = sorted(runs.values(), key=lambda part: (part.modified, part.name))[-NEWEST_READ:]
    found: dict[str, pl.DataType] = {}
    for part in [*first, *(each for each in newest if each not in first)]:
        for name, dtype in part.columns().items():
            found[name] = with_new_members(found.get(name, dtype), dtype)
    return found


class FolderColumns:
    """Fits one run's records to the columns that its folder has. New columns go after those."""

    def __init__(self, earlier: dict[str, pl.DataType], context: Context, *, typed: bool) -> None:
        """Start from the `earlier` parts' columns.

        Unless the format is `typed`, only names and order matter.
        """
        self.earlier = earlier
        self.types = dict(earlier)
        self._context, self._typed = context, typed
        self._zones = Zones()
        for name, dtype in earlier.items():
            if isinstance(dtype, pl.Datetime):
                self._zones.zoned[name] = dtype.time_zone is not None

    def added_to(self, spec: SinkSpec) -> SinkSpec:
        """Return the sink's spec with what the engine must know of the earlier parts' columns."""
        earlier = self.earlier.items()
        return structs.replace(
            spec,
            refuses=True,
            casts=self._typed and bool(earlier),
            typed_columns=[name for name, dtype in earlier if dtype.is_numeric() or dtype.is_temporal()],
            text_columns=[name for name, dtype in earlier if dtype == pl.String],
            # These need objects as they were written, since a struct would add keys.
            json_columns=[name for name, dtype in earlier if dtype in (pl.String, pl.Map)],
        )

    def fit(self, batch: Batch) -> None:
        """Give the batch the folder's columns, and reject each record with a value that would change."""
        self._respell(batch)
        if self._typed:
            self._zones.reject_mixed(batch)
        table, faults = {}, dict[int, Fault]()
        for name, column in frames.columns_of(batch.frame).items():
            if self._typed and name in self.earlier:
                table[name], found = self._fitted(name, column, batch)
                faults = found | faults
            else:
                table[name] = self._zones.stored(name, column) if self._typed else column
                self.types[name] = table[name].dtype
        if self.earlier:
            self._context.warn(
                Public("new columns, which the earlier parts lack"), sorted(table.keys() - self.earlier)
            )
        for name in self.types.keys() - table.keys():
            table[name] = pl.Series(dtype=self.types[name]).clear(len(batch))
        batch.replace(frames.frame_of({name: table[name] for name in self.types}))
        batch.reject(faults)

    def fit_types(self, batch: Batch) -> None:
        """Fit just the types, for a Parquet file of a series, which keeps its own columns and their order."""
        self._respell(batch)
        self._zones.reject_mixed(batch)
        table, faults = frames.columns_of(batch.frame), dict[int, Fault]()
        if shared := [name for name in table if name in self.earlier]:
            for name in shared:
                table[name], found = self._fitted(name, table[name], batch)
                faults = found | faults
            batch.replace(frames.frame_of(table))
            batch.reject(faults)

    def settled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A fitted frame in the final types: a timestamp column learns of its zone with its first value."""
        if frame.dtypes == [self.types[name] for name in frame.columns]:
            return frame
        columns = frames.columns_of(frame)
        return frames.frame_of({name: column.cast(self.types[name]) for name, column in columns.items()})

    def _respell(self, batch: Batch) -> None:
        """Query engines take `Amount` and `amount` for one column."""
        columns = frames.columns_of(batch.frame)
        unmatched = {name.lower(): name for name in self.earlier if name not in columns}
        names = [name if name in self.earlier else unmatched.pop(name.lower(), name) for name in columns]
        if names != list(columns):
            batch.replace(frames.frame_of(dict(zip(names, columns.values(), strict=True))))

    def _fitted(self, name: str, given: pl.Series, batch: Batch) -> tuple[pl.Series, dict[int, Fault]]:
        dtype, column = self.earlier[name], self._zones.stored(name, given)
        dtype = self.types[name] = with_new_members(dtype, column.dtype)
        if column.dtype == dtype:
            return column, {}
        kind = _READ_ALONE.get(dtype.base_type())
        if kind and batch.origin.layout.is_untyped and column.dtype in (pl.String, pl.Date):
            read, faults = cast(Field(name, kind), Cells(column.cast(pl.String)))
            if read.dtype == dtype:
                return read, faults
        if dtype == pl.String and column.count():
            self._context.warn(Public("is text in the earlier parts, so it is text"), [name])
            column = given  # a time keeps its own zone in text
        fitted = exactly(column, dtype)
        unfit = (frames.comparable(column).is_not_null() & fitted.is_null()).arg_true()
        reason = f"does not fit the type that the earlier parts have, {dtype}"
        texts = frames.as_text(column.gather(unfit))
        return fitted, {
            index: Fault(reason, name, values.quoted(text)) for index, text in zip(unfit, texts, strict=True)
        }
