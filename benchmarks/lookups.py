"""Lookups: sending beside devo-sdk, and a large table beside a small one."""

import os
import socket
import sys
import tempfile
import threading
from pathlib import Path
from queue import Queue
from subprocess import DEVNULL

import polars as pl

from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side

SDK = """
import sys
from devo.sender import Lookup, Sender, SenderConfigTCP
con = Sender(SenderConfigTCP(("127.0.0.1", int(sys.argv[1]))))
Lookup("hosts", con=con, delay=0).send_csv("hosts.csv", key="host")
con.close()
"""


def hosts(count):
    n = pl.int_range(count)
    return pl.select(
        host=pl.format("host-{}", n),
        ip=pl.format("10.{}.{}.{}", n // 65536, n // 256 % 256, n % 256),
        owner=pl.format("team {}", n % 977),
        site=pl.format("building {}", n % 53),
        port=n * 7 % 65536,
        load=n % 1000 / 8,
        system=pl.format("Debian {}", n % 4 + 9),
        serial=pl.format("SN{}", n * 7919),
    )


def send(folder):
    server, received = socket.create_server(("127.0.0.1", 0)), Queue()

    def listen():
        while True:
            with server.accept()[0] as connection:
                received.put(b"".join(iter(lambda: connection.recv(1 << 20), b"")))

    def timed(*command):
        def contender():
            figures = run(command, cwd=folder)
            rows.append(hash(tuple(line.partition(b"|")[2] for line in received.get().splitlines())))
            return figures

        return contender

    threading.Thread(target=listen, daemon=True).start()
    port, rows = server.getsockname()[1], []
    options = ["--key", "host", "--pause", 0, "--to", f"devo+tcp://127.0.0.1:{port}"]
    contenders = {
        "rowmill": timed(ROWMILL, "lookup", "load", "hosts", "hosts.csv", *options),
        "devo-sdk": timed(sys.executable, "-c", SDK, port),
    }
    ours, theirs = side_by_side("Sending 500k rows of 8 columns", contenders, rounds=3).values()
    agree("rowmill, devo-sdk", *rows)
    ratio("CPU, devo-sdk / rowmill", theirs.cpu / ours.cpu)


def small_and_large(folder):
    def lookup(*words):
        return run([ROWMILL, "lookup", *words], cwd=folder, stdout=DEVNULL, watch_memory=False)

    sizes = {"large": 5_000_000, "small": 5_000}
    hosts(5_000).tail(1).with_columns(owner=pl.lit("moved")).write_csv(folder / "one.csv")
    for name, size in sizes.items():
        hosts(size).write_parquet(folder / f"{name}.parquet")
        lookup("load", name, f"{name}.parquet", "--key", "host")
    for verb, *rest in (["load", "one.csv", "--action", "inc"], ["get", "host-4999"]):
        contenders = {
            f"{size:,} rows": lambda words=(verb, name, *rest): lookup(*words) for name, size in sizes.items()
        }
        large, small = side_by_side(f"One row: {verb}", contenders, rounds=7).values()
        ratio("wall, large / small", large.wall / small.wall)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["ROWMILL_HOME"] = temporary
        hosts(500_000).write_csv(Path(temporary, "hosts.csv"))
        for part in (send, small_and_large):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(temporary))
