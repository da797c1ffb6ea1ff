"""What each column holds, for the report's page and for `peek`. Memory does not grow with the input."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import polars as pl

from rowmill.engine.distinct_count import DistinctCount
from rowmill.model import datatypes as dt
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.conversion import convert
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.time_limits import NANOSECONDS
from rowmill.model.values import text_of

MAX_COLUMNS = 500
MAX_VALUES = 1000
"""The most different values of a column among which the commonest are found."""
MAX_HASHES = 4096
"""Past so many different values in a column, the page's count of them is an estimate."""
_MAX_VALUE_LENGTH = 200
_TYPE_NAMES = {"list": "array", "struct": "object", "categorical": "string", "enum": "string"}


class ColumnProfile:
    """The types, bounds, number of different values and commonest values of one column."""

    table_rows = 0
    """How many rows the column's table has had, if that is one of a database's many."""

    def __init__(self, max_hashes: int = MAX_HASHES, *, finds_commonest: bool = True) -> None:
        self.types: dict[str, None] = {}
        """The types of the values that have been seen."""
        self.declared_type = ""
        """The type of the last batch's column, even if it had no value."""
        self.filled = self.empty_texts = 0
        self._distinct = DistinctCount(max_hashes)
        self.counts: Counter[str] | None = Counter() if finds_commonest else None
        """How often each value has come, or None once there are too many to count."""
        self._bounds: list[Any] = []

    def see(self, column: pl.Series) -> None:
        """Add a batch's values to the profile. Nulls and empty text do not count as filled."""
        if column.dtype == pl.String and (empty_texts := int((column == "").sum())):
            self.empty_texts += empty_texts
            column = column.filter(column != "")
        self.declared_type = _type_name(column.dtype)
        plain = frames.comparable(column).drop_nulls()
        plain = plain.cast(pl.String) if plain.dtype in (pl.Categorical, pl.Enum) else plain
        plain = plain.dt.replace_time_zone("UTC") if frames.zoned_count(column) else plain
        if not len(plain):
            return
        self.filled += len(plain)
        self.types[self.declared_type] = None
        self._distinct.see(frames.as_text(plain) if plain.dtype.is_nested() else plain)
        if not (plain.dtype.is_nested() or column.dtype == frames.JSON or plain.dtype == pl.Binary):
            self._bounds = [*self.bounds, *_extremes(plain)]
        # A column of many values shows that in its first few, which saves making text of the rest.
        if self.counts is not None and len(_counts_of(column.head(2 * MAX_VALUES))) > MAX_VALUES:
            self.counts = None
        if self.counts is not None:
            self.counts.update(_counts_of(column))
            self.counts = self.counts if len(self.counts) <= MAX_VALUES else None

    def merge(self, other: "ColumnProfile") -> None:
        self.filled += other.filled
        self.table_rows += other.table_rows
        self.empty_texts += other.empty_texts
        self._distinct.merge(other._distinct)
        self.types |= other.types
        self._bounds = [*self._bounds, *other.bounds]
        self._bounds = self.bounds
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        self.counts = counts if counts is not None and len(counts) <= MAX_VALUES else None

    @property
    def distinct(self) -> int:
        """How many different values are filled in."""
        if len(self.types) > 1 and self.counts is not None:  # 1 and "1" have different hashes
            return len(self.counts)
        return min(self._distinct.count, self.filled)

    @property
    def is_distinct_exact(self) -> bool:
        return self._distinct.is_exact

    def commonest(self, count: int) -> list[tuple[str, int]]:
        """Return the commonest values. Ties go by value, so they do not depend on how the input was cut."""
        return sorted((self.counts or {}).items(), key=lambda pair: (-pair[1], pair[0]))[:count]

    @property
    def bounds(self) -> list[Any]:
        """The least and greatest values, each as its sort key and its text, if values can be compared."""
        comparable = set(self.types) <= {"integer", "number", "decimal"} or len(self.types) == 1
        return [min(self._bounds), max(self._bounds)] if self._bounds and comparable else []

    @property
    def shown_bounds(self) -> list[str]:
        return [text[:_MAX_VALUE_LENGTH] for _, text in self.bounds]


