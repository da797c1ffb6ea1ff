"""How a function is called on columns, so that a row's result is right or is a fault of that row.

A function's body gets series of one length, each of one type and without nulls. It raises `WrongType` for
types that it does not take, and `Invalid` for the rows that it cannot work out; it is then called again
without those.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import reduce
from itertools import product
from operator import and_
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowmill.steps.sql.variants import Part, assemble, indexes, is_null, nulls, type_name, variants

LITERAL = "literal"
"""The name of a series that holds a quoted literal, which may stand for a value of another type."""


class Problem(NamedTuple):
    """Why a row has no result. The expression's text follows `reason`. No part quotes a record's value."""

    reason: str
    detail: str | None = None


OVERFLOW = Problem("overflow in")
NO_NUMBER = Problem("overflow, or no number, in")
DIVISION_BY_ZERO = Problem("division by zero in")


def cannot(detail: str) -> Problem:
    return Problem("cannot work out", detail)


class WrongType(Exception):
    """A function does not take arguments of these types."""


class Invalid(Exception):
    """Some rows of a function's arguments have no result."""

    def __init__(self, problems: Mapping[int, Problem]) -> None:
        self.problems = problems


def refuse(chosen: pl.Series, problem: Problem) -> None:
    """Raise `Invalid` for the rows where `chosen` is true, if there are any."""
    if chosen.any():
        raise Invalid(dict.fromkeys(chosen.arg_true(), problem))


def complete(column: pl.Series, problem: Problem) -> pl.Series:
    """The result of a lenient operation, in which a null stands for `problem`."""
    if column.has_nulls():
        refuse(column.is_null(), problem)
    return column


def each_row(function: Callable[..., Any], dtype: Any, *columns: pl.Series) -> pl.Series:
    """Call a Python function on each row, for what Polars lacks."""
    return pl.Series(list(map(function, *(column.to_list() for column in columns))), dtype=dtype)


class Scope(Struct, frozen=True):
    """The rows for which a part of an expression is worked out.

    A value in a scope is a series with an item for each row, or with one item if it is a constant.
    """

    columns: Mapping[str, pl.Series]
    rows: pl.Series
    """The rows' indexes in `columns`, in ascending order."""
    problems: dict[int, Problem]
    """The first problem of each row, by its index in `columns`."""
    now: datetime | None = None
    widens: bool = True
    """Whether numbers of several types in one result are given a type that holds them all."""
    untyped: set[str] = set()
    """The functions that have given a result of no type."""

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pl.Series:
        column = self.columns[name].alias("")
        return column if len(column) == len(self) else column.gather(self.rows)

    def within(self, at: pl.Series) -> "Scope":
        return replace(self, rows=self.rows.gather(at))

    def full(self, value: pl.Series) -> pl.Series:
        """The value with an item for each row."""
        return value if len(value) == len(self) else value.new_from_index(0, len(self))

    def fail(self, problems: Mapping[int, Problem]) -> None:
        """Record problems, given by their position in this scope."""
        for row, problem in zip(self.rows.gather(list(problems)), problems.values(), strict=True):
            self.problems.setdefault(row, problem)


Node = Callable[[Scope], pl.Series]
"""A compiled part of an expression."""
Convert = Callable[[pl.Series], pl.Series]
"""The body of a function that makes an argument the type that a parameter wants.

If it returns the very series that it was given, then it does so for every series of that type.
"""


class ScalarParameter(Struct, frozen=True):
    """A parameter, such as a pattern, that the body gets as one Python value.

    `read` prepares that value, and raises ValueError for a bad one. If the argument differs from row to row,
    the body is called once for each of its values.
    """

    convert: Convert
    read: Callable[[Any], Any]


class Function(Struct, frozen=True):
    """A function whose result is null if any argument is."""

    body: Callable[..., pl.Series]
    parameters: Sequence[Convert | ScalarParameter | None] = ()
    """How each argument is converted. One with None, or past the end, is passed as it is."""


def call(name: str, function: Function, arguments: Sequence[pl.Series], scope: Scope) -> pl.Series:
    """The function's result for each row of the scope, to which the rows' problems are added."""
    converted, settings = list(arguments), {}
    for position, parameter in enumerate(function.parameters[: len(arguments)]):
        if isinstance(parameter, ScalarParameter):
            settings[position], parameter = parameter.read, parameter.convert
        if parameter and not _is_ready(arguments[position], parameter):
            converted[position] = _Call(name, parameter, {}).run([arguments[position]], scope)
    return _Call(name, function.body, settings).run(converted, scope)


