"""sqlglot's tree as a `Node`. Whatever is not named here is refused."""

import inspect
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import polars as pl
from sqlglot import exp

from rowmill.steps.sql import casts, comparisons, forms, macros, nested, times
from rowmill.steps.sql.calls import Function, Node
from rowmill.steps.sql.functions import FUNCTIONS, OPERATORS
from rowmill.steps.sql.lambdas import WITH_LAMBDA, lambda_node, variable_key
from rowmill.steps.sql.nodes import (
    Constant,
    FieldNode,
    cast_node,
    form_node,
    function_node,
    number_constant,
    text_constant,
)
from rowmill.steps.sql.numbers import count
from rowmill.steps.sql.parser import CALL, AcrossRecords, BadSql
from rowmill.steps.sql.variants import nulls

CALLABLE = {*FUNCTIONS, *WITH_LAMBDA, *macros.MACROS}
"""The name of everything that an expression can call."""

_BINARY: dict[type, str] = {
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "div",
    exp.Mod: "mod",
    exp.Pow: "power",
    exp.DPipe: "||",
    exp.StartsWith: "starts_with",
    exp.RegexpLike: "regexp_matches",
    exp.RegexpILike: "~*",
    exp.RegexpFullMatch: "regexp_full_match",
    exp.BitwiseOr: "bit_or",
    exp.BitwiseAnd: "bit_and",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_WITH_KEYS: dict[type, tuple[str, ...]] = {
    # The function or operator, and the keys under which the tree has its arguments.
    **{kind: (name, "this", "expression") for kind, name in _BINARY.items()},
    exp.Neg: ("a minus sign", "this"),
    exp.Not: ("NOT", "this"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.Normalize: ("normalize", "this", "form"),
    exp.Extract: ("date_part", "this", "expression"),
    exp.DayOfWeek: ("dayofweek", "this"),
    exp.AtTimeZone: ("timezone", "zone", "this"),
    exp.CurrentTimestamp: ("now",),
    exp.CurrentDate: ("today",),
}
_COMPARISONS: dict[type, tuple[str, comparisons.Comparison]] = {
    exp.EQ: ("=", operator.eq),
    exp.NEQ: ("<>", operator.ne),
    exp.LT: ("<", operator.lt),
    exp.LTE: ("<=", operator.le),
    exp.GT: (">", operator.gt),
    exp.GTE: (">=", operator.ge),
}
_BOUNDS = ((exp.GTE, "low"), (exp.LTE, "high"))
_TO_THE_END = 2**31 - 1


class Compiler:
    """Compiles one expression, and notes what it reads."""

    def __init__(self) -> None:
        self.fields: list[FieldNode] = []
        self.other_keys: list[str] = []
        """The keys of members that are taken from computed values."""
        self._variables: list[str] = []

    def compile(self, tree: exp.Expr) -> Node:
        if isinstance(tree, exp.Paren):
            return self.compile(tree.this)
        if (constant := _constant(tree)) is not None:
            return constant
        if keys := _WITH_KEYS.get(type(tree)):
            return self._call(keys[0], *filter(None, map(tree.args.get, keys[1:])))
        if type(tree) in _COMPARISONS:
            return self._comparison(tree)
        match tree:
            case exp.Column() if isinstance(tree.this, exp.Identifier):
                return self._name(*(part.name for part in tree.parts))
            case exp.Identifier():
                return self._name(tree.name)
            case exp.Dot() if isinstance(tree.expression, exp.Identifier):
                return self._member(self.compile(tree.this), tree.expression.name)
            case exp.Bracket() if len(tree.expressions) == 1:
                return self._subscript(self.compile(tree.this), tree.expressions[0])
            case exp.JSONExtract() | exp.JSONExtractScalar():
                return self._arrow(tree)
            case exp.Anonymous() if tree.name.startswith(CALL):
                return self._named_call(tree.name.removeprefix(CALL), tree.expressions)
            case exp.Array(expressions=[exp.Comprehension() as only]) if not only.args.get("position"):
                return self.compile(macros.comprehension(only))
            case exp.Array():
                return self._call("list_value", *tree.expressions)
            case exp.And() | exp.Or():
                form = forms.both if isinstance(tree, exp.And) else forms.either
                return form_node(form, *map(self.compile, tree.flatten()))
            case exp.Add() | exp.Sub():
                return self._sum(tree)
            case exp.Interval():
                return self._interval(tree)
            case exp.Is():
                return self._is(tree)
            case exp.Between() if not tree.args.get("symmetric"):
                low, high = (kind(this=tree.this, expression=tree.args[key]) for kind, key in _BOUNDS)
                return form_node(forms.both, self.compile(low), self.compile(high))
            case exp.In() if not (tree.args.get("query") or tree.args.get("unnest")):
                return self._in(tree)
            case exp.Like() | exp.ILike() | exp.Escape():
                return self._like(tree)
            case exp.Trim():
                name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(tree.args.get("position") or "", "trim")
                return self._call(name, *filter(None, (tree.this, tree.expression)))
            case exp.Case():
                return self._case(tree)
            case exp.Cast() if not tree.args.get("format"):
                return cast_node(self.compile(tree.this), tree.to, lenient=isinstance(tree, exp.TryCast))
        raise _unsupported(tree)

    def _name(self, first: str, *keys: str) -> Node:
        """Compile a lambda's variable or a field, with the keys that lead into it."""
        if (variable := variable_key(first)) in self._variables:
            items: Node = operator.methodcaller("column", variable)
            return reduce(self._member, keys, items)
        self.fields.append(FieldNode((first, *keys)))
        return self.fields[-1]

    def _named_call(self, name: str, arguments: list[exp.Expr]) -> Node:
        match arguments:
            case [lists, exp.Lambda(expressions=[variable]) as function] if name in WITH_LAMBDA:
                operand = self.compile(lists)
                self._variables.append(variable_key(variable.name))
                body = self.compile(function.this)
                return lambda_node(name, operand, self._variables.pop(), body)
            case _ if name in WITH_LAMBDA:
                raise BadSql(f"{name} does not take these arguments: write {name}(list, x -> ...)")
            case [text, exp.Array(expressions=formats)] if name == "strptime" and formats:
                return self.compile(macros.by_any_format(text, formats))
        if macro := macros.MACROS.get(name):
            _check_count(name, macro, len(arguments))
            return self.compile(macro(*arguments))
        return self._call(name, *arguments)

    def _call(self, name: str, *arguments: exp.Expr) -> Node:
        entry = FUNCTIONS.get(name) or OPERATORS[name]
        nodes = list(map(self.compile, arguments))
        _check_count(name, entry.body if isinstance(entry, Function) else partial(entry, None), len(nodes))
        return function_node(name, entry, *nodes) if isinstance(entry, Function) else form_node(entry, *nodes)

    def _member(self, owner: Node, key: str) -> Node:
        if isinstance(owner, FieldNode):
            owner.path += (key,)
            return owner
        self.other_keys.append(key)
        return function_node(f".{key}", nested.MEMBER, owner, text_constant(key))

    def _subscript(self, owner: Node, index: exp.Expr) -> Node:
        if index.is_string:
            return self._member(owner, index.name)
        if not isinstance(index, exp.Slice):
            return function_node("[]", Function(nested.subscript), owner, self.compile(index))
        if index.args.get("step"):
            raise _unsupported(index)
        ends = index.this or exp.Literal.number(1), index.expression or exp.Literal.number(_TO_THE_END)
        return function_node(
            "[:]", Function(nested.sliced, [None, count, count]), owner, *map(self.compile, ends)
        )

    def _arrow(self, tree: exp.Expr) -> Node:
        """Compile `->` or `->>`, which read text as JSON, and count a list's items from 0."""
        if not isinstance(tree.expression, exp.JSONPath):
            raise _unsupported(tree)
        node = function_node("->", Function(casts.parse_json), self.compile(tree.this))
        for step in tree.expression.expressions[1:]:
            if isinstance(step, exp.JSONPathKey) and isinstance(step.this, str):
                node = self._member(node, step.this)
            elif isinstance(step, exp.JSONPathSubscript) and isinstance(step.this, int):
                node = self._subscript(node, exp.Literal.number(step.this + (step.this >= 0)))
            else:
                raise _unsupported(tree)
        return (
            function_node("->>", Function(casts.to_text), node)
            if isinstance(tree, exp.JSONExtractScalar)
            else node
        )

    def _comparison(self, tree: exp.Expr) -> Node:
        name, comparison = _COMPARISONS[type(tree)]
        function, left, right = comparisons.comparing(comparison), self.compile(tree.this), tree.expression
        if isinstance(right, exp.Any):
            return form_node(forms.quantified(name, function, every=False), left, self.compile(right.this))
        if isinstance(right, exp.Anonymous) and right.name.lower() == "all" and len(right.expressions) == 1:
            return form_node(
                forms.quantified(name, function, every=True), left, self.compile(right.expressions[0])
            )
        return function_node(name, function, left, self.compile(right))

    def _is(self, tree: exp.Is) -> Node:
        operand = self.compile(tree.this)
        if isinstance(tree.expression, exp.Null):
            node = form_node(forms.is_nothing, operand)
        elif isinstance(tree.expression, exp.Boolean):
            node = form_node(
                forms.is_same, form_node(forms.condition, operand), self.compile(tree.expression)
            )
        else:
            raise _unsupported(tree)
        return form_node(forms.negation, node) if tree.args.get("negate") else node

    def _in(self, tree: exp.In) -> Node:
        value = self.compile(tree.this)
        if lists := tree.args.get("field"):
            return function_node("IN", Function(nested.contains), self.compile(lists), value)
        tests, literals = [], dict[pl.DataType, list[pl.Series]]()
        for choice in map(self.compile, tree.expressions):
            if isinstance(choice, Constant) and choice.value.dtype != pl.Null:
                literals.setdefault(choice.value.dtype, []).append(choice.value)
            else:
                tests.append(function_node("IN", comparisons.EQUAL, value, choice))
        tests[:0] = [
            function_node("IN", comparisons.is_among(pl.concat(same)), value) for same in literals.values()
        ]
        if not tests:
            raise BadSql("IN needs at least one value")
        return form_node(forms.either, *tests)

    def _like(self, tree: exp.Expr) -> Node:
        like, escape = (tree.this, [tree.expression]) if isinstance(tree, exp.Escape) else (tree, [])
        if not isinstance(like, exp.Like | exp.ILike):
            raise _unsupported(tree)
        node = self._call(like.key.upper(), like.this, like.expression, *escape)
        return form_node(forms.negation, node) if like.args.get("negate") else node

    def _case(self, tree: exp.Case) -> Node:
        operands = []
        for branch in tree.args["ifs"]:
            test = exp.EQ(this=tree.this, expression=branch.this) if tree.this else branch.this
            operands += [test, branch.args["true"]]
        return form_node(forms.case, *map(self.compile, [*operands, tree.args.get("default") or exp.Null()]))

    def _sum(self, tree: exp.Add | exp.Sub) -> Node:
        """An interval that is written in a sum is added unit by unit, since months differ in length."""
        name, left, right = (
            "+" if isinstance(tree, exp.Add) else "-",
            tree.this.unnest(),
            tree.expression.unnest(),
        )
        if name == "+" and isinstance(left, exp.Interval):
            left, right = right, left
        if not isinstance(right, exp.Interval) or isinstance(left, exp.Interval):
            return self._call(name, left, right)
        node = self.compile(left)
        for unit, amount in self._amounts(right):
            shift = partial(times.shifted, unit=unit, sign=-1 if name == "-" else 1)
            node = function_node(name, Function(shift, [times.operand]), node, amount)
        return node

    def _interval(self, tree: exp.Interval) -> Node:
        node: Node = Constant(pl.Series([0]).cast(times.INTERVAL))
        for unit, amount in self._amounts(tree):
            if unit in times.MONTHS:
                raise BadSql(
                    f"an interval of {unit}s can only be added to a date or timestamp, or taken from one"
                )
            length = Function(partial(times.interval, microseconds=times.MICROSECONDS[unit]))
            node = function_node(
                "INTERVAL", Function(times.add), node, function_node("INTERVAL", length, amount)
            )
        return node

    def _amounts(self, tree: exp.Interval) -> list[tuple[str, Node]]:
        """Return each unit of an interval, with its amount. Months come first, all together."""
        unit = tree.unit.name if tree.unit else ""
        try:
            if not tree.this.is_string:
                return [(times.read_unit(unit), self.compile(tree.this))]
            amounts = times.read_interval(f"{tree.this.name} {unit}")
        except ValueError as error:
            raise BadSql(f"INTERVAL: {error}") from None
        return [(unit, number_constant(f"{amount:f}")) for unit, amount in amounts.items()]


def _check_count(name: str, body: Callable[..., Any], given: int) -> None:
    try:
        inspect.signature(body).bind(*range(given))
    except TypeError:
        raise BadSql(f"{name} does not take {given} argument{'s' * (given != 1)}") from None


def _constant(tree: exp.Expr) -> Constant | None:
    match tree:
        case exp.Null():
            return Constant(nulls(1))
        case exp.Boolean():
            return Constant(pl.Series([tree.this]))
        case exp.Var():
            return text_constant(tree.name)
        case exp.Literal():
            return text_constant(tree.name) if tree.is_string else number_constant(tree.name)
        case exp.Neg() if isinstance(tree.this, exp.Literal) and not tree.this.is_string:
            return number_constant(f"-{tree.this.name}")
    return None


def _unsupported(tree: exp.Expr) -> Exception:
    if tree.find(exp.Query, exp.Window, exp.Star):
        return AcrossRecords()
    return BadSql(f"{tree.sql('duckdb').replace(CALL.upper(), '').replace(CALL, '')} is not supported")
