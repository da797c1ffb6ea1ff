import random
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

import rowmill
from tests.support.running import read_jsonl, write


def kept(*inputs, key="k"):
    report = rowmill.load(list(inputs), "out.jsonl", steps=[rowmill.distinct(key)], overwrite=True)
    assert report.read == report.delivered + report.dropped
    return [int(each["n"]) for each in read_jsonl("out.jsonl")]


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_it_keeps_what_duckdb_keeps_across_inputs(format):
    chance = random.Random(1)
    rows = [{"n": n, "a": chance.randrange(40), "b": chance.choice(["x,y", '"z"', "é"])} for n in range(600)]
    frame = pl.DataFrame(rows)
    names = [f"{start}.{format}" for start in (0, 200, 400)]
    for name, part in zip(names, frame.iter_slices(200), strict=True):
        getattr(part, f"write_{format.replace('jsonl', 'ndjson')}")(name)
    expected = duckdb.sql("SELECT min(n) FROM frame GROUP BY a, b ORDER BY 1").fetchall()
    assert kept(*names, key=["A", "b"]) == [n for (n,) in expected]


def test_a_key_is_the_same_whatever_its_neighbours_are():
    values = ["1", '"é\\n\\u001f/"', "2.50", '{"a":1,"b":[2]}', "true", "1e400"]
    again = ["1.0", '"\\u00e9\\n\\u001F\\/"', "2.5", '{"b":[2.0],"a":1}', "true", "10e399"]
    alone = [write(f"{n}.jsonl", f'{{"n":{n},"k":{value}}}\n') for n, value in enumerate(values)]
    lines = [f'{{"n":{n},"k":{value}}}\n' for n, value in enumerate([*again, '"1"', '"true"'], 10)]
    assert kept(*alone, write("mixed.jsonl", "".join(lines))) == [0, 1, 2, 3, 4, 5, 16, 17]


def test_long_numbers_that_a_float_would_merge_are_different():
    lines = "".join(f'{{"n":{n},"k":0.{"1" * 40}{n}}}\n' for n in (1, 2))
    assert kept(write("in.jsonl", lines)) == [1, 2]


def test_records_without_a_key_are_all_kept_and_a_partly_empty_key_is_a_key():
    assert kept(write("in.csv", "n,k\n0,\n1,\n2,a\n3,a\n")) == [0, 1, 2]
    records = [{"n": 0}, {"n": 1, "k": None}, {"n": 2, "k": 1}, {"n": 3, "k": 1, "j": ""}, {"n": 4, "j": 1}]
    report = rowmill.load(records, "both.jsonl", steps=[rowmill.distinct("k", "j")])
    assert [each["n"] for each in read_jsonl("both.jsonl")] == [0, 1, 2, 4]
    assert report.findings == ["distinct: kept all 2 records that have no k, j"]


def test_a_path_is_a_key_and_the_lines_stay_as_they_were():
    lines = ['{ "n": 0, "who": {"id": 1.10} }\n', '{"n":1,"who":{"id":1.1}}\n', '{"n":2,"who":{"id":2}}\n']
    kept(write("in.jsonl", "".join(lines)), key="who.id")
    assert open("out.jsonl").readlines() == [lines[0], lines[2]]  # noqa: SIM115


@pytest.mark.parametrize(("name", "text"), [("in.csv", "n,key\n1,1\n"), ("in.jsonl", '{"n":1,"key":1}\n')])
def test_a_misspelt_key_fails_the_run(name, text):
    with pytest.raises(rowmill.RowmillError, match="no record has a field kye"):
        kept(write(name, text), key="kye")


@pytest.mark.parametrize(
    "rest",
    [
        "steps: [distinct: [k]]\nsink: sqlite:///out.db?table=t",
        "sinks:\n- {url: 'sqlite:///out.db?table=t', steps: [distinct: [k]]}",
    ],
)
def test_a_grown_file_repeats_no_key_of_its_loaded_part(rest):
    job = write("job.yaml", f"source: in.csv\n{rest}\n")
    for text in ("n,k\n0,a\n", "n,k\n0,a\n1,a\n2,b\n"):
        write("in.csv", text)
        report = rowmill.read_pipeline(job).run()
    assert (report.read, report.delivered, report.outputs[0].dropped) == (2, 1, 1)
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(0,), (2,)]


def test_numbers_with_huge_exponents_are_keys_too():
    numbers = ["1e9999999", "10e9999998", "1e-999999999", "2e-999999999"]
    path = write("in.jsonl", "".join(f'{{"id":{number}}}\n' for number in numbers))
    report = rowmill.load(path, "out.jsonl", steps=[rowmill.distinct("id")])
    assert (report.delivered, report.dropped) == (3, 1)
