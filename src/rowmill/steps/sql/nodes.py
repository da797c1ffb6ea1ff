"""The kinds of `Node` that an expression is compiled to."""

from math import isinf
from typing import Any

import polars as pl
from msgspec.structs import replace
from sqlglot import exp

from rowmill.model import frames
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.steps.sql import casts, forms, nested, times
from rowmill.steps.sql.calls import LITERAL, Convert, Function, Node, ScalarParameter, Scope, call
from rowmill.steps.sql.parser import BadSql
from rowmill.steps.sql.variants import indexes, nulls

Path = tuple[str, ...]

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
_CASTS: dict[str, tuple[Convert, Any]] = {
    # Each of sqlglot's types, with the cast to it and the type of the result.
    **{
        name: (casts.to_integer(-(2 ** (bits - 1)), 2 ** (bits - 1)), pl.Int64)
        for name, bits in _BITS.items()
    },
    **{f"U{name}": (casts.to_integer(0, 2**bits), pl.Int64) for name, bits in _BITS.items()},
    **dict.fromkeys(("FLOAT", "DOUBLE"), (casts.to_double, pl.Float64)),
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), (casts.to_text, pl.String)),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"), (times.as_timestamp, frames.NAIVE)),
    **dict.fromkeys(("JSON", "JSONB"), (casts.parse_json, pl.Null)),
    "TIMESTAMPTZ": (times.as_instant, frames.IN_UTC),
    "DATE": (times.as_date, pl.Date),
    "TIME": (times.as_time, pl.Time),
    "BOOLEAN": (casts.to_boolean, pl.Boolean),
}
_BARE_DECIMAL = (DECIMAL_DIGITS, 9)


class Constant:
    """The node of a literal."""

    def __init__(self, value: pl.Series) -> None:
        self.value = value

    def __call__(self, scope: Scope) -> pl.Series:
        return self.value


class FieldNode:
    """The node of a field, or of a member that keys lead to from one."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, scope: Scope) -> pl.Series:
        value = scope.column(self.path[0])
        for key in self.path[1:]:
            value = call(f".{key}", nested.MEMBER, [value, text_constant(key).value], scope)
        return value


def text_constant(text: str) -> Constant:
    return Constant(pl.Series(LITERAL, [text]))


def number_constant(text: str) -> Constant:
    """Return a number literal's node. With an exponent it is a double, and with a point an exact decimal."""
    try:
        if "e" in text.lower() and not isinf(float(text)):
            return Constant(pl.Series([float(text)]))
        if "." not in text and -(2**63) <= int(text) < 2**63:
            return Constant(pl.Series([int(text)]))
        places = len(text.partition(".")[2])
        return Constant(pl.Series([text]).cast(pl.Decimal(DECIMAL_DIGITS, places)))
    except (ValueError, pl.exceptions.PolarsError):
        raise BadSql(f"{text} is not a number of up to {DECIMAL_DIGITS} digits") from None


def function_node(name: str, function: Function, *nodes: Node) -> Node:
    """The node of a call. A setting that is written as a literal is checked now."""
    for parameter, node in zip(function.parameters, nodes, strict=False):
        if isinstance(parameter, ScalarParameter) and isinstance(node, Constant):
            scope = Scope({}, indexes(1), {})
            call(name, Function(lambda _: nulls(1), [parameter]), [node.value], scope)
            if scope.problems:
                raise BadSql(scope.problems[0].detail)
    return lambda scope: call(name, function, [node(scope) for node in nodes], scope)


def form_node(form: forms.Form, *nodes: Node) -> Node:
    return lambda scope: form(scope, *nodes)


def cast_node(operand: Node, to: exp.DataType, *, lenient: bool) -> Node:
    """The node of a CAST. Its result has the type even where every value is null."""
    name = to.this.name
    if name in ("DECIMAL", "BIGDECIMAL"):
        given = [int(each.name) for each in to.expressions if each.name.isdigit()]
        precision, scale = [*given, 0][:2] if given else _BARE_DECIMAL
        if not scale <= precision <= DECIMAL_DIGITS or not precision:
            raise BadSql(f"a DECIMAL has 1 to {DECIMAL_DIGITS} digits, and no more places than digits")
        convert, dtype = casts.to_decimal(precision, scale), pl.Decimal(DECIMAL_DIGITS, scale)
    elif name in _CASTS and not to.expressions:
        convert, dtype = _CASTS[name]
    else:
        raise BadSql(f"there is no CAST to {to.sql('duckdb')}")

    def node(scope: Scope) -> pl.Series:
        value = operand(scope)
        problems = {} if lenient else scope.problems
        result = call("CAST", Function(convert), [value], replace(scope, problems=problems))
        return result.cast(dtype) if result.dtype == pl.Null else result

    return node