class ProfileStats:
    """The profile of some batches. Those of all the batches add up to the page's."""

    def __init__(self, shows_values: bool) -> None:
        self.shows_values = shows_values
        self.records = 0
        self.columns: dict[str, ColumnProfile] = {}

    def update(self, other: "ProfileStats") -> None:
        self.records += other.records
        for name, column in other.columns.items():
            if name in self.columns or len(self.columns) < MAX_COLUMNS:
                self.columns.setdefault(name, ColumnProfile()).merge(column)


class Profile(Step):
    """Looks at the records that passed every step, and changes none."""

    label = "profile"
    spec = StepSpec(replays=True)

    def __init__(self, shows_values: bool = True) -> None:
        self._shows_values = shows_values

    def new_stats(self) -> ProfileStats:
        return ProfileStats(self._shows_values)

    def prepare(self) -> None:
        self._names: set[str] = set()

    def process(self, batch: Batch) -> Batch:
        batch.validate_json()
        stats = batch.stats = self.new_stats()
        stats.records = len(batch)
        copy = batch.part()  # reading may reject
        table = f"{batch.origin.table}." if batch.origin.table and batch.origin.layout.format == "sql" else ""
        shown = self._shown([table + name for name in copy.names()])
        for name, column in copy.fields([name.removeprefix(table) for name in shown]).items():
            kind = column.data_type() if column.values.dtype == frames.JSON else None
            typed = convert(column, kind) if kind and dt.is_number(kind) else column.values
            is_mixed = isinstance(kind, dt.Json) and not dt.is_nested(kind)
            profile = stats.columns.setdefault(table + name, ColumnProfile())
            profile.table_rows += len(batch) if table else 0
            profile.see(frames.as_text(typed) if is_mixed else typed)
        return batch

    def _shown(self, names: Collection[str]) -> list[str]:
        """Return the names that the page has already, or still has room for."""
        new = [name for name in names if name not in self._names]
        self._names.update(new[: MAX_COLUMNS - len(self._names)])
        return [name for name in names if name in self._names]


def _counts_of(column: pl.Series) -> dict[str, int]:
    """Return how often each value's text comes, for up to one more than `MAX_VALUES` of them."""
    texts = frames.as_text(column).drop_nulls().str.head(_MAX_VALUE_LENGTH).alias("value")
    return dict(texts.value_counts().head(MAX_VALUES + 1).iter_rows())


def _extremes(column: pl.Series) -> list[tuple[Any, str]]:
    """Return a column's least and greatest values, each as its sort key and its text.

    Times are compared as numbers, since Python cannot hold them all.
    """
    if column.dtype in (pl.Float16, pl.Float32):  # Python would show 0.1 as 0.10000000149011612
        column = frames.as_text(pl.Series([column.min(), column.max()], dtype=column.dtype)).cast(pl.Float64)
    if not column.dtype.is_temporal():
        return [(value, str(text_of(value))) for value in (column.min(), column.max())]
    ticks, scale = column.to_physical(), NANOSECONDS[getattr(column.dtype, "time_unit", "ns")]
    indexes = [ticks.arg_min() or 0, ticks.arg_max() or 0]
    return [(ticks[index] * scale, frames.as_text(column[index : index + 1])[0]) for index in indexes]


def _type_name(dtype: pl.DataType) -> str:
    if dtype == frames.MOMENT:
        return "datetime"
    if dtype == frames.JSON:
        return "JSON"
    if dtype.is_integer() or dtype.is_float():
        return "integer" if dtype.is_integer() else "number"
    name = dtype.base_type().__name__.lower()
    return _TYPE_NAMES.get(name, name)
