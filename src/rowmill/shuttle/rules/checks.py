"""What a field's values must pass, beyond having the right type."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from rowmill.shuttle.model import LogField, LogSchema
from rowmill.shuttle.rules import RuleError, children
from rowmill.shuttle.rules.lengths import Length, parse_length
from rowmill.shuttle.rules.predicates import Predicate, Test
from rowmill.shuttle.rules.syntax import Combination, Comparison, Rule, parse

_QUOTED_LENGTH = 120


class Check(Struct, frozen=True):
    field: str
    """The field's name, or a child's path."""
    reason: str
    """Why a log fails. It may quote the schema, and never a value."""
    test: Callable[..., object]
    """Takes the value, of the field's type, then those of `reads`, of any type. Truthy if it passes."""
    reads: tuple[str, ...] = ()


class FieldChecks(Struct, frozen=True):
    judges_empty: bool
    """The rule mentions `$empty`. Only then may the checks be given an empty value, as None."""
    checks: list[Check]


def checks_for(field: LogField, rule: str | None, schema: LogSchema) -> FieldChecks:
    """`rule` is the one in force, the field's own or an event's. Raises RuleError if there are mistakes."""
    built = _Builder(field, rule, schema)
    if built.mistakes:
        raise RuleError(f"{field.name}: {built.mistakes[0]}")
    return FieldChecks(built.judges_empty, built.checks)


def mistakes_in(field: LogField, rule: str | None, schema: LogSchema) -> list[str]:
    """All that is wrong with the field's length and children, and with `rule` as a rule for it."""
    return _Builder(field, rule, schema).mistakes


class _Builder:
    def __init__(self, field: LogField, rule: str | None, schema: LogSchema) -> None:
        self.field, self.schema = field, schema
        self.judges_empty = False
        self.checks: list[Check] = []
        self.mistakes: list[str] = []
        parts: list[Rule] = []
        about_rule = f"rule {_shortened(rule or '')}"
        if rule and rule.strip():
            with self.collecting_mistakes(about_rule):
                tree = parse(rule)
                self.judges_empty = any(isinstance(r, Comparison) and r.says_empty for r in tree.walk())
                parts = _conjuncts(tree)
        if field.type == "fixed string" and field.size is not None:
            self.add_length(Length(field.size, field.size), f"not exactly {field.size} characters")
        if length := (field.length or "").strip():
            with self.collecting_mistakes(f"length {_shortened(length)}"):
                self.add_length(parse_length(length), f"its length is not {length}")
        for part in parts:
            self.mistakes += [f"{about_rule}: {mistake}" for mistake in self.add_rule(part)]
        for child in field.children:
            self.add_child(child)

    @contextmanager
    def collecting_mistakes(self, about: str) -> Iterator[None]:
        try:
            yield
        except RuleError as error:
            self.mistakes.append(f"{about}: {error}")

    def add_length(self, length: Length, reason: str) -> None:
        if self.field.shape == "json":
            raise RuleError("a json field has no length; check its parts as children")
        test = _on_items(length.test(self.field.scalar), self.field)
        if self.judges_empty:
            test = _or_empty(test)
        self.checks.append(Check(self.field.name, reason, test))

    def add_rule(self, rule: Rule) -> list[RuleError]:
        predicate = Predicate(rule, self.field, self.schema, self.judges_empty)
        reason = f"fails the rule {_shortened(rule.text)}"
        self.checks.append(Check(self.field.name, reason, _on_field(predicate), tuple(predicate.reads)))
        return predicate.mistakes

    def add_child(self, child: LogField) -> None:
        inner = _Builder(child, child.rule, self.schema)
        self.mistakes += [f"{child.name}: {mistake}" for mistake in inner.mistakes]
        with self.collecting_mistakes(child.name):
            if self.field.shape != "json":
                raise RuleError("only a json field has children")
            self.checks += _child_checks(child, inner, children.finder(self.field.name, child.name))


def _conjuncts(rule: Rule) -> list[Rule]:
    if isinstance(rule, Combination) and rule.name == "and":
        return [each for part in rule.parts for each in _conjuncts(part)]
    return [rule]


def _shortened(text: str) -> str:
    line = " ".join(text.strip().splitlines())
    return line if len(line) <= _QUOTED_LENGTH else f"{line[:_QUOTED_LENGTH]}..."


def _or_empty(test: Test) -> Test:
    return lambda value: value is None or value == "" or test(value)


def _on_items(test: Test, field: LogField) -> Test:
    if field.shape not in ("list", "map"):
        return test
    is_map = field.shape == "map"

    def each(collection: Any) -> bool:
        for item in collection.values() if is_map else collection:
            if item is not None and not test(item):
                return False
        return True

    return each


def _on_field(predicate: Predicate) -> Callable[..., object]:
    test, field, sees_empty = predicate.test, predicate.field, predicate.sees_empty
    if field.shape not in ("list", "map"):
        return (lambda *row: test(row)) if predicate.takes_row else test
    if not predicate.takes_row:
        each = _on_items(test, field)
        return (lambda collection: each(collection) if collection else test(None)) if sees_empty else each
    is_map, only_keys = field.shape == "map", predicate.only_keys

    def each_entry(collection: Any, *others: Any) -> object:
        if not collection:
            return not sees_empty or test((None, *others, None))
        entries = collection.items() if is_map else enumerate(collection)
        return all(test((item, *others, key)) for key, item in entries if item is not None or only_keys)

    return each_entry


def _child_checks(child: LogField, inner: _Builder, find: Callable[[Any], list[Any]]) -> Iterator[Check]:
    """Each stands alone, and leaves to the others the faults that they report."""
    fits = children.type_test(child)
    judged_if_empty = inner.judges_empty and not child.nullable

    def on_parts(test: Callable[..., object]) -> Callable[..., bool]:
        return lambda value, *others: value is None or all(test(part, *others) for part in find(value))

    def if_typed(test: Callable[..., object]) -> Callable[..., object]:
        def guarded(part: Any, *others: Any) -> object:
            if part is None or part == "":
                return not judged_if_empty or test(None, *others)
            return not fits(part) or test(part, *others)

        return guarded

    yield Check(child.name, f"not a {child.spelt_type}", on_parts(_or_empty(fits)))
    if not child.nullable and not inner.judges_empty:
        yield Check(child.name, "missing or empty", on_parts(lambda part: part is not None and part != ""))
    for check in inner.checks:
        yield Check(child.name, check.reason, on_parts(if_typed(check.test)), check.reads)
