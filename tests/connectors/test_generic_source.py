"""Any SQLAlchemy URL as a source, tested through the drivers of PostgreSQL, MariaDB and SQLite."""

import os
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa

import rowmill
from rowmill.connectors.sql import table_splits
from rowmill.model.errors import RowmillError
from tests.support.running import read_jsonl
from tests.support.tables import in_sqlite

DRIVERS = {"sqlite": "pysqlite", "postgresql": "psycopg", "mysql": "pymysql"}


def through_driver(url):
    scheme, _, rest = url.partition("://")
    return f"{scheme}+{DRIVERS[scheme]}://{rest}"


@pytest.fixture(params=["sqlite", "pg", "my"])
def any_db(request):
    """A database's URL through a driver, and a function that runs SQL with names in double quotes."""
    if request.param == "sqlite":
        return through_driver("sqlite:///shop.db"), in_sqlite
    db = request.getfixturevalue(request.param)
    mark = "`" if request.param == "my" else '"'
    return through_driver(db.base), lambda statement: db.sql(statement.replace('"', mark))


def test_a_table_comes_with_its_names_types_key_and_not_null(any_db):
    url, sql = any_db
    sql('CREATE TABLE "a b" ("50% :x" int PRIMARY KEY, "order" varchar(9) NOT NULL, p decimal(6,2), d date)')
    sql("""INSERT INTO "a b" VALUES (1, '', 1.5, '2024-01-02'), (2, 'é', NULL, NULL)""")
    rowmill.load(f"{url}?table=a b", ["out.parquet", "sqlite:///out.db?table=copy"])
    frame = pl.read_parquet("out.parquet")
    assert frame.schema == {"50% :x": pl.Int64, "order": pl.String, "p": pl.Decimal(6, 2), "d": pl.Date}
    assert frame.rows() == [(1, "", Decimal("1.50"), date(2024, 1, 2)), (2, "é", None, None)]
    with closing(sqlite3.connect("out.db")) as copy:
        layout = copy.execute("SELECT pk, [notnull] OR pk FROM pragma_table_info('copy')").fetchall()
    assert layout == [(1, 1), (0, 1), (0, 0), (0, 0)]


def test_a_query_has_the_types_of_all_its_values(any_db, monkeypatch):
    monkeypatch.setattr(table_splits, "rows_a_batch", lambda width: 2)
    url, sql = any_db
    sql("CREATE TABLE t (id int, n int)")
    sql("INSERT INTO t VALUES (1, NULL), (2, NULL), (3, 7)")
    rowmill.load(f"{url}?query=SELECT n, ':a % x' AS s, NULL AS z FROM t;", "out.parquet")
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == {
        "n": [None, None, 7],
        "s": [":a % x"] * 3,
        "z": [None] * 3,
    }


def test_a_cursor_reads_only_new_rows(any_db):
    url, sql = any_db
    sql("CREATE TABLE t (id int PRIMARY KEY, day date)")
    for number, day in enumerate(["2024-01-01", "2024-01-01", "2024-01-02"]):
        sql(f"INSERT INTO t VALUES ({number}, '{day}')")
        assert rowmill.load(f"{url}?table=t&cursor=day", "sqlite:///out.db?table=t").delivered == 1


def test_postgresql_values_keep_their_digits(pg):
    pg.sql(
        "CREATE TABLE t AS SELECT 1.10000000000000000001 AS n, '[1.10000000000000000001]'::jsonb AS j, "
        "'2024-01-02 03:04:05+02'::timestamptz AS at, '192.0.2.1'::inet AS ip, '\\x00ff'::bytea AS b, "
        "ARRAY[1, NULL] AS a, text '90 s' AS i, 'NaN'::numeric(5, 2) AS nan, point(1, 2) AS p"
    )
    url = through_driver(pg.base)
    rowmill.load(f"{url}?query=SELECT n, j, at, ip::inet, b, a, i, p FROM t", "out.parquet")
    exact = "1.10000000000000000001"
    at = datetime(2024, 1, 2, 1, 4, 5, tzinfo=UTC)
    assert pl.read_parquet("out.parquet").rows() == [
        (Decimal(exact), f"[{exact}]", at, "192.0.2.1", b"\0\xff", [1, None], "90 s", "(1,2)")
    ]
    rowmill.load(f"{url}?table=t", "out.jsonl")
    (record,) = read_jsonl("out.jsonl")
    assert (record["nan"], datetime.fromisoformat(record["at"])) == ("NaN", at)


