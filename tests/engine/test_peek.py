"""`peek` agrees with a real load, samples soundly, and shows what it can where a load would stop."""

import gzip
import io
import json
import os
import subprocess
from itertools import count
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import rowmill
from rowmill.cli.app import rowmill as command
from rowmill.engine.distinct_count import DistinctCount
from tests.support.queues import Rabbit
from tests.support.running import files, records, write
from tests.support.web import http_server

ROWS = """SELECT i AS id, 'name ' || (i * 7 % 31) AS name, (i % 97) / 4 - 3 AS price, i % 2 = 0 AS paid,
    DATE '2020-01-01' + (i % 50)::INT AS placed, TIMESTAMP '2021-03-04 05:06:07' + to_minutes(i) AS seen,
    if(i % 10 = 0, NULL, ['Oslo', 'Bern', 'Århus'][1 + i % 3]) AS city FROM range(2000) AS t(i)"""
TYPES = {"BIGINT": "integer", "DOUBLE": "number", "VARCHAR": "string", "TIMESTAMP": "datetime"}


def shown(*arguments, **more):
    result = CliRunner(env={"COLUMNS": "80"}).invoke(command, ["peek", *arguments], **more)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def small_samples(monkeypatch):
    for module in ("attempt", "sample"):
        monkeypatch.setattr(f"rowmill.engine.peek.{module}.MAX_BYTES", 50_000)
        monkeypatch.setattr(f"rowmill.engine.peek.{module}.MAX_RECORDS", 300)
    for module in ("connectors.files.stream", "formats.csv", "formats.json", "formats.jsonl"):
        monkeypatch.setattr(f"rowmill.{module}.BLOCK", 20_000)
    monkeypatch.setattr("rowmill.engine.peek.excerpt.HEAD_BYTES", 8000)
    monkeypatch.setattr("rowmill.engine.peek.excerpt.WINDOW_BYTES", 1500)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("ending", ["csv", "csv.gz", "jsonl", "json", "parquet", "xlsx"])
def test_types_counts_and_ranges_are_those_of_a_load_as_duckdb_sees_it(ending, whole):
    rowmill.load(duckdb.sql(ROWS).pl(), name := f"in.{ending}")
    found = rowmill.peek(name, all=whole)
    assert files() == [name]
    rowmill.load(name, "out.parquet")
    assert (found.sample, found.read, found.total, found.problems) == (None, 2000, 2000, [])
    summary = duckdb.sql("SUMMARIZE FROM 'out.parquet'").pl().to_dicts()
    for ours, theirs in zip(found.columns, summary, strict=True):
        kind = theirs["column_type"]
        ((distinct,),) = duckdb.sql(f"SELECT count(DISTINCT {ours.name}) FROM 'out.parquet'").fetchall()
        assert (ours.name, ours.type) == (theirs["column_name"], TYPES.get(kind, kind.lower()))
        assert (ours.nulls / 20, ours.distinct) == (theirs["null_percentage"], distinct)
        bounds = [text.replace("T", " ") if kind == "TIMESTAMP" else text for text in (ours.min, ours.max)]
        assert bounds == [theirs["min"], theirs["max"]]


def test_empty_text_is_a_value_and_a_missing_key_is_null():
    found = rowmill.peek([{"a": "", "b": [1], "c": None}, {"a": "x", "b": [1]}, {"b": [2]}])
    assert [(each.type, each.nulls, each.distinct, each.min) for each in found.columns] == [
        ("string", 1, 2, ""),
        ("array", 0, 2, None),
        ("string", 3, 0, None),
    ]


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 60), max_size=40), max_size=4))
def test_a_distinct_count_is_exact_within_its_capacity_and_never_depends_on_the_batches(batches):
    merged, at_once, values = DistinctCount(30), DistinctCount(30), [n for each in batches for n in each]
    for batch in batches:
        (part := DistinctCount(30)).see(pl.Series(batch, dtype=pl.Int64))
        merged.merge(part)
    at_once.see(pl.Series(values, dtype=pl.Int64))
    assert (merged.count, merged.is_exact) == (at_once.count, len(set(values)) <= 30)
    assert not merged.is_exact or merged.count == len(set(values))


