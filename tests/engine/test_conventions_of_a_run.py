"""A decimal comma anywhere in a column keeps 2.500 from being delivered as 2.5, however the run is cut up."""

import sqlite3
from contextlib import closing

import pytest

import rowmill
from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Layout
from rowmill.schema.table_frames import fitted
from tests.engine.test_resume import MIDWAY, crash
from tests.support import running
from tests.support.running import files, read_jsonl, write
from tests.support.tables import schema

NUMBER = schema(a="number")
SCHEMA_FILE = "fields: [{name: a, type: number}]"


def far_apart(first, last, padding=3000, count=2500):
    """JSON Lines of several batches."""
    cells = [first, *["7"] * count, last]
    return "".join(f'{{"a":"{cell}","pad":"{"x" * padding}"}}\n' for cell in cells).encode()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_late_decimal_comma_fails_the_run_with_nothing_committed(workers):
    write("in.jsonl", far_apart("2.500", "12,5"))
    with pytest.raises(rowmill.RowmillError, match=r"the column a has .* set decimalChar"):
        rowmill.load("in.jsonl", "out.jsonl", schema=NUMBER, workers=workers)
    assert files() == ["in.jsonl"]


def test_an_early_decimal_comma_rejects_a_late_number():
    report = rowmill.load(
        write("in.jsonl", far_apart("12,5", "2.500")), "out.jsonl", schema=NUMBER, workers=1
    )
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [2502]


def test_an_ordinary_column_loads_without_a_word():
    report = rowmill.load([{"a": "2.500"}, {"a": "1.25"}], "out.jsonl", schema=NUMBER)
    assert (read_jsonl("out.jsonl"), report.notes) == ([{"a": 2.5}, {"a": 1.25}], [])


def test_a_late_decimal_comma_fails_a_piped_run():
    arguments = ["load", "-", "out.jsonl", "--schema", write("s.yaml", SCHEMA_FILE)]
    result = running.rowmill(*arguments, input=far_apart("2.500", "12,5"))
    assert result.returncode == 1 and "set decimalChar" in result.stderr and "out.jsonl" not in files()


@pytest.mark.parametrize("cells", [("2.500", "12,5"), ("12,5", "2.500")])
def test_a_resumed_run_knows_the_decimal_mark_from_before_the_crash(cells):
    write("in.jsonl", far_apart(*cells, padding=10))
    arguments = ["load", "in.jsonl", "out.jsonl", "--schema", write("s.yaml", SCHEMA_FILE)]
    crash(MIDWAY, *arguments)
    result = running.rowmill(*arguments, "--resume")
    assert "resuming after" in result.stderr and "set decimalChar" in result.stderr
    assert result.returncode == 1 and "out.jsonl" not in files()


def test_an_existing_column_of_a_table_has_one_decimal_mark():
    inputs = [write("1.csv", "a;b\n2.500;x\n"), write("2.csv", "a;b\n12,5;x\n")]
    with closing(sqlite3.connect("out.db")) as connection:
        connection.execute("CREATE TABLE t (a REAL, b TEXT)")
        with pytest.raises(rowmill.RowmillError, match="set decimalChar"):
            rowmill.load(inputs, "sqlite:///out.db?table=t")
        assert connection.execute("SELECT * FROM t").fetchall() == []
        assert rowmill.load(inputs[::-1], "sqlite:///out.db?table=t").rejected == 1
        assert connection.execute("SELECT a FROM t").fetchall() == [(12.5,)]


def test_a_converted_field_has_one_decimal_mark():
    steps = [rowmill.convert("a", unit="km", to="m")]
    assert rowmill.load([{"a": "2.500"}, {"a": "12,5"}], "out.jsonl", steps=steps).rejected == 1
    assert read_jsonl("out.jsonl") == [{"a": 12500}]


def test_text_that_a_step_puts_in_a_declared_column_has_one_decimal_mark():
    origin = Origin("in", Layout("jsonl"), [b"", b""], 2)
    batch = Batch(origin, range(2), dicts=[{"a": "2.500"}, {"a": "12,5"}])
    assert fitted(batch, {"a": "real"})["a"].to_list() == [12.5] and len(batch.rejects) == 1


@pytest.mark.parametrize(
    ("name", "first", "more"),
    [("in.csv", "a;b\n1,5;x\n", "2.500;y\n"), ("in.jsonl", '{"a":"1,5"}\n', '{"a":"2.500"}\n')],
)
def test_the_loaded_part_of_a_grown_file_still_shows_its_decimal_comma(name, first, more):
    url = "sqlite:///out.db?table=t"
    rowmill.load(write(name, first), url, schema=NUMBER)
    with pytest.raises(rowmill.RowmillError, match="set decimalChar"):
        rowmill.load(write(name, first + more), url, schema=NUMBER)
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT a FROM t").fetchall() == [(1.5,)]


def test_a_number_that_was_rejected_in_the_loaded_part_does_not_stop_a_grown_file():
    url, first = "sqlite:///out.db?table=t", "a;b\n1,5;x\n2.500;y\n"
    assert rowmill.load(write("in.csv", first), url, schema=NUMBER).rejected == 1
    report = rowmill.load(write("in.csv", f"{first}3,5;z\n"), url, schema=NUMBER)
    assert (report.delivered, report.rejected) == (1, 0)
