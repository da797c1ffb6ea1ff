"""The columns that all the parts of a folder share. Readers take one part's types for those of every part."""

from collections.abc import Collection, Iterable

import polars as pl
from msgspec import structs

from rowmill.connectors import drift
from rowmill.connectors.drift_options import CHOICES
from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.exact_casts import exactly, with_new_members
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames, values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.names import folded, match_names
from rowmill.model.protocols import Context, SinkSpec
from rowmill.model.reject import Fault
from rowmill.model.report import ColumnChange
from rowmill.model.schema import Field, Type
from rowmill.schema.casts import Cells, cast

NEWEST_READ = 8
"""How many of a folder's latest runs are asked for their columns. Each has those of the runs before it."""
DECIMAL_ROOM = 19
"""A new decimal's digits before the point, with `new-columns=add`. With 38 it could gain no places."""
_READ_ALONE: dict[object, Type] = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Datetime: "datetime",
}
"""Types whose cells cannot be codes, so that each is read as a schema would, whatever is beside it."""


def columns_of_parts(parts: Iterable[EarlierFile]) -> dict[str, pl.DataType]:
    """The columns of a folder. Where parts disagree, a widened type decides, or else the first by name."""
    runs = {part.name.rpartition("/")[2]: part for part in sorted(parts, key=lambda part: part.name)[::-1]}
    first = sorted(runs.values(), key=lambda part: part.name)[:1]
    newest = sorted(runs.values(), key=lambda part: (part.modified, part.name))[-NEWEST_READ:]
    found: dict[str, pl.DataType] = {}
    for part in [*first, *(each for each in newest if each not in first)]:
        for name, dtype in part.columns().items():
            known = found.get(name, dtype)
            found[name] = dtype if drift.is_widening(known, dtype) else with_new_members(known, dtype)
    return found


