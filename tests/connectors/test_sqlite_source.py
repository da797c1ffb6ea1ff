"""SQLite as a source: its snapshot, and the types of columns that may hold anything."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.sql import table_splits
from rowmill.connectors.sql.sqlite.connection import bindable
from rowmill.connectors.sql.sqlite.streaming import plain_rows, table_rows
from rowmill.connectors.sql.sqlite.types import declared_dtype
from rowmill.connectors.sql.stored_values import stored_column, typed
from rowmill.model.errors import RowmillError
from tests.support.running import read_jsonl

DECLARED = [
    *("INTEGER", "TEXT", "REAL", "BLOB", "", "NUMERIC", "DECIMAL(10, 2)", "BOOLEAN", "DATE", "TIME"),
    *("DATETIME", "varchar(3)", "ANY", "UUID", '"NOT NULL); --"'),
]
VALUES = [
    *("NULL", "0", "1", "-9223372036854775808", "9007199254740993", "1.5", "2.0", "0.1 + 0.2", "9e999", "''"),
    *("'007'", "'abc'", "'a' || char(0) || 'é'", "x''", "x'00ff'", "CAST(x'61ff' AS TEXT)", "'2024-01-02'"),
    *("'2024-01-02 03:04:05.000'", "'2024-01-02T03:04:05+02:00'", "'03/04/2024'", "'03:04'", "'t'"),
]


def run(script, path="in.db"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def stored(query, path):
    """Return a query's rows, with each value's storage class and exact bytes."""
    with closing(sqlite3.connect(path)) as connection:
        connection.text_factory = lambda text: ("text", text)
        return [tuple(map(repr, row)) for row in connection.execute(query)]


def column_of(declared, *values):
    rows = ", ".join(f"({number}, {value})" for number, value in enumerate(values, 11))
    run(f"CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared}); INSERT INTO t VALUES {rows}")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(table_splits, "rows_a_batch", lambda width: 5)


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_copy_is_equal_class_by_class_with_its_types_key_and_not_null(small_batches, mode):
    columns = ", ".join(f"c{number} {declared}" for number, declared in enumerate(DECLARED))
    rows = ", ".join(
        f"({n}, coalesce({v}, 5), {', '.join([v] * len(DECLARED))})" for n, v in enumerate(VALUES)
    )
    run(f"CREATE TABLE t (a INT NOT NULL, b, {columns}, PRIMARY KEY (b, a)); INSERT INTO t VALUES {rows}")
    report = rowmill.load("sqlite:///in.db?table=t", f"sqlite:///out.db?table=t&mode={mode}")
    assert (report.delivered, report.rejected) == (len(VALUES), 0)
    assert stored("SELECT * FROM t ORDER BY a", "out.db") == stored("SELECT * FROM t ORDER BY a", "in.db")
    layout = "SELECT name, replace(type, 'ANY', ''), [notnull], pk FROM pragma_table_info('t')"
    assert stored(layout, "out.db") == stored(layout, "in.db")


@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("CREATE TABLE t (v ANY) STRICT; INSERT INTO t VALUES ('007'), (7), (7.0)", "table=t"),
        ("CREATE TABLE t (v INTEGER PRIMARY KEY) WITHOUT ROWID; INSERT INTO t VALUES (1), ('a')", "table=t"),
        ("CREATE TABLE t (v INTEGER PRIMARY KEY DESC); INSERT INTO t VALUES (NULL), (5)", "table=t"),
        ("CREATE TABLE t (a INT, b AS (a * 2), c TEXT AS (a) STORED); INSERT INTO t VALUES (4)", "table=T"),
        ("CREATE TABLE t (a TEXT, b TEXT AS (json_quote(a))); INSERT INTO t VALUES ('x')", "table=t"),
        ("CREATE TABLE t (_ROWID_ INT, a TEXT); INSERT INTO t VALUES (NULL, 'x'), (1, 'y')", "table=t"),
        ("CREATE VIRTUAL TABLE t USING fts5(a, b); INSERT INTO t VALUES ('x y', 3)", "table=t"),
        (
            "CREATE TABLE a (v INT); CREATE TABLE b (v TEXT); INSERT INTO a VALUES (1);"
            "INSERT INTO b VALUES ('007'); CREATE VIEW t AS SELECT v FROM a UNION ALL SELECT v FROM b "
            "UNION ALL SELECT v FROM a",
            "table=t",
        ),
        ("PRAGMA encoding = 'UTF-16'; CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('é😀')", "table=t"),
        ("CREATE TABLE t (v DATE, w); INSERT INTO t VALUES ('x', 1.0)", "query=SELECT * FROM t; -- all"),
    ],
)
def test_other_kinds_of_table_are_copied_as_they_read(script, source):
    run(script)
    rowmill.load(f"sqlite:///in.db?{source}", "sqlite:///out.db?table=t")
    assert sorted(stored("SELECT * FROM t", "out.db")) == sorted(stored("SELECT * FROM t", "in.db"))


@pytest.mark.parametrize(
    ("declared", "fitting", "misfits"),
    [
        ("BIGINT", {"-9223372036854775808": -(2**63), "NULL": None}, ["'abc'", "1.5", "''", "x'01'", "1e19"]),
        ("TEXT", {"''": "", "7": "7"}, ["x'61'", "CAST(x'ff' AS TEXT)"]),
        ("DOUBLE", {"0.1 + 0.2": 0.1 + 0.2, "9e999": float("inf")}, ["'1,5'"]),
        ("BLOB", {"x'00ff'": b"\0\xff"}, ["'a'", "1"]),
        ("BOOLEAN", {"1": True, "0": False, "'t'": True, "'FALSE'": False}, ["2", "-1", "'maybe'", "0.5"]),
        ("NUMERIC(5, 2)", {"0.99": Decimal("0.99"), "7": Decimal(7)}, ["1.239", "1000", "1e-30", "9e999"]),
        ("NUMERIC", {"1.5": 1.5, "2": 2.0}, ["9007199254740993", "9223372036854775807"]),
        (
            "DATE",
            {"'2024-02-29'": date(2024, 2, 29), "'0001-01-01 00:00:00'": date.min},
            ["'2023-02-29'", "'03/04/2024'", "'2024-01-01 10:00:00'", "20240101", "''", "'0000-00-00'"],
        ),
        ("TIME", {"'03:04'": time(3, 4), "'03:04:05.5'": time(3, 4, 5, 500_000)}, ["'24:00:00'", "'3 pm'"]),
        (
            "TIMESTAMP",
            {
                "'2024-01-02 03:04:05'": datetime(2024, 1, 2, 3, 4, 5),
                "'2024-01-02T03:04'": datetime(2024, 1, 2, 3, 4),
                "'2024-01-02'": datetime(2024, 1, 2),
            },
            ["1700000000", "2460000.5", "'2024-01-02 03:04:05.1234567'", "'2016-12-31 23:59:60'"],
        ),
        ("DATETIME", {"'2024-01-02 03:04:05+02:00'": datetime(2024, 1, 2, 1, 4, 5, tzinfo=UTC)}, []),
        ("DATETIME", {"1700000000": 1700000000}, []),
        ("", {"1": 1}, ["x'01'"]),
        ("", {"1": "1", "'1'": '"1"'}, []),
        ("UUID", {"x'01'": b"\1"}, []),
    ],
)
def test_parquet_gets_the_values_that_fit_and_the_others_are_rejects_with_their_keys(
    declared, fitting, misfits
):
    column_of(declared, *fitting, *misfits)
    rowmill.load("sqlite:///in.db?table=t", "out.parquet", rejects="rejects.jsonl")
    assert pq.read_table("out.parquet")["v"].to_pylist() == list(fitting.values())
    rows = range(len(fitting) + 1, len(fitting) + len(misfits) + 1)
    rejects = read_jsonl("rejects.jsonl") if misfits else []
    assert [(each["source"], each["line"], each["key"]) for each in rejects] == [
        ("in.db (table t)", row, {"id": row + 10}) for row in rows
    ]


@settings(max_examples=60)
@given(
    st.lists(
        st.floats(allow_nan=False)
        | st.decimals(-9999, 9999, places=3).map(float)
        | st.integers(-(2**63), 2**63 - 1),
        min_size=1,
    )
)
def test_a_number_is_a_decimal_exactly_if_its_shortest_digits_fit(numbers):
    column, unheld = typed(stored_column(numbers), pl.Decimal(5, 2))
    exact = [Decimal(repr(number)) for number in numbers]
    expected = [each if abs(each) < 1000 and each == round(each, 2) else None for each in exact]
    assert column.to_list() == expected
    assert sorted(unheld) == [row for row, each in enumerate(expected) if each is None]


CELLS = st.sampled_from(VALUES) | st.text().map(lambda text: f"CAST(x'{text.encode().hex()}' AS TEXT)")


@settings(max_examples=60)
@given(
    st.dictionaries(st.sampled_from([-(2**63), -1, 0, 1, 2, 9, 2**63 - 1]), st.tuples(CELLS, CELLS)),
    st.sampled_from(DECLARED),
    st.integers(1, 3),
)
def test_a_table_read_by_pages_is_what_a_plain_cursor_gives(rows, declared, size):
    def decoded(batches):
        cells = [each.decode() for each in batches]
        return [
            {
                name: (repr(column.to_list()), each.unheld.get(name), repr(bindable(each.texts[name])))
                for name, column in each.values.items()
            }
            for each in cells
        ]

    with closing(sqlite3.connect(":memory:")) as driver:
        driver.execute(f"CREATE TABLE t (id INTEGER PRIMARY KEY, a {declared}, b REAL); ")
        for rowid, (a, b) in rows.items():
            driver.execute(f"INSERT INTO t VALUES (?, {a}, {b})", (rowid,))
        dtypes = {"id": pl.Int64(), "a": declared_dtype(declared) or pl.String(), "b": pl.Float64()}
        plain = decoded(plain_rows(driver.execute("SELECT * FROM t"), dtypes, size))
        assert decoded(table_rows(driver, "t", dtypes, size)) == plain


def test_text_formats_get_every_value_but_bytes_that_would_pass_for_text():
    column_of("INTEGER", "1", "'abc'", "1.5", "x'61'", "CAST(x'ff' AS TEXT)")
    for output in ("out.jsonl", "out.csv"):
        assert rowmill.load("sqlite:///in.db?table=t", output, overwrite=True).rejected == 2
    assert [each["v"] for each in read_jsonl("out.jsonl")] == [1, "abc", 1.5]
    assert Path("out.csv").read_text().split() == ["id,v", "11,1", "12,abc", "13,1.5"]


def test_postgresql_gets_types_and_key(pg):
    run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME NOT NULL, price DECIMAL(6, 2), ok BOOL, b BLOB);"
        "INSERT INTO t VALUES (1, '2024-01-02 03:04:05Z', 0.99, 1, x'00'), (2, 'soon', 1, 0, NULL)"
    )
    assert rowmill.load("sqlite:///in.db?table=t", pg.url).rejected == 1
    assert pg.sql("SELECT * FROM t") == [
        (1, datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), Decimal("0.99"), True, b"\0")
    ]
    assert pg.sql("SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisprimary") == [(1,)]


def test_a_table_that_rowmill_wrote_comes_back_with_its_types():
    frame = pl.DataFrame(
        {
            "price": pl.Series([Decimal("12345678901234567890.10"), None], dtype=pl.Decimal(30, 2)),
            "day": [date(2024, 1, 2), None],
            "clock": [time(3, 4, 5, 6), None],
            "local": [datetime(2024, 1, 2, 3, 4, 5, 6), None],
            "zoned": [datetime(2024, 1, 2, tzinfo=UTC), None],
            "ok": [True, None],
            "raw": [b"\xff", None],
            "code": ["007", ""],
        }
    )
    rowmill.load(frame, "sqlite:///in.db?table=t")
    rowmill.load("sqlite:///in.db?table=t", "out.parquet")
    assert pl.read_parquet("out.parquet").schema == frame.schema
    assert pl.read_parquet("out.parquet").equals(frame)
    rowmill.load([{"price": Decimal("0.125")}], "sqlite:///in.db?table=t")
    rowmill.load("sqlite:///in.db?query=SELECT price FROM t", "more.parquet")
    assert pl.read_parquet("more.parquet")["price"].to_list() == [*frame["price"], Decimal("0.125")]


def test_an_empty_table_has_its_columns():
    run("CREATE TABLE t (a INT, b, c DATE)")
    rowmill.load("sqlite:///in.db?table=t", "out.parquet")
    assert pl.read_parquet_schema("out.parquet") == {"a": pl.Int64, "b": pl.String, "c": pl.Date}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("missing.db?table=t", "missing.db: no such file"),
        ("in.db?table=tt", "has no table tt: did you mean t"),
        ("in.db?query=DELETE FROM t RETURNING id", "must be one SELECT"),
        ("in.db?query=SELECT 1; DROP TABLE t", "one statement at a time"),
        ("in.db?query=SELECT nope FROM t", "no such column: nope"),
        ("in.db?query=SELECT * FROM t a, t b", "two columns called id"),
        ("notes.txt?table=t", "not a database"),
    ],
)
def test_what_cannot_be_read_is_refused_and_no_file_is_made_or_changed(url, message):
    column_of("TEXT", "'a'")
    Path("notes.txt").write_text("Not a database. " * 20)
    before = {name: Path(name).read_bytes() for name in ("in.db", "notes.txt")}
    with pytest.raises(RowmillError, match=message):
        rowmill.load(f"sqlite:///{url}", "out.jsonl")
    assert {name: Path(name).read_bytes() for name in os.listdir() if os.path.isfile(name)} == before


def test_a_file_name_is_not_taken_for_a_uri():
    run("CREATE TABLE t (a); INSERT INTO t VALUES (1)", "a?b#c%41 é.db")
    assert rowmill.check("sqlite:///a%3Fb%23c%2541%20é.db?table=t").delivered == 1


def test_a_writer_goes_on_and_is_not_seen(small_batches):
    run("PRAGMA journal_mode = WAL")
    column_of("INT", *range(200))

    def change(record):
        if record["v"] == 0:
            run("UPDATE t SET v = -1; INSERT INTO t VALUES (1000, -1)")
        return record

    rowmill.load("sqlite:///in.db?table=t", "out.jsonl", steps=[rowmill.apply(change)])
    assert [each["v"] for each in read_jsonl("out.jsonl")] == list(range(200))
    assert stored("SELECT count(*) FROM t WHERE v = -1", "in.db") == [("201",)]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("limit", [None, 7])
def test_one_table_is_copied_to_another_of_the_same_file(small_batches, journal, limit):
    run(f"PRAGMA journal_mode = {journal}")
    column_of("INT", *range(200))
    rowmill.load("sqlite:///in.db?table=t", "sqlite:///./in.db?table=copy", limit=limit, timeout=1)
    assert stored("SELECT * FROM copy", "in.db") == stored("SELECT * FROM t", "in.db")[:limit]


def test_a_table_can_be_replaced_by_some_of_its_own_rows(small_batches):
    column_of("INT", *range(20))
    rowmill.load("sqlite:///in.db?query=SELECT * FROM t WHERE v > 4", "sqlite:///in.db?table=t&mode=replace")
    assert stored("SELECT v FROM t", "in.db") == [(str(v),) for v in range(5, 20)]
