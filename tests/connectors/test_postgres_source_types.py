"""Each of PostgreSQL's types, from a table to another PostgreSQL and to files."""

import csv
import json
import sqlite3
import subprocess
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from urllib.parse import quote

import duckdb
import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rowmill
from tests.support import postgres_types
from tests.support.postgres import PROGRAMS
from tests.support.postgres_types import COLUMNS, VALUES
from tests.support.running import read_jsonl

ROWS = sum(map(len, VALUES.values())) + 1
ODD_SETTINGS = quote(
    "-c DateStyle=German -c TimeZone=Asia/Kathmandu -c IntervalStyle=sql_standard -c extra_float_digits=-5 "
    "-c bytea_output=escape -c client_encoding=LATIN1 -c standard_conforming_strings=off"
)
UNHELD = {
    "infinity",
    "-infinity",
    "24:00:00",
    "{{1,2},{3,4}}",
    "[0:1]={5,6}",
    "{{a},{b}}",
    "{NaN}",
    "{infinity}",
}


def new_database(postgres, settings=""):
    name = f"d{uuid.uuid4().hex[:10]}"
    postgres.sql(f"CREATE DATABASE {name} {settings}")
    return postgres.url.removesuffix("postgres") + name


def run(url, statement):
    with psycopg.connect(url, client_encoding="UTF8") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def psql_text(url, table="kinds", columns="*"):
    statement = f"COPY (SELECT {columns} FROM {table} ORDER BY id) TO STDOUT"
    return subprocess.run([PROGRAMS / "psql", url, "-Xc", statement], capture_output=True, check=True).stdout


def declared(url, table):
    return run(
        url,
        "SELECT attname, format_type(atttypid, atttypmod), attnotnull, attnum = ANY (indkey) "
        "FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid "
        f"WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum",
    )


@pytest.fixture(scope="module")
def origin(postgres):
    with psycopg.connect(url := new_database(postgres)) as connection:
        postgres_types.create(connection)
    return url


@pytest.fixture(scope="module")
def bare(postgres):
    """A database that lacks the source's own types."""
    return new_database(postgres)


