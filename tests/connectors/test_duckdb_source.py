import os
import signal
from contextlib import closing
from pathlib import Path
from threading import Timer
from urllib.parse import quote

import pytest

import rowmill
from rowmill.connectors.sql.dialect import reader_of
from rowmill.connectors.sql.reader import Select
from rowmill.model.protocols import Context
from rowmill.support.interrupts import Stop, handling_signals, interruptible
from rowmill.support.location import Location
from tests.support.duck import BASE, as_text, in_duckdb, types_of
from tests.support.running import read_jsonl

URL = f"{BASE}?table=t"
NESTED = """
    [{'u': union_value(b := 1::HUGEINT)::UNION(a VARCHAR, b HUGEINT), 'j': '{"a": 1}'::JSON}] AS deep,
    MAP {TIME '01:02:03': ['1 day'::INTERVAL], TIME '02:00:00': []} AS by_time, '[1.10, "a"]'::JSON AS j,
    'infinity'::DATE AS never, '-infinity'::TIMESTAMP_NS AS never_ns,
    'infinity'::TIMESTAMP_S AS never_s, '' AS blank
"""


def query(text):
    return f"{BASE}?query={quote(text)}"


def copied(source, output, **settings):
    """Returns the rejects."""
    report = rowmill.load(source, output, **{"max_rejects": "100%", "overwrite": True, **settings})
    return read_jsonl(report.reject_file) if report.rejected else []


def test_duckdbs_own_samples_of_every_type_are_copied_exactly():
    in_duckdb(f"CREATE TABLE t AS SELECT * EXCLUDE (empty_struct, tuple), {NESTED} FROM test_all_types()")
    before = Path("shop.duckdb").read_bytes()
    assert not copied(URL, "duckdb:///copy.duckdb?table=t")
    assert Path("shop.duckdb").read_bytes() == before
    assert types_of(path="copy.duckdb") == types_of()
    assert as_text(path="copy.duckdb") == as_text()
    tags = 'SELECT union_tag("union"), union_tag(deep[1].u) FROM t'
    assert in_duckdb(tags, "copy.duckdb") == in_duckdb(tags)
    assert not copied(URL, "all.jsonl", steps=[rowmill.select("deep", "by_time", "j", "never", "never_ns")])
    assert read_jsonl("all.jsonl")[0] == {
        "deep": [{"u": {"a": None, "b": 1}, "j": {"a": 1}}],
        "by_time": {"01:02:03": ["P1D"], "02:00:00": []},
        "j": [1.1, "a"],
        "never": "infinity",
        "never_ns": "-infinity",
    }


def test_a_table_is_copied_within_its_file_with_its_key_and_not_null():
    in_duckdb("CREATE TABLE t (a INT, b UUID, c TEXT NOT NULL, PRIMARY KEY (b, a))")
    in_duckdb("INSERT INTO t SELECT range, uuid(), '' FROM range(120000)")
    assert not copied(URL, f"{BASE}?table=other.u")
    assert in_duckdb("DESCRIBE other.u") == in_duckdb("DESCRIBE t")
    assert in_duckdb("SELECT count(*) FROM (FROM other.u INTERSECT FROM t)") == [(120000,)]


TABLE = """
    CREATE TABLE t (id INT PRIMARY KEY, h HUGEINT, u UBIGINT, d DECIMAL(20,4), f FLOAT, uid UUID, i INTERVAL,
        e ENUM('a', 'b'), b BIT, day DATE, clock TIME, tz TIMETZ, zoned TIMESTAMPTZ, local TIMESTAMP,
        j JSON, bytes BLOB, s TEXT, l INT[], st STRUCT(a INT, b TEXT[]), m MAP(TEXT, INT));
    INSERT INTO t VALUES (1, 10::HUGEINT * 9223372036854775807, 18446744073709551615, 1.5, 0.1, uuid(),
        '1 year -2 days -03:04:05.000006', 'b', '0101', '2024-02-29', '01:02:03.4', '01:02:03+05:30',
        '2024-01-01 00:00:00+02', '2024-01-01 00:00:00.000001', '{"a":[1]}', '\\x00\\xFF', '', [1, NULL],
        {'a': 1, 'b': ['x']}, MAP {'k': 1});
    INSERT INTO t (id) VALUES (2); CREATE TABLE back AS FROM t LIMIT 0
"""


