"""Columns of JSON values lose nothing, whatever types they are converted to and however they are cut."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.model import datatypes as dt
from rowmill.model import frames, nested, values
from rowmill.model.columns import Column, retyped
from rowmill.model.conversion import convert
from rowmill.model.polars_types import to_polars, type_of

quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)

NUMBERS = [
    "0",
    "-7",
    "1.10",
    "2.5",
    "1e3",
    "1E-7",
    "9007199254740993",
    "1" * 30,
    "12345678901234567.89",
    "1e999",
]
numbers = st.sampled_from(NUMBERS) | st.floats(allow_nan=False, allow_infinity=False).map(repr)
strings = st.text('a"\\\n\x00é😀\u2028', max_size=3).map(json.dumps)
keys = st.sampled_from(["a", "b", "", "*", "^a$", 'q"'])


def arrays(items):
    return st.lists(items | st.just("null"), max_size=3).map(lambda texts: f"[{', '.join(texts)}]")


def objects(members):
    pairs = st.lists(st.tuples(keys.map(json.dumps), members | st.just("null")).map(": ".join), max_size=3)
    return pairs.map(lambda texts: f"{{{','.join(texts)}}}")


scalars = [numbers, strings, st.sampled_from(["true", "false"]), st.integers(-9, 9).map(str)]
alike = st.recursive(
    st.sampled_from(scalars), lambda inner: inner.map(arrays) | inner.map(objects), max_leaves=3
)
anything = st.recursive(st.one_of(scalars), lambda inner: arrays(inner) | objects(inner), max_leaves=5)
columns = (alike | st.just(anything)).flatmap(
    lambda each: st.lists(each | st.just("null"), min_size=1, max_size=6)
)


def column_of(texts):
    column, problems = Column.of(list(map(values.decode, texts)), from_json=True)
    assert not problems
    return column


def meaning(value):
    """A value with exact numbers, and without the null members that a struct gives for absent ones."""
    if isinstance(value, dict):
        return {key: meaning(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return list(map(meaning, value))
    return (
        value
        if value is None or isinstance(value, str | bool)
        else ("number", Decimal(values.text_of(value)))
    )


@quick
@given(columns)
def test_a_column_gives_back_each_values_type_digits_and_keys(texts):
    written = [values.encode(values.decode(text)) for text in texts]
    assert list(map(values.encode, frames.to_values(column_of(texts).values))) == written


@quick
@given(columns, st.integers(0, 6))
def test_the_unified_type_holds_every_value_wherever_the_batches_are_cut(texts, cut):
    parts = [column_of(texts[:cut]), column_of(texts[cut:])]
    kind = dt.unify(*(part.data_type() for part in parts))
    assert to_polars(kind) == to_polars(column_of(texts).data_type())
    converted = pl.concat([convert(part, kind) for part in parts])
    assert converted.dtype == to_polars(kind)
    assert list(map(meaning, frames.to_values(converted))) == [meaning(values.decode(text)) for text in texts]


@quick
@given(columns, columns)
def test_typed_columns_are_unified_and_written_as_json_with_no_value_changed(first, second):
    for texts, others in [(first, second), (second, first)]:
        own, other = (convert(each, each.data_type()) for each in map(column_of, (texts, others)))
        widened = convert(Column(own), dt.unify(type_of(own), type_of(other)))
        written = frames.comparable(frames.to_json(widened)).fill_null("null")
        assert [meaning(values.decode(text)) for text in written] == [
            meaning(values.decode(t)) for t in texts
        ]


@pytest.mark.parametrize(
    ("texts", "dtype"),
    [
        (["1", "2.5"], pl.Float64),
        (["9007199254740993", "2.5"], frames.JSON),
        (["1", "1" * 30], pl.Decimal(38, 0)),
        (['{"a":1}', '{"b":["x"]}'], pl.Struct({"a": pl.Int64, "b": pl.List(pl.String)})),
        (['{"a":1}', '{"a":"1"}'], pl.Struct({"a": frames.JSON})),
        (["{}"], frames.JSON),
        (['{"rowmill json":"5"}'], frames.JSON),
        ([f"[{10**30},1]", "[]"], pl.List(pl.Decimal(38, 0))),
        (["[1]", "{}"], frames.JSON),
        ([f'{{"key {number}":{number}}}' for number in range(201)], pl.Map(pl.String, pl.Int64)),
    ],
)
def test_the_type_of_json_values(texts, dtype):
    for kind in (column_of(texts).data_type(), dt.unify_all(column_of([text]).data_type() for text in texts)):
        converted = convert(column_of(texts), kind)
        assert converted.dtype == dtype
        assert list(map(meaning, frames.to_values(converted))) == [meaning(values.decode(t)) for t in texts]


def test_a_value_nested_very_deeply_is_json_below_some_depth():
    column = column_of(["[" * 190 + "]" * 190])
    assert frames.as_text(convert(column, column.data_type()))[0] == "[" * 190 + "]" * 190


def test_nanoseconds_are_not_unified_with_a_year_that_they_cannot_reach():
    fine = pl.Series([1], dtype=pl.Datetime("ns"))
    near, far = (pl.Series([datetime(year, 1, 1)]) for year in (2024, 9999))
    assert to_polars(dt.unify(type_of(fine), type_of(near))) == pl.Datetime("ns")
    assert dt.unify(type_of(fine), type_of(far)) == dt.Json("mixed")


def test_python_values_that_no_column_holds_are_named():
    column, problems = Column.of(["a", object(), "\ud800", [float("nan")]])
    assert column.values.to_list() == ["a", None, None, None] and list(problems) == [1, 2, 3]


def test_a_date_among_strings_is_not_taken_for_text():
    assert Column.of([date(2024, 1, 2), "2024-01-02"])[0].is_text.to_list() == [False, True]


@pytest.mark.parametrize(
    "duration",
    [timedelta(0), timedelta(1), timedelta(1, 3700, 15), timedelta(seconds=-1.5), timedelta(-3, 5)],
)
def test_a_duration_has_one_text_in_a_column_and_alone(duration):
    assert frames.as_text(pl.Series([duration])).to_list() == [values.text_of(duration)]


def test_changed_values_keep_their_columns_type_only_if_it_holds_them():
    earlier = pl.Series([1, 2], dtype=pl.Int8)
    assert retyped([1, 100], earlier).dtype == pl.Int8 and retyped([1, 100], earlier).to_list() == [1, 100]
    assert retyped([1, 300], earlier) is None and retyped([1, 2.5], earlier) is None
    assert retyped([True, 2], earlier) is None


@pytest.mark.parametrize(
    "item", [Decimal("1.50"), date(2024, 1, 2), timedelta(1), {"a": [Decimal("1.5")]}, "text", None]
)
@pytest.mark.parametrize("lengths", [[2, None, 0, 1], [0, 0], [None], [1], []])
def test_lists_and_structs_are_put_together_as_they_were(item, lengths):
    dtype = pl.List(pl.Struct({"v": pl.Series([item]).dtype}))
    lists = pl.Series([None if each is None else [{"v": item}, None][:each] for each in lengths], dtype=dtype)
    again = nested.with_leaves(lists, pl.Series.clone)
    assert again.dtype == dtype and again.to_list() == lists.to_list()


@quick
@given(
    st.lists(st.none() | st.dates())
    | st.lists(
        st.none() | st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=-5))]))
    )
)
def test_a_column_of_dates_or_times_gives_them_back(times):
    assert list(map(str, frames.to_values(Column.of(times)[0].values))) == list(map(str, times))


python_values = st.recursive(
    st.none()
    | st.floats()
    | st.dates()
    | st.decimals(places=2)
    | st.sampled_from(["\n", "\ud800", 1, object]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys | st.just(1), inner, max_size=2),
    max_leaves=3,
)


@quick
@given(st.lists(st.none() | st.lists(python_values, max_size=2), min_size=1, max_size=3))
def test_lists_that_are_made_basic_together_are_as_if_each_had_been(lists):
    quick, problems = Column.of(lists)
    exact, exact_problems = Column.of([each if each is None else tuple(each) for each in lists])
    assert (quick.values.to_list(), quick.type, problems) == (
        exact.values.to_list(),
        exact.type,
        exact_problems,
    )


@quick
@given(st.lists(python_values, max_size=3))
def test_raw_texts_are_the_same_together_as_one_by_one(records):
    assert list(values.lenient_lines(records)) == list(map(values.lenient_line, records))
