"""Filtering records, and deriving fields, with SQL expressions."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import polars as pl

from rowmill.config.document import Setting
from rowmill.model import datatypes as dt
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.errors import RowmillError
from rowmill.model.lineage import Copy, Lineage
from rowmill.model.protocols import Step
from rowmill.model.reject import Fault
from rowmill.model.values import RawNumber, survives_a_float
from rowmill.steps.copies import copies_in, leaves
from rowmill.steps.fields import FieldStep
from rowmill.steps.lacking import mark_derived
from rowmill.steps.paths import may_hold_fields
from rowmill.steps.sql_expression import SqlExpression, Unfit

_FOR_NULL = (pl.Null(), pl.String(), pl.Int64(), frames.NAIVE, pl.Boolean())


class _ExpressionStep(FieldStep):
    def evaluate(
        self, batch: Batch, expression: SqlExpression
    ) -> tuple[pl.Series | list[Any], dict[int, Fault]]:
        found = self.find(batch, expression.names)
        inputs = batch.series(list(found))
        if not batch.is_frame:
            given = {name: list(map(_exact, frames.to_values(each))) for name, each in inputs.items()}
            return _on_values(expression, given, len(batch))
        try:
            return expression.evaluate(inputs, len(batch))
        except Unfit as error:
            texts = [name for name, column in inputs.items() if column.dtype == pl.String]
            hint = f". {', '.join(texts)}: text, until a schema or CAST gives it a type" if texts else ""
            raise RowmillError(f"{self.label}: cannot work out {expression.text}: {error}{hint}") from error


def _on_values(
    expression: SqlExpression, inputs: dict[str, list[Any]], size: int
) -> tuple[list[Any], dict[int, Fault]]:
    """Records are grouped by their values' types, so that no result depends on a record's neighbours."""
    groups: dict[tuple[type, ...], list[int]] = {}
    for index, *row in zip(range(size), *inputs.values(), strict=True):
        groups.setdefault(tuple(map(_kind, row)), []).append(index)
    results: list[Any] = [None] * size
    faults: dict[int, Fault] = {}
    for indexes in groups.values():
        some = {name: _series([column[index] for index in indexes]) for name, column in inputs.items()}
        problem = None
        for typed in _with_nulls_typed(some):
            try:
                column, found = expression.evaluate(typed, len(indexes))
            except Unfit as error:
                problem = problem or Fault(f"cannot work out {expression.text}", detail=str(error))
                continue
            for index, value in zip(indexes, frames.to_values(column), strict=True):
                results[index] = value
            faults |= {indexes[place]: fault for place, fault in found.items()}
            break
        else:
            faults |= dict.fromkeys(indexes, problem or Fault(""))
    return results, faults


def _exact(value: Any) -> Any:
    """A JSON number that no float holds is worked on as a decimal."""
    if type(value) is RawNumber and "e" not in value.text.lower() and not survives_a_float(value.text):
        return Decimal(value.text)
    return value


def _kind(value: Any) -> type:
    kind = type(value)
    return object if kind is int and not -(2**63) <= value < 2**63 else float if kind is RawNumber else kind


def _series(same_kind: list[Any]) -> pl.Series:
    column = Column.of(same_kind)[0]
    kind = column.data_type()
    return column.values if dt.is_nested(kind) else convert(column, kind)


def _with_nulls_typed(inputs: dict[str, pl.Series]) -> Iterator[dict[str, pl.Series]]:
    """A null has no type in JSON, but Polars's functions want one."""
    has_null = any(column.dtype == pl.Null for column in inputs.values())
    for dtype in _FOR_NULL if has_null else _FOR_NULL[:1]:
        yield {
            name: column.cast(dtype) if column.dtype == pl.Null else column for name, column in inputs.items()
        }


class Filter(_ExpressionStep):
    """Keeps the records for which a SQL condition is true, and drops the rest."""

    Options = str

    def __init__(self, condition: str) -> None:
        self._condition = SqlExpression(condition, None)
        super().__init__("filter", self._condition.names)

    @classmethod
    def from_file(cls, setting: Setting) -> "Filter":
        return cls(setting.texts(str))

    def definition(self) -> tuple[object, ...]:
        return "filter", self._condition.text

    def process(self, batch: Batch) -> Batch:
        result, faults = self.evaluate(batch, self._condition)
        verdicts = result if isinstance(result, list) else result.to_list()
        if not set(map(type, verdicts)) <= {bool, type(None)}:
            raise RowmillError(f"{self.label}: {self._condition.text} is not a condition, true or false")
        batch.reject(faults)
        kept = (verdict for index, verdict in enumerate(verdicts) if index not in faults)
        batch.drop([index for index, verdict in enumerate(kept) if not verdict])
        return batch


class Derive(_ExpressionStep):
    """Sets fields to SQL expressions, as name: expression, in order."""

    Options = dict[str, str]
    among_secrets = False

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = {name: SqlExpression(text, name) for name, text in fields.items()}
        super().__init__("derive", [name for each in self._fields.values() for name in each.names])

    @classmethod
    def from_file(cls, setting: Setting) -> "Derive":
        fields = setting.texts(dict[str, str])
        for name, text in fields.items():
            with setting.document.at(*setting.path, name):
                SqlExpression(text, name)
        return cls(fields)

    def definition(self) -> tuple[object, ...]:
        return "derive", {name: expression.text for name, expression in self._fields.items()}

    def process(self, batch: Batch) -> Batch:
        for name, expression in self._fields.items():
            result, faults = self.evaluate(batch, expression)
            batch.lineage += (Copy((name,), expression.fields),)
            if self.among_secrets:
                batch.lineage += self._cut_from_objects(batch, name, expression, result)
            mark_derived(batch, name, self.find(batch, expression.names).values())
            batch.put({name: Column.of(result)[0] if isinstance(result, list) else result})
            batch.reject(faults)
        batch.schema = batch.schema and batch.schema.unchecked(list(self._fields))
        return batch

    def _cut_from_objects(
        self, batch: Batch, name: str, expression: SqlExpression, result: pl.Series | list[Any]
    ) -> Lineage:
        """Text functions can take a value out of JSON without naming its key, which only the result shows."""
        keys = list(self.find(batch, expression.names).values())
        inputs = {
            key: frames.to_values(each) for key, each in batch.series(keys).items() if _may_hold_objects(each)
        }
        inputs = {key: cells for key, cells in inputs.items() if any(map(may_hold_fields, cells))}
        if not inputs:
            return ()
        results = result if isinstance(result, list) else frames.to_values(result)
        return copies_in(
            (row, leaves(dict(zip(inputs, cells, strict=True))), leaves({name: value}))
            for row, value, *cells in zip(batch.rows, results, *inputs.values(), strict=True)
        )


def _may_hold_objects(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains("{", literal=True).any()
    return column.dtype.is_nested() or column.dtype == pl.Binary


def filter(condition: str) -> Step:
    """The step that keeps the records for which a SQL condition is true: `filter("amount > 0")`."""
    return Filter(condition)


def derive(fields: Mapping[str, str] | None = None, /, **named: str) -> Step:
    """The step that sets fields to SQL expressions: `derive(total="quantity * price")`."""
    return Derive({**(fields or {}), **named})
