"""Each fault: the runs that it suits, and how it strikes one attempt. `strike` says whether it did."""

import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from tests.support.running import COMMAND


@dataclass(frozen=True)
class Fault:
    strike: Callable
    prepare: Callable = lambda trial: None
    servers: tuple = ()
    """If any, the run must use one of them."""
    source: str | None = None
    most: int = 3
    """Attempts that it strikes: all but the first are resumes."""
    breaks: str | None = None
    """The server that it needs to itself."""
    suits_cluster: bool = True


def signalled(number):
    def strike(trial):
        process = trial.start()
        if not trial.reach_some_moment():
            return False
        process.send_signal(number)
        return trial.wait() not in (0, 3)

    return strike


def killed_at(point, most):
    def strike(trial):
        script = Path(__file__).with_name("dying.py")
        trial.start([sys.executable, "-P", script, point, str(trial.random.randrange(most))])
        return trial.wait() == -signal.SIGKILL

    return strike


def in_mid_run(act, *flags, latest=1.0):
    def strike(trial):
        trial.start([COMMAND], *flags)
        return trial.reach_some_moment(latest) and act(trial)

    return strike


@contextmanager
def paused(trial):
    """Breaking a broker can take longer than the run would."""
    trial.process.send_signal(signal.SIGSTOP)
    try:
        yield trial.server("rabbitmq")
    finally:
        trial.process.send_signal(signal.SIGCONT)


def restart_rabbitmq(trial):
    with paused(trial) as broker:
        broker.kill()
    broker.start()
    return True


def block_rabbitmq(trial):
    """For longer than the run's timeout, or for less."""
    with paused(trial) as broker:
        broker.control("set_vm_memory_high_watermark", "0.0000001")
    time.sleep(trial.random.uniform(1, 4))
    broker.control("set_vm_memory_high_watermark", "0.4")
    return trial.wait() not in (0, 3) or "block" in trial.said[-1]


def restart_kafka(trial):
    trial.server("kafka").down()
    time.sleep(trial.random.uniform(0.5, 5))
    trial.server("kafka").up()
    return True


# For each source, its server, and the query that has a row while that server is sending a table.
_READING = {
    "postgresql": (
        "postgres",
        "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query ~ '^COPY .*{}'",
    ),
    "mysql": ("mysql", "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT `%{}%'"),
}


def in_mid_read(act, source="postgresql", **more):
    """Return the fault that acts while a database is sending the source's rows."""

    def strike(trial):
        name, reading = _READING[source.removesuffix(" cursor")]
        process, server = trial.start(), trial.server(name)
        while process.poll() is None and not server.sql(reading.format(f"{trial.name}_in")):
            time.sleep(0.05)
        time.sleep(trial.random.uniform(0, 1))
        return process.poll() is None and act(trial, server)

    slowed = lambda trial: setattr(trial, "is_read_slowly", True)  # noqa: E731
    return Fault(strike, slowed, source=source, most=1, suits_cluster=False, **more)


def restart_postgres(trial, server):
    server.stop(trial.random.choice(["fast", "immediate"]))
    server.start()
    return True


def restart_mysql(trial, server=None):
    server = server or trial.server("mysql")
    server.kill()
    server.start()
    return True


def write_during_the_read(trial, server):
    """None of these changes belongs to the snapshot."""
    table = f"{trial.name}_in"
    server.sql(f"DELETE FROM {table} WHERE side = 'north'")
    server.sql(f"UPDATE {table} SET note = 'changed'")
    server.sql(f"INSERT INTO {table} VALUES ('r999999', '1', 'south', 'new')")
    server.sql(f"ANALYZE {'TABLE ' * (trial.plan.source == 'mysql')}{table}")
    return True


def commit_late(trial):
    """The rows come while runs go on, or are killed, and every other sixth commits after the next."""
    server, table, sixth = trial.server("postgres"), f"{trial.name}_in", len(trial.records) // 6
    server.sql(f"CREATE TABLE {table}_all AS TABLE {table}; DELETE FROM {table}")
    insert = f"INSERT INTO {table} SELECT * FROM {table}_all ORDER BY id LIMIT {sixth} OFFSET "
    for first in range(0, len(trial.records), 2 * sixth):
        with psycopg.connect(server.url) as slow:
            slow.execute(f"{insert}{first}")
            server.sql(f"{insert}{first + sixth}")
            process = trial.start()
            if trial.reach_some_moment() and not trial.sinks[0].is_queue and trial.random.random() < 0.3:
                process.kill()
            if trial.random.random() < 0.5:
                trial.wait()
        trial.wait()
    trial.start()
    return True


