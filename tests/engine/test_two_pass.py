import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import rowmill
from tests.support import running
from tests.support.running import write


def as_parquet(*values):
    report = rowmill.load(
        write("in.jsonl", [b'{"a":%s}' % each.encode() for each in values]), "out.parquet", overwrite=True
    )
    return pl.read_parquet("out.parquet")["a"].to_list(), "\n".join(report.notes)


def test_a_late_key_is_never_dropped_even_from_stdin():
    lines = b'{"a":1}\n' * 300_000 + b'{"late":"x","a":2}\n'
    assert running.rowmill("load", "-", "out.csv", input=lines).returncode == 0
    text = Path("out.csv").read_text()
    assert text.startswith("a,late\n1,\n") and text.endswith("1,\n2,x\n")


@pytest.mark.parametrize(
    ("values", "expected", "note"),
    [
        (["1", "null", "9007199254740993"], [1, None, 9007199254740993], ""),
        (["1", "2.50"], [1.0, 2.5], ""),
        (["123456789012345678901234567890"], [Decimal(123456789012345678901234567890)], ""),
        (["9007199254740993", "1.5"], ["9007199254740993", "1.5"], "no one type holds exactly"),
        (["12345678901234567.89"], ["12345678901234567.89"], "no one type holds exactly"),
        (["1e999"], ["1e999"], "no one type holds exactly"),
        (["1", '"1"', "true", "null"], ["1", '"1"', "true", None], "has mixed types, so it is JSON text: a"),
        (['{"b":1.10}', "[]"], ['{"b":1.10}', "[]"], ""),
        (["null"], [None], ""),
    ],
)
def test_a_column_gets_a_type_that_changes_no_value(values, expected, note):
    found, notes = as_parquet(*values)
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))
    assert note in notes and bool(note) == bool(notes)


def test_in_csv_a_number_keeps_its_digits():
    rowmill.load(write("in.jsonl", '{"a":1}\n{"a":1.10}\n{"a":-1E5}\n{"a":0.00001}'), "out.csv")
    assert Path("out.csv").read_text() == "a\n1\n1.10\n-1E5\n0.00001\n"


def test_files_with_different_headers_make_one_table():
    inputs = [
        write("a.csv", "id,Name\n1,x\n"),
        write("b.csv", "NAME;ID;extra\ny;2;z\n"),
        write("c.jsonl", '{"id":"3"}'),
    ]
    rowmill.load(inputs, "out.csv")
    assert Path("out.csv").read_text() == "id,Name,extra\n1,x,\n2,y,z\n3,,\n"


def test_a_header_alone_stays_a_header():
    rowmill.load(write("in.csv", "a,b\n"), "out.csv")
    assert Path("out.csv").read_text() == "a,b\n"


def test_too_many_fields_are_refused():
    with pytest.raises(rowmill.RowmillError, match="--max-columns"):
        rowmill.load(write("in.jsonl", [b'{"k%d":1}' % n for n in range(30)]), "out.csv", max_columns=20)


def test_an_upsert_keeps_the_column_that_one_of_its_files_lacks():
    with closing(sqlite3.connect("t.db")) as database:
        database.executescript(
            "CREATE TABLE t (k TEXT PRIMARY KEY, a, b); INSERT INTO t VALUES ('1', 'x', 'y')"
        )
        inputs = [write("whole.csv", "k,a,b\n2,p,q\n"), write("part.csv", "k,a\n1,new\n")]
        rowmill.load(inputs, "sqlite:///t.db?table=t&mode=upsert")
        rows = database.execute("SELECT * FROM t ORDER BY k").fetchall()
    assert rows == [
        ("1", "new", "y"),
        ("2", "p", "q"),
    ]
