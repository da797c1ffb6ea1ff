"""A rule's tree, made into a function of a field's value.

A rule about the value alone becomes a function of that value, written in C where there is one. Any other
becomes a function of a row: the value, the values of the fields that it reads and, in a map, the entry's key.
"""

import operator
import re
from collections.abc import Callable, Iterable
from functools import partial
from math import isfinite
from typing import Any

from rowmill.model.errors import suggestion
from rowmill.shuttle.model import LogField, LogSchema
from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.syntax import (
    MIRRORED,
    Among,
    Blank,
    Coded,
    Combination,
    Comparison,
    Date,
    Matches,
    Measures,
    Reference,
    Rule,
)
from rowmill.shuttle.wire import json_text

Test = Callable[[Any], object]

_OPERATORS: dict[str, Callable[[Any, Any], object]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_NUMBER = re.compile(r"[-+]?(?:([0-9]{1,20})|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_EMPTY = (None, "")
_KEY = LogField("key", "string")


class Predicate:
    """One rule for one field. Where `mistakes` has any, `test` means nothing."""

    def __init__(self, rule: Rule, field: LogField, schema: LogSchema, sees_empty: bool) -> None:
        self.field, self.fields, self.codes = field, schema.fields, schema.codes
        self.sees_empty = sees_empty
        self.mistakes: list[RuleError] = []
        self.reads: list[str] = []
        self.takes_row = self._needs_row(rule)
        self.only_keys = _is_keys(rule)
        """So an entry whose value is null is tested too."""
        self.test = self._of_row(rule, field) if self.takes_row else self._of_value(rule, field)

    def _needs_row(self, rule: Rule) -> bool:
        return any(_is_keys(each) or _has_reference(each) for each in rule.walk())

    def _of_row(self, rule: Rule, subject: LogField) -> Test:
        if not self._needs_row(rule):
            test, index = self._of_value(rule, subject), self._index(None, subject)
            return lambda row: test(row[index])
        if isinstance(rule, Comparison):
            return self._collecting_mistakes(rule, partial(self._comparison_in_row, rule, subject))
        assert isinstance(rule, Combination)
        if rule.name != "keys":
            return _combine(rule.name, [self._of_row(part, subject) for part in rule.parts])
        if subject.shape != "map":
            self.mistakes.append(RuleError("only a map has keys", rule.at))
        of_key = self._of_row(rule.parts[0], _KEY)
        return lambda row: row[-1] is None or of_key(row)

    def _of_value(self, rule: Rule, subject: LogField) -> Test:
        if isinstance(rule, Combination):
            return _combine(rule.name, [self._of_value(part, subject) for part in rule.parts])
        return self._collecting_mistakes(rule, partial(self._simple, rule, subject))

    def _collecting_mistakes(self, rule: Rule, build: Callable[[], Test]) -> Test:
        try:
            return build()
        except RuleError as error:
            self.mistakes.append(RuleError(error.problem, rule.at))
            return bool

    def _simple(self, rule: Rule, subject: LogField) -> Test:
        if isinstance(rule, Blank):
            return lambda _: True
        if isinstance(rule, Comparison) and rule.right == "":
            return _EMPTY.__contains__ if rule.operator == "=" else lambda value: value not in _EMPTY
        if subject.shape == "json":
            raise RuleError("a json field can only be tested for being empty; check its parts as children")
        test = self._of_filled(rule, subject)
        if not self.sees_empty:
            return test
        if subject.scalar == "string":
            if_empty = bool(test(""))
        else:
            if_empty = isinstance(rule, Comparison) and rule.operator == "<>"
        return lambda value: if_empty if value is None or value == "" else test(value)

    def _of_filled(self, rule: Rule, subject: LogField) -> Test:
        match rule:
            case Matches():
                return _on_text(rule.pattern.fullmatch, subject)
            case Date():
                return _on_text(rule.form.test, subject)
            case Measures():
                return rule.length.test(subject.scalar)
            case Among():
                return frozenset(_literal(value, subject) for value in rule.values).__contains__
            case Coded():
                return self._code_list(rule.code_list, subject).__contains__
        assert isinstance(rule, Comparison) and isinstance(rule.right, str)
        return partial(_OPERATORS[MIRRORED[rule.operator]], _literal(rule.right, subject))

    def _code_list(self, name: str, subject: LogField) -> frozenset[object]:
        values = self.codes[_known(name, self.codes, "code list")]
        if subject.scalar == "string":
            return frozenset(values)
        if numbers := frozenset(map(_as_number, values)) - {None}:
            return numbers
        raise RuleError(f"{subject.name} is a number, and the code list {name} has none")

    def _comparison_in_row(self, rule: Comparison, subject: LogField) -> Test:
        left, at = self._field(rule.left, subject), self._index(rule.left, subject)
        if rule.right == "":
            empties: tuple[object, ...] = (*_EMPTY, [], {}) if left.shape in ("list", "map") else _EMPTY
            wanted = rule.operator == "="
            return lambda row: (row[at] in empties) is wanted
        compare = _OPERATORS[rule.operator]
        if isinstance(rule.right, str):
            self._comparable(left)
            literal = _literal(rule.right, left)
            if left.scalar != "string":
                unequal = rule.operator == "<>"
                return lambda row: unequal if (one := _as_number(row[at])) is None else compare(one, literal)
            if rule.operator in ("=", "<>"):
                return lambda row: compare(row[at], literal)
            return lambda row: (one := _as_text(row[at])) and compare(one, literal)
        right, other_at = self._field(rule.right, subject), self._index(rule.right, subject)
        self._comparable(left)
        self._comparable(right)
        read = _as_text if left.scalar == right.scalar == "string" else _as_number
        orders = rule.operator not in ("=", "<>")

        def test(row: tuple[Any, ...]) -> object:
            one, other = read(row[at]), read(row[other_at])
            if one is None or other is None:
                return not orders and compare(_as_text(row[at]), _as_text(row[other_at]))
            return compare(one, other)

        return test

    def _comparable(self, field: LogField) -> None:
        if field.shape == "json" or (field.shape != "scalar" and field is not self.field):
            raise RuleError(f"{field.name} is a {field.shape}, so it can only be compared with $empty")

    def _field(self, reference: Reference | None, subject: LogField) -> LogField:
        if reference is None:
            return subject
        fields = self.fields | {self.field.name: self.field}
        return fields[_known(reference.name, fields, "field")]

    def _index(self, reference: Reference | None, subject: LogField) -> int:
        field = self._field(reference, subject)
        if field is _KEY or field is self.field:
            return -1 if field is _KEY else 0
        if field.name not in self.reads:
            self.reads.append(field.name)
        return self.reads.index(field.name) + 1


def _is_keys(rule: Rule) -> bool:
    return isinstance(rule, Combination) and rule.name == "keys"


def _has_reference(rule: Rule) -> bool:
    return isinstance(rule, Comparison) and (rule.left is not None or isinstance(rule.right, Reference))


def _combine(name: str, tests: list[Test]) -> Test:
    if name == "not":
        (test,) = tests
        return lambda value: not test(value)
    if name == "if":
        condition, then, otherwise = tests
        return lambda value: then(value) if condition(value) else otherwise(value)
    if len(tests) == 1:
        return tests[0]
    # Halves keep the calls shallow, however many parts there are.
    middle = len(tests) // 2
    first, second = _combine(name, tests[:middle]), _combine(name, tests[middle:])
    if name == "and":
        return lambda value: first(value) and second(value)
    return lambda value: first(value) or second(value)


def _on_text(test: Test, subject: LogField) -> Test:
    if subject.scalar == "string":
        return test
    spell = "%d".__mod__ if subject.scalar == "long" else json_text
    return lambda number: test(spell(number))


def _known(name: str, names: Iterable[str], what: str) -> str:
    """The name itself, or the only one that differs from it in letter case."""
    if name in names:
        return name
    alike = [each for each in names if each.casefold() == name.casefold()]
    if len(alike) != 1:
        raise RuleError(f"no {what} {name}; {suggestion(name, names)}")
    return alike[0]


def _literal(text: str, field: LogField) -> object:
    if field.scalar == "string":
        return text
    if (number := _as_number(text)) is None:
        raise RuleError(f'{field.name} is a number, and "{text}" is not')
    return number


def _as_number(value: object) -> float | None:
    """Another field has not been checked yet, and a header's number may come as text."""
    if type(value) is int or type(value) is float:
        return value
    if not isinstance(value, str) or not (found := _NUMBER.fullmatch(value)):
        return None
    number = int(value) if found[1] else float(value)
    return number if isfinite(number) else None


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    return json_text(value) if isinstance(value, int | float) else None
