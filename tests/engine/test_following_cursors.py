"""`--follow` on a database, and `--resume` from a key."""

import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import rowmill
from rowmill.connectors.sql import pages, table_splits
from rowmill.connectors.sql.incremental import reading
from rowmill.connectors.sql.postgres.reader import PostgresReader
from rowmill.connectors.sql.sqlite.reader import SqliteReader
from rowmill.engine.checkpoint import coordinator
from rowmill.engine.run import Run
from rowmill.support.interrupts import handling_signals
from tests.connectors.conftest import pg  # noqa: F401
from tests.support.increments import ids, in_file, lite, post, source  # noqa: F401
from tests.support.running import read_jsonl

# ruff: noqa: F811


def follow(source, *actions, **settings):
    """Do one action before each poll after the first, and then stop as Ctrl-C does."""
    poll, left = reading.IncrementalReading._poll, [lambda: None, *actions]

    def next_poll(self):
        left.pop(0)() if left else os.kill(os.getpid(), signal.SIGINT)
        return poll(self)

    with pytest.MonkeyPatch.context() as patch, handling_signals():
        patch.setattr(reading.IncrementalReading, "_poll", next_poll)
        return source.copy("&poll-seconds=0.01", follow=True, **settings)


def inserting(source, *numbers):
    return lambda: source.sql(f"INSERT INTO s VALUES {', '.join(f'({n}, {n // 2})' for n in numbers)}")


def in_files(pattern):
    return [record["id"] for path in sorted(Path().glob(pattern)) for record in read_jsonl(path)]


def test_follow_commits_each_poll_with_its_cursor(source):
    source.sql("CREATE TABLE s (id int, at int)")
    seen = []
    actions = [inserting(source, 1, 2), lambda: seen.append(ids()), inserting(source, 3)]
    assert follow(source, *actions, lambda: seen.append(ids())).exit_code == 0
    assert seen == [[1, 2], [1, 2, 3]]
    assert source.copy().read == 0


def test_follow_to_files_carries_on_in_the_next_run(lite):
    lite.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (0, 0)")
    for numbers in ([1, 2], [3]):
        follow(
            lite,
            inserting(lite, *numbers),
            to=["out.jsonl", "out/"],
        )
    assert in_files("out-*.jsonl") == in_files("out/*.jsonl") == [0, 1, 2, 3]