def kill_dask_worker(trial):
    cluster = trial.server("dask")
    while trial.process.poll() is None and not any(trial.out.glob(".*.part/part-*")):
        time.sleep(0.05)
    was_running = trial.process.poll() is None
    cluster.kill_worker(trial.random.randrange(2))
    cluster.add_worker()
    return was_running


def drop_connection(trial):
    trial.drops.append(trial.random.choice(["to_server", "to_client"]))
    trial.wait()
    has_struck, trial.drops[:] = not trial.drops, []
    return has_struck


def kill_worker(trial):
    with suppress(psutil.NoSuchProcess):
        while trial.process.poll() is None:
            for child in psutil.Process(trial.process.pid).children():
                if "resource_tracker" not in " ".join(child.cmdline()):
                    child.kill()
                    trial.wait()
                    return "worker process died" in trial.said[-1]
            time.sleep(0.05)
    return False


def mount(folder):
    with suppress(OSError):
        command = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


def unmount(folder):
    subprocess.run(["umount", "--lazy", folder], check=True)


@cache
def may_mount():
    with TemporaryDirectory() as folder:
        return mount(folder) and not unmount(folder)


def give_small_disk(trial):
    if may_mount() and mount(trial.disk):
        trial.callback(unmount, trial.disk)


def fill_disk(trial):
    ballast = trial.disk / "ballast"
    with suppress(OSError):
        if trial.disk.is_mount():
            ballast.write_bytes(bytes(4 << 20))
        else:
            resource.prlimit(trial.process.pid, resource.RLIMIT_FSIZE, (100, 100))
    has_failed = trial.wait() not in (0, 3)
    ballast.unlink(missing_ok=True)
    return has_failed


def cut_download(trial):
    """The server counts the cuts."""
    trial.download_cuts += [trial.random.uniform(0.05, 0.95) for _ in range(trial.random.randint(1, 3))]
    trial.start()
    return False


def breaking(server, strike):
    return Fault(strike, servers=(server,), most=1, breaks=server)


FAULTS = {
    "kill -9": Fault(signalled(signal.SIGKILL)),
    "kill -9 at the start": Fault(killed_at("start", 14)),
    "kill -9 at the commit": Fault(killed_at("commit", 9), most=2),
    "SIGTERM": Fault(signalled(signal.SIGTERM)),
    "full disk": Fault(in_mid_run(fill_disk, latest=0.7), give_small_disk, most=2),
    "cut download": Fault(cut_download, source="http", most=1, suits_cluster=False),
    "killed pool worker": Fault(
        in_mid_run(kill_worker, "--workers", "2", latest=0.3), most=1, suits_cluster=False
    ),
    "dropped connection": Fault(
        in_mid_run(drop_connection, latest=0.8),
        lambda trial: setattr(trial, "is_relayed", True),
        servers=("rabbitmq", "postgres", "mysql", "moto"),
    ),
    "RabbitMQ killed": breaking("rabbitmq", in_mid_run(restart_rabbitmq, latest=0.8)),
    "RabbitMQ blocked": breaking("rabbitmq", in_mid_run(block_rabbitmq, "--timeout", "3", latest=0.5)),
    "PostgreSQL restarted": in_mid_read(restart_postgres, breaks="postgres"),
    "writers at work": in_mid_read(write_during_the_read),
    "restart under a cursor": in_mid_read(restart_postgres, "postgresql cursor", breaks="postgres"),
    "late commits": Fault(commit_late, source="postgresql cursor", most=1, suits_cluster=False),
    "MariaDB killed": breaking("mysql", in_mid_run(restart_mysql, latest=0.9)),
    "MariaDB killed in a read": in_mid_read(restart_mysql, "mysql", breaks="mysql"),
    "writers in MariaDB": in_mid_read(write_during_the_read, "mysql"),
    "Kafka down": breaking("kafka", in_mid_run(restart_kafka, "--timeout", "3", latest=0.8)),
    "killed Dask worker": breaking("dask", in_mid_run(kill_dask_worker, latest=0.5)),
}
