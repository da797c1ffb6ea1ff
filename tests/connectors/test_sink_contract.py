"""What every sink must do. A new sink needs a fixture here, named in DESTINATIONS or FOR_TABLES."""

import csv
import gzip
import json
import os
import pickle
import shutil
import socket
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from email import message_from_bytes
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import fastavro
import openpyxl
import polars as pl
import psycopg
import pytest
from astropy.io import votable

import rowmill
from rowmill.config import registry
from rowmill.engine.job import encode
from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import decode_lines
from rowmill.lookups.devo import api_sink
from rowmill.model.protocols import Context
from tests.support import logs
from tests.support.compressed import zstd
from tests.support.declared import BAD, Declaring, table
from tests.support.delta import read_delta, s3_options
from tests.support.duck import in_duckdb
from tests.support.running import balances, files, joined, make_sink, write
from tests.support.web import http_server

FILES = ["out.jsonl", "out.jsonl.gz", "out.json", "out.csv", "out.tsv", "out.parquet", "out.xlsx", "out/"]
FILES += ["out.votable", "out.jsonl.zst", "out.arrow", "out.arrows", "out.avro"]
DESTINATIONS = [
    *FILES,
    "standard_output",
    "rabbitmq_queue",
    "kafka_topic",
    "sqs_queue",
    "sqs_fifo_queue",
    "s3_object",
    "s3_folder",
    "sftp_file",
    "sftp_parts",
    "gcs_object",
    "azure_blob",
    "sqlite_table",
    "postgres_table",
    "mysql_table",
    "duckdb_table",
    "delta_table",
    "delta_table_on_s3",
    "local_lookup",
    "devo_syslog",
    "devo_api",
]
LOGS = "out.logs"
FOR_TABLES = ["table_folder", "table_lines", "sqlite_tables", "postgres_tables"]
TEXTS = ["plain", "é ß 雪 🌾", 'a "quote", a \\ and a ; too', "=1+1", "two\nlines\tand a tab", "00123", "NA"]
RECORDS = [{"id": f"r{number}", "text": TEXTS[number % len(TEXTS)]} for number in range(45)]
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in RECORDS]


def destination(location, read, ordered=True, lookup=False):
    """A lookup takes no rejects unless it is told to, and no input without a header."""
    return SimpleNamespace(location=location, read=read, ordered=ordered, lookup=lookup)


def parsed(lines):
    return [json.loads(line) for line in lines]


def read_file(name):
    """By other means than rowmill's own readers."""
    if not Path(name).exists():
        return []
    if name.endswith("sv"):
        with open(name, encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file, delimiter="," if name.endswith("csv") else "\t"))
    if name.endswith("xlsx"):
        header, *rows = list(openpyxl.load_workbook(name).active.values) or [()]
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith("votable"):
        found = votable.parse_single_table(name, verify="exception")
        names = [field.name for field in found.fields]
        return [dict(zip(names, row, strict=True)) for row in found.array.tolist()] if names else []
    if name.endswith(("arrow", "arrows")):
        return (pl.read_ipc if name.endswith("arrow") else pl.read_ipc_stream)(name).to_dicts()
    if name.endswith("avro"):
        with open(name, "rb") as file:
            return list(fastavro.reader(file))
    if name.endswith("parquet"):
        return pl.read_parquet(name).to_dicts()
    data = Path(name, "part-0.jsonl" * name.endswith("/")).read_bytes()
    if name.endswith("json"):
        return json.loads(data)
    unpack = {".gz": gzip.decompress, ".zst": zstd.decompress}.get(Path(name).suffix, bytes)
    return parsed(unpack(data).splitlines())


def read_table(query):
    try:
        return [{"id": key, "text": text} for key, text in query("SELECT id, text FROM t")]
    except (sqlite3.OperationalError, psycopg.errors.UndefinedTable):
        return []


@pytest.fixture
def sqlite_table():
    return destination("sqlite:///out.db?table=t", lambda: read_table(sqlite3.connect("out.db").execute))


