"""MySQL as a source. MariaDB's own client says what a table holds."""

import json
import subprocess
import time
from contextlib import closing
from datetime import UTC, date, datetime
from datetime import time as clock
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.sql.mysql import results
from rowmill.connectors.sql.mysql.decoding import cells_of
from tests.support.running import read_jsonl

WIDE = "9" * 35 + "." + "1" * 30
# Each column's type, a value as SQL, and that value in Parquet.
EVERY_TYPE = {
    "i8": ("tinyint", "-128", -128),
    "flag": ("tinyint(1)", "2", 2),
    "u32": ("int unsigned", "4294967295", 2**32 - 1),
    "filled": ("int(6) zerofill", "12", 12),
    "i64": ("bigint", str(-(2**63)), -(2**63)),
    "u64": ("bigint unsigned", str(2**64 - 1), 2**64 - 1),
    "money": ("decimal(12,2)", "-1.50", Decimal("-1.50")),
    "wide": ("decimal(65,30)", WIDE, WIDE),
    "single": ("float", "16777216", 16777216.0),
    "dbl": ("double", "0.30000000000000004", 0.1 + 0.2),
    "one_bit": ("bit(1)", "1", True),
    "bits": ("bit(64)", "~0", 2**64 - 1),
    "yr": ("year", "0", 0),
    "day": ("date", "'1000-01-01'", date(1000, 1, 1)),
    "clock": ("time(6)", "'23:59:59.000001'", clock(23, 59, 59, 1)),
    "local": ("datetime(6)", "'9999-12-31 23:59:59.999999'", datetime.max),
    "instant": ("timestamp(3) NULL", "'2026-01-31 10:00:00.5'", datetime(2026, 1, 31, 10, 0, 0, 500000, UTC)),
    "fixed": ("char(4)", "'é'", "é"),
    "words": ("text CHARSET utf8mb4", r"'🌾\t\\N\n''\" '", "🌾\t\\N\n'\" "),
    "nothing": ("varchar(3) COLLATE latin1_bin", "''", ""),
    "choice": (r"enum('a','it''s \\')", r"'it''s \\'", "it's \\"),
    "members": ("set('a','b')", "'b,a'", "a,b"),
    "doc": ("json", """'{"a":[1,12345678901234567890.5]}'""", '{"a":[1,12345678901234567890.5]}'),
    "raw": ("binary(3)", "x'00ff'", b"\0\xff\0"),
    "large": ("mediumblob", "repeat(x'fb', 70000)", b"\xfb" * 70000),
    "place": ("point", "ST_PointFromText('POINT(0 0)', 4326)", b"\xe6\x10\0\0\x01\x01" + bytes(19)),
    "address": ("inet6", "'::1'", "::1"),
    "guid": ("uuid", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"),
}
UNHELD = [
    ("day", "0000-00-00"),
    ("day", "2026-00-15"),
    ("day", "2026-02-30"),
    ("local", "0000-00-00 00:00:00.000000"),
    ("instant", "0000-00-00 00:00:00.000"),
    ("clock", "24:00:00.000000"),
    ("clock", "-838:59:59.000000"),
]


@pytest.fixture
def every_type(my):
    """Row 1 has a value of each type, row 2 has nulls, and each of the others has one of `UNHELD`."""
    columns = ", ".join(f"{name} {declared}" for name, (declared, _, _) in EVERY_TYPE.items())
    my.sql(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        f"CREATE TABLE t (id varchar(5) PRIMARY KEY, needed int NOT NULL DEFAULT 0, {columns})",
        f"INSERT INTO t VALUES (1, 0, {', '.join(value for _, value, _ in EVERY_TYPE.values())})",
        "INSERT INTO t (id) VALUES (2)",
        *(f"INSERT INTO t (id, {name}) VALUES ({n}, '{text}')" for n, (name, text) in enumerate(UNHELD, 3)),
    )
    return my


def as_the_client_shows(mysql, statement):
    return subprocess.run(mysql.client("--execute", statement), check=True, capture_output=True).stdout


def rejected_keys(report):
    return [each["key"]["id"] for each in read_jsonl(report.reject_file)]


def fails(source, sink="out.jsonl", **options):
    with pytest.raises(rowmill.RowmillError) as failure:
        rowmill.load(source, sink, **options)
    assert "unexpected" not in str(failure.value) and not Path("out.jsonl").exists()
    return str(failure.value)


def test_a_copy_in_mysql_has_the_same_columns_and_text(every_type, mysql):
    assert rowmill.load(every_type.url, f"{every_type.base}?table=c").rejected == 0
    for statement in ("SELECT *, single + 0e0 FROM {}", "SHOW FULL COLUMNS FROM {} WHERE field <> 'needed'"):
        assert as_the_client_shows(mysql, statement.format("c")) == as_the_client_shows(
            mysql, statement.format("t")
        )
    assert every_type.sql("SHOW COLUMNS FROM c LIKE 'needed'")[0][2] == "NO"


@pytest.mark.parametrize("source", ["table=t", "query=SELECT * FROM t"])
def test_parquet_gets_each_type_and_rejects_what_it_cannot_hold(every_type, source):
    report = rowmill.load(f"{every_type.base}?{source}", "out.parquet", max_rejects="100%")
    first, second = pq.read_table("out.parquet").to_pylist()
    assert first == {"id": "1", "needed": 0} | {name: value for name, (_, _, value) in EVERY_TYPE.items()}
    assert second == {"id": "2", "needed": 0} | dict.fromkeys(EVERY_TYPE)
    assert report.rejected == len(UNHELD)


def test_text_outputs_get_what_no_type_holds(every_type):
    rowmill.load(every_type.url, "out.jsonl")
    records = read_jsonl("out.jsonl")[2:]
    assert [(name, record[name]) for (name, _), record in zip(UNHELD, records, strict=True)] == UNHELD


def test_a_table_goes_to_postgresql_and_back(every_type, mysql, pg):
    report = rowmill.load(every_type.url, pg.url, max_rejects="100%")
    assert rejected_keys(report) == [str(3 + n) for n in range(len(UNHELD))]
    assert pg.sql("SELECT u64::text, wide::text FROM t WHERE id = '1'") == [(str(2**64 - 1), WIDE)]
    every_type.sql("CREATE TABLE c LIKE t", "DELETE FROM t WHERE id > 2")
    rowmill.load(pg.url, f"{every_type.base}?table=c")
    shown = "SELECT " + ", ".join("json_compact(doc)" if name == "doc" else name for name in EVERY_TYPE)
    assert as_the_client_shows(mysql, f"{shown} FROM c") == as_the_client_shows(mysql, f"{shown} FROM t")


def test_postgresqls_types_get_columns_in_mysql(my, pg):
    pg.sql(
        "CREATE TABLE t (id text PRIMARY KEY, at timestamptz, tags int[], ok boolean NOT NULL, f float8);"
        "INSERT INTO t VALUES ('a', '2100-01-01 00:00+01', '{1,2}', true, 1), ('A', NULL, NULL, false, 2),"
        "('b', 'infinity', NULL, true, 3), ('c', NULL, NULL, true, 'NaN'), "
        "('d', '12000-01-01', NULL, true, 4)"
    )
    assert sorted(rejected_keys(rowmill.load(pg.url, my.url, max_rejects="100%"))) == ["b", "c", "d"]
    assert my.sql("SELECT * FROM t ORDER BY f") == [
        ("a", datetime(2099, 12, 31, 23), "[1,2]", 1, 1.0),
        ("A", None, None, 0, 2.0),
    ]
    rowmill.load(my.url, f"{pg.base}?table=c")
    assert pg.sql("SELECT count(*) FROM c JOIN t USING (id, at)") == [(1,)]


def test_an_enum_whose_values_the_catalog_cannot_show_is_copied_as_text(my):
    my.sql(
        "CREATE TABLE t (e enum('a', '🌾') CHARSET utf8mb4)",
        "INSERT INTO t VALUES ('🌾')",
        "CREATE TABLE d LIKE t",
    )
    for table in "cd":
        rowmill.load(my.url, f"{my.base}?table={table}")
        assert my.sql(f"SELECT * FROM {table}") == [("🌾",)]


def test_text_that_is_not_unicode_is_a_reject(my):
    my.sql(
        "CREATE TABLE t (id int PRIMARY KEY, s text CHARSET utf8mb4)",
        "INSERT INTO t VALUES (1, x'eda080'), (2, ''), (3, NULL), (4, 'a')",
    )
    assert rejected_keys(rowmill.load(my.url, "out.jsonl", max_rejects=1)) == [1]
    assert [record["s"] for record in read_jsonl("out.jsonl")] == ["", None, "a"]


@pytest.mark.parametrize(
    ("charset", "lacking", "other"), [("ascii", "e9", "z"), ("cp1251", "d098", "Ж"), ("gbk", "a140", "中")]
)
@pytest.mark.parametrize("source", ["table=t", "query=SELECT * FROM t ORDER BY id"])
def test_a_byte_that_its_character_set_lacks_is_a_reject(my, source, charset, lacking, other):
    my.sql(
        f"CREATE TABLE t (id int PRIMARY KEY, s text CHARSET {charset})",
        f"INSERT INTO t VALUES (1, x'3f{lacking}'), (2, '?{other}?'), (3, NULL), (4, '')",
    )
    assert rowmill.load(f"{my.base}?{source}", "out.jsonl", max_rejects=1).rejected == 1
    assert [record["s"] for record in read_jsonl("out.jsonl")] == [f"?{other}?", None, ""]


def test_rows_are_sorted_by_their_columns_collation(my):
    my.sql(
        "CREATE TABLE t (id char(1) CHARSET ascii PRIMARY KEY)", "INSERT INTO t VALUES ('c'), ('B'), ('a')"
    )
    rowmill.load(f"{my.url}&cursor=id", "out.jsonl")
    assert [record["id"] for record in read_jsonl("out.jsonl")] == ["a", "B", "c"]


@settings(max_examples=15)
@given(
    st.lists(
        st.lists(
            st.sampled_from([None, 0, 1, 250, 251, 254, 255, 9000, 65535, 65536]), min_size=2, max_size=2
        ),
        min_size=1,
        max_size=8,
    ),
    st.integers(1, 400),
)
def test_rows_are_read_as_the_driver_reads_them(mysql, sizes, batch):
    cells = (
        ", ".join(f"repeat(x'fe', {'NULL' if n is None else n}) c{at}" for at, n in enumerate(row))
        for row in sizes
    )
    query = " UNION ALL ".join(
        [*(f"SELECT {row}" for row in cells), "SELECT x'', unhex(hex(seq)) FROM seq_1_to_600"]
    )
    with closing(mysql.connect()) as driver:
        batches = list(results.row_packets(driver, query, batch))
        assert max(map(len, batches)) <= batch
        columns = cells_of([packet for each in batches for packet in each], 2)
        assert list(zip(*columns, strict=True)) == mysql.sql(query)
        driver.ping()


def test_a_row_of_several_packets_is_read(my):
    my.sql(
        "CREATE TABLE t (id int, s longtext)",
        "INSERT INTO t (id) VALUES (1), (2)",
        "SET GLOBAL max_allowed_packet = 32 << 20",
    )
    try:
        rowmill.load(
            f"{my.base}?query=SELECT repeat('x', if(id = 1, 17 << 20, 3)) s, id FROM t", "out.parquet"
        )
    finally:
        my.sql("SET GLOBAL max_allowed_packet = 4 << 20")
    assert [(len(row["s"]), row["id"]) for row in pq.read_table("out.parquet").to_pylist()] == [
        (17 << 20, 1),
        (3, 2),
    ]


@pytest.mark.parametrize("ending", ["", " LIMIT 3;", " -- last"])
def test_a_query_keeps_its_order_and_the_servers_quotes(my, ending):
    my.sql("CREATE TABLE t (id int PRIMARY KEY) SELECT seq id FROM seq_1_to_3")
    rowmill.load(f'{my.base}?query=SELECT id, "id" `a``b` FROM t ORDER BY id DESC{ending}', "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"id": n, "a`b": "id"} for n in (3, 2, 1)]


@pytest.mark.parametrize("query", ["DELETE FROM t", "SELECT 1; DELETE FROM t", "SELECT emptied() n"])
def test_a_query_cannot_write(my, query):
    my.sql(
        "CREATE TABLE t SELECT 1 id",
        "CREATE FUNCTION emptied() RETURNS int BEGIN DELETE FROM t; RETURN 1; END",
    )
    fails(f"{my.base}?query={query}")
    assert my.sql("SELECT * FROM t") == [(1,)]


def test_the_summary_has_the_servers_warnings(my):
    my.sql("CREATE TABLE t ENGINE = MyISAM SELECT 'x' s")
    assert "outside the snapshot" in str(rowmill.load(my.url, "a.jsonl").notes)
    assert "Truncated" in str(
        rowmill.load(f"{my.base}?query=SELECT CAST(s AS SIGNED) n FROM t", "b.jsonl").notes
    )
    assert "did you mean t" in fails(f"{my.base}?table=tt")


def test_the_servers_notes_do_not_crowd_out_a_warning(my):
    noted, warned = "CAST(concat(seq, ' ') AS SIGNED)", "IF(seq = 99, CAST('x' AS DATE), NULL)"
    report = rowmill.load(f"{my.base}?query=SELECT {noted} a, {warned} b FROM seq_1_to_99", "out.jsonl")
    assert "Incorrect datetime value" in str(report.notes)


def test_a_query_copies_zero_dates_to_mysql(my):
    my.sql("CREATE TABLE t (at datetime, span time)", "INSERT INTO t VALUES ('0000-00-00', '-100:00')")
    rowmill.load(f"{my.base}?query=SELECT * FROM t", f"{my.base}?table=c")
    assert my.sql("SELECT * FROM c") == my.sql("SELECT * FROM t")


def test_the_servers_limits_neither_cut_nor_drop_a_slow_run(my):
    my.sql("CREATE TABLE t SELECT seq id, repeat('x', 2000) s FROM seq_1_to_30000")

    def slow(row):
        if row["id"] == 1:
            my.sql("UPDATE t SET s = 'late' WHERE id = 30000")
            time.sleep(2.2)
        yield {"size": len(row["s"])}

    my.sql("SET GLOBAL net_write_timeout = 1, GLOBAL sql_select_limit = 10")
    try:
        rowmill.load(my.url, "out.jsonl", steps=[rowmill.rowfilter(slow)])
    finally:
        my.sql("SET GLOBAL net_write_timeout = DEFAULT, GLOBAL sql_select_limit = DEFAULT")
    assert Path("out.jsonl").read_text().splitlines() == [json.dumps({"size": 2000}).replace(" ", "")] * 30000


def test_a_dropped_connection_fails_the_run(my):
    def drop(row):
        if row["seq"] == 1:
            ((reader,),) = my.sql(
                "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT `seq%'"
            )
            my.sql(f"KILL {reader}")
        yield from ()

    endless = f"{my.base}?query=SELECT seq, repeat('x', 900) s FROM seq_1_to_1000000000"
    assert "onnection" in fails(endless, steps=[rowmill.rowfilter(drop)])


CURSORS = {
    "datetime(6) NOT NULL": ["'0000-00-00'", "'2026-00-01'", "'2026-01-01 00:00:00.000001'"],
    "timestamp NULL": ["'2026-01-01'", "'2026-01-01 01:00'", "'2026-01-01 02:00'"],
    "bigint unsigned": [2**64 - 3, 2**64 - 2, 2**64 - 1],
    "decimal(65,0)": [10**64, 10**64 + 1, 10**64 + 2],
    "float": [0.1, 1000001, 1000002],
    "time": ["'-10:00'", "'9:00'", "'100:00'"],
    "enum('z','y','x')": ["'z'", "'y'", "'x'"],
    "set('z','y','x')": ["'z'", "'y'", "'z,x'"],
    "bit(9)": [9, 10, 300],
    "varchar(3)": ["'a'", r"'B\\'", "'c'''"],
    "binary(1)": ["x'00'", "x'7f'", "x'ff'"],
}


@pytest.mark.parametrize(
    ("declared", "source"),
    [
        *((declared, "table=t") for declared in CURSORS),
        *((declared, "query=SELECT * FROM t") for declared in CURSORS if "'z'" in declared),
    ],
)
def test_a_cursor_neither_loses_nor_repeats_rows(my, declared, source):
    my.sql(f"CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, at {declared})")
    first, second, third = CURSORS[declared]
    for new in ([first], [first, second], [], [second, third]):
        my.sql("DO 1", *(f"INSERT INTO t (at) VALUES ({value})" for value in new))
        assert rowmill.load(f"{my.base}?{source}&cursor=at", f"{my.base}?table=c").delivered == len(new)
    assert my.sql("SELECT * FROM c ORDER BY id") == my.sql("SELECT * FROM t ORDER BY id")