def test_parquet_has_what_duckdb_has_and_a_value_that_it_cannot_hold_is_a_reject():
    in_duckdb(TABLE)
    in_duckdb(
        f"INSERT INTO t (id, h) VALUES (3, {2**127 - 1}); INSERT INTO t (id, clock) VALUES (4, '24:00')"
    )
    rejects = copied(URL, "out.parquet")
    assert [(each["key"], each["field"]) for each in rejects] == [({"id": 3}, "h"), ({"id": 4}, "clock")]
    same = "(SELECT * EXCLUDE (i) FROM {} WHERE id < 3)"
    assert as_text(same.format("'out.parquet'")) == as_text(same.format("t"))
    assert in_duckdb("SELECT i FROM 'out.parquet'") == [("P1Y-2DT-3H-4M-5.000006S",), (None,)]
    assert not copied("out.parquet", f"{BASE}?table=back")
    assert as_text("back") == as_text("(FROM t WHERE id < 3)")


def test_a_table_goes_to_postgresql_and_back(pg):
    in_duckdb(TABLE)
    assert not copied(URL, pg.url)
    assert pg.sql("SELECT u::text, l::text, st::text FROM t WHERE id = 1") == [
        (str(2**64 - 1), "{1,NULL}", '{"a": 1, "b": ["x"]}')
    ]
    assert not copied(pg.url, f"{BASE}?table=back")
    same = "(SELECT * REPLACE (json(j) AS j) FROM {})"
    assert as_text(same.format("back")) == as_text(same.format("t"))


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_infinite_times_go_to_postgresql_and_back(pg, mode):
    in_duckdb("""
        CREATE TABLE t (d DATE PRIMARY KEY, n TIMESTAMP NOT NULL, z TIMESTAMPTZ, l DATE[]);
        INSERT INTO t VALUES ('-infinity', 'infinity', '-infinity', NULL),
            ('0987-01-02', '2024-01-02 03:04:05.000006', '2024-01-02 03:04:05.5+02', ['2024-01-02']),
            ('2024-01-03', 'infinity', NULL, ['infinity']), ('infinity', '-infinity', NULL, NULL)
    """)
    (reject,) = copied(URL, f"{pg.url}&mode={mode}")
    assert reject["key"] == {"d": "2024-01-03"}
    assert pg.sql("SELECT d::text, n::text, (z AT TIME ZONE 'UTC')::text FROM t ORDER BY t.d") == [
        ("-infinity", "infinity", "-infinity"),
        ("0987-01-02", "2024-01-02 03:04:05.000006", "2024-01-02 01:04:05.5"),
        ("infinity", "-infinity", None),
    ]
    pg.sql("INSERT INTO t VALUES ('2024-01-04', 'infinity', '0044-03-15 BC')")
    (reject,) = copied(pg.url, f"{BASE}?table=back&mode={mode}")
    assert reject["key"] == {"d": "2024-01-04"}
    assert as_text("(FROM back ORDER BY d)") == as_text("(FROM t WHERE d <> '2024-01-03' ORDER BY d)")


def test_an_infinite_time_is_a_reject_in_another_databases_column_of_text(pg):
    in_duckdb("CREATE TABLE t AS SELECT unnest(['infinity', '2024-01-02']::DATE[]) AS d")
    pg.sql("CREATE TABLE t (d text)")
    assert len(copied(URL, pg.url)) == 1
    assert pg.sql("SELECT d FROM t") == [("2024-01-02",)]


