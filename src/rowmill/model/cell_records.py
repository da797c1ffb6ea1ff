"""Records that all have the same fields, held as a list of Python values for each field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import structs

from rowmill.model.names import match_names
from rowmill.model.records import Header, Records, RowRecords, as_columns
from rowmill.model.reject import Fault
from rowmill.model.values import Record

if TYPE_CHECKING:
    import polars as pl

    from rowmill.model.columns import Column


class CellRecords(RowRecords):
    """Rows whose dicts are made only if they are asked for, and whose columns are made once."""

    def __init__(
        self,
        fields: Mapping[str, list[Any] | Column],
        size: int,
        typed: Mapping[str, pl.Series] | None = None,
    ) -> None:
        """Hold `size` records. Each field is its values, all of which a column can hold, or that column."""
        super().__init__(None, None, typed)
        self._fields, self._size = dict(fields), size
        self._keys = list(fields) if size else []

    def __reduce__(self) -> tuple[Any, ...]:
        return CellRecords, (self._fields, self._size, self._typed)

    @property
    def is_decoded(self) -> bool:
        return True

    def dicts(self) -> list[Record]:
        if self._dicts is None:
            names, rows = list(self._fields), zip(*map(_values_of, self._fields.values()), strict=True)
            records = [dict(zip(names, row)) for row in rows]  # noqa: B905  # a keyword slows zip
            self._dicts = records or [{} for _ in range(self._size)]
        return self._dicts

    def columns(
        self, names: Sequence[str] | None, header: Header, spells_nan: bool
    ) -> tuple[dict[str, Column], dict[int, Fault]]:
        wanted = list(self._fields) if names is None else names
        found = match_names(wanted, self._fields)
        if spells_nan or not self._has(header) or not found.keys() >= set(wanted):
            return super().columns(names, header, spells_nan)
        return {name: self._column(found[name]) for name in wanted}, {}

    def put(
        self, given: Mapping[str, pl.Series | Column], header: Header, exact: bool
    ) -> tuple[Records, Header]:
        columns = as_columns(given)
        is_plain = all(each.indexes is None and _is_flat(each.values) for each in columns.values())
        if not (is_plain and self._has(header) and columns.keys() <= self._fields.keys()):
            return super().put(given, header, exact)
        typed = {name: column.values for name, column in columns.items()}
        return CellRecords(self._fields | as_columns(typed), self._size, self._typed | typed), header

    def part(self, which: slice | list[int]) -> Records:
        return self._as_rows().part(which)

    def without(self, gone: list[int]) -> Records:
        return self._as_rows().without(gone)

    def unshared(self) -> Records:
        return CellRecords(self._fields, self._size, self._typed)

    def _has(self, header: Header) -> bool:
        """Whether there are records, and their fields are those of the header."""
        return self._size > 0 and header == list(self._fields)

    def _as_rows(self) -> RowRecords:
        return RowRecords(None, self.dicts(), self._typed)

    def _column(self, name: str) -> Column:
        from rowmill.model.columns import Column

        if isinstance(field := self._fields[name], list):
            field = self._fields[name] = Column.of(field)[0]
        return structs.replace(field)


def _is_flat(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype.is_object())


def _values_of(field: list[Any] | Column) -> Sequence[Any]:
    if isinstance(field, list):
        return field
    from rowmill.model import frames

    return field.mixed or frames.to_values(field.values)
