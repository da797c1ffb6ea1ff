"""One SQL expression, run by Polars so that a row's result is right, or is a fault of that row.

Polars lets integers wrap around, and makes a division by zero null or infinite. So the expression's tree is
walked, and beside each piece of arithmetic goes a guard that marks the rows where that happened.
"""

import io
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from rowmill.model import frames
from rowmill.model.errors import UsageError
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Type
from rowmill.schema.casts import Cells, cast

Node = Any
"""A piece of the tree, as Polars serialises it."""

_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ACROSS_ROWS = {"Agg", "Over", "Window", "Len", "Explode", "SubPlan", "Selector", "Alias", "Rank", "Quantile"}
_OPERATIONS = {"Plus": "+", "Add": "+", "Minus": "-", "Sub": "-", "Multiply": "*", "Mul": "*"}
_OPERATIONS |= dict.fromkeys(("Div", "IntDiv", "Rem", "TrueDivide", "FloorDivide", "Modulus"), "/")
_TIME_TYPES: dict[Any, Type] = {pl.Date: "date", pl.Datetime: "datetime", pl.Time: "time"}


class Unfit(Exception):
    """The expression cannot work on columns of these types."""


class SqlExpression:
    def __init__(self, text: str, field: str | None) -> None:
        """`field` is the one that faults are told of."""
        self.text = text
        self._field = field
        try:
            expression = pl.sql_expr(text)
            self._tree = expression.meta.serialize(format="json")
        except _ERRORS as error:
            raise UsageError(f"cannot read the SQL {text}: {_first_line(error)}") from None
        self.names: list[str] = list(dict.fromkeys(expression.meta.root_names()))
        self.fields = tuple(dict.fromkeys(_fields_read(json.loads(self._tree))))
        """What it reads: each is a column's name, followed by those of the struct fields taken from it."""
        for key, value in _members(json.loads(self._tree)):
            if key in _ACROSS_ROWS:
                raise UsageError(f"{text} is not one value made from one record, as an expression must be")
            if key == "Strptime" and value[1]["format"] is None:
                raise UsageError(
                    f"{text} would guess a date's format: use STRPTIME(field, '%d/%m/%Y'), or a schema"
                )
        self._plan = lru_cache(maxsize=256)(self._make_plan)

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlExpression, (self.text, self._field)

    def evaluate(self, inputs: dict[str, pl.Series], size: int) -> tuple[pl.Series, dict[int, Fault]]:
        """Raises `Unfit` for what is wrong with the types, rather than with a row."""
        frame = frames.frame_of({name: _widened(column) for name, column in inputs.items()})
        frame = (
            frame.with_columns(pl.int_range(size).alias("rowmill row"))
            if inputs
            else pl.select(pl.int_range(size))
        )
        plan, guards, dtype = self._plan(tuple(frame.schema.items()))
        faults: dict[int, Fault] = {}
        pieces = [pl.Series("", dtype=dtype), *self._run(frame, 0, plan, guards, dtype, faults)]
        return pl.concat(pieces, rechunk=True), faults

    def _run(
        self,
        frame: pl.DataFrame,
        start: int,
        plan: list[pl.Expr],
        guards: list[str],
        dtype: pl.DataType,
        faults: dict[int, Fault],
    ) -> Iterator[pl.Series]:
        """Polars fails a whole frame for one row, so a frame that fails is halved until the row is found."""
        try:
            result = frame.with_columns(plan).get_columns()[-len(plan) :]
        except _ERRORS as error:
            if frame.height > 1:
                half = frame.height // 2
                yield from self._run(frame[:half], start, plan, guards, dtype, faults)
                yield from self._run(frame[half:], start + half, plan, guards, dtype, faults)
            else:
                faults[start] = Fault(f"cannot work out {self.text}", self._field, _first_line(error))
                yield pl.Series("", [None], dtype=dtype)
            return
        for reason, marked in zip(guards, result[1:], strict=True):
            fault = Fault(f"{reason} in {self.text}", self._field)
            faults |= {start + index: fault for index in marked.arg_true() if start + index not in faults}
        yield result[0].alias("")

    def _make_plan(
        self, schema: tuple[tuple[str, pl.DataType], ...]
    ) -> tuple[list[pl.Expr], list[str], pl.DataType]:
        empty = pl.DataFrame(schema=dict(schema))
        tree = json.loads(self._tree)
        try:
            guards = list(_guards(tree, pl.lit(True), empty))
            plan = [_expression(tree), *(marked for _, marked in guards)]
            plan = [each.alias(f"rowmill {number}") for number, each in enumerate(plan)]
            dtype = empty.with_columns(plan).get_column("rowmill 0").dtype
        except _ERRORS as error:
            raise Unfit(_first_line(error)) from error
        return plan, [reason for reason, _ in guards], dtype


def _guards(node: Node, reached: pl.Expr, empty: pl.DataFrame) -> Iterator[tuple[str, pl.Expr]]:
    """Each reason, with the rows that it holds for. `reached` marks the rows that take this branch.

    On the way, text that is compared with a date or time is made one.
    """
    kind, body = next(iter(node.items()))
    if kind == "Ternary":
        yield from _guards(body["predicate"], reached, empty)
        taken = _expression(body["predicate"]).fill_null(False)
        yield from _guards(body["truthy"], reached & taken, empty)
        yield from _guards(body["falsy"], reached & ~taken, empty)
    elif kind == "BinaryExpr" and body["op"] in ("And", "Or", "LogicalAnd", "LogicalOr"):
        yield from _guards(body["left"], reached, empty)
        undecided = _expression(body["left"]).cast(pl.Boolean).ne_missing(body["op"].endswith("Or"))
        yield from _guards(body["right"], reached & undecided, empty)
    elif kind in ("BinaryExpr", "Function", "Cast"):
        operands = [body["left"], body["right"]] if "op" in body else body.get("input") or [body["expr"]]
        for operand in operands:
            yield from _guards(operand, reached, empty)
        if kind == "BinaryExpr" and body["op"] not in _OPERATIONS:
            _read_times(body["left"], body["right"], empty)
            _read_times(body["right"], body["left"], empty)
        elif "IsIn" in json.dumps(body.get("function")):
            _read_times(operands[0], operands[1], empty)
        elif kind == "Cast" and _dtype(operands[0], empty) == pl.String and _is_time(body["dtype"]):
            _cast_to_date(node)
            return
        for reason, marked in _arithmetic(node, operands, empty):
            yield reason, reached & marked