@pytest.fixture
def kinds(origin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return f"{origin}?table=kinds&options={ODD_SETTINGS}"


def by_type(rows):
    """Return the values of each type's own rows."""
    found = {}
    for row in rows:
        if row["tag"] in COLUMNS:
            found.setdefault(row["tag"], []).append(row[COLUMNS[row["tag"]]])
    return found


def test_a_new_table_has_the_same_text_types_key_and_not_null(origin, kinds):
    assert rowmill.load(kinds, f"{origin}?table=same&options={ODD_SETTINGS}").delivered == ROWS
    assert psql_text(origin, "same") == psql_text(origin)
    assert declared(origin, "same") == declared(origin, "kinds")


def test_a_type_that_the_destination_lacks_becomes_its_base_type_or_text(origin, bare, kinds):
    rowmill.load(kinds, f"{bare}?table=kinds")
    assert psql_text(bare) == psql_text(origin)
    pairs = zip(declared(origin, "kinds"), declared(bare, "kinds"), strict=True)
    assert {old[1]: new[1] for old, new in pairs if old != new} == {
        "mood": "text",
        "mood[]": "text[]",
        "price": "numeric(7,2)",
        "price[]": "numeric(7,2)[]",
        "pair": "text",
    }


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_a_table_that_exists_gets_the_same_text(origin, kinds, mode):
    run(origin, f"CREATE TABLE {mode}ed (LIKE kinds INCLUDING ALL)")
    if mode != "append":
        run(origin, f"INSERT INTO {mode}ed (id, tag, c1) SELECT id, 'old', 5 FROM kinds")
    rowmill.load(kinds, f"{origin}?table={mode}ed&mode={mode}")
    assert psql_text(origin, f"{mode}ed") == psql_text(origin)


@pytest.mark.parametrize("inputs", [1, 2], ids=["one pass", "two passes"])
def test_steps_leave_the_other_columns_exact(origin, kinds, inputs):
    steps = [rowmill.filter("id % 7 <> 0"), rowmill.derive(twice="id * 2"), rowmill.rename({"c28": "day"})]
    empty = f"{origin}?query=SELECT * FROM kinds WHERE false"
    rowmill.load([kinds, empty][:inputs], f"{origin}?table=stepped{inputs}", steps=steps)
    expected = psql_text(origin, "kinds WHERE id % 7 <> 0", "*, id * 2")
    assert psql_text(origin, f"stepped{inputs}") == expected


def test_a_step_that_reads_an_unheld_value_rejects_its_row_and_does_not_see_null(origin, kinds):
    result = rowmill.read(kinds, steps=[rowmill.filter(f"tag = 'date' AND {COLUMNS['date']} IS NULL")])
    assert (list(result), len(result.rejects)) == ([], 3)


@pytest.mark.parametrize(
    ("step", "columns"),
    [
        (rowmill.derive(id="id % 2"), [("id", "bigint", False, None), ("tag", "text", True, None)]),
        (rowmill.select("tag"), [("tag", "text", True, None)]),
        (
            rowmill.rowfilter(lambda row: [row, row]),
            [("id", "bigint", False, None), ("tag", "text", False, None)],
        ),
    ],
)
def test_a_step_that_changes_the_key_makes_a_table_without_one(origin, kinds, step, columns):
    table = f"t{uuid.uuid4().hex}"
    report = rowmill.load(kinds, f"{origin}?table={table}", steps=[rowmill.select("id", "tag"), step])
    assert (report.rejected, declared(origin, table)) == (0, columns)


def test_a_narrower_column_rejects_what_it_would_round_or_cannot_take(origin, kinds):
    run(origin, "CREATE TABLE narrow (n numeric(5, 1), t varchar(2), at date)")
    query = (
        "SELECT n::numeric, t, at::date FROM (VALUES (1.5, '', NULL), (1.25, 'a', NULL), (1, 'abc', NULL), "
        "(2, 'b', 'infinity')) AS v (n, t, at)"
    )
    report = rowmill.load(f"{origin}?query={query}", f"{origin}?table=narrow")
    stored = run(origin, "SELECT n::text, t, at::text FROM narrow")
    assert (stored, report.rejected) == ([("1.5", "", None), ("2.0", "b", "infinity")], 2)


def test_a_database_in_another_encoding_is_read_as_unicode(postgres):
    latin = new_database(postgres, "ENCODING LATIN1 TEMPLATE template0")
    run(latin, 'CREATE TABLE "é" AS SELECT chr(233) AS "ü"')
    assert list(rowmill.read(f"{latin}?table=é")) == [{"ü": "é"}]


def test_parquet_has_each_value_or_rejects_it(origin, kinds, tmp_path):
    report = rowmill.load(kinds, "out.parquet")
    rejected = {entry["detail"] for entry in read_jsonl(tmp_path / "out.rejects.jsonl")}
    far = {text for text in rejected if "BC" in text or text[:5].isdigit()}
    assert (rejected - far, len(far)) == ({*UNHELD, "NaN", "-Infinity"}, 6)
    assert report.delivered + report.rejected == ROWS
    table = duckdb.read_parquet("out.parquet")
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    assert {kind: types[name] for kind, name in COLUMNS.items() if not types[name].startswith("VARCHAR")} == {
        "smallint": "SMALLINT",
        "integer": "INTEGER",
        "bigint": "BIGINT",
        "oid": "BIGINT",
        "real": "FLOAT",
        "double precision": "DOUBLE",
        "numeric(10, 2)": "DECIMAL(10,2)",
        "numeric(38, 38)": "DECIMAL(38,38)",
        "money": "DECIMAL(19,2)",
        "boolean": "BOOLEAN",
        "bytea": "BLOB",
        "date": "DATE",
        "time": "TIME_NS",
        "timestamp": "TIMESTAMP",
        "timestamp(0)": "TIMESTAMP",
        "timestamptz": "TIMESTAMP WITH TIME ZONE",
        "integer[]": "INTEGER[]",
        "numeric(5, 2)[]": "DECIMAL(5,2)[]",
        "timestamptz[]": "TIMESTAMP WITH TIME ZONE[]",
        "bytea[]": "BLOB[]",
        "boolean[]": "BOOLEAN[]",
        "price": "DECIMAL(7,2)",
        "price[]": "DECIMAL(7,2)[]",
    }
    # psycopg decodes the same rows by itself, and a column of text must have PostgreSQL's own.
    rows = table.to_arrow_table().to_pylist()
    casts = {"money": "{}::numeric", "real": "{}::float8", "numeric[]": "{}::text[]", "jsonb[]": "{}::text[]"}
    casts |= {"mood[]": "{}::text[]", "price[]": "{}::numeric[]"}
    for kind, name in COLUMNS.items():
        cell = "format('%s', {})" if types[name] == "VARCHAR" else casts.get(kind, "{}")
        found = {row["id"]: row[name] for row in rows if row["tag"] == kind}
        query = f"SELECT id, {cell.format(name)} FROM kinds WHERE id IN ({str(list(found))[1:-1]})"
        expected = run(f"{origin}?options={quote('-c TimeZone=UTC -c IntervalStyle=iso_8601')}", query)
        assert {id: str(value) if value != value else value for id, value in expected} == {
            id: str(value) if value != value else value for id, value in found.items()
        }, kind


TEXT = st.none() | st.text('\\\t\n\r\b\f\v"{},; NULtn.\ufeffé', max_size=6)
ROW = st.tuples(
    TEXT, st.lists(TEXT, max_size=3), st.datetimes(), st.dates(), st.times(), st.floats(allow_nan=False)
)


@settings(max_examples=25, deadline=None)
@given(st.lists(ROW, min_size=1, max_size=30))
@example([("\\N", ["NULL", None], datetime(1, 1, 1, 0, 0, 0, 10), date(1, 1, 1), time(0, 0, 0, 10), 5e-324)])
def test_values_are_read_as_they_were_stored(origin, rows):
    with psycopg.connect(origin) as connection:
        connection.execute(
            "DROP TABLE IF EXISTS stored;"
            "CREATE TABLE stored (n serial, a text, b text[], c timestamp, d date, e time, f float8)"
        )
        connection.cursor().executemany("INSERT INTO stored VALUES (DEFAULT, %s, %s, %s, %s, %s, %s)", rows)
    found = rowmill.read(f"{origin}?query=SELECT a, b, c, d, e, f FROM stored ORDER BY n")
    assert [tuple(row.values()) for row in found] == rows


def test_python_gets_typed_values_and_the_text_of_unheld_ones(kinds):
    found = by_type(rowmill.read(kinds))
    assert found["date"][2:] == [date(9999, 12, 31), "0044-03-15 BC", "12345-01-01", "infinity"]
    assert found["time"] == [time(), time(23, 59, 59, 999999), "24:00:00"]
    assert found["timestamptz"][0] == datetime(2024, 1, 1, 18, 4, 5, 1, UTC)
    assert found["numeric(60, 10)"] == [Decimal(VALUES["numeric(60, 10)"][0])]


def test_json_lines_keep_digits_and_json_and_reject_only_floats_that_json_lacks(kinds, tmp_path):
    assert rowmill.load(kinds, "out.jsonl").rejected == 3
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    found = by_type(json.loads(line, parse_float=str) for line in lines)
    assert found["numeric"][::3] == ["1.500", "NaN"]
    assert found["jsonb"][:4] == [{"a": [1, "2.50", "x\ty"]}, None, "1", 1]
    assert found["integer[]"] == [[], [1, None], "{{1,2},{3,4}}", "[0:1]={5,6}"]
    assert found["text"] == VALUES["text"]


def test_json_that_python_cannot_decode_is_written_as_it_is(origin, kinds, tmp_path):
    deep = "[" * 3000 + "]" * 3000
    source = f"""{origin}?query=SELECT unnest(ARRAY['{deep}', '{{"a":1,\n"a":2}}'])::json AS j"""
    rowmill.load(source, "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == f'{{"j":{deep}}}\n{{"j":{{"a":1,"a":2}}}}\n'
    assert rowmill.load(source + ", unnest(ARRAY[date 'infinity']) AS day", "out.parquet").rejected == 1


def test_csv_has_every_row_and_json_keeps_its_quotes(kinds, tmp_path):
    assert rowmill.load(kinds, "out.csv").delivered == ROWS
    with open(tmp_path / "out.csv", newline="") as file:
        found = by_type(csv.DictReader(file))
    assert found["jsonb"][1:4] == ["null", '"1"', "1"]
    assert found["date"] == VALUES["date"]
    assert found["numeric(10, 2)"] == VALUES["numeric(10, 2)"]


def test_sqlite_gets_the_key_exact_text_and_json_with_its_quotes(kinds):
    report = rowmill.load(kinds, "sqlite:///out.db?table=kinds")
    with closing(sqlite3.connect("out.db")) as database:
        database.row_factory = sqlite3.Row
        found = by_type(database.execute("SELECT * FROM kinds"))
        key = database.execute("SELECT name, pk FROM pragma_table_info('kinds') WHERE \"notnull\"").fetchall()
    assert (report.delivered + report.rejected, list(map(tuple, key))) == (ROWS, [("id", 1), ("tag", 0)])
    assert found["numeric(60, 10)"] == VALUES["numeric(60, 10)"]
    assert found["text"] == VALUES["text"]
    assert found["real"][0] == 0.1
    assert found["jsonb"][1:4] == ["null", '"1"', "1"]


def test_distinct_does_not_take_an_unheld_value_for_null(origin, kinds):
    query = "SELECT unnest(ARRAY['infinity', NULL, '-infinity', NULL]::date[]) AS day"
    result = rowmill.read(f"{origin}?query={query}", steps=[rowmill.distinct("day")])
    assert (list(result), [each.line for each in result.rejects]) == ([{"day": None}] * 2, [1, 3])