class FolderColumns:
    """Fits one run's records to the columns that its folder has. New columns go after those."""

    def __init__(
        self,
        earlier: dict[str, pl.DataType],
        context: Context,
        *,
        typed: bool,
        name: str = "",
        new_columns: str | None = None,
    ) -> None:
        """Start from the `earlier` parts' columns, in the folder of this `name`.

        Unless the format is `typed`, only names and order matter.
        """
        self.earlier = earlier
        self.types = dict(earlier)
        self._context, self._typed, self._name = context, typed, name
        self._policy, self._adds = new_columns if earlier else None, new_columns == "add"
        self._fits_room: dict[str, bool] = {}
        """For each new decimal, whether its values have at most `DECIMAL_ROOM` digits before the point."""
        self._widened = dict(earlier)
        self._added: Collection[str] = ()
        self._survey: drift.Survey | None = None
        self.room = drift.MAX_FOLLOWED_COLUMNS
        """How many more columns a followed run may add."""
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
            surveys=self._adds,
            known_columns=list(self.earlier) if self._policy == "add" else None,
            casts=self._typed and bool(earlier),
            typed_columns=[name for name, dtype in earlier if dtype.is_numeric() or dtype.is_temporal()],
            text_columns=[name for name, dtype in earlier if dtype == pl.String],
            # These need objects as they were written, since a struct would add keys.
            json_columns=[name for name, dtype in earlier if dtype in (pl.String, pl.Map)],
        )

    def survey(self, batch: Batch) -> None:
        """Take in a batch, for `new-columns=add`. None has been fitted yet."""
        columns = frames.columns_of(batch.frame)
        for name, column in columns.items():
            if isinstance(dtype := column.dtype, pl.Decimal) and dtype.precision - dtype.scale > DECIMAL_ROOM:
                fits = _with_room(column).count() == column.count()
                self._fits_room[name] = fits and self._fits_room.get(name, True)
        if not self.earlier:
            return
        if self._survey is None:
            numeric = [name for name, dtype in self.earlier.items() if dtype.is_numeric()]
            self._survey = drift.Survey(self.earlier, numeric)
        declared = [*batch.natives, *(batch.schema.names if batch.schema else ())]
        self._survey.see(columns, batch.origin.layout, declared, follows=self._context.follow)

    def changes(self) -> list[ColumnChange]:
        """Return how this run's columns differ from the earlier parts'."""
        old = {name: str(dtype) for name, dtype in self.earlier.items()}
        new = {name: str(dtype) for name, dtype in self.types.items() if old and self._typed}
        return [
            ColumnChange(self._name, name, old.get(name), kind)
            for name, kind in new.items()
            if kind != old.get(name)
        ]

    def fit(self, batch: Batch) -> None:
        """Give the batch the folder's columns, and reject each record with a value that would change."""
        self._end_survey()
        self._respell(batch)
        if self._policy:
            self._apply_policy(batch)
        if self._typed:
            self._zones.reject_mixed(batch)
        table, faults = {}, dict[int, Fault]()
        for name, column in frames.columns_of(batch.frame).items():
            if self._typed and name in self.earlier:
                table[name], found = self._fitted(name, column, batch)
                faults = found | faults
            else:
                column = _with_room(column) if self._fits_room.get(name) else column
                table[name] = self._zones.stored(name, column) if self._typed else column
                self.types[name] = table[name].dtype
        if self.earlier and not self._policy:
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

    def _end_survey(self) -> None:
        survey, self._survey = self._survey, None
        if survey is None:
            return
        survey.note_unfilled(self._context)
        if self._context.follow:
            survey.keep_within(min(self.room, self._context.max_columns - len(self.earlier)), bool)
            self.room -= len(survey.new)
        self._added = list(survey.new)
        for name in survey.extents.keys() & self.earlier:
            self._widened[name] = self.types[name] = drift.wider_dtype(
                self.earlier[name], survey.extents[name]
            )

    def _apply_policy(self, batch: Batch) -> None:
        """Take out the fields that get no column, and reject the records that have a value in one."""
        columns, layout = frames.columns_of(batch.frame), batch.origin.layout
        unknown = drift.unknown_fields(columns, [*self.earlier, *self._added])
        if unknown and self._policy == "fail":
            raise RowmillError.public(f"{self._name} has no column {unknown[0]}. {CHOICES}")
        left_out = {name: columns.pop(name) for name in unknown}
        faults = drift.set_aside(left_out, layout, adds=self._policy == "add")
        by_fold = {folded(name): name for name in (*self.earlier, *self._added)}
        for twin in [name for name in columns if name not in self.earlier and name not in self._added]:
            if (name := by_fold.get(folded(twin))) in columns:
                both = [columns[name], columns.pop(twin)]
                twice = (drift.has_value(both[0], layout) & drift.has_value(both[1], layout)).arg_true()
                faults = dict.fromkeys(twice, Fault("has two fields for one column", name)) | faults
                columns[name] = drift.merged(both)
        if len(columns) < batch.frame.width:
            first, dtype = next(iter(self.earlier.items()))
            batch.replace(frames.frame_of(columns or {first: pl.Series(dtype=dtype).clear(len(batch))}))
        batch.reject(faults)

    def _respell(self, batch: Batch) -> None:
        """Give each field its column's spelling. Query engines take `Amount` and `amount` for one column."""
        columns = frames.columns_of(batch.frame)
        found = match_names(list(columns), [*self.earlier, *self._added])
        names = [found.get(name, name) for name in columns]
        if names != list(columns):
            batch.replace(frames.frame_of(dict(zip(names, columns.values(), strict=True))))

    def _fitted(self, name: str, given: pl.Series, batch: Batch) -> tuple[pl.Series, dict[int, Fault]]:
        dtype, column = self._widened[name], self._zones.stored(name, given)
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


def _with_room(decimals: pl.Series) -> pl.Series:
    """Return decimals with `DECIMAL_ROOM` digits before the point, and null for each that has more."""
    scale = decimals.dtype.scale  # type: ignore[attr-defined]
    return decimals.cast(pl.Decimal(DECIMAL_ROOM + scale, scale), strict=False)
