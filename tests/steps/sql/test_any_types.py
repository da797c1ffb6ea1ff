"""Every function and operator on every type: a row's answer is its own, whatever its column is like."""

import json
import pickle
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import product

import polars as pl
import pytest

from rowmill import UsageError
from rowmill.model import frames, values
from rowmill.steps.sql.expression import SqlExpression
from rowmill.steps.sql.functions import FUNCTIONS

NAN, INFINITY = float("nan"), float("inf")
IN_JSON = [
    pl.Series([0, 2, -1, 2**63 - 1, -(2**63), None]),
    pl.Series([0.5, 2.0, -1e308, 19.99, 5e-324, None]),
    pl.Series([Decimal("12345678901234567.89"), Decimal("9" * 36 + ".99"), None], dtype=pl.Decimal(38, 2)),
    pl.Series(
        ["", "a,é", "day", "%d/%m/%Y", "(", "1", "UTC", "2026-01-31", "2026-01-31T10:00:00+05:30", None]
    ),
    pl.Series([True, False, None]),
    pl.Series([[2, None, 1, 2], [], [2**63 - 1, 1], None]),
    pl.Series([["b", "a"], [None], None]),
    pl.Series([{"a": 1, "Day": "x"}, {"a": None, "Day": None}, None]),
]
OTHERS = [
    pl.Series([NAN, INFINITY, -0.0, None]),
    pl.Series([2**64 - 1, 0], dtype=pl.UInt64),
    pl.Series([Decimal("0." + "9" * 38)], dtype=pl.Decimal(38, 38)),
    pl.Series([date.min, date.max, date(2026, 1, 31), None]),
    pl.Series([datetime.min, datetime.max, datetime(2026, 3, 29, 2, 30), None]),
    pl.Series([datetime(2026, 3, 29, 2, 30, tzinfo=UTC), None], dtype=pl.Datetime("ns", "Asia/Kolkata")),
    frames.as_moments(pl.Series([datetime(2026, 1, 1)] * 2 + [None]), pl.Series([3600, None, None])),
    pl.Series([time.min, time.max, None]),
    pl.Series([timedelta(hours=-26), timedelta(days=10**8), None]),
    pl.Series([b"\xff", None]),
    pl.Series([[NAN, 1.5], [1e308, 1e308], None]),
    pl.Series([[[1], []], None]),
    pl.Series([{"a": 1}, {"A": 2, "1": 3}, None], dtype=pl.Map(pl.String, pl.Int64)),
    pl.Series(["a", None], dtype=pl.Categorical),
    pl.Series([None]),
    frames.as_json(
        pl.Series(["1", "1.5", '"a"', "null", "1e999", '[1,"a",[2]]', "[1,2.5]", '{"a":[]}', None])
    ),
]
TYPES = "INT UBIGINT DOUBLE DECIMAL(5,2) NUMERIC TEXT BOOLEAN DATE TIME TIMESTAMP TIMESTAMPTZ JSON"
OPERATORS = "+ - * / // % ^ || = < & AND LIKE ILIKE ~ IN <=>"
OTHER_FORMS = [
    "-a",
    "NOT a",
    "a IS TRUE",
    "a[b]",
    "a[b:c]",
    "a.day",
    "a ->> 'a'",
    "a IN (1, 2.5, b)",
    "[a, b]",
]
OTHER_FORMS += ["a IN ('1', '2')", "a = ANY(b)", "a > ALL(b)", "a + INTERVAL (b) MONTH", "INTERVAL (a) DAY"]
OTHER_FORMS += ["a - INTERVAL '1 day 2 hours'", "CASE a WHEN b THEN c ELSE a END", "a = '2026-01-31'"]
OTHER_FORMS += ["date_trunc('week', a)", "date_diff('month', a, b)", "a AT TIME ZONE 'Europe/Berlin'"]
OTHER_FORMS += ["strftime(a, '%F %T')", "round(a, -2)", "round(a, 1)", "trunc(a, 38)", "coalesce(a, b) * 2"]
OTHER_FORMS += ["list_transform(a, x -> x + b)", "list_filter(a, x -> x = b)", "list_append(a, b)"]


def expressions():
    texts = (
        [f"a {each} b" for each in OPERATORS.split()]
        + [f"CAST(a AS {each})" for each in TYPES.split()]
        + OTHER_FORMS
    )
    one_name_each = {id(entry): name for name, entry in FUNCTIONS.items()}.values()
    texts += [f"{name}({', '.join('abcd'[:count])})" for name in one_name_each for count in (1, 2, 3)]
    for text in texts:
        try:
            yield SqlExpression(text)
        except UsageError as error:
            assert "does not take" in str(error) or text.startswith("normalize(a, b")


EXPRESSIONS = list(expressions())


def answers(expression, columns, size):
    result, faults = expression.evaluate(columns, size)
    assert len(result) == size
    return [
        faults[row].reason if row in faults else plain(each)
        for row, each in enumerate(frames.to_values(result))
    ]


def plain(value):
    """A value as JSON has it, without the difference between 2 and 2.0."""
    if isinstance(value, float) and value - value != 0:
        return str(value)
    if isinstance(value, list):
        return list(map(plain, value))
    return json.loads(values.encode(value), parse_float=Decimal)


def rows_of(kinds, names, chance, size):
    picks = chance.choices(list(product(*(range(len(kind)) for kind in kinds))), k=size)
    return {
        name: kind.gather(at) for name, kind, at in zip(names, kinds, zip(*picks, strict=True), strict=True)
    }


def as_json(column):
    return frames.as_json(pl.Series([values.encode(each).decode() for each in frames.to_values(column)]))


def check_alone(expression, kinds, chance, size):
    columns = rows_of(kinds, expression.names, chance, size)
    together = answers(expression, columns, size)
    for row in chance.sample(range(size), size // 4):
        alone = {name: column[row : row + 1] for name, column in columns.items()}
        alone = {name: pl.Series([None]) if each[0] is None else each for name, each in alone.items()}
        [answer] = answers(expression, alone, 1)
        # A result of several types is JSON, in which NaN is a word.
        assert answer == together[row] or any(word in str(answer) for word in ("nan", "inf")), alone


def check_json(expression, kinds, chance, size):
    columns = rows_of(kinds, expression.names, chance, size)
    in_json = {name: as_json(column) for name, column in columns.items()}
    assert answers(expression, in_json, size) == answers(expression, columns, size), columns


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda each: each.text)
def test_an_answer_depends_neither_on_other_rows_nor_on_the_format(expression):
    chance = random.Random(expression.text)
    for _ in range(3):
        check_alone(expression, chance.choices(IN_JSON + OTHERS, k=len(expression.names)), chance, 8)
        check_json(expression, chance.choices(IN_JSON, k=len(expression.names)), chance, 8)


def test_an_expression_can_be_pickled():
    copy = pickle.loads(pickle.dumps(SqlExpression("1 / a", "r")))
    result, faults = copy.evaluate({"a": pl.Series([2, 0])}, 2)
    assert (result.to_list(), str(faults[1])) == ([0.5, None], "r: division by zero in 1 / a")