def test_the_report_page_estimates_a_large_distinct_count():
    rowmill.check(pl.DataFrame({"n": list(range(50_000)) * 2}), report="r.html")
    estimate = Path("r.html").read_text().partition(">about ")[2].partition("<")[0]
    assert int(estimate.replace(",", "")) == pytest.approx(50_000, rel=0.06)


@pytest.mark.parametrize("cell", ["plain", '"two, quoted"', '"three\n1,2,3\n""lines"""'])
def test_a_sample_finds_late_trouble_and_invents_none(small_samples, cell):
    lines = [f"{n},{cell},{n if n < 15_000 else 'n/a?'}\n" for n in range(20_000)]
    text = "id,note,amount\n" + "".join(lines) + "1,2,3,4\n"
    write("big.csv", text.encode())
    found = rowmill.peek("big.csv", multiline=True)
    assert (found.sample, found.is_total_exact) == ("throughout", False)
    assert found.read < 5000
    assert found.total == pytest.approx(20_000, rel=0.2)
    assert [each.type for each in found.columns] == ["integer", "string", "string"]
    assert (found.columns[0].max, found.columns[1].distinct) == ("19999", 1)
    rejects = [(each.count, each.line, each.byte) for each in found.problems if each.kind == "reject"]
    assert rejects == [(1, None, text.index("1,2,3,4"))]
    whole = rowmill.peek("big.csv", all=True, multiline=True)
    assert (whole.read, whole.problems[0].line) == (20_001, text.count("\n"))


def test_json_lines_and_parquet_are_sampled_to_their_ends(small_samples, monkeypatch):
    frame = pl.DataFrame({"n": range(15_000), "text": "some words to fill the line"})
    for name in ("in.jsonl", "in.parquet"):
        rowmill.load(frame, name)
        found = rowmill.peek(name)
        assert (found.sample, found.columns[0].max, found.rejected) == ("throughout", "14999", 0)
        assert found.read < 2000
        assert "sampled" in shown(name)
    assert found.total == 15_000
    monkeypatch.setattr("rowmill.engine.peek.attempt.MAX_GROUP_BYTES", 10)
    found = rowmill.peek("in.parquet")
    assert (found.sample, found.columns[0].max, found.total) == ("beginning", "99", 15_000)


def test_an_access_log_is_known_by_its_lines_and_its_range_of_times_has_a_zone():
    write("access.log", b'::1 - - [05/Jan/2026:10:00:00 +0100] "GET / HTTP/1.1" 200 5 "-" "curl"\n')
    found = rowmill.peek("access.log")
    assert found.options == {"format": "lines", "pattern": "combined"}
    assert [each.min for each in found.columns if each.name == "time"] == ["2026-01-05T09:00:00Z"]


