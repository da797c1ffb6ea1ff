import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.descriptors.column_casts import typed
from rowmill.descriptors.column_types import ColumnType
from rowmill.descriptors.document import Node, Place
from rowmill.descriptors.library.shapes import SCircle, SPoint

NOON = dt.datetime(2020, 1, 5, 12, 0, 0, 500000)


def kind(name):
    return ColumnType.of(name, Node("column", Place("q.rd", 1)))


AS_POSTGRES = [
    ("integer", " 12 "),
    ("integer", 2.5),
    ("integer", -2.5),
    ("integer", Decimal("0.49")),
    ("integer", "1.0"),
    ("integer", "1_000"),
    ("integer", ""),
    ("integer", True),
    ("integer", math.nan),
    ("integer", 2**31),
    ("smallint", -(2**15)),
    ("smallint", 2**15),
    ("bigint", 2**63),
    ("double precision", "1.5"),
    ("double precision", "-Infinity"),
    ("double precision", ""),
    ("double precision", "1e999"),
    ("double precision", True),
    ("double precision", 7),
    ("real", 1e39),
    ("text", 5),
    ("text", True),
    ("text", 1e-7),
    ("text", 2.0),
    ("text", NOON),
    ("text", NOON.date()),
    ("text", ["a b", None, "c"]),
    ("char", "ab"),
    ("char", "a "),
    ("varchar(3)", "abcd"),
    ("boolean", "yes"),
    ("boolean", " Y"),
    ("boolean", "off"),
    ("boolean", "o"),
    ("boolean", 1),
    ("date", NOON),
    ("date", "2020-1-5"),
    ("date", "2020/01/05 23:00+02"),
    ("date", "5-Jan-2020"),
    ("date", "January 5, 2020"),
    ("date", "20200105"),
    ("date", "2020.005"),
    ("date", "2020-02-30"),
    ("date", ""),
    ("date", 2020),
    ("timestamp", NOON.date()),
    ("timestamp", "2020-01-05T12:00:00.5Z"),
    ("timestamp", "2020-01-05 12:30"),
    ("timestamp", "2020-01-05 24:00:00"),
    ("timestamp", "2020-01-05T23:59:60"),
    ("timestamp", "2020-01-05 25:00:00"),
    ("time", "1:02:03.25"),
    ("time", dt.timedelta(hours=25, minutes=30)),
    ("time", NOON),
    ("integer[]", "{1, 2,NULL}"),
    ("integer[]", [1.5, None]),
    ("integer[]", "1 2"),
    ("text[]", r'{"a,\"b", c}'),
    ("integer[][]", "{{1},{2}}"),
    ("bytea", r"\x00ff"),
]


def test_the_last_cast_is_that_of_postgresql(postgres):
    import psycopg

    differing = []
    with psycopg.connect(postgres.url, autocommit=True, cursor_factory=psycopg.ClientCursor) as connection:
        for number, (name, value) in enumerate(AS_POSTGRES):
            connection.execute(f"CREATE TEMPORARY TABLE t{number} (v {name})")
            try:
                theirs = connection.execute(
                    f"INSERT INTO t{number} VALUES (%s) RETURNING v", [value]
                ).fetchone()[0]
            except psycopg.Error:
                theirs = "refused"
            series, errors = typed([value], kind(name), False)
            if (ours := "refused" if errors else series.to_list()[0]) != theirs:
                differing.append((name, value, ours, theirs))
    assert differing == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("real", 0.1, 0.1),
        ("integer", np.int16(3), 3),
        ("boolean", np.True_, True),
        ("real", np.ma.masked, None),
        ("real[]", np.array([1, 2], dtype=">f4"), [1.0, 2.0]),
        ("text", np.str_("a"), "a"),
        ("timestamp", np.datetime64("2020-01-05T12:00:00.500000000"), NOON),
        ("timestamp", "2020-01-05T14:00:00.5+02:00", NOON),
        ("timestamp", NOON.replace(hour=13, tzinfo=dt.timezone(dt.timedelta(hours=1))), NOON),
        ("spoint", SPoint.fromDegrees(90, 0), [90, 0]),
        ("spoint", "(90d, 0d)", [90, 0]),
        ("spoly", "Polygon ICRS 0 0 90 0 0 45", [0, 0, 90, 0, 0, 45]),
        ("scircle", (90, 0, 45), [90, 0, 45]),
        ("smoc", "3/1,2,3", "3/1-3"),
    ],
)
def test_values_of_other_libraries_and_shapes_are_cast(name, value, expected):
    series, errors = typed([value, None], kind(name), False)
    assert (series.to_list(), errors) == ([expected, None], {})


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("text", "a\0b", "holds a NUL"),
        ("text", "\udcff", "holds bytes"),
        ("text", {"a": 1}, "not text"),
        ("date", "01/02/2020", "not a date"),
        ("spoly", SCircle.fromDALI([1, 2, 3]), "not an spoly"),
        ("real[]", [[1.0]], "not a number"),
    ],
)
def test_what_a_column_cannot_hold_is_an_error_for_that_value(name, value, reason):
    series, errors = typed([None, value], kind(name), False)
    assert list(errors) == [1]
    assert reason in str(errors[1])
    assert series.null_count() == 2


TEXTS = st.one_of(
    st.none(),
    st.text("0123456789+-.eE_ xd", max_size=6),
    st.sampled_from(
        ["nan", "-inf", "Infinity", "1e39", "1e999", "TRUE", "t", "y", "On", "enabled", "٣", "0x1"]
    ),
    st.integers(-(2**64), 2**64).map(str),
    st.floats().map(repr),
    st.from_regex(r"[012][09]{3}-[01][029]-[023][019]([T ][02][034]:[056]0:[056]0(\.5|Z)?)?", fullmatch=True),
)


@given(st.lists(TEXTS, min_size=1, max_size=8), st.booleans())
@pytest.mark.parametrize(
    "name", ["smallint", "bigint", "real", "double precision", "boolean", "date", "timestamp", "text"]
)
def test_casting_by_column_gives_what_casting_each_value_does(name, cells, is_mapped):
    def alone(cell):
        try:
            return repr(kind(name).finished(kind(name).first()(cell) if is_mapped else cell))
        except ValueError:
            return "refused"

    series, errors = typed(cells, kind(name), is_mapped)
    together = ["refused" if index in errors else repr(value) for index, value in enumerate(series.to_list())]
    assert together == list(map(alone, cells))
