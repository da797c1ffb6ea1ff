"""The cursor column of one table in one snapshot. Values are compared only by the database."""

from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property, cmp_to_key
from itertools import pairwise

from rowmill.connectors.sql.incremental import lag as arithmetic
from rowmill.connectors.sql.key_values import Value, all_of, sorted_values
from rowmill.connectors.sql.reader import Parameter, Reader, Relation, Sql
from rowmill.model import frames
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.names import match_names

MAX_STRAY_ROWS = 100
"""Up to this many rows that lie far above all others are taken for mistakes, and so hide no later row."""
MIN_STRAY_GAP, MIN_STRAY_SHARE = Decimal(1000), Decimal("0.01")
MAX_ODD_VALUES = 4
"""How many values above all times, such as infinity, are looked past."""


class CursorColumn:
    """Answers questions about the column's values, each by one look into an index, if there is one."""

    def __init__(self, reader: Reader, relation: Relation, given: str) -> None:
        self._reader, self.relation = reader, relation
        self.source = f"{reader.name} (table {relation.name})" if relation.name else f"{reader.name} (query)"
        columns = {column.name: column for column in relation.columns}
        if not (name := match_names([given], columns).get(given)):
            raise RowmillError.public(
                f"{self.source} has no column {given} for its cursor: {suggestion(given, columns)}"
            )
        self.name, self.sql, self.may_be_null = name, reader.quote(name), not columns[name].required
        dtype = columns[name].dtype
        self._is_numeric = dtype.is_numeric() or columns[name].is_number
        self._is_temporal = dtype.is_temporal() or dtype == frames.MOMENT
        self._is_between: dict[tuple[Value, Value], bool] = {}

    @cached_property
    def highest(self) -> Value | None:
        return self.highest_in(())

    @cached_property
    def highest_of_first_kind(self) -> Value | None:
        """The highest value. In a column of mixed types, it is of the type that sorts first."""
        if not (self._reader.mixes_types and isinstance(self.highest, str | bytes)):
            return self.highest
        for next_kind in ("", b""):
            if (value := self.highest_in(self._is("<", next_kind))) is not None:
                return value
        return self.highest

    def newest(self) -> Value | None:
        """Return the highest value that later rows can be expected to reach: none in the future, no stray."""
        top = value = self.highest_of_first_kind
        for _ in range(MAX_ODD_VALUES if self._is_numeric or self._is_temporal else 2):
            if value is None:
                break
            if time := arithmetic.as_time(value):
                if (ahead := arithmetic.seconds_ahead(time)) <= 0:
                    return value
                return self.highest_in(self._is("<=", arithmetic.earlier(value, ahead)))
            if self._number(value) is not None:
                return self._below_strays(value)
            value = self.below(value)
        return top

    def is_far_ahead(self) -> bool:
        """Whether the highest value is a time that no zone explains."""
        time = None if self.highest is None else arithmetic.as_time(self.highest)
        return time is not None and arithmetic.seconds_ahead(time) > 2 * arithmetic.DAY

    def before_lag(self, value: Value | None, lag: str, more_seconds: float = 0) -> Value | None:
        """Return the highest value that is lower than this one by more than the lag."""
        if value is None:
            return None
        amount, unit = arithmetic.parts_of(lag)
        if arithmetic.as_time(value):
            return self.below(arithmetic.earlier(value, arithmetic.lag_seconds(lag, value) + more_seconds))
        if not amount:
            return self.below(value)
        if self._number(value) is None:
            raise UsageError(f"{self.source}: lag needs a cursor of numbers or times, and {self.name} is not")
        if unit:
            raise UsageError(
                f"{self.source}: {self.name} holds numbers, so give lag in their unit, as lag=100"
            )
        return self.below(arithmetic.lower(value, amount))

    def below(self, value: Value | None) -> Value | None:
        """Return the highest value that is lower than this one."""
        return None if value is None else self.highest_in(self._is("<", value))

    def highest_in(self, where: Sql, offset: int = 0) -> Value | None:
        """Return the highest value among the rows that meet a condition, after `offset` rows."""
        found = self._descending(where, 1, offset)
        return found[0] if found else None

    def between(self, low: Value | None, high: Value) -> Sql:
        """Return the condition that the value is above `low`, if there is one, and not above `high`."""
        return all_of(() if low is None else self._is(">", low), self._is("<=", high))

    def is_lower(self, one: Value | None, other: Value | None) -> bool:
        """Whether any row is above one value and not above the other. None is below every value."""
        if one is None or other is None or one == other:
            return one is None and other is not None
        if (one, other) not in self._is_between:
            self._is_between[one, other] = self.highest_in(self.between(one, other)) is not None
        return self._is_between[one, other]

    def ranks(self, values: Iterable[Value | None]) -> dict[Value | None, int]:
        """Number values in rising order, from 0 for None. Two with no row between them share a number."""

        def compare(one: Value | None, other: Value | None) -> int:
            return -1 if self.is_lower(one, other) else int(self.is_lower(other, one))

        ranks: dict[Value | None, int] = {None: 0}
        for low, high in pairwise(sorted(dict.fromkeys([None, *values]), key=cmp_to_key(compare))):
            ranks[high] = ranks[low] + self.is_lower(low, high)
        return ranks

    def _below_strays(self, top: Value) -> Value:
        values = self._descending(self._is("<=", top), MAX_STRAY_ROWS + 1, 0)
        for high, low in pairwise(values):
            above, below = self._number(high), self._number(low)
            if above is None or below is None:
                break
            if above - below > max(MIN_STRAY_GAP, abs(below) * MIN_STRAY_SHARE):
                top = low
        return top

    def _number(self, value: Value) -> Decimal | None:
        is_text = isinstance(value, str) and (self._reader.mixes_types or not self._is_numeric)
        return None if is_text else arithmetic.as_number(value)

    def _is(self, operator: str, value: Value | None) -> Sql:
        return [f"{self.sql} {operator} ", Parameter(value)]

    def _descending(self, where: Sql, count: int, offset: int) -> list[Value]:
        where = where or [f"{self.sql} IS NOT NULL"]
        rows = sorted_values(
            self._reader, self.relation, [self.sql], where, descending=True, count=count, offset=offset
        )
        return [value for (value,) in rows]