def test_a_query_is_read_in_its_order():
    in_duckdb("CREATE VIEW t AS SELECT range AS n FROM range(3)")
    for text in (
        "FROM t ORDER BY n DESC; ",
        "SELECT n FROM t ORDER BY -n -- why?",
        "FROM t ORDER BY n DESC; -- end",
    ):
        assert not copied(query(text), "out.jsonl")
        assert read_jsonl("out.jsonl") == [{"n": 2}, {"n": 1}, {"n": 0}]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("DELETE FROM t", "only reads"),
        ("FROM t; DROP TABLE t", "only reads"),
        ("SELECT nextval('s')", "read-only"),
        ("FROM 'other.csv'", "disabled"),
        ("SELECT 1 AS a, 2 AS A", "two columns"),
        ("SELECT if(range < 500000, 1, error('too far')) AS n FROM range(600000)", "too far"),
    ],
)
def test_a_query_that_writes_or_fails_leaves_no_output(text, told):
    in_duckdb("CREATE TABLE t AS SELECT 1 AS n; CREATE SEQUENCE s")
    with pytest.raises(rowmill.RowmillError, match=told) as failure:
        copied(query(text), "out.parquet")
    assert "unexpected" not in str(failure.value)
    assert in_duckdb("FROM t") == [(1,)]
    assert not Path("out.parquet").exists()


def test_a_signal_stops_a_long_query():
    in_duckdb("CREATE TABLE t (n INT)")
    reader = reader_of(Location(BASE))
    reader.begin(Context(print, print))
    with closing(reader), handling_signals(), pytest.raises(Stop), interruptible():
        Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
        reader.fetch(["SELECT sum(hash(range)) FROM range(10000000000)"])


def test_a_signal_stops_a_query_that_stalls_after_its_first_rows():
    in_duckdb("CREATE TABLE t (n INT)")
    stalling = "SELECT range AS n FROM range(1000000000000) WHERE range < 3000000 OR hash(range) = 1"
    reader = reader_of(Location(BASE))
    reader.begin(Context(print, print))
    with closing(reader), handling_signals(), pytest.raises(Stop), interruptible():
        batches = reader.stream(Select(reader.describe_query(stalling)), 100_000)
        next(batches)
        Timer(0.5, os.kill, (os.getpid(), signal.SIGTERM)).start()
        list(batches)


@pytest.mark.parametrize(
    ("kind", "values", "lag"),
    [
        ("TIMESTAMP_NS", ["2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00.000000002"], "1s"),
        ("TIMESTAMPTZ", ["2024-01-01 09:00:00+02", "2024-01-01 08:00:00+00"], "1h"),
        ("DATE", ["2024-01-01", "2024-01-02"], "1d"),
        ("HUGEINT", ["9", "10"], "1"),
        ("INTEGER", ["9", "10"], "1"),
        ("FLOAT", ["0.1", "0.2"], "1"),
        ("DECIMAL(30,20)", ["9.00000000000000000001", "9.00000000000000000002"], "1"),
    ],
)
def test_a_cursor_loses_and_repeats_no_row(kind, values, lag):
    in_duckdb(f"CREATE TABLE t (id INT PRIMARY KEY, v {kind})")
    low, high = values
    for number, (value, more) in enumerate(
        [(low, ""), (low, ""), (high, f"&lag={lag}"), (low, f"&lag={lag}")]
    ):
        in_duckdb(f"INSERT INTO t VALUES ({number}, '{value}')")
        assert not copied(f"{URL}&cursor=v{more}", f"{BASE}?table=u")
    assert as_text("(FROM u ORDER BY id)") == as_text()


def test_a_missing_file_is_not_made():
    with pytest.raises(rowmill.RowmillError, match="no such file"):
        copied(URL, "out.jsonl")
    assert not Path("shop.duckdb").exists()