@pytest.fixture
def duckdb_table():
    def read():
        # An open sink has the file to itself, so what is committed is read from a copy.
        for path in Path().glob("out.duckdb*"):
            shutil.copy(path, Path(copies.name, path.name))
        copy = Path(copies.name, "out.duckdb")
        has_table = Path("out.duckdb").exists() and ("t",) in in_duckdb("SHOW TABLES", copy)
        return read_table(lambda query: in_duckdb(query, copy)) if has_table else []

    with (copies := TemporaryDirectory()):
        yield destination("duckdb:///out.duckdb?table=t", read)


@pytest.fixture
def postgres_table(postgres):
    postgres.sql("DROP TABLE IF EXISTS t CASCADE")
    return destination(f"{postgres.url}?table=t", lambda: read_table(postgres.sql))


@pytest.fixture
def delta_table():
    return destination("delta:///out", lambda: read_delta("out").to_dicts(), ordered=False)


@pytest.fixture
def delta_table_on_s3(bucket, moto):
    def read():
        return read_delta(bucket.url("out"), s3_options(moto.url)).to_dicts()

    return destination(f"delta+{bucket.url('out')}", read, ordered=False)


@pytest.fixture
def mysql_table(my):
    return destination(my.url, lambda: read_table(my.sql) if my.sql("SHOW TABLES LIKE 't'") else [])


@pytest.fixture
def standard_output(capfdbinary):
    return destination("-", lambda: parsed(capfdbinary.readouterr().out.splitlines()))


@pytest.fixture
def rabbitmq_queue(broker, queue):
    return destination(f"{broker.url}?queue-name={queue}", lambda: parsed(broker.bodies(queue)))


@pytest.fixture
def kafka_topic(kafka):
    return destination(kafka.create("t"), lambda: parsed(kafka.bodies("t")))


@pytest.fixture
def sqs_queue(moto, queue):
    url = moto.create(queue)
    return destination(url, lambda: parsed(moto.bodies(url)), ordered=False)


@pytest.fixture
def sqs_fifo_queue(moto, queue):
    url = moto.create(f"{queue}.fifo", FifoQueue="true")
    return destination(f"sqs://lookup?queue-name={queue}.fifo", lambda: parsed(moto.bodies(url)))


@pytest.fixture
def s3_object(bucket):
    return destination(
        bucket.url("out.jsonl"), lambda: parsed(bucket.all().get("out.jsonl", b"").splitlines())
    )


@pytest.fixture
def s3_folder(bucket):
    return destination(bucket.url("out/"), lambda: parsed(b"".join(bucket.all().values()).splitlines()))


def whole_of(place, key):
    """Every file of the place counts, so one that is left behind shows."""
    return destination(place.url(key), lambda: parsed(b"".join(place.all().values()).splitlines()))


@pytest.fixture
def sftp_file(sftp_folder):
    return whole_of(sftp_folder, "out.jsonl")


@pytest.fixture
def sftp_parts(sftp_folder):
    return whole_of(sftp_folder, "out/")


@pytest.fixture
def gcs_object(gcs_bucket):
    return whole_of(gcs_bucket, "out.jsonl")


@pytest.fixture
def azure_blob(azure_container):
    return whole_of(azure_container, "out.jsonl")


@pytest.fixture
def local_lookup():
    path = Path(os.environ["ROWMILL_HOME"], "lookups", "t.sqlite")

    def read():
        with closing(sqlite3.connect(path if path.exists() else ":memory:")) as database:
            return read_table(lambda _: database.execute("SELECT key, c1 FROM rows"))

    return destination("lookup:t?key=id", read, ordered=False, lookup=True)


