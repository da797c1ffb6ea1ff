"""Each kind of source: it puts a run's records somewhere, and gives the name to read them by."""

import gzip
import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from tests.faults.records import as_csv, as_jsonl
from tests.support import queues
from tests.support.duck import in_duckdb
from tests.support.web import http_server

EACH = 50
"""Records in each of several files."""


@dataclass(frozen=True)
class Source:
    place: Callable
    line: Callable = lambda number: number
    """Of the record with this number."""
    server: str | None = None
    is_queue: bool = False
    """`place` then sets the trial's `is_drained`."""
    cursor: str | None = None
    """The cursor's column. A run may then end in several, which each count and number their own records."""


def file(name, encode):
    def place(trial):
        (path := trial.folder / name).write_bytes(encode(trial.records))
        return str(path)

    return place


def download(trial):
    body = as_jsonl(trial.records)

    def answer(request):
        is_cut = trial.download_cuts and trial.download_cuts.pop()
        left = len(body) - int(request.headers.get("Range", "bytes=0-")[6:-1])
        trial.struck += bool(is_cut)
        request.reply_in_range(body, int(left * is_cut) if is_cut else None, ETag='"1"')

    return f"{trial.enter_context(http_server(answer)).url}/in.jsonl"


def files(trial):
    for start in range(0, len(trial.records), EACH):
        (trial.folder / f"in-{start:06}.jsonl").write_bytes(as_jsonl(trial.records[start : start + EACH]))
    return str(trial.folder / "in-*.jsonl")


def rabbitmq(trial):
    queue = queues.Rabbit(trial.server("rabbitmq"), f"{trial.name}_in")
    queue.put(as_jsonl(trial.records).splitlines())
    trial.is_drained = lambda: not queue.waiting()
    return f"amqp://127.0.0.1:{trial.port('rabbitmq')}?queue-name={queue.name}"


def sqs(trial):
    queue = queues.Sqs(trial.server("moto"), f"{trial.name}_in")
    queue.put(as_jsonl(trial.records).splitlines())
    trial.is_drained = queue.is_settled
    trial.use_aws()
    return f"sqs://lookup?queue-name={trial.name}_in&visibility-timeout=5"


def kafka(trial):
    server, topic, lines = trial.server("kafka"), f"{trial.name}_in", as_jsonl(trial.records).splitlines()
    url = server.create(topic, 2)
    for partition in (0, 1):
        server.send(topic, lines[partition::2], partition)
    trial.is_drained = lambda: sum(server.committed(topic, topic)) == len(lines)
    return f"{url}?group={topic}"


def postgresql(trial):
    """A policy that sleeps makes the read last, so that a fault can strike in the middle of it."""
    table, rows = f"{trial.name}_in", json.dumps(trial.records)
    pause = 0.002 if trial.is_read_slowly else 0
    trial.server("postgres").sql(
        f"CREATE TABLE {table} (id text PRIMARY KEY, amount text, side text, note text);"
        f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $${rows}$$);"
        f"CLUSTER {table} USING {table}_pkey;"  # or short rows would fill the gaps of earlier pages
        f"CREATE ROLE {table}; GRANT SELECT ON {table} TO {table};"
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY slow ON {table} USING (pg_sleep({pause}) IS NOT NULL)"
    )
    return (
        f"postgresql://test@127.0.0.1:{trial.port('postgres')}/postgres?table={table}&options=-crole={table}"
    )


def sqlite(trial):
    with closing(sqlite3.connect(path := trial.folder / "in.db")) as database, database:
        database.execute(
            "CREATE TABLE t (id text PRIMARY KEY, amount text, side text, note text) WITHOUT ROWID"
        )
        database.executemany("INSERT INTO t VALUES (:id, :amount, :side, :note)", trial.records)
    return f"sqlite:///{path}?table=t"


def sqlite_with_ties(trial):
    """The table has no key, a tenth of its rows share the last value, and some have none."""
    for number, record in enumerate(trial.records):
        record["side"] = None if number % 50 == 0 else f"side {10 * number // len(trial.records)}"
    with closing(sqlite3.connect(path := trial.folder / "in.db")) as database, database:
        database.execute("CREATE TABLE t (id text, amount text, side text, note text)")
        database.executemany("INSERT INTO t VALUES (:id, :amount, :side, :note)", trial.records)
    return f"sqlite:///{path}?table=t&cursor=side"


def mysql(trial):
    """A view that sleeps makes the read last, so that a fault can strike in the middle of it."""
    table, server = f"{trial.name}_in", trial.server("mysql")
    columns = "id varchar(9) PRIMARY KEY, amount text, side text, note text"
    server.sql(f"CREATE TABLE {table} ({columns}) CHARSET utf8mb4")
    server.sql(f"CREATE VIEW {table}_slowly AS SELECT * FROM {table} WHERE sleep(0.002) = 0")
    with closing(server.connect()) as connection:
        insert = f"INSERT INTO {table} VALUES (%(id)s, %(amount)s, %(side)s, %(note)s)"
        connection.cursor().executemany(insert, trial.records)
    return (
        f"mysql://root@127.0.0.1:{trial.port('mysql')}/test?table={table}{'_slowly' * trial.is_read_slowly}"
    )


def duckdb(trial):
    path, rows = trial.folder / "in.duckdb", file("in.csv", as_csv)(trial)
    in_duckdb(f"CREATE TABLE t AS FROM read_csv('{rows}', all_varchar = true)", path)
    in_duckdb("ALTER TABLE t ADD PRIMARY KEY (id)", path)
    return f"duckdb:///{path}?table=t"


SOURCES = {
    "files": Source(files, line=lambda number: (number - 1) % EACH + 1),
    "jsonl": Source(file("in.jsonl", as_jsonl)),
    "csv": Source(file("in.csv", as_csv), line=lambda number: number + 1),
    "gzip": Source(file("in.jsonl.gz", lambda records: gzip.compress(as_jsonl(records)))),
    "http": Source(download),
    "s3": Source(lambda trial: trial.bucket().put("in.jsonl", as_jsonl(trial.records)), server="moto"),
    "postgresql": Source(postgresql, server="postgres"),
    "postgresql cursor": Source(
        lambda trial: f"{postgresql(trial)}&cursor=id", server="postgres", cursor="id"
    ),
    "sqlite": Source(sqlite),
    "sqlite cursor": Source(sqlite_with_ties, cursor="side"),
    "mysql": Source(mysql, server="mysql"),
    "mysql cursor": Source(lambda trial: f"{mysql(trial)}&cursor=id", server="mysql", cursor="id"),
    "duckdb": Source(duckdb),
    "rabbitmq": Source(rabbitmq, server="rabbitmq", is_queue=True),
    "sqs": Source(sqs, server="moto", is_queue=True),
    "kafka": Source(kafka, server="kafka", is_queue=True),
}
