"""One SQL expression, worked out so that a row's result is right, or is a fault of that row."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl
from msgspec.structs import replace

from rowmill.model import frames
from rowmill.model.errors import UsageError
from rowmill.model.nested import only_where
from rowmill.model.reject import Fault
from rowmill.steps.sql import casts, forms
from rowmill.steps.sql.calls import Scope
from rowmill.steps.sql.compiler import CALLABLE, Compiler
from rowmill.steps.sql.parser import AcrossRecords, BadSql, parse
from rowmill.steps.sql.variants import indexes


class SqlExpression:
    """An expression over the fields of one record. It can be pickled.

    Args:
        text: The SQL, such as `quantity * price`. Raises `UsageError` if rowmill cannot work it out.
        field: The field that its faults name.
    """

    def __init__(self, text: str, field: str | None = None) -> None:
        self.text = text
        self._field = field
        self._is_fixed: dict[object, bool] = {}
        compiler = Compiler()
        try:
            self._node = compiler.compile(parse(text, CALLABLE))
        except BadSql as error:
            raise UsageError(f"cannot read the SQL {text}: {error}") from None
        except AcrossRecords:
            raise UsageError(
                f"{text} is not one value made from one record, as an expression must be"
            ) from None
        except RecursionError:
            raise UsageError(f"cannot read the SQL {text}: it is nested too deeply") from None
        self.paths = list(dict.fromkeys(field.path for field in compiler.fields))
        """The fields that it reads, each as the keys that lead to it."""
        self.names = list(dict.fromkeys(path[0] for path in self.paths))
        """The columns that it reads."""
        self.fields = tuple(dict.fromkeys([*self.paths, *((key,) for key in compiler.other_keys)]))
        """The paths, and the key of each member that it takes from a computed value."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlExpression, (self.text, self._field)

    def evaluate(
        self, columns: Mapping[str, pl.Series], size: int, *, typed: bool = True
    ) -> tuple[pl.Series, dict[int, Fault]]:
        """The value for each of `size` rows, and the faults by index.

        Args:
            columns: Each of `names`.
            size: The number of rows.
            typed: The columns' types are a table's. Otherwise they were found from the values of these
                rows, so to widen a number by them would make one row's result depend on the others.
        """
        widens = typed and all(column.dtype != frames.JSON for column in columns.values())
        scope = replace(_scope(columns, size), widens=widens)
        value = _without_failed(scope.full(self._node(scope)), scope)
        result = None if typed else casts.own_values(value)
        if result is None:
            result = casts.for_batch(value, widen=widens)
        return result.alias(""), self._faults(scope)

    def has_fixed_type(self, columns: Mapping[str, pl.Series]) -> bool:
        """Whether columns of these types give a result of one type, whatever their values are."""
        # A schema's timestamps are of the type MOMENT only in the batches where some have a zone.
        dtypes = tuple(
            (name, frames.NAIVE if each.dtype == frames.MOMENT else each.dtype)
            for name, each in columns.items()
        )
        if dtypes not in self._is_fixed:
            scope = _scope({name: pl.Series(dtype=dtype) for name, dtype in dtypes}, 0)
            dtype = self._node(scope).dtype
            zones_may_differ = dtype == pl.Datetime and frames.NAIVE in dict(dtypes).values()
            self._is_fixed[dtypes] = not (scope.untyped or dtype.is_nested() or zones_may_differ)
        return self._is_fixed[dtypes]

    def test(self, columns: Mapping[str, pl.Series], size: int) -> tuple[pl.Series, dict[int, Fault]]:
        """Evaluate the expression as a condition: a value that is not true, false or null is a fault."""
        scope = _scope(columns, size)
        return _without_failed(forms.condition(scope, self._node), scope), self._faults(scope)

    def _faults(self, scope: Scope) -> dict[int, Fault]:
        kinds = set(scope.problems.values())
        faults = {kind: Fault(f"{kind.reason} {self.text}", self._field, kind.detail) for kind in kinds}
        return {row: faults[scope.problems[row]] for row in sorted(scope.problems)}


def _scope(columns: Mapping[str, pl.Series], size: int) -> Scope:
    return Scope(columns, indexes(size), {}, datetime.now(UTC))


def _without_failed(value: pl.Series, scope: Scope) -> pl.Series:
    return only_where(~scope.rows.is_in(list(scope.problems)), value) if scope.problems else value