def _is_ready(argument: pl.Series, convert: Convert) -> bool:
    """Whether the conversion would leave the argument as it is."""
    if argument.dtype == pl.Struct:  # it may hold values of several types
        return False
    try:
        return all(convert(empty) is empty for empty in variants(argument.clear()))
    except WrongType:
        return False


class _Call(Struct):
    name: str
    body: Callable[..., pl.Series]
    settings: dict[int, Callable[[Any], Any]]

    def run(self, arguments: Sequence[pl.Series], scope: Scope) -> pl.Series:
        size = 1 if all(len(each) == 1 for each in arguments) else len(scope)
        problems: dict[int, Problem] = {}
        parts = [
            self._attempt(at, group, problems)
            for typed in product(*map(variants, arguments))
            for at, group in self._groups(typed, size)
        ]
        if problems:
            scope.fail(problems if size == len(scope) else dict.fromkeys(range(len(scope)), problems[0]))
        result = assemble(parts, size)
        if result.dtype == pl.Null:
            scope.untyped.add(self.name)
        return result

    def _groups(self, typed: Sequence[pl.Series], size: int) -> Iterator[tuple[pl.Series, list[Any]]]:
        """The rows without a null, grouped by their settings: each group's indexes, and its arguments."""
        constants = {
            position: typed[position].item() for position in self.settings if len(typed[position]) == 1
        }
        columns = [each if len(each) == size else each.new_from_index(0, size) for each in typed]
        at = indexes(size)
        if present := [~is_null(each) for each in columns if each.has_nulls()]:
            at = reduce(and_, present).arg_true()
        groups = [(at, constants)]
        if varying := [position for position in self.settings if position not in constants]:
            keys = pl.DataFrame({str(position): columns[position].gather(at) for position in varying})
            rows = keys.with_columns(at=at).group_by(keys.columns).agg("at").iter_rows()
            groups = [
                (pl.Series(row[-1], dtype=pl.UInt32), constants | dict(zip(varying, row, strict=False)))
                for row in rows
            ]
        for at, settings in groups:
            if None not in settings.values():
                some = columns if len(at) == size else [each.gather(at) for each in columns]
                yield at, [settings.get(position, each) for position, each in enumerate(some)]

    def _attempt(self, at: pl.Series, arguments: list[Any], problems: dict[int, Problem]) -> Part:
        try:
            for position, read in self.settings.items():
                arguments[position] = read(arguments[position])
        except ValueError as error:
            problems |= dict.fromkeys(at, cannot(f"{self.name}: {error}"))
            return at, nulls(len(at))
        while True:
            try:
                return at, self.body(*arguments)
            except WrongType:
                problems |= dict.fromkeys(at, self._wrong_type(arguments))
                return at, nulls(len(at))
            except Invalid as invalid:
                failed = list(invalid.problems)
                problems |= dict(zip(at.gather(failed), invalid.problems.values(), strict=True))
                left = pl.repeat(True, len(at), eager=True).scatter(failed, False)
                at = at.filter(left)
                arguments = [each.filter(left) if isinstance(each, pl.Series) else each for each in arguments]

    def _wrong_type(self, arguments: list[Any]) -> Problem:
        columns = [each for each in arguments if isinstance(each, pl.Series)]
        detail = f"{self.name} cannot take {' and '.join(map(type_name, columns))}"
        if any(each.dtype == pl.String and each.name != LITERAL for each in columns):
            detail += ": a value is text until a schema or CAST gives it a type"
        return cannot(detail)


def call_on_items(
    name: str, function: Function, arguments: Sequence[pl.Series], owners: pl.Series
) -> pl.Series:
    """Call a function on the items of lists, from another's body. `owners` has the row of each item."""
    scope = Scope({}, owners, {})
    result = call(name, function, arguments, scope)
    if scope.problems:
        raise Invalid(scope.problems)
    return result


def of_type(*dtypes: Any) -> Convert:
    """A parameter that takes only these types."""

    def convert(column: pl.Series) -> pl.Series:
        if column.dtype not in dtypes:
            raise WrongType
        return column

    return convert
