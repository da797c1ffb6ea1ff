"""An input without records replaces no output that has some."""

from pathlib import Path

import pytest

import rowmill
from tests.support import running
from tests.support.running import write
from tests.support.tables import schema

NAMES = ["out.jsonl", "out.json", "out.csv.gz", "out.parquet", "out.xlsx", "out.vot", "out/"]


@pytest.fixture(params=["local", "s3"])
def store(request):
    """Gives an output's place from its name, and a function that gives all that is stored."""
    if request.param == "s3":
        bucket = request.getfixturevalue("bucket")
        return bucket.url, bucket.all
    Path("store").mkdir()
    return "store/{}".format, lambda: {path: path.read_bytes() for path in Path("store").rglob("*.*")}


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_input_replaces_records_only_with_allow_shrink(store, name):
    place, stored = store
    settings = {"overwrite": True, "schema": schema(a="string")}
    rowmill.load([{"a": "kept"}], place(name), **settings)
    before, empty = stored(), write("empty.jsonl", "")
    with pytest.raises(rowmill.RowmillError, match="--allow-shrink"):
        rowmill.load(empty, place(name), **settings)
    assert stored() == before
    rowmill.load(empty, place(name), allow_shrink=True, **settings)
    assert stored() != before
    assert rowmill.load(empty, place(name), **settings).exit_code == 0  # a header alone is no record


@pytest.mark.parametrize("name", ["out.jsonl", "out/"])
def test_an_empty_pipe_keeps_the_output_unless_the_command_or_pipeline_file_allows_it(name):
    rowmill.load([{"a": 1}], name)
    assert running.rowmill("load", "-", name, "--overwrite").returncode == 1
    assert running.rowmill("load", "-", name, "--overwrite", "--allow-shrink").returncode == 0
    rowmill.load([{"a": 1}], name, overwrite=True)
    write("p.yaml", f"source: {write('empty.jsonl', '')}\nsink: {{url: {name}, allow-shrink: true}}")
    result = running.rowmill("run", "p.yaml", "--overwrite")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["none.csv", "none.parquet"])
def test_a_table_without_rows_is_an_answer_and_replaces(name):
    rowmill.load([], name, schema=schema(a="string"))
    rowmill.load([{"a": 1}], "out.jsonl")
    rowmill.load(name, "out.jsonl", overwrite=True)
    assert Path("out.jsonl").read_bytes() == b""


def test_a_filter_that_drops_everything_still_replaces():
    rowmill.load([{"a": 1}], "out.jsonl")
    rowmill.load([{"a": 2}], "out.jsonl", overwrite=True, steps=[rowmill.rowfilter(lambda row: [])])
    assert Path("out.jsonl").read_bytes() == b""


@pytest.mark.parametrize("name", ["out.jsonl", "out/"])
def test_an_empty_part_replaces_nothing_and_so_succeeds(name):
    rowmill.load([{"a": 1}], name, part="p")
    assert rowmill.load([], name, part="p", overwrite=True).exit_code == 0
    assert rowmill.check("out-p.jsonl" if name == "out.jsonl" else "out/*").read == 1
