"""The same loads with checkpoints and without."""

import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks import orders, senzing_records
from benchmarks.measure import agree, describe_machine, digest, fresh, ratio, run, side_by_side
from tests.support.rabbitmq import RabbitMQ

LOAD = """
import sys, rowmill
source, output, schema, resume = sys.argv[1:]
settings = {"schema": schema or None, "resume": eval(resume), "workers": "auto", "rejects": "out.rejects"}
rowmill.load(source, output, **settings)
"""


def compare(folder, title, source, output, result, schema=""):
    results = []

    def contender(resume):
        def load():
            fresh(folder, "out.*")
            environment = {"ROWMILL_HOME": str(folder / "home")}
            figures = run(
                [sys.executable, "-c", LOAD, source, output, schema, resume], cwd=folder, env=environment
            )
            results.append(result())
            return figures

        return load

    on, off = side_by_side(title, {"on": contender(False), "off": contender(None)}, rounds=7).values()
    agree(title, *results)
    ratio("wall, on / off", on.wall / off.wall)


def main(folder, broker):
    def purged():
        with broker.channel() as channel:
            return channel.queue_purge("q").method.message_count

    senzing_records.write(folder / "large.jsonl", 4_000_000)
    senzing_records.write(folder / "small.jsonl", 100_000)
    orders.write(folder, 2_000_000)
    compare(
        folder, "4M JSON lines to a file", "large.jsonl", "out.jsonl", lambda: digest(folder / "out.jsonl")
    )
    compare(
        folder,
        "2M typed CSV rows to CSV",
        "in.csv",
        "out.csv",
        lambda: digest(folder / "out.csv"),
        "schema.json",
    )
    compare(folder, "100k JSON lines to RabbitMQ", "small.jsonl", f"{broker.url}?queue-name=q", purged)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary, RabbitMQ(Path(temporary)) as server:
        main(Path(temporary), server)
