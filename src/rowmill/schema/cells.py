"""The cells of a column that is to be cast, and the operations that the vectorised casts share."""

from collections.abc import Callable
from functools import cache, cached_property

import polars as pl

from rowmill.model import frames
from rowmill.model.polars_types import to_polars
from rowmill.model.schema import Field, type_of_field

CELL = pl.col("")

Native = bool | pl.Series
"""Which cells were typed values, not text: settings about spelling do not apply to them."""
Reader = Callable[[pl.Series, Native], pl.Series]
"""A vectorised cast of some spellings. It gives null for any cell that it is not sure of."""


class Cells:
    """A column as it was given. One that has a type is turned into text only if a cast needs that."""

    def __init__(self, given: pl.Series, native: Native = False) -> None:
        self.given, self.native = given, native
        self.usual: pl.Series | None = None
        """The values of the cells that are spelt in the usual way, if `read_together` has read them."""

    @classmethod
    def of_column(cls, column: pl.Series, is_text: pl.Series | None = None) -> "Cells":
        """Return the cells of a column. `is_text` is that of a `Column`."""
        dtype = column.dtype
        if is_text is None and isinstance(dtype, pl.Struct) and dtype == frames.JSON:
            is_text = frames.comparable(column).str.starts_with('"').fill_null(False)
        if is_text is None:
            return cls(column, not isinstance(dtype, pl.String | pl.Categorical | pl.Enum))
        return cls(column, ~is_text if is_text.any() else True)

    @cached_property
    def texts(self) -> pl.Series:
        return self.given if self.given.dtype == pl.String else frames.as_text(self.given)


def dtype_of(field: Field) -> pl.DataType:
    """Return the type that a cast gives. It reads an object or array as JSON, whatever its children are."""
    return frames.JSON if field.fields or field.array_item else to_polars(type_of_field(field))


def evaluate(column: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression of `CELL` on a column, in memory: the streaming engine's start costs more."""
    return column.to_frame("").lazy().select(expression.alias("")).collect(engine="in-memory").to_series()


def only(keep: pl.Series, column: pl.Series) -> pl.Series:
    """Return the column with null wherever `keep` is false. `keep` may be null only where the column is."""
    return column if keep.all() else evaluate(column, pl.when(keep).then(CELL))


def nulls(dtype: pl.DataType, size: int) -> pl.Series:
    return _no_values(dtype).clear(size)


@cache
def _no_values(dtype: pl.DataType) -> pl.Series:
    return pl.Series(dtype=dtype)


def distinct(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct texts of a column, and each cell's index among them, which is null for a null."""
    found = texts.unique().drop_nulls()
    return found, texts.cast(pl.Enum(found)).to_physical()