@pytest.fixture
def devo_syslog():
    received = bytearray()

    def listen():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    while data := connection.recv(65536):
                        received.extend(data)

    def read():
        events = received.decode().split("\n")[:-1]
        assert not events or ("|START|" in events[0] and "|END|" in events[-1])
        rows = csv.reader(event.partition("_t|")[2] for event in events[1:-1])
        return [{"id": key, "text": text.replace("\\n", "\n")} for key, text in rows]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=listen, daemon=True).start()
        options = "lookup=t&key=id&pause=0&escape-newline=true"
        yield destination(f"devo+tcp://127.0.0.1:{listener.getsockname()[1]}?{options}", read, lookup=True)
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def devo_api(monkeypatch):
    rows = []

    def answer(request):
        if request.command == "POST":
            head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
            form = message_from_bytes(head + request.rfile.read(int(request.headers["Content-Length"])))
            (upload,) = (part for part in form.get_payload() if part.get_filename())
            rows.extend(csv.DictReader(upload.get_payload(decode=True).decode().splitlines(keepends=True)))
            request.reply(b'{"id": "j1"}', 201)
        elif request.path.endswith("/job/j1"):
            request.reply(b'{"jobs": [{"code": "create.ok"}]}')
        else:
            request.reply(b"{}", 404)

    monkeypatch.setenv("ROWMILL_DEVO_TOKEN", "guest")
    monkeypatch.setattr(api_sink, "POLL", 0)
    with http_server(answer) as server:
        yield destination(f"devo+{server.url}?domain=d&lookup=t&key=id", lambda: rows, lookup=True)


@pytest.fixture
def table_folder():
    return destination("out", lambda: read_file("out/t.jsonl"))


@pytest.fixture
def table_lines(standard_output):
    return destination("-", lambda: [line["row"] for line in standard_output.read() if line["table"] == "t"])


@pytest.fixture
def sqlite_tables(sqlite_table):
    return destination("sqlite:///out.db", sqlite_table.read)


@pytest.fixture
def postgres_tables(postgres, postgres_table):
    return destination(postgres.url, postgres_table.read)


def named(name, request):
    return destination(name, lambda: read_file(name)) if name in FILES else request.getfixturevalue(name)


@pytest.fixture(params=DESTINATIONS)
def target(request):
    return named(request.param, request)


def opened(target):
    sink = make_sink(target.location)
    sink.open(Context(log=print, warn=print))
    return sink


def batch_of(lines):
    """Checked, as the engine sees to it that a tabular sink's batches are."""
    step = rowmill.validate({"fields": [{"name": "id"}, {"name": "text"}]})
    step.prepare()
    return step.process(decode_lines("test", joined(lines), ReadOptions()))


def parcel_for(sink, lines):
    return encode(batch_of(lines), [sink.encoder()]).encoded[0].batch


def confirmed(receipts):
    return sum((receipt.confirmed for receipt in receipts), Counter()).total()


def test_every_built_in_sink_and_format_is_under_contract(request):
    locations = [named(name, request).location for name in DESTINATIONS]
    built_in = {registry.find("sink", scheme) for scheme in registry.built_in("sink")}
    assert {type(make_sink(location)) for location in locations} == built_in
    locations.append(LOGS)
    assert all(any(each.endswith(f".{name}") for each in locations) for name in registry.built_in("writer"))


def test_the_format_that_takes_only_logs_gets_each_once_or_none():
    lines = [logs.server({"word": record["id"]}) for record in RECORDS]
    write("in.log", [*lines, b"not a log"])
    with pytest.raises(rowmill.RowmillError, match="--max-rejects 0"):
        rowmill.convert_logs(logs.schema(), "in.log", LOGS, max_rejects=0, rejects=os.devnull)
    assert files() == ["in.log"]
    report = rowmill.convert_logs(logs.schema(), "in.log", LOGS)
    assert Path(LOGS).read_bytes() == joined(lines)
    assert report.rejected == 1 and balances(report.outputs[0]) and report.outputs[0].committed


def test_each_record_arrives_once_and_unchanged(target):
    inputs = [write("a.jsonl", LINES[:20]), write("b.jsonl", [*LINES[20:], b"not JSON"])]
    report = rowmill.load(inputs, target.location, **({"max_rejects": 1} if target.lookup else {}))
    found = target.read()
    assert (found if target.ordered else sorted(found, key=RECORDS.index)) == RECORDS
    assert (report.delivered, report.rejected, report.undelivered) == (45, 1, 0)
    assert all(balances(output) and output.committed for output in report.outputs)


