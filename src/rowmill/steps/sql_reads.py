"""The values inside objects and JSON text that a SQL expression reads, so that a mark can follow them."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from sqlglot import exp

from rowmill.model import frames
from rowmill.model.lineage import Lineage
from rowmill.model.protocols import FieldPath
from rowmill.steps.copies import Leaves, copies_in, keys_in, leaves, made_from, made_into_keys
from rowmill.steps.paths import path_of
from rowmill.steps.sql.compiler import CALLABLE
from rowmill.steps.sql.parser import CALL, parse

_COUNTS = {CALL + name for name in ("array_length", "cardinality", "length", "len")}


def made_from_nested(
    sql: str, inputs: Mapping[str, pl.Series], name: str, result: pl.Series, rows: Sequence[int]
) -> Lineage:
    """Return the lineage of the field `name`. A function can cut up a member without naming its key."""
    given = {key: frames.to_values(column) for key, column in inputs.items() if _may_hold_objects(column)}
    if not given:
        return ()
    starts = tuple(f"{path_of(path)}." for path in _paths_used(sql))

    def read(cells: Sequence[object]) -> Leaves:
        found = leaves(dict(zip(given, cells, strict=True)))
        return {(path, text) for path, text in found if f"{path_of(path)}.".startswith(starts)}

    return copies_in(
        (row, made_from(leaves({name: value}), read(cells)))
        for row, value, *cells in zip(rows, frames.to_values(result), *given.values(), strict=True)
    )


def made_into_members(inputs: Mapping[str, pl.Series], result: pl.Series, rows: Sequence[int]) -> Lineage:
    """Return the lineage of the keys in a result, which SQL can make by casting joined text to JSON."""
    if result.dtype != frames.JSON and not isinstance(result.dtype, pl.Map):
        return ()
    given = map(frames.to_values, inputs.values())
    return copies_in(
        (row, made_into_keys(keys_in(value), leaves(dict(zip(inputs, cells, strict=True)))))
        for row, value, *cells in zip(rows, frames.to_values(result), *given, strict=True)
    )


def _may_hold_objects(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains("{", literal=True).any()
    return column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, frames.JSON)


def _paths_used(sql: str) -> Iterator[FieldPath]:
    """Yield the path of each value that the expression works on, after it has taken members and items."""
    for column in parse(sql, CALLABLE).find_all(exp.Column):
        keys = [part.name for part in column.parts]
        node: exp.Expr = column
        while node.parent and node.parent.this is node and (more := _keys_taken(node.parent)) is not None:
            keys, node = keys + more, node.parent
        is_count = isinstance(node.parent, exp.Anonymous) and node.parent.name in _COUNTS
        if not (is_count or isinstance(node.parent, exp.Is)):
            yield tuple(keys)


def _keys_taken(node: exp.Expr) -> list[str] | None:
    """Return the keys by which a node descends into its operand. None if it does something else with it."""
    match node:
        case exp.Dot():
            return [node.expression.name]
        case exp.Bracket():
            return [each.name for each in node.expressions if each.is_string]
        case exp.JSONExtract() | exp.JSONExtractScalar():
            return [step.this for step in node.expression.expressions if isinstance(step, exp.JSONPathKey)]
        case exp.Cast() if node.to.is_type("json"):
            return []
    return [] if isinstance(node, exp.Paren) else None
