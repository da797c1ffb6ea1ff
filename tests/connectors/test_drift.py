"""`new-columns` on tables and folders, and `key`."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.drift import MAX_FOLLOWED_COLUMNS, Extent
from tests.support import running
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import write
from tests.support.tables import in_sqlite, schema


def changes(report):
    return [(each.column, each.old_type, each.new_type) for each in report.changes]


def added(report):
    return [each.column for each in report.changes if each.old_type is None]


def test_key_makes_the_primary_key_of_a_new_table_and_upserts_by_it(db):
    url = f"{db.url}&mode=upsert&key=A,b"
    rowmill.load(write("1.csv", "a,b,v\n1,1,x\n1,2,y\n"), url)
    rowmill.load(write("2.csv", "a,b,v\n1,2,z\n"), f"{db.url}&mode=upsert")
    assert db.sql("SELECT * FROM t ORDER BY b") == [(1, 1, "x"), (1, 2, "z")]


def test_key_may_be_a_unique_constraint_and_nothing_else(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, code text UNIQUE, v text, w text)")
    db.sql("CREATE UNIQUE INDEX partly ON t (w) WHERE id > 5")
    db.sql("INSERT INTO t VALUES (1, 'a', 'old', NULL)")
    rowmill.load([{"id": 1, "code": "a", "v": "new"}], rowmill.route(db.url, mode="upsert", key=["code"]))
    assert db.sql("SELECT id, v FROM t") == [(1, "new")]
    for key in ("v", "w", "nothing", "id,code"):
        with pytest.raises(rowmill.RowmillError, match=r"neither its primary key .* use key=id or key=code"):
            rowmill.load([{"id": 1}], f"{db.url}&mode=upsert&key={key}")


def test_a_key_that_no_record_has_makes_no_table(db):
    with pytest.raises(rowmill.RowmillError, match="no record has the key codde: did you mean code"):
        rowmill.load([{"code": 1}], f"{db.url}&key=codde")


@pytest.mark.parametrize("option", ["", "&new-columns=fail"])
def test_a_new_field_fails_the_run_and_the_message_names_the_choices(db, option):
    db.sql("CREATE TABLE t (id integer)")
    with pytest.raises(rowmill.RowmillError, match=r"no column extra.*new-columns=add.*new-columns=reject"):
        rowmill.load([{"id": 1, "extra": None}], db.url + option)


@pytest.mark.parametrize("is_inferred", [True, False])
def test_added_columns_have_the_types_of_a_new_table(db, is_inferred):
    if is_inferred:
        rowmill.load(write("0.csv", "order_id,name\n1,a\n"), db.url)
    else:
        db.sql("CREATE TABLE t (order_id bigint, name text)")
    write("in1.csv", "Order ID,name\n2,b\n")
    write("in2.csv", 'Order ID,name,n,day,zip,"a""; drop",later\n3,007,5,31.01.2026,02134,true,\n')
    report = rowmill.load("in*.csv", db.url, new_columns="add")
    rowmill.load("in2.csv", f"{db.base}?table=fresh")
    assert added(report) == ["n", "day", "zip", 'a"; drop']
    assert report.notes[-1] == "has no value yet, so no column is added: later"
    query = 'SELECT name, n, day, zip, "a""; drop" FROM {} WHERE n = 5'
    assert db.sql(query.format("t")) == db.sql(query.format("fresh")) != []
    rowmill.load([{"order_id": 4, "later": 7}], db.url, new_columns="add")
    assert db.sql("SELECT later FROM t WHERE order_id = 4") == [(7,)]


def test_a_new_column_of_mixed_json_keeps_numbers_and_strings_apart(db):
    db.sql("CREATE TABLE t (id integer)")
    rowmill.load(write("in.jsonl", '{"id":1,"m":1}\n{"id":2,"m":"1"}\n'), db.url, new_columns="add")
    assert db.sql("SELECT m FROM t ORDER BY id") == [("1",), ('"1"',)]


def test_more_columns_than_a_table_can_have_fail_the_run(db):
    db.sql("CREATE TABLE t (id integer)")
    with pytest.raises(rowmill.RowmillError, match="cannot gain 2,001 columns"):
        rowmill.load([{f"k{number}": 1 for number in range(2001)}], db.url, new_columns="add")


def test_a_failed_run_changes_no_column(db):
    db.sql("CREATE TABLE t (id integer NOT NULL)")
    with pytest.raises(rowmill.RowmillError) as failure:
        rowmill.load([{"id": 1.5, "new": 1}, {"id": None}], db.url, new_columns="add", max_rejects=0)
    assert failure.value.report.changes == []
    assert rowmill.load([{"id": 1}, {"id": 1.5}], db.url).rejected == 1
    assert db.sql("SELECT * FROM t") == [(1,)]


def test_reject_sets_aside_only_records_with_a_value_in_an_unknown_field(db):
    db.sql("CREATE TABLE t (id integer)")
    report = rowmill.load(write("in.csv", "ID,extra\n1,\n2,x\n"), f"{db.url}&new-columns=reject")
    assert (db.sql("SELECT * FROM t"), rejected_lines(report)) == ([(1,)], [3])
    report = rowmill.load([{"extra": None}, {"extra": 1}], f"{db.url}&new-columns=reject", max_rejects=2)
    assert (report.delivered, report.rejected) == (0, 2)


@pytest.mark.parametrize(
    ("old", "stored", "cell", "new"),
    [
        ("smallint", "1", "32767", None),
        ("smallint", "1", "-32769", "integer"),
        ("integer", "1", "2147483648", "bigint"),
        ("bigint", "1", "9223372036854775808", "numeric"),
        ("bigint", "9007199254740993", "0.1", "numeric"),
        ("numeric(5,2)", "999.99", "0.125", "numeric(6,3)"),
        ("numeric(5,2)", "1.25", "12345.5", "numeric(7,2)"),
        ("numeric(38,2)", "1.25", "0.125", "numeric(39,3)"),
        ("character varying(3)", "abc", "äbcde", "character varying(5)"),
        ("date", "2026-01-31", "2026-01-31 12:30:00", "timestamp"),
        ("time(0) without time zone", "12:00:00", "12:00:00.25", "time(2) without time zone"),
    ],
)
def test_postgresql_widens_a_type_and_keeps_every_value(pg, old, stored, cell, new):
    pg.sql(f"CREATE TABLE t (v {old}); INSERT INTO t VALUES ('{stored}')")
    report = rowmill.load(write("in.csv", f"v\n{cell}\n"), pg.url, new_columns="add")
    assert changes(report) == ([("v", old, new)] if new else [])
    assert pg.sql(f"SELECT count(DISTINCT v) FROM t WHERE v IN ('{stored}', '{cell}')") == [(2,)]


@pytest.mark.parametrize(
    ("old", "cell"),
    [
        ("integer", "ten"),
        ("real", "0.123456789012"),
        ("char(2)", "abc"),
        ("date", "2026-01-31T12:00:00Z"),
        ("small", "1.5"),
    ],
)
def test_postgresql_rejects_what_no_wider_type_holds(pg, old, cell):
    pg.sql(f"CREATE DOMAIN small AS integer CHECK (VALUE < 9); CREATE TABLE t (v {old})")
    report = rowmill.load(write("in.csv", f"v\n{cell}\n"), pg.url, new_columns="add", max_rejects=1)
    assert (report.changes, report.rejected) == ([], 1)


def test_a_widened_column_keeps_its_collation(pg):
    pg.sql('CREATE TABLE t (v varchar(1) COLLATE "C")')
    rowmill.load([{"v": "ab"}], pg.url, new_columns="add")
    assert pg.sql("SELECT collation for (v) FROM t") == [('"C"',)]


def test_sqlite_widens_the_declared_type_and_keeps_the_rest():
    in_sqlite("CREATE TABLE t (id INTEGER PRIMARY KEY, n int NOT NULL DEFAULT 3, [a day] date, big INTEGER)")
    in_sqlite("CREATE INDEX by_n ON t (n)")
    in_sqlite("INSERT INTO t VALUES (1, 2, '2026-01-31', 9007199254740993)")
    write("in.csv", "id,n,a day,big\n2,2.5,2026-01-31 12:30:00,1\n3,1,,0.5\n4.5,1,,1\n")
    report = rowmill.load("in.csv", "sqlite:///shop.db?table=t&new-columns=add")
    assert changes(report) == [("n", "INT", "NUMERIC"), ("a day", "DATE", "DATETIME")]
    assert in_sqlite("SELECT * FROM t") == [
        (1, 2, "2026-01-31", 2**53 + 1),
        (2, 2.5, "2026-01-31T12:30:00", 1),
    ]
    assert in_sqlite("PRAGMA integrity_check") == [("ok",)]
    with pytest.raises(sqlite3.IntegrityError):
        in_sqlite("INSERT INTO t (n) VALUES (NULL)")


@settings(max_examples=30, deadline=None)
@given(st.lists(st.decimals(-1e20, 1e20, places=3).map(str) | st.sampled_from(["", "x", "007"]), min_size=2))
def test_an_extent_does_not_depend_on_batches(cells):
    whole, apart = Extent(), Extent()
    whole.see(pl.Series(cells), is_typed=True)
    for cell in cells:
        apart.see(pl.Series([cell]), is_typed=True)
    numbers = [Decimal(cell) for cell in cells if "." in cell]
    assert whole == apart
    assert whole.scale == max([0, *(-number.normalize().as_tuple().exponent for number in numbers)])


def test_the_last_batch_decides_a_type_before_the_first_is_stored(pg):
    pg.sql("CREATE TABLE t (id integer PRIMARY KEY, n smallint)")
    write("a.jsonl", '{"id":1,"n":40000}\n')
    write("b.csv", "id,n,note\n1,5000000000,x\n")
    fields = schema(id="integer", n="integer", note="string")
    report = rowmill.load(["a.jsonl", "b.csv"], f"{pg.url}&mode=upsert&new-columns=add", schema=fields)
    assert changes(report) == [("n", "smallint", "bigint"), ("note", None, "text")]
    assert pg.sql("SELECT * FROM t") == [(1, 5000000000, "x")]


def test_a_copy_gets_the_sources_new_columns_with_their_types(pg):
    pg.sql("CREATE TABLE t (id integer); CREATE TABLE s (id bigint, u uuid, v varchar(7))")
    pg.sql("INSERT INTO s VALUES (5000000000, gen_random_uuid(), NULL)")
    report = rowmill.load(f"{pg.base}?table=s", pg.url, new_columns="add")
    assert changes(report) == [
        ("id", "integer", "bigint"),
        ("u", None, "uuid"),
        ("v", None, "character varying(7)"),
    ]
    assert pg.sql("TABLE t") == pg.sql("TABLE s")


def test_each_table_of_a_database_gains_its_own_columns(db):
    db.sql("CREATE TABLE a (id integer)")
    db.sql("CREATE TABLE b (id integer)")
    with closing(sqlite3.connect("from.db")) as source:
        source.executescript(
            "CREATE TABLE a (id integer, x text); CREATE TABLE b (id integer, y integer);"
            "CREATE TABLE c (id integer); INSERT INTO a VALUES (1, 'x'); INSERT INTO b VALUES (2, 3)"
        )
    report = rowmill.load("sqlite:///from.db?table=*", db.base, new_columns="add", source_column="at")
    assert added(report) == ["x", "at", "y", "at"]
    assert db.sql("SELECT * FROM a, b") == [(1, "x", "from.db (table a)", 2, 3, "from.db (table b)")]


def flood(needs_ack=False):
    many = {f"k{number}": 1 for number in range(MAX_FOLLOWED_COLUMNS)}
    first = [{"id": 1, "a": 1}, {"id": 2} | many, {"id": 3, "A": 2}]
    del many["k0"]
    queue = Bursts([{"id": 0}], first, [{"id": 4} | many], [{"id": 5, "b": 1}, {"id": 6, "b": None, "k1": 2}])
    queue.needs_ack = needs_ack
    return queue


def test_a_followed_table_gains_columns_up_to_a_limit(db):
    report = rowmill.load(flood(), db.url, follow=True, new_columns="add")
    assert (len(report.changes), rejected_lines(report)) == (MAX_FOLLOWED_COLUMNS, [3, 6])
    assert db.sql("SELECT id, a FROM t WHERE a > 0") == [(1, 1), (3, 2)]


def test_a_followed_folder_gains_columns_up_to_a_limit():
    settings = {"output_format": "parquet", "follow": True}
    report = rowmill.load(flood(needs_ack=True), "out/", new_columns="add", **settings)
    assert (len(report.changes), rejected_lines(report)) == (MAX_FOLLOWED_COLUMNS, [3, 6])
    assert [(row["id"], row["a"]) for row in rowmill.read("out/*.parquet") if row.get("a")] == [
        (1, 1),
        (3, 2),
    ]


def test_the_summary_and_both_reports_list_each_change():
    in_sqlite("CREATE TABLE t (id integer)")
    url = "sqlite:///shop.db?table=t"
    run = running.rowmill(
        "load", write("1.csv", "id,one\n1,x\n"), url, "--new-columns=add", "--report=r.json"
    )
    assert "added column one (TEXT) to shop.db (table t)" in run.stderr
    rowmill.load([{"<b>": 1}], url, new_columns="add", report="r.html")
    stored = json.loads(Path("r.json").read_text())
    assert (stored["version"], list(stored["changes"][0])) == (1, ["sink", "column", "old_type", "new_type"])
    assert "added column &lt;b&gt;" in Path("r.html").read_text()


def add_part(part, text, new_columns):
    return rowmill.load(
        write("in.csv", text), "out/", part=part, output_format="parquet", new_columns=new_columns
    )


def test_a_folder_that_has_drifted_is_read_whole():
    add_part("a", "id,n,price\n1,9007199254740993,1.50\n", "add")
    report = add_part("b", "ID,n,price,at,later\n2,0.5,1.125,2026-01-31 12:00:00,\n", "add")
    assert [each.column for each in report.changes] == ["n", "price", "at"]
    assert add_part("c", "id,n,price\n3,1.5,1.125\n", None).rejected == 0
    expected = [
        (1, 2**53 + 1, Decimal("1.5"), None),
        (2, Decimal("0.5"), Decimal("1.125"), datetime(2026, 1, 31, 12)),
        (3, Decimal("1.5"), Decimal("1.125"), None),
    ]
    paths = sorted(map(str, Path("out").glob("*.parquet")))
    rowmill.load("out/*.parquet", "all.parquet")
    assert pl.read_parquet("all.parquet").rows() == expected
    assert duckdb.sql("FROM read_parquet('out/*.parquet', union_by_name = true)").fetchall() == expected
    assert pl.concat(map(pl.scan_parquet, paths), how="diagonal_relaxed").collect().rows() == expected
    table = pa.dataset.dataset(paths, schema=pq.read_schema(paths[-1])).to_table()
    assert [tuple(row.values()) for row in table.to_pylist()] == expected


def test_a_decimal_of_38_digits_gains_no_places_as_it_would_lose_digits():
    add_part("a", "price\n1.50\n", None)
    report = add_part("b", "price\n1.125\n2.25\n", "add")
    assert (report.changes, rejected_lines(report)) == ([], [2])


def test_a_folder_rejects_or_fails_for_a_new_field():
    add_part("a", "order_id\n1\n", "fail")
    with pytest.raises(rowmill.RowmillError, match=r"out/ has no column extra\. .*new-columns=add"):
        add_part("b", "Order ID,extra\n2,\n", "fail")
    assert rejected_lines(add_part("b", "Order ID,extra\n2,\n3,x\n", "reject")) == [3]
    assert list(rowmill.read("out/*.parquet")) == [{"order_id": 1}, {"order_id": 2}]
    with pytest.raises(rowmill.RowmillError, match="new-columns is for tables"):
        rowmill.load("in.csv", "text/", new_columns="add")
