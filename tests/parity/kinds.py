"""The kinds of value that records hold, and a strategy for records that have one field of each kind."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal

from hypothesis import Phase, settings
from hypothesis import strategies as st

ABSENT = object()
"""Stands for a key that the record does not have."""

# Every example has all the edge values, so a failure needs no shrinking, and a few examples go far.
# Set PARITY_EXAMPLES for a longer search.
quick = settings(max_examples=int(os.environ.get("PARITY_EXAMPLES", 2)), phases=[Phase.generate])


def parse_json(text):
    """Parses JSON, keeping the digits of fractions, and refusing NaN and the infinities."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_float=Decimal, parse_constant=refuse)


def to_json(value):
    """Spells a value as JSON, with a decimal's own digits, and dates and times as ISO 8601."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, date | time):
        return json.dumps(value.isoformat())
    return json.dumps(value, ensure_ascii=False)


def to_text(value):
    """Spells a value as the text of a CSV cell."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return value.isoformat() if isinstance(value, date | time) else to_json(value)


@dataclass(frozen=True)
class Kind:
    edges: list
    """The values that every example has."""
    values: st.SearchStrategy
    parse: Callable
    """Reads a value of this kind from an output that holds it as text."""


ODD_KEY = 'Größe "in" m², a.b'
_TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"]), max_size=12)
_INTEGERS = st.integers(-(10**9), 10**9)
_FIRST_DAY = datetime(1901, 1, 1)
_PERSON = st.builds(dict, name=_TEXT, age=st.none() | _INTEGERS, home=st.builds(dict, owned=st.booleans()))
_JSON = st.recursive(
    st.booleans() | _INTEGERS | _TEXT,
    lambda items: st.lists(items, max_size=2) | st.dictionaries(_TEXT, items, max_size=2),
    max_leaves=3,
)


def _cents(number):
    return Decimal(number).scaleb(-2)


KINDS = {
    "text": Kind(["", " a ", 'say "x", y', "two\nlines", "é😀\u2028", "\\N", "=1+1", "null"], _TEXT, str),
    "code": Kind(["02134", "+1", "1.10", "1.1", "1e3"], st.integers(0, 999).map("{:05}".format), str),
    ODD_KEY: Kind(["x"], _TEXT, str),
    "integer": Kind([0, -1, 2**31], _INTEGERS, int),
    "long": Kind([2**53 + 1, 2**63 - 1, -(2**63)], st.integers(-(2**63), 2**63 - 1), int),
    "huge": Kind([2**63, -(10**30) - 1, 7], st.integers(-(10**37), 10**37), int),
    "float": Kind([0.1, -2.5, 1e-7, 1.5e300], _INTEGERS.map(lambda number: number / 1000), float),
    "decimal": Kind(
        [Decimal("1.10"), Decimal("12345678901234567.89"), Decimal("-0.01")], _INTEGERS.map(_cents), Decimal
    ),
    "boolean": Kind([True, False], st.booleans(), {"true": True, "false": False}.__getitem__),
    "date": Kind([date(2024, 2, 29), date(9999, 12, 31)], st.dates(_FIRST_DAY.date()), date.fromisoformat),
    "time": Kind(
        [time(0, 0, 1), time(23, 59, 59)],
        st.times().map(lambda value: value.replace(microsecond=0, fold=0)),
        time.fromisoformat,
    ),
    "timestamp": Kind(
        [datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 3, 31, 2, 30)],
        st.datetimes(_FIRST_DAY).map(lambda value: value.replace(microsecond=0, fold=0)),
        datetime.fromisoformat,
    ),
    "instant": Kind(
        [datetime(2024, 1, 31, 23, 59, 59, 999999, UTC), datetime(1970, 1, 1, tzinfo=UTC)],
        st.datetimes(_FIRST_DAY, datetime(2200, 1, 1), timezones=st.just(UTC)),
        datetime.fromisoformat,
    ),
    "list": Kind([[], ["a", None, 'b,"c"'], ["NULL"]], st.lists(_TEXT, max_size=3), parse_json),
    "object": Kind([{"name": "", "age": None, "home": {"owned": True}}], _PERSON, parse_json),
    "mixed": Kind([1, "1", True, "true", Decimal("1.10"), [1, "a"], {}, {"": [{}]}], _JSON, parse_json),
}
"""Each kind, under the name of the field that holds it."""

RECORD_COUNT = 12


@st.composite
def records(draw, fields):
    """Records with an `id` from 1. Each of `fields` has its edge values, others, a null and an absent key."""
    shuffler = draw(st.randoms(use_true_random=True))
    table = [{"id": number} for number in range(1, RECORD_COUNT + 1)]
    for field in fields:
        kind = KINDS[field]
        column = [*kind.edges, None, ABSENT, draw(kind.values), draw(kind.values)]
        column += shuffler.choices(column, k=RECORD_COUNT - len(column))
        shuffler.shuffle(column)
        for record, value in zip(table, column, strict=True):
            if value is not ABSENT:
                record[field] = value
    return table