class Endless(io.RawIOBase):
    def read(self, size):
        return b"7,eight\n" * (size // 8)


def test_endless_inputs_are_sampled_from_their_beginning(small_samples):
    assert rowmill.peek({"n": n} for n in count()).sample == "beginning"
    found = rowmill.peek(Endless(), header_row=0)
    assert (found.sample, found.format, found.total) == ("beginning", "csv", None)


@pytest.mark.parametrize(
    ("name", "content", "options", "first"),
    [
        ("a.csv", b"1,2.5\n2,3.5\n3,4.5\n", {"header_row": 0}, {"column_1": "1", "column_2": "2.5"}),
        ("a.csv", "name,n\nZoë,1\n".encode("utf-16"), {"encoding": "utf-16"}, {"name": "Zoë", "n": "1"}),
        ("a.csv", "café,n\nx,1\n".encode("cp1252"), {"encoding": "cp1252"}, {"café": "x", "n": "1"}),
        ("a.csv", b"a;b,c\nx;y,z\n", {"separator": ","}, {"a;b": "x;y", "c": "z"}),
        ("a.csv", b"# by a, b\n#\nx,y,z\n1,2,3\n4,5,6\n", {"header_row": 3}, {"x": "1", "y": "2", "z": "3"}),
        ("a.json", b'{"n": 1, "my rows": [{"a": 1}]}', {"records_key": "my rows"}, {"a": "1"}),
        (
            "a.json",
            b'{"links": [{"b": 1}], "data": [{"a": 1}, {"a": 2}]}',
            {"records_key": "data"},
            {"a": "1"},
        ),
        ("a.xml", b"<r><a x='1'/><a x='1'/><b/><b/></r>", {"records_key": "a"}, {"x": "1"}),
        ("a.xls", b"name,n\nx,1\n", {"format": "csv"}, {"name": "x", "n": "1"}),
        ("a.json", b"name,n\nx,1\n", {"format": "csv"}, {"name": "x", "n": "1"}),
    ],
)
def test_where_a_load_would_stop_peek_shows_the_question_and_a_guess(name, content, options, first):
    write(name, content)
    with pytest.raises(rowmill.RowmillError):
        rowmill.check(name)
    found = rowmill.peek(name)
    assert (found.options, found.first_records[0]) == (options, first)
    assert (found.problems[0].kind, found.problems[0].guess) == ("question", options)
    assert rowmill.check(name, **found.options).delivered == found.read
    assert "is a guess" in " ".join(shown(name).split())


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "parquet", "xlsx", "csv.gz", "arrow", "avro"])
def test_a_name_need_not_tell_the_format(ending):
    rowmill.load(
        [{"name": "x", "n": 1}, {"name": "y", "n": 2}],
        f"in.{ending}",
        output_format=ending.removesuffix(".gz"),
    )
    os.rename(f"in.{ending}", "download")
    for source in ("download", io.BytesIO(Path("download").read_bytes())):
        found = rowmill.peek(source)
        assert (found.format, found.problems) == (ending.removesuffix(".gz"), [])
        assert rowmill.check("download", **found.options).delivered == found.read == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [("b.csv", "ïd,n\n2,é\n".encode("cp1252")), ("b.csv", b"3,4\n5,6\n"), ("b", b"x,y\n")],
)
def test_a_later_file_gets_no_guess_that_would_spoil_an_earlier_one(name, content):
    write("a.csv", "id,n\n1,Müller\n".encode())
    write(name, content)
    found = rowmill.peek("[ab]*")
    assert (found.options, found.first_records) == ({}, [{"id": "1", "n": "Müller"}])
    assert found.problems[0].kind == "error"


def test_the_records_inside_an_answer_without_a_name_are_found():
    write("answer", b'{"count": 2, "results": [{"a": 1}, {"a": 2}]}')
    found = rowmill.peek("answer")
    assert (found.read, found.problems[0].guess) == (2, {"records_key": "results"})
    assert rowmill.check("answer", **found.options).delivered == 2


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.txt", b"NAME   CITY\nBob    Oslo\n", "--format fixed"),
        ("a.json", b'{"hits": {"hits": [{"a": 1}]}}', "--records-key hits.hits"),
    ],
)
def test_a_table_of_one_column_or_one_record_is_doubted(name, content, advice):
    write(name, content)
    (problem,) = rowmill.peek(name).problems
    assert advice in problem.message


def test_the_range_of_32_bit_floats_is_spelt_as_their_values_are():
    (column,) = rowmill.peek(pl.DataFrame({"x": [0.1, 0.3]}, {"x": pl.Float32})).columns
    assert (column.min, column.max) == ("0.1", "0.3")


