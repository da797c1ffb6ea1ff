"""The functions that work out a lambda, such as `x -> upper(x)`, for each item of a list."""

from collections.abc import Callable

import polars as pl
from msgspec.structs import replace

from rowmill.steps.sql import forms, nested
from rowmill.steps.sql.calls import Function, Invalid, Node, Scope, call
from rowmill.steps.sql.variants import Part, indexes

ForItems = Callable[[Scope, Node, pl.Series], Part]
"""Gets a scope with a row for each item, the lambda's body and the items. Gives the new items, by index."""


def _transformed(scope: Scope, body: Node, items: pl.Series) -> Part:
    return scope.rows, scope.full(body(scope))


def _filtered(scope: Scope, body: Node, items: pl.Series) -> Part:
    kept = forms.condition(scope, body).arg_true()
    return kept, items.gather(kept)


WITH_LAMBDA: dict[str, ForItems] = {"list_transform": _transformed, "list_filter": _filtered}


def variable_key(name: str) -> str:
    """Return the key of a lambda's variable among a scope's columns. No field in SQL has a NUL."""
    return f"\0{name.lower()}"


def lambda_node(name: str, operand: Node, variable: str, body: Node) -> Node:
    """The node of a call of one of `WITH_LAMBDA`. A problem with any item is a problem of its row."""

    def node(scope: Scope) -> pl.Series:
        def on_lists(lists: pl.Series, rows: pl.Series) -> pl.Series:
            items, owners = nested.items_of(lists)
            columns = {key: column.gather(rows.gather(owners)) for key, column in scope.columns.items()}
            inner = replace(scope, columns=columns | {variable: items}, rows=indexes(len(items)), problems={})
            at, results = WITH_LAMBDA[name](inner, body, items)
            if inner.problems:
                raise Invalid({owners[item]: problem for item, problem in sorted(inner.problems.items())})
            return nested.lists_from([(results, owners.gather(at))], len(lists), widen=scope.widens)

        return call(name, Function(on_lists, [nested.a_list]), [operand(scope), scope.rows], scope)

    return node
