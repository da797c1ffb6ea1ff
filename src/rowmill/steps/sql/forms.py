"""The parts of SQL that a `Function` cannot be: they take nulls, or work out an operand for only some rows.

Each gets the scope and its operands' nodes. An operand that a row does not reach cannot reject that row.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce

import polars as pl
from msgspec.structs import replace

from rowmill.model import frames
from rowmill.model.nested import only_where
from rowmill.steps.sql import casts, comparisons, nested, texts, times
from rowmill.steps.sql.calls import LITERAL, Convert, Function, Invalid, Node, Scope, call, of_type
from rowmill.steps.sql.variants import Part, assemble, indexes, is_null, spread

Form = Callable[..., pl.Series]

_BOOLEAN = Function(of_type(pl.Boolean))
_IS_EMPTY = Function(lambda lists: nested.a_list(lists).list.len() == 0)
_AS_TEXT = Function(casts.to_text)
_TIME_READERS: dict[pl.DataType, Convert] = {
    pl.Date(): times.as_date,
    frames.NAIVE: times.as_timestamp,
    frames.IN_UTC: times.as_instant,
}


def condition(scope: Scope, node: Node) -> pl.Series:
    """Evaluate a node to true, false or null for each row. A value of any other type is a problem."""
    value = node(scope)
    if value.dtype != pl.Boolean:
        value = call("a condition", _BOOLEAN, [value], scope).cast(pl.Boolean)
    return scope.full(value)


def both(scope: Scope, *operands: Node) -> pl.Series:
    """AND, from left to right."""
    return _connected(scope, operands, operator.and_, decisive=False)


def either(scope: Scope, *operands: Node) -> pl.Series:
    """OR, from left to right."""
    return _connected(scope, operands, operator.or_, decisive=True)


def _connected(
    scope: Scope, operands: tuple[Node, ...], connect: comparisons.Comparison, *, decisive: bool
) -> pl.Series:
    result = condition(scope, operands[0])
    for operand in operands[1:]:
        undecided = result.ne_missing(decisive).arg_true()
        result = connect(result, spread(condition(scope.within(undecided), operand), undecided, len(scope)))
    return result


def negation(scope: Scope, operand: Node) -> pl.Series:
    return ~condition(scope, operand)


def is_nothing(scope: Scope, operand: Node) -> pl.Series:
    """IS NULL."""
    return is_null(operand(scope))


def is_same(scope: Scope, left: Node, right: Node) -> pl.Series:
    """IS NOT DISTINCT FROM."""
    one, other = left(scope), right(scope)
    return scope.full(is_null(one) & is_null(other)) | _holds(scope, "=", comparisons.EQUAL, one, other)


def _holds(scope: Scope, name: str, comparison: Function, left: pl.Series, right: pl.Series) -> pl.Series:
    return scope.full(call(name, comparison, [left, right], scope)).cast(pl.Boolean).fill_null(False)


def quantified(name: str, comparison: Function, *, every: bool) -> Form:
    """The form of `value = ANY(list)`, or ALL. An empty list decides it, even for a null."""
    function = Function(partial(nested.compare_items, name, comparison, every=every))

    def form(scope: Scope, left: Node, right: Node) -> pl.Series:
        value, lists = left(scope), right(scope)
        is_empty = call(name, _IS_EMPTY, [lists], scope).cast(pl.Boolean).fill_null(False)
        verdicts = scope.full(call(name, function, [value, lists], scope)).cast(pl.Boolean)
        return verdicts.clone().scatter(scope.full(is_empty).arg_true(), every)

    return form


def case(scope: Scope, *operands: Node) -> pl.Series:
    """CASE. The operands are each condition and its result, and last the result for the other rows."""
    branches, left = [], indexes(len(scope))
    for test, result in zip(operands[:-1:2], operands[1::2], strict=True):
        is_taken = condition(scope.within(left), test).fill_null(False)
        branches.append(_branch(scope, left.filter(is_taken), result))
        left = left.filter(~is_taken)
    return _merged(scope, [*branches, _branch(scope, left, operands[-1])])


def choose(scope: Scope, test: Node, if_true: Node, otherwise: Node) -> pl.Series:
    """The function `if`."""
    return case(scope, test, if_true, otherwise)


def coalesce(scope: Scope, first: Node, *others: Node) -> pl.Series:
    branches, left = [], indexes(len(scope))
    for operand in (first, *others):
        _, value = _branch(scope, left, operand)
        missing = is_null(value)
        branches.append((left.filter(~missing), value.filter(~missing)))
        left = left.filter(missing)
    return _merged(scope, branches)


def _branch(scope: Scope, at: pl.Series, node: Node) -> Part:
    inner = scope.within(at)
    return at, inner.full(node(inner))


def _merged(scope: Scope, branches: list[Part]) -> pl.Series:
    """The branches' values in one column. A literal beside a date or timestamp is one, if it spells one."""
    beside = {value.dtype for _, value in branches if value.name != LITERAL} - {pl.Null()}
    if len(beside) == 1 and (read := _TIME_READERS.get(beside.pop())):
        with suppress(Invalid):
            branches = [(at, read(value) if value.name == LITERAL else value) for at, value in branches]
    return assemble(branches, len(scope))


def null_if(scope: Scope, left: Node, right: Node) -> pl.Series:
    value = left(scope)
    return only_where(
        ~_holds(scope, "nullif", comparisons.EQUAL, value, right(scope)), scope.full(value)
    ).alias("")


def extreme(name: str, comparison: comparisons.Comparison) -> Form:
    """The form of `greatest` or `least`, which pass over nulls."""

    def form(scope: Scope, first: Node, *others: Node) -> pl.Series:
        best = scope.full(first(scope))
        for other in others:
            rival = scope.full(other(scope))
            wins = _holds(scope, name, comparisons.comparing(comparison), rival, best) | is_null(best)
            best = _merged(
                scope, [(wins.arg_true(), rival.filter(wins)), ((~wins).arg_true(), best.filter(~wins))]
            )
        return best

    return form


def attempt(scope: Scope, operand: Node) -> pl.Series:
    """The function `try`, which is null where its operand has a problem."""
    inner = replace(scope, problems={})
    value = scope.full(operand(inner))
    return only_where(~scope.rows.is_in(list(inner.problems)), value) if inner.problems else value


def concat(scope: Scope, first: Node, *others: Node) -> pl.Series:
    """The operands as text, without those that are null."""
    return reduce(operator.add, (_text(scope, each).fill_null("") for each in (first, *others)))


def concat_with(scope: Scope, separator: Node, first: Node, *others: Node) -> pl.Series:
    pieces = nested.make_list(len(scope), [_text(scope, each) for each in (first, *others)])
    return call("concat_ws", Function(nested.join, [None, texts.text]), [pieces, separator(scope)], scope)


def _text(scope: Scope, node: Node) -> pl.Series:
    return scope.full(call("concat", _AS_TEXT, [node(scope)], scope)).cast(pl.String).alias("")


def make_list(scope: Scope, *items: Node) -> pl.Series:
    return nested.make_list(len(scope), [scope.full(item(scope)) for item in items], widen=scope.widens)


def now(scope: Scope) -> pl.Series:
    return pl.Series([scope.now], dtype=frames.IN_UTC)
