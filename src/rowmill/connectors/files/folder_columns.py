"""The columns that all the parts of a folder share. Readers take one part's types for those of every part."""

import re
from collections.abc import Iterable
from decimal import Decimal

import polars as pl

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.formats.parquet_zones import Zones
from rowmill.model import frames, values
from rowmill.model.batch import Batch
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault

NEWEST_READ = 8
"""How many of a folder's latest runs are asked for their columns. Each has those of the runs before it."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


def columns_of_parts(parts: Iterable[EarlierFile]) -> dict[str, pl.DataType]:
    """The columns of a folder. Where its parts disagree, the first by name decides, as it does in DuckDB."""
    runs = {part.name.rpartition("/")[2]: part for part in sorted(parts, key=lambda part: part.name)[::-1]}
    first = sorted(runs.values(), key=lambda part: part.name)[:1]
    newest = sorted(runs.values(), key=lambda part: (part.modified, part.name))[-NEWEST_READ:]
    found: dict[str, pl.DataType] = {}
    for part in [*first, *(each for each in newest if each not in first)]:
        for name, dtype in part.columns().items():
            found.setdefault(name, dtype)
    return found


class FolderColumns:
    """Fits one run's records to the columns that its folder has. New columns go after those."""

    def __init__(self, earlier: dict[str, pl.DataType], context: Context, *, typed: bool) -> None:
        """Unless the format is `typed`, only the names and their order matter."""
        self.earlier = earlier
        self.types = dict(earlier)
        self._context, self._typed = context, typed
        self._zones = Zones()
        for name, dtype in earlier.items():
            if isinstance(dtype, pl.Datetime):
                self._zones.zoned[name] = dtype.time_zone is not None

    def fit(self, batch: Batch) -> None:
        """Give the batch the folder's columns, and reject each record with a value that would change."""
        self._respell(batch)
        if self._typed:
            self._zones.reject_mixed(batch)
        table, faults = {}, dict[int, Fault]()
        for name, column in frames.columns_of(frames.of_batch(batch)).items():
            if self._typed and name in self.earlier:
                table[name], found = self._fitted(name, column)
                faults = found | faults
            else:
                table[name] = self._zones.stored(name, column) if self._typed else column
                self.types[name] = table[name].dtype
        if self.earlier:
            self._context.warn(
                "new columns, which the earlier parts lack", sorted(table.keys() - self.earlier)
            )
        for name in self.types.keys() - table.keys():
            table[name] = pl.Series(dtype=self.types[name]).clear(len(batch))
        batch.replace(frames.frame_of({name: table[name] for name in self.types}))
        batch.reject(faults)

    def fit_types(self, batch: Batch) -> None:
        """Like `fit`, for a Parquet file of a series, which keeps its own columns and their order."""
        self._respell(batch)
        self._zones.reject_mixed(batch)
        table, faults = frames.columns_of(frames.of_batch(batch)), dict[int, Fault]()
        if shared := [name for name in table if name in self.earlier]:
            for name in shared:
                table[name], found = self._fitted(name, table[name])
                faults = found | faults
            batch.replace(frames.frame_of(table))
            batch.reject(faults)

    def settled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A fitted frame in the final types: a timestamp column learns of its zone with its first value."""
        columns = frames.columns_of(frame)
        return frames.frame_of({name: column.cast(self.types[name]) for name, column in columns.items()})

    def _respell(self, batch: Batch) -> None:
        """Query engines take `Amount` and `amount` for one column."""
        columns = frames.columns_of(frames.of_batch(batch))
        unmatched = {name.lower(): name for name in self.earlier if name not in columns}
        names = [name if name in self.earlier else unmatched.pop(name.lower(), name) for name in columns]
        if names != list(columns):
            batch.replace(frames.frame_of(dict(zip(names, columns.values(), strict=True))))

    def _fitted(self, name: str, given: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        dtype, column = self.earlier[name], self._zones.stored(name, given)
        if column.dtype == dtype:
            return column, {}
        if dtype == pl.String and column.count():
            self._context.warn("is text in the earlier parts, so it is text", [name])
            column = given  # a time keeps its own zone in text
        fitted = _exactly(column, dtype)
        unfit = (frames.comparable(column).is_not_null() & fitted.is_null()).arg_true()
        reason = f"does not fit the type that the earlier parts have, {dtype}"
        texts = frames.as_text(column.gather(unfit))
        return fitted, {
            index: Fault(reason, name, values.quoted(text)) for index, text in zip(unfit, texts, strict=True)
        }


def _exactly(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The column in another type, with null for each value that this would change."""
    nulls = pl.Series(dtype=dtype).clear(len(column))
    if not column.count():
        return nulls
    if dtype == pl.String:
        has_bytes = any(leaf.dtype == pl.Binary for leaf in frames.leaf_values(column))
        return nulls if has_bytes else frames.as_text(column)
    if _casts_within_its_kind(column.dtype, dtype):
        try:
            cast = column.cast(dtype, strict=False)
            return _where(cast.cast(column.dtype, strict=False) == column, cast)
        except pl.exceptions.PolarsError:
            return nulls
    if dtype.is_numeric() and (column.dtype.is_numeric() or column.dtype == pl.String):
        return _same_numbers(frames.as_text(column), dtype)
    if column.dtype == pl.String and (parsed := _parsed(column, dtype)) is not None:
        return _where(frames.as_text(parsed) == column, parsed)
    return nulls


def _casts_within_its_kind(old: pl.DataType, new: pl.DataType) -> bool:
    """Whether a value that comes back from a cast as it was is also the same value in between."""
    if isinstance(old, pl.Datetime) and isinstance(new, pl.Datetime):
        return (old.time_zone is None) == (new.time_zone is None)
    if isinstance(old, pl.List) and isinstance(new, pl.List):
        return old.inner == pl.Null or _casts_within_its_kind(old.inner, new.inner)  # type: ignore[arg-type]
    if isinstance(old, pl.Struct) and isinstance(new, pl.Struct):
        known = {field.name: field.dtype for field in new.fields}
        return all(
            field.name in known and _casts_within_its_kind(field.dtype, known[field.name])  # type: ignore[arg-type]
            for field in old.fields
        )
    if old.is_numeric() and new.is_numeric():
        return old == new or old.is_integer() or new.is_integer()
    texts = (pl.String, pl.Categorical, pl.Enum)
    return old in (new, pl.Null) or old == pl.Duration == new or (old in texts and new in texts)


def _same_numbers(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Numbers are compared by their digits, so 0.1 fits a decimal. Text such as `02134` is no number."""
    numbers = [Decimal(text) if text and _NUMBER.fullmatch(text) else None for text in texts]
    plain = [
        None if number is None else str(int(number)) if number == int(number) else format(number, "f")
        for number in numbers
    ]
    cast = pl.Series(plain, dtype=pl.String).cast(dtype, strict=False)
    pairs = zip(frames.as_text(cast), numbers, strict=True)
    return _where(pl.Series([text is not None and Decimal(text) == number for text, number in pairs]), cast)


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    if dtype == pl.Boolean:
        return texts == "true"
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Time:
        return texts.str.to_time(frames.ISO_TIME, strict=False)
    if isinstance(dtype, pl.Datetime):
        form = frames.ISO_DATETIME + ("%#z" if dtype.time_zone else "")
        return texts.str.to_datetime(form, time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False)
    return None


def _where(keep: pl.Series, column: pl.Series) -> pl.Series:
    return pl.select(pl.when(keep).then(column)).to_series().alias("")