def test_a_value_of_another_type_is_a_reject_with_its_key():
    in_sqlite("CREATE TABLE t (id int PRIMARY KEY, n int, p decimal(6, 2))")
    in_sqlite("INSERT INTO t VALUES (5, 1, 1), (6, 'x', 1), (7, 1, 1.239)")
    rowmill.load("sqlite+pysqlite:///shop.db?table=t", "out.parquet", rejects="rejects.jsonl")
    assert [each["key"] for each in read_jsonl("rejects.jsonl")] == [{"id": 6}, {"id": 7}]


def test_a_partition_is_read_once(pg):
    pg.sql("CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE p PARTITION OF t DEFAULT")
    pg.sql("INSERT INTO t VALUES (1)")
    report = rowmill.check(f"{through_driver(pg.base)}?table=*")
    assert (report.delivered, report.findings) == (1, ["passed over (read with its parent table): p"])


def test_a_query_cannot_write(pg):
    pg.sql(
        "CREATE TABLE t (a int);"
        "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING a'"
    )
    with pytest.raises(RowmillError, match="read-only transaction"):
        rowmill.check(f"{through_driver(pg.base)}?query=SELECT f()")
    assert pg.sql("SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mssql+pyodbc://ann:hunter2@127.0.0.1/db", "needs its driver: install pyodbc"),
        ("oracle+oracledb://ann:hunter2@127.0.0.1/?service_name=x", "needs its driver: install oracledb"),
        (
            "postgresql+nosuch://ann:hunter2@127.0.0.1/db",
            "SQLAlchemy has no driver called postgresql\\+nosuch",
        ),
        ("postgresql+psycopg_async://ann:hunter2@127.0.0.1/db", "asyncio"),
        ("nosuchdb://ann:hunter2@127.0.0.1/db", "there is no source called nosuchdb"),
        ("sqlite+pysqlite:///missing.db", "no such file"),
    ],
)
def test_what_cannot_connect_gets_one_line_without_the_password(url, message, monkeypatch):
    for driver in ("pyodbc", "oracledb"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(RowmillError, match=message) as caught:
        rowmill.check(f"{url}{'&' if '?' in url else '?'}table=t")
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)
    assert not os.path.exists("missing.db")


def test_a_driver_that_repeats_the_password_is_not_quoted(monkeypatch):
    def refuse(engine):
        raise OSError("cannot log in with UID=ann;PWD=hun/ter2 or swordfish")

    monkeypatch.setattr(sa.Engine, "connect", refuse)
    with pytest.raises(RowmillError, match=r"PWD=\*\*\* or \*\*\*$"):
        rowmill.check("postgresql+psycopg://ann:hun%2Fter2@127.0.0.1/db?sslpassword=swordfish&table=t")


def test_such_a_url_is_no_output():
    with pytest.raises(RowmillError, match="can only be read"):
        rowmill.load([{"a": 1}], "sqlite+pysqlite:///shop.db?table=t")


@pytest.mark.parametrize("value", ["interval '1 month'", "ARRAY[interval '1 year']"])
def test_an_interval_is_refused_since_the_driver_would_turn_its_months_into_days(pg, value):
    with pytest.raises(RowmillError, match="would change the months of the interval term"):
        rowmill.load(f"{through_driver(pg.base)}?query=SELECT {value} AS term", "out.jsonl")
