"""`--limit`: exactly the first records, and nothing lost or repeated afterwards."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path
from subprocess import PIPE

import pytest

import rowmill
from tests.support.queues import Rabbit, Sqs, without_spaces
from tests.support.running import joined, read_jsonl, records, start, write

TABLE = "sqlite:///t.db?table=t"


@pytest.fixture
def numbers():
    write("n.csv", ("n,name\n" + "".join(f"{n},x{n}\n" for n in range(1, 11))).encode())
    return "n.csv"


def rows(table="t"):
    with closing(sqlite3.connect("t.db")) as database:
        return [row[0] for row in database.execute(f"SELECT n FROM {table}")]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_limit_is_exact_across_splits_and_files_and_lines_stay_true(workers):
    lines = records(3000, padding=700)
    write("a.jsonl", joined(lines[:2000]))
    write("b.jsonl", joined([*lines[2000:2500], b"bad", *lines[2500:], b"past the limit"]))
    report = rowmill.load(["a.jsonl", "b.jsonl"], "out.jsonl", limit=2700, workers=workers)
    assert Path("out.jsonl").read_bytes() == joined(lines[:2699])
    assert [(each.source, each.line) for each in report.reasons] == [("b.jsonl", 501)]
    assert (report.read, report.limit) == (2700, 2700)
    assert report.findings == ["stopped at --limit 2700: there may be more"]


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "json", "parquet", "xlsx"])
def test_each_format_gives_its_first_records(numbers, ending):
    rowmill.load(numbers, f"in.{ending}")
    assert [each["name"] for each in rowmill.read(f"in.{ending}", limit=2)] == ["x1", "x2"]


def test_a_limit_that_is_not_reached_is_not_said_to_have_stopped_the_run(numbers):
    report = rowmill.check(numbers, limit=11)
    assert (report.delivered, report.findings) == (10, [])


def test_a_footer_is_never_among_the_first_records(numbers):
    assert [each["n"] for each in rowmill.read(numbers, limit=9, skip_footer=2)][-1] == "8"


def test_endless_inputs_end():
    assert rowmill.check(({"n": n} for n in count()), limit=5).delivered == 5
    with start("load", "-", "-", "--limit", "2", stdin=PIPE, stdout=PIPE) as run:
        run.stdin.write(joined(records(3)))
        run.stdin.flush()
        assert (run.wait(30), run.stdout.read()) == (0, joined(records(2)))


def test_pipeline_files_and_inference_take_it():
    write("n.csv", b"n\n1\n2\nmany\n")
    write("p.yaml", b"source: n.csv\nsink: out.jsonl\nlimit: 2\n")
    assert rowmill.read_pipeline("p.yaml").run().delivered == 2
    assert rowmill.infer_schema("n.csv", limit=2)["fields"][0]["type"] == "integer"


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"limit": 0}, "from 1"), ({"limit": 1, "cluster": "tcp://127.0.0.1:1"}, "--limit counts records")],
)
def test_refusals(numbers, settings, words):
    with pytest.raises(rowmill.UsageError, match=words):
        rowmill.check(numbers, **settings)


def test_a_full_append_after_a_limited_one_neither_skips_nor_repeats_unasked(numbers):
    rowmill.load(numbers, TABLE, limit=3)
    for settings in ({}, {"skip_loaded": True}, {"limit": 5}):
        with pytest.raises(rowmill.RowmillError, match=r"has rows from n\.csv with --limit 3"):
            rowmill.load(numbers, TABLE, **settings)
    assert rows() == [1, 2, 3]
    rowmill.load(numbers, f"{TABLE}&mode=replace")
    assert rows() == [*range(1, 11)]


def test_reload_settles_a_limited_append_and_a_limited_one_cannot_follow(numbers):
    rowmill.load(numbers, TABLE, limit=3)
    rowmill.load(numbers, TABLE, reload=True)
    assert rowmill.load(numbers, TABLE).delivered == 0
    with pytest.raises(rowmill.RowmillError, match="has had whole inputs"):
        rowmill.load(numbers, TABLE, limit=3)
    assert len(rows()) == 13


def test_a_limited_run_replaces_a_table_or_a_lookup_only_if_allowed(numbers):
    for load in (
        lambda **more: rowmill.load(numbers, f"{TABLE}&mode=replace", **more),
        lambda **more: rowmill.load_lookup("names", numbers, key="n", **more),
    ):
        assert load(limit=10).delivered == 10
        with pytest.raises(rowmill.RowmillError, match="with --limit, only the first records would replace"):
            load(limit=9)
        assert load(limit=9, allow_shrink=True).delivered == 9
    assert rowmill.load_lookup("names", numbers, key="n", action="inc", limit=1).delivered == 1


def test_a_descriptor_stops_reading_and_still_finishes_its_tables(numbers):
    text = """<resource schema="s" resdir="."><table id="t" onDisk="True"><column name="n" type="integer"/>
        </table><data id="d"><sources pattern="*.csv">{}</sources><csvGrammar/><make table="t">
        <script type="postCreation" lang="SQL">CREATE TABLE IF NOT EXISTS done AS SELECT 1 AS n</script>
        </make>
        </data></resource>"""
    write("q.rd", text.format("").encode())
    write("o.csv", b"n\n99\n")
    report = rowmill.load(rowmill.descriptor("q.rd"), "sqlite:///t.db", limit=4)
    assert (report.delivered, rows("done")) == (4, [1])
    with pytest.raises(rowmill.RowmillError, match="would replace"):
        rowmill.load(rowmill.descriptor("q.rd"), "sqlite:///t.db", limit=4)
    write("q.rd", text.format('<ignoreSources fromdb="SELECT 1"/>').encode())
    with pytest.raises(rowmill.UsageError, match="ignoreSources"):
        rowmill.load(rowmill.descriptor("q.rd"), "sqlite:///t.db", limit=4)


def test_a_finished_limited_run_does_not_pass_for_a_full_one(numbers, broker, queue):
    target = Rabbit(broker, queue)
    rowmill.load(numbers, target.url, limit=3, resume=True)
    assert rowmill.load(numbers, target.url, resume=True).delivered == 10
    assert len(target.left()) == 13


@pytest.mark.parametrize("kind", ["classic", "quorum", "stream", "sqs", "kafka"])
def test_a_queue_keeps_the_messages_past_the_limit(request, queue, monkeypatch, kind):
    lines = records(30)
    if kind == "kafka":
        kafka = request.getfixturevalue("kafka")
        url = f"{kafka.create('t')}?group=g&session.timeout.ms=1500&heartbeat.interval.ms=100"
        kafka.send("t", lines)
    else:
        if kind == "sqs":
            for module in ("source", "held"):  # moto's queues are not thread-safe
                monkeypatch.setattr(f"rowmill.connectors.queues.sqs.{module}.CALLS", 1)
            source = Sqs(request.getfixturevalue("moto"), queue)
        else:
            source = Rabbit(request.getfixturevalue("broker"), queue, arguments={"x-queue-type": kind})
        source.put(lines)
        url = source.url
    assert rowmill.load(url, "first.jsonl", limit=13).delivered == 13
    rowmill.load(url, "rest.jsonl", limit=17, follow=True)
    rest = b"".join(map(without_spaces, sorted(Path().glob("rest-*.jsonl"))))
    assert len(read_jsonl("first.jsonl")) == 13
    assert sorted((without_spaces("first.jsonl") + rest).split()) == sorted(
        line.replace(b" ", b"") for line in lines
    )
