"""Each kind of sink: how a run names it, and how what it holds is read back without rowmill."""

import gzip
import json
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import polars as pl

from tests.faults.records import SCHEMA, from_csv, from_jsonl
from tests.support.delta import read_delta, s3_options
from tests.support.duck import in_duckdb
from tests.support.running import COMMAND

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FIELDS = [field["name"] for field in SCHEMA["fields"]]


@dataclass(frozen=True)
class Sink:
    place: Callable
    """Takes the trial, makes what must exist, and gives the URL."""
    read: Callable
    """Takes the trial, and gives the records. A queue's have a `message_id`."""
    server: str | None = None
    is_queue: bool = False
    in_order: bool = False
    flags: tuple = ()
    adds: bool = False
    """A second run adds to it, so it can take a queue's records in several."""
    is_spread: bool = False


def file(name, parse):
    def read(trial):
        return [record for path in sorted(trial.out.glob(f"{name}*")) for record in parse(path.read_bytes())]

    return Sink(lambda trial: name, read, in_order=True, adds=True)


def s3(key):
    def place(trial):
        return trial.bucket().url(key)

    def read(trial):
        client, bucket = trial.bucket().client, {"Bucket": trial.bucket().name}
        # A kill just after S3 has begun an upload leaves one that nothing knows of, and that holds nothing.
        for each in client.list_multipart_uploads(**bucket).get("Uploads", ()):
            parts = client.list_parts(**bucket, Key=each["Key"], UploadId=each["UploadId"])
            assert not parts.get("Parts"), "an upload is left unfinished"
        objects = trial.bucket().all()
        wanted = [name for name in objects if name.startswith(key) and name.endswith(".jsonl")]
        return [record for name in wanted if "/_" not in name for record in from_jsonl(objects[name])]

    return place, read


def kafka(trial):
    server = trial.server("kafka")
    return list(map(message, server.bodies(trial.name), server.ids(trial.name)))


def folder(trial):
    return [record for path in trial.out.glob("out/**/part-*") for record in from_jsonl(path.read_bytes())]


def named(rows):
    return [dict(zip(FIELDS, row, strict=True)) for row in rows]


def sqlite(trial):
    with closing(sqlite3.connect(trial.out / "out.db")) as database:
        return named(database.execute("SELECT * FROM t"))


def narrow_table(trial):
    """A table that must gain two columns, and widen one."""
    trial.server("postgres").sql(f"CREATE TABLE IF NOT EXISTS {trial.name} (id text, amount smallint)")
    return f"{SINKS['postgresql'].place(trial)}&new-columns=add"


def narrow_folder(trial):
    (trial.out / "out").mkdir(exist_ok=True)
    pl.DataFrame(schema={"id": pl.String, "amount": pl.Int8}).write_parquet(
        trial.out / "out/part-old-0.parquet"
    )
    return "out/"


def parquet_parts(trial):
    return [row for path in trial.out.glob("out/part-*") for row in pl.read_parquet(path).to_dicts()]


def delta(trial):
    return read_delta(trial.out / "out").to_dicts()


def delta_on_s3(trial):
    return read_delta(trial.bucket().url("out"), s3_options(trial.server("moto").url)).to_dicts()


def lookup(trial):
    command = [COMMAND, "lookup", "export", "t", "-"]
    return from_jsonl(subprocess.run(command, env=trial.environment, capture_output=True, check=True).stdout)


def message(body, message_id):
    return json.loads(body) | {"message_id": message_id}


def sqs_place(trial):
    trial.sqs_url = trial.server("moto").create(trial.name, VisibilityTimeout="600")
    trial.use_aws()
    return f"sqs://lookup?queue-name={trial.name}"


def sqs(trial):
    return [
        message(each["Body"], each["MessageAttributes"]["MessageID"]["StringValue"])
        for each in trial.server("moto").drain(trial.sqs_url)
    ]


SINKS = {
    "jsonl": file("out.jsonl", from_jsonl),
    "json": file("out.json", json.loads),
    "gzip": file("out.jsonl.gz", lambda content: from_jsonl(gzip.decompress(content))),
    "zstd": file("out.jsonl.zst", lambda content: from_jsonl(zstd.decompress(content))),
    "csv": file("out.csv", from_csv),
    "parquet": file("out.parquet", lambda content: pl.read_parquet(content).to_dicts()),
    "folder": Sink(lambda trial: "out/", folder, flags=("--partition-by", "side")),
    "duckdb": Sink(
        lambda trial: "duckdb:///out.duckdb?table=t",
        lambda trial: named(in_duckdb("FROM t", trial.out / "out.duckdb")),
        in_order=True,
        adds=True,
    ),
    "sqlite": Sink(lambda trial: "sqlite:///out.db?table=t", sqlite),
    "postgresql": Sink(
        lambda trial: f"postgresql://test@127.0.0.1:{trial.port('postgres')}/postgres?table={trial.name}",
        lambda trial: named(trial.server("postgres").sql(f"SELECT * FROM {trial.name}")),
        server="postgres",
        adds=True,
    ),
    "postgresql drift": Sink(
        narrow_table, lambda trial: SINKS["postgresql"].read(trial), server="postgres", adds=True
    ),
    "folder drift": Sink(
        narrow_folder, parquet_parts, flags=("--output-format=parquet", "--part=new", "--new-columns=add")
    ),
    "delta": Sink(lambda trial: "delta:///out", delta, flags=("--partition-by", "side"), adds=True),
    "delta upsert": Sink(lambda trial: "delta:///out?mode=upsert&key=id", delta),
    "delta on s3": Sink(lambda trial: f"delta+{trial.bucket().url('out')}", delta_on_s3, server="moto"),
    "mysql": Sink(
        lambda trial: f"mysql://root@127.0.0.1:{trial.port('mysql')}/test?table={trial.name}",
        lambda trial: named(trial.server("mysql").sql(f"SELECT * FROM {trial.name}")),
        server="mysql",
        adds=True,
    ),
    "lookup": Sink(lambda trial: "lookup:t?key=id", lookup, flags=("--max-rejects", "20%")),
    "rabbitmq": Sink(
        lambda trial: f"amqp://127.0.0.1:{trial.port('rabbitmq')}?queue-name={trial.name}",
        lambda trial: [
            message(body, about.message_id) for about, body in trial.server("rabbitmq").drain(trial.name)
        ],
        server="rabbitmq",
        is_queue=True,
        adds=True,
    ),
    "sqs": Sink(sqs_place, sqs, server="moto", is_queue=True, adds=True),
    "kafka": Sink(
        lambda trial: trial.server("kafka").create(trial.name, 2),
        kafka,
        server="kafka",
        is_queue=True,
        adds=True,
    ),
    "s3": Sink(*s3("out.jsonl"), server="moto", in_order=True),
    "s3 folder": Sink(*s3("out/"), server="moto", flags=("--partition-by", "side")),
    "cluster": Sink(lambda trial: "out/", folder, server="dask", is_spread=True),
}
SEVERAL = ["gzip+rabbitmq+sqlite", "csv+postgresql+parquet"]