def test_an_empty_input_is_a_success_except_as_a_lookup(target):
    if target.lookup:
        with pytest.raises(rowmill.RowmillError, match="is empty: it has not even a header"):
            rowmill.load(write("in.jsonl", b""), target.location)
        assert target.read() == []
        return
    report = rowmill.load(write("in.jsonl", b""), target.location)
    assert (report.exit_code, report.delivered, target.read()) == (0, 0, [])


def test_flush_leaves_no_record_unanswered(target):
    sink = opened(target)
    for lines in (LINES[:1], [], LINES[1:]):
        assert confirmed([sink.write(parcel_for(sink, lines)), sink.flush()]) == len(lines)
    assert confirmed([sink.flush()]) == 0
    sink.prepare_commit()
    sink.commit()
    assert len(target.read()) == len(LINES)


def test_abort_tells_the_truth_about_what_stays(target):
    sink = opened(target)
    receipts = [sink.write(parcel_for(sink, LINES[:20])), sink.flush()]
    receipts += [sink.write(parcel_for(sink, LINES[20:])), sink.abort()]
    assert len(target.read()) == (0 if sink.spec.atomic else confirmed(receipts))
    assert not [name for name in files() if name.endswith(".part")]


def test_abort_is_safe_before_open(target):
    assert confirmed([make_sink(target.location).abort()]) == 0


def test_the_encoder_works_the_same_in_another_process(target):
    sink = opened(target)
    batch = batch_of(LINES)
    outcome = encode(batch, [pickle.loads(pickle.dumps(sink.encoder()))])
    assert batch.dicts() == RECORDS
    assert confirmed([sink.write(pickle.loads(pickle.dumps(outcome.encoded[0].batch))), sink.flush()]) == 45
    sink.prepare_commit()
    sink.commit()
    assert sorted(target.read(), key=RECORDS.index) == RECORDS


def test_a_failed_run_counts_what_the_destination_has(target):
    inputs = [write("a.jsonl", LINES), write("b.jsonl", [b"bad", *LINES])]
    with pytest.raises(rowmill.RowmillError, match="--max-rejects 0") as failure:
        rowmill.load(inputs, target.location, max_rejects=0)
    (output,) = failure.value.report.outputs
    assert balances(output) and not output.committed
    assert output.delivered == len(target.read()) <= 45


def test_its_name_holds_no_password(target):
    assert "guest" not in make_sink(target.location).name


def declaring(*last):
    tables = [table(name, {"id": "text", "text": "text"}, namespace="public") for name in ("t", "other")]
    rows = [tuple(record.values()) for record in RECORDS]
    return Declaring(tables, ("t", rows[:20]), ("other", rows[:1]), ("t", []), ("t", rows[20:]), *last)


def test_every_built_in_sink_of_tables_is_under_contract(request):
    sinks = [make_sink(named(name, request).location, tables="built") for name in FOR_TABLES]
    assert all(sink.spec.tables != "one" for sink in sinks)
    built_in = {registry.find("sink", scheme) for scheme in registry.built_in("sink")}
    assert set(map(type, sinks)) == {kind for kind in built_in if "tables" in signature(kind).parameters}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", FOR_TABLES)
def test_each_record_arrives_in_its_own_table(name, workers, request):
    target = named(name, request)
    report = rowmill.load(declaring(), target.location, workers=workers)
    assert target.read() == RECORDS
    assert [(each.table, each.delivered, each.committed) for each in report.outputs] == [
        ("t", 45, True),
        ("other", 1, True),
    ]


@pytest.mark.parametrize("name", FOR_TABLES)
def test_a_failed_run_counts_what_each_table_has(name, request):
    target = named(name, request)
    assert confirmed([make_sink(target.location, tables="built").abort()]) == 0
    with pytest.raises(rowmill.RowmillError, match="--max-rejects 0") as failure:
        rowmill.load(declaring(("other", [BAD])), target.location, max_rejects=0, rejects=os.devnull)
    outputs = failure.value.report.outputs
    assert all(balances(output) and not output.committed for output in outputs)
    assert files() == [] and outputs[0].delivered == len(target.read())
