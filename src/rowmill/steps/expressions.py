"""The steps that take SQL expressions: `filter`, `assert` and `derive`."""

from collections.abc import Collection, Mapping

import polars as pl

from rowmill.config.document import Setting
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError
from rowmill.model.lineage import Copy
from rowmill.model.protocols import Step
from rowmill.model.reject import Fault
from rowmill.steps import dotted
from rowmill.steps.fields import FieldStep
from rowmill.steps.lacking import mark_derived
from rowmill.steps.sql.expression import SqlExpression
from rowmill.steps.sql.variants import operand
from rowmill.steps.sql_reads import made_from_nested, made_into_members


class _ExpressionStep(FieldStep):
    def __init__(self, label: str, expressions: Collection[SqlExpression]) -> None:
        names = [name for each in expressions for name in each.names]
        super().__init__(label, [*names, *(path for each in expressions for path in _dotted_paths(each))])
        self._found_paths: set[str] = set()

    def count_names(self, batch: Batch, expression: SqlExpression) -> None:
        """Note which of an expression's names and paths the batch has, so that a misspelt one shows."""
        self.find(batch, expression.names)
        for path in _dotted_paths(expression) if len(batch) else ():
            # To look for a path is to read it a second time, so that stops once some record has had it.
            if path not in self._found_paths:
                column = dotted.read_path(batch.part(), path)
                if column is not None and column.indexes != []:
                    self._found_paths.add(path)
            self.count_fields(batch, [path], self._found_paths & {path}, batch.names())


def _inputs(batch: Batch, expression: SqlExpression) -> dict[str, pl.Series]:
    fields = batch.fields(expression.names)
    return {name: operand(column, len(batch)) for name, column in fields.items()}


def _dotted_paths(expression: SqlExpression) -> list[str]:
    """The paths into objects that an expression reads, except those that dots cannot spell."""
    return [".".join(path) for path in expression.paths if len(path) > 1 and "." not in "".join(path)]


def _named_expressions(setting: Setting) -> dict[str, str]:
    """Read a pipeline file's mapping of names to SQL, so that a mistake is told with its own line."""
    texts: dict[str, str] = setting.texts(dict[str, str])
    for name, text in texts.items():
        with setting.document.at(*setting.path, name):
            SqlExpression(text)
    return texts


class Filter(_ExpressionStep):
    """Keeps the records for which a SQL condition is true, and drops the rest."""

    Options = str

    def __init__(self, condition: str) -> None:
        self._condition = SqlExpression(condition)
        super().__init__("filter", [self._condition])

    @classmethod
    def from_file(cls, setting: Setting) -> "Filter":
        return cls(setting.texts(str))

    def definition(self) -> tuple[object, ...]:
        return "filter", self._condition.text

    def process(self, batch: Batch) -> Batch:
        with batch.looking():
            self.count_names(batch, self._condition)
            inputs = _inputs(batch, self._condition)
        verdicts, faults = self._condition.test(inputs, len(batch))
        batch.reject(faults)
        if faults:
            verdicts = frames.without(verdicts.to_frame(), faults).to_series()
        batch.keep_where(verdicts.eq_missing(True))
        return batch


class Assert(_ExpressionStep):
    """Rejects the records for which a SQL condition is not true. Each is given as name: condition."""

    Options = dict[str, str]

    def __init__(self, rules: Mapping[str, str]) -> None:
        if not rules:
            raise UsageError("assert needs at least one rule, as name: condition")
        self._rules = {name: SqlExpression(text) for name, text in rules.items()}
        super().__init__("assert", self._rules.values())

    @classmethod
    def from_file(cls, setting: Setting) -> "Assert":
        return cls(_named_expressions(setting))

    def definition(self) -> tuple[object, ...]:
        return "assert", {name: rule.text for name, rule in self._rules.items()}

    def process(self, batch: Batch) -> Batch:
        with batch.looking():
            for rule in self._rules.values():
                self.count_names(batch, rule)
        for name, rule in self._rules.items():
            with batch.looking():
                inputs = _inputs(batch, rule)
            verdicts, faults = rule.test(inputs, len(batch))
            reason = f"breaks the rule {name}"
            broken = {index: Fault(reason, detail=str(fault)) for index, fault in faults.items()}
            for word, chosen in ("false", ~verdicts), ("null", verdicts.is_null()):
                broken = (
                    dict.fromkeys(chosen.arg_true(), Fault(reason, detail=f"{rule.text} is {word}")) | broken
                )
            batch.reject(dict(sorted(broken.items())))
        return batch


class Derive(_ExpressionStep):
    """Sets fields to SQL expressions, as name: expression, in order."""

    Options = dict[str, str]
    among_secrets = False

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = {name: SqlExpression(text, name) for name, text in fields.items()}
        super().__init__("derive", self._fields.values())

    @classmethod
    def from_file(cls, setting: Setting) -> "Derive":
        return cls(_named_expressions(setting))

    def definition(self) -> tuple[object, ...]:
        return "derive", {name: expression.text for name, expression in self._fields.items()}

    def process(self, batch: Batch) -> Batch:
        for name, expression in self._fields.items():
            self.count_names(batch, expression)
            inputs = _inputs(batch, expression)
            result, faults = expression.evaluate(inputs, len(batch), typed=batch.is_frame)
            batch.fixed = batch.fixed and expression.has_fixed_type(inputs)
            batch.lineage += (Copy((name,), expression.fields),)
            if self.among_secrets:
                batch.lineage += made_from_nested(expression.text, inputs, name, result, batch.rows)
                batch.lineage += made_into_members(inputs, result, batch.rows)
            mark_derived(batch, name, expression.names)
            batch.put({name: result})
            batch.reject(faults)
        batch.schema = batch.schema and batch.schema.unchecked(list(self._fields))
        return batch


def filter(condition: str) -> Step:
    """Return the step that keeps the records for which a SQL condition is true: `filter("amount > 0")`."""
    return Filter(condition)


def assert_that(rules: Mapping[str, str] | None = None, /, **named: str) -> Step:
    """Return the step that rejects records which break a rule: `assert_that(positive="amount > 0")`.

    A condition that is null breaks its rule, as a false one does.
    """
    return Assert({**(rules or {}), **named})


def derive(fields: Mapping[str, str] | None = None, /, **named: str) -> Step:
    """Return the step that sets fields to SQL expressions: `derive(total="quantity * price")`."""
    return Derive({**(fields or {}), **named})