def test_follow_holds_nothing_between_polls(source):
    source.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (0, 0)")

    def lock_both():
        source.sql("ALTER TABLE s RENAME TO r; ALTER TABLE r RENAME TO s")
        with closing(sqlite3.connect("copy.db", timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")

    assert follow(source, lock_both).delivered == 1


def test_follow_takes_up_a_poll_whose_connection_was_lost(post, monkeypatch):
    post.sql("CREATE TABLE s AS SELECT n AS id, n AS at FROM generate_series(1, 9) n")
    stream, drops = PostgresReader.stream, [1, 2]

    def dropping(self, select, rows_a_batch):
        yield from stream(self, select, rows_a_batch)
        if drops and drops.pop():
            post.sql(
                "SELECT pg_terminate_backend(pid, 5000) "
                "FROM pg_stat_activity WHERE application_name = 'rowmill'"
            )

    monkeypatch.setattr(PostgresReader, "stream", dropping)
    report = follow(post, lambda: None, lambda: None)
    assert "retrying for up to 30 s" in " ".join(report.notices)
    assert ids() == list(range(1, 10))


def test_follow_gives_up_on_a_source_after_the_timeout(lite):
    lite.sql("CREATE TABLE s (id int, at int)")
    with pytest.raises(rowmill.RowmillError, match="has no table s"):
        follow(lite, lambda: lite.sql("DROP TABLE s"), *[lambda: None] * 99, timeout=0.05)


def test_follow_stops_if_its_table_is_emptied(lite):
    lite.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (0, 0)")
    with pytest.raises(rowmill.RowmillError, match="was emptied, or another run has moved its cursor"):
        follow(lite, lambda: in_file("copy.db", "DELETE FROM t"), inserting(lite, 1))


def test_follow_needs_a_cursor():
    with pytest.raises(rowmill.UsageError, match="or a database with cursor="):
        rowmill.load("sqlite:///a.db?table=s", "out.jsonl", follow=True)


@pytest.fixture
def rows_read(monkeypatch):
    """Make pages of 10 rows, each with a checkpoint, and count the rows that the databases give."""
    counts = []
    monkeypatch.setattr(pages, "MIN_PAGE_ROWS", 10)
    monkeypatch.setattr(table_splits, "rows_a_batch", lambda _: 4)
    for name, value in {"FIRST_SECONDS": 0, "INTERVAL_SECONDS": 0, "MAX_SHARE": 1e9}.items():
        monkeypatch.setattr(coordinator, name, value)
    for reader in (PostgresReader, SqliteReader):

        def counting(self, *arguments, stream=reader.stream):
            for rows in stream(self, *arguments):
                counts.append(len(rows))
                yield rows

        monkeypatch.setattr(reader, "stream", counting)
    return counts


def fail_after(records, *arguments, **settings):
    take = Run._take

    def failing(self, result):
        if self.report.read >= records:
            raise rowmill.RowmillError("crashed")
        take(self, result)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(rowmill.RowmillError, match="crashed"):
        patch.setattr(Run, "_take", failing)
        rowmill.load(*arguments, resume=True, **settings)


def fill(source, key):
    rows = ", ".join(f"({n}, 'k{n % 3}', {n})" for n in range(50, 0, -1))
    source.sql(f"CREATE TABLE s (id int, kind text, at int{key}); INSERT INTO s VALUES {rows}")


def test_resume_carries_on_from_the_key_of_a_table_that_has_changed(source, rows_read):
    fill(source, ", PRIMARY KEY (kind, id)")
    url, steps = f"{source.base}?table=s", [rowmill.assert_that(wanted="id NOT IN (3, 50)")]
    fail_after(24, url, "out.jsonl", steps=steps)
    source.sql("DELETE FROM s WHERE id IN (6, 9, 47); INSERT INTO s VALUES (51, 'k2', 0)")
    rows_read.clear()
    report = rowmill.load(url, "out.jsonl", steps=steps, resume=True)
    assert sorted(in_files("out.jsonl")) == sorted(set(range(1, 52)) - {3, 47, 50})
    assert (sum(rows_read), report.read) == (30, 50)
    assert [entry["key"]["id"] for entry in read_jsonl("out.rejects.jsonl")] == [3, 50]


def test_resume_of_an_incremental_run_carries_on_from_its_column(source, rows_read):
    fill(source, "")
    fail_after(24, source.url(), "out.jsonl")
    source.sql("INSERT INTO s VALUES (51, 'k', 51), (52, 'k', NULL)")
    rows_read.clear()
    source.copy(to="out.jsonl", resume=True)
    assert (sorted(in_files("out.jsonl")), sum(rows_read)) == (list(range(1, 53)), 32)


def test_a_table_without_a_key_starts_again_and_says_why(source, rows_read):
    fill(source, "")
    fail_after(24, url := f"{source.base}?table=s", "out.jsonl")
    assert "has no primary key to carry on from" in rowmill.load(url, "out.jsonl", resume=True).notices[0]
    assert sorted(in_files("out.jsonl")) == list(range(1, 51))


def test_a_null_in_a_key_of_sqlite_is_not_passed_over(lite, rows_read):
    fill(lite, ", PRIMARY KEY (kind, id)")
    lite.sql("UPDATE s SET kind = NULL WHERE id = 7")
    assert rowmill.load(f"{lite.base}?table=s", "out.jsonl", resume=True).delivered == 50


def test_a_step_that_needs_every_row_makes_the_copy_start_again(lite, rows_read):
    fill(lite, ", PRIMARY KEY (id)")
    fail_after(24, url := f"{lite.base}?table=s", "out.jsonl", steps=[rowmill.distinct("kind")])
    lite.sql("DELETE FROM s WHERE id > 2")
    rowmill.load(url, "out.jsonl", steps=[rowmill.distinct("kind")], resume=True)
    assert sorted(in_files("out.jsonl")) == [1, 2]


@pytest.mark.parametrize(
    ("tables", "output"), [("s", "sqlite:///copy.db?table=s"), ("*", "sqlite:///copy.db")]
)
def test_a_copy_that_crashed_after_its_commit_is_not_appended_again(
    lite, rows_read, monkeypatch, tables, output
):
    fill(lite, "")
    url = f"{lite.base}?table={tables}"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(coordinator.CheckpointCoordinator, "finish", lambda _: 1 / 0)
        rowmill.load(url, output, resume=True)
    rows_read.clear()
    rowmill.load(url, output, resume=True)
    assert (len(ids("s")), rows_read) == (50, [])


def test_several_tables_are_followed(lite):
    lite.sql("CREATE TABLE s (id int, at int); CREATE TABLE r (id int, at int); INSERT INTO r VALUES (7, 7)")
    every = SimpleNamespace(
        copy=lambda more, **settings: rowmill.load(
            f"{lite.base}?table=*&cursor=at{more}", "sqlite:///copy.db", **settings
        )
    )
    follow(every, inserting(lite, 1, 2), inserting(lite, 3))
    assert (ids("s"), ids("r"), every.copy("").read) == ([1, 2, 3], [7], 0)