def test_the_command_for_parquet_rejects_no_more_than_peek_has_said():
    pl.DataFrame({"x": [1.5, float("nan")]}).write_parquet("in.parquet")
    found = rowmill.peek("in.parquet")
    assert rowmill.load(*found.command[1:]).rejected == found.rejected == 0


def test_what_came_before_an_error_is_shown_with_it():
    packed = gzip.compress(b"id,code\n" + b"".join(b"%d,x%d\n" % (n, n * n) for n in range(150_000)), 1)
    write("cut.csv.gz", packed[:-9])
    found = rowmill.peek("cut.csv.gz", all=False)
    assert found.read > 10_000
    assert "cut short" in rowmill.peek("cut.csv.gz", all=True).problems[0].message


@pytest.mark.parametrize(("content", "words"), [(None, "No such file"), (b"\0\1\2" * 9, "neither text nor")])
def test_an_input_that_cannot_be_read_at_all_is_an_error(content, words):
    if content:
        write("thing", content)
    with pytest.raises(rowmill.RowmillError, match=words):
        rowmill.peek("thing")


def test_the_view_fits_80_columns_and_cells_stay_text():
    odd = {"[bold]名前" * 9: "\x1b[2J[red]x[/red]\n\u202e" + "漢" * 60}
    write("wide.jsonl", json.dumps(odd | {f"column {n}": n for n in range(199)}).encode())
    text = shown("wide.jsonl")
    assert max(map(cell_len, text.splitlines())) <= 80
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J[red]x[/red]\n" in text
    assert "column 198" in text
    assert json.loads(shown("wide.jsonl", "--json"))["first_records"][0].items() >= odd.items()


@pytest.mark.parametrize("name", ["it's $HOME.txt", "-a.txt", "a\x1b\nb.txt"])
def test_a_shell_reads_the_command_as_it_is_meant(name):
    write(name, b"a;b\nx;y\n")
    text = shown("--separator", ";", "--keep-padding", "--max-record-bytes", "999999", "--", name)
    script = text.partition("To load it\n")[2].replace("rowmill load", "printf '%s\\0'")
    words = (
        subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")
    )
    assert CliRunner().invoke(command, ["load", *words[:-1]]).exit_code == 0
    assert pl.read_parquet(words[1]).to_dicts() == [{"a": "x", "b": "y"}]


def test_a_download_is_sampled_and_its_command_holds_no_secret(small_samples):
    body = b"id,code\n" + b"".join(b"%d,x\n" % n for n in range(600_000))
    with http_server(lambda request: request.reply(body)) as server:
        url = server.url.replace("//", "//ann:hunter2@") + "/export?token=hunter2"
        headers = ["--http-header", "X-Key=hunter2", "--http-header", "X-Team=Token env:PATH"]
        text, data = shown(url, *headers), shown(url, "--json", *headers)
    assert "X-Key=env:X_KEY" in text
    assert "'X-Team=Token env:PATH'" in text
    assert "hunter2" not in text + data
    assert "rowmill load env:INPUT_URL export.parquet" in text
    assert json.loads(data)["sample"] == "beginning"


def test_a_queue_keeps_its_messages(broker, queue):
    source = Rabbit(broker, queue)
    source.put(records(150))
    found = rowmill.peek(source.url)
    assert (found.read, found.sample) == (100, "beginning")
    assert rowmill.peek(source.url, all=True).read == 150
    assert sorted(source.left()) == sorted(records(150))


def test_a_header_under_merged_group_names_is_guessed_to_have_two_rows():
    Path("in.csv").write_text(
        "Store,Spring,,Autumn,\n,Units,Value,Units,Value\nAlder,12,340,9,255\nBirch,7,198,11,310\n"
    )
    found = rowmill.peek("in.csv")
    assert found.options == {"header_row": "1-2"}
    assert [column.name for column in found.columns][:3] == ["Store", "Spring Units", "Spring Value"]