def _arithmetic(node: Node, operands: list[Node], empty: pl.DataFrame) -> Iterator[tuple[str, pl.Expr]]:
    body = next(iter(node.values()))
    words = json.dumps(body.get("op") or body.get("function")).replace("{", '"').replace("}", '"').split('"')
    operation = next(
        (_OPERATIONS.get(word, word) for word in words if word in {*_OPERATIONS, "Pow", "Abs"}), None
    )
    result, dtype = _expression(node), _dtype(node, empty)
    floats = [_expression(each).cast(pl.Float64) for each in operands if _dtype(each, empty).is_numeric()]
    if operation == "+" and dtype == pl.String and not all("Cast" in each for each in operands):  # as in ||
        raise Unfit("+ does not add text; || joins it")
    if len(floats) < len(operands):
        return
    if operation == "/":
        yield "division by zero", (floats[1] == 0) & floats[0].is_not_null()
    if dtype.is_float():
        yield (
            "overflow, or no number,",
            ~result.is_finite() & pl.all_horizontal(each.is_finite() for each in floats),
        )
    elif dtype.is_integer() and operation:
        left, right = floats[0], floats[-1]
        near = {
            "+": left + right,
            "-": left - right,
            "*": left * right,
            "/": left / right,
            "Pow": left.pow(right),
        }
        about = near.get(operation, left.abs())
        is_remainder = "Rem" in words or "Modulus" in words
        # A result that has wrapped around is nowhere near the same sum in floats.
        far = (about - result.cast(pl.Float64)).abs().fill_null(float("inf")) >= about.abs() / 4
        yield "overflow", far & (about.abs() >= 2.0**31 - 1) & pl.lit(not is_remainder)


def _is_time(dtype: Node) -> bool:
    return any(name in json.dumps(dtype) for name in ("Date", "Time"))


def _cast_to_date(node: Node) -> None:
    """Polars has no such cast. This one reads ISO 8601 alone, and not 23-02-03 as the year 23."""
    if node["Cast"]["dtype"] != {"Literal": "Date"}:
        raise Unfit("use STRPTIME(field, '%Y-%m-%d %H:%M:%S'), or a schema, to read a time")
    text = _expression(node["Cast"]["expr"])
    guarded = pl.when(text.str.contains("^[0-9]{4}-")).then(text).otherwise("?" + text)
    read = guarded.str.to_date("%Y-%m-%d", strict=node["Cast"]["options"] == "Strict")
    node.clear()
    node.update(json.loads(read.meta.serialize(format="json")))


def _read_times(one: Node, other: Node, empty: pl.DataFrame) -> None:
    """If `one` is a date or time, and `other` a text or a list of texts, makes those the same."""
    if "Literal" not in other or not (kind := _TIME_TYPES.get((dtype := _dtype(one, empty)).base_type())):
        return
    given = pl.select(_expression(other)).to_series()
    if given.dtype not in (pl.String, pl.List(pl.String)):
        return
    column, faults = cast(Field("", kind), Cells(given if given.dtype == pl.String else given.item()))
    for fault in faults.values():
        raise Unfit(f"{fault.detail}: {fault.reason}")
    times = frames.comparable(column).cast(dtype)
    literal = pl.lit(times.item()).cast(dtype) if given.dtype == pl.String else pl.lit(times.implode())
    other.clear()
    other.update(json.loads(literal.meta.serialize(format="json")))


def _widened(column: pl.Series) -> pl.Series:
    column = frames.comparable(column)
    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128):
        return column.cast(pl.Int64)
    return (
        column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if getattr(column.dtype, "time_zone", None)
        else column
    )


def _expression(node: Node) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")


def _dtype(node: Node, empty: pl.DataFrame) -> pl.DataType:
    return empty.lazy().select(_expression(node)).collect_schema().dtypes()[0]


def _fields_read(node: Node) -> Iterator[tuple[str, ...]]:
    if field := _field_at(node):
        yield field
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _fields_read(child)
        if name := _struct_field(node):  # of a struct that was computed, so only its own name is known
            yield (name,)


def _field_at(node: Node) -> tuple[str, ...] | None:
    """The column, or the field of a column's struct, that this node is. None for any other node."""
    if isinstance(node, dict) and isinstance(node.get("Column"), str):
        return (node["Column"],)
    if (name := _struct_field(node)) and (outer := _field_at(node["Function"]["input"][0])):
        return (*outer, name)
    return None


def _struct_field(node: Node) -> str | None:
    match node:
        case {"Function": {"function": {"StructExpr": {"FieldByName": str(name)}}}}:
            return name
    return None


def _members(node: Node) -> Iterator[tuple[str, Any]]:
    if isinstance(node, list):
        for item in node:
            yield from _members(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield key, value
            if key not in ("Column", "Literal"):
                yield from _members(value)
    elif node == "Len":
        yield node, None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
