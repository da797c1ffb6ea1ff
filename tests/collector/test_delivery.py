import gzip
import json
import os
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import polars as pl
import pytest

from rowmill.collector import delivery, spool
from rowmill.collector.intake import Verdict
from rowmill.support.keys import KeyRing
from tests.support.collector import batch, rows
from tests.support.logs import client, envelope, log, schema
from tests.support.running import rowmill

BAD = client(page_id="/none")
CANARY = "canary-4f9c"


def numbered(number, **header):
    return envelope({"count": number}, **header)


def in_table():
    with closing(sqlite3.connect("logs.db")) as database:
        return [body for (body,) in database.execute("select body from logs")]


OUTPUTS = {
    "table/": lambda: [row[-1] for row in rows()],
    "logs.tsv.gz": lambda: [
        line.split(b"\t")[-1]
        for file in sorted(Path().glob("logs-*.tsv.gz"))
        for line in gzip.decompress(file.read_bytes()).splitlines()
    ],
    "logs.parquet": lambda: [json.dumps(body) for body in pl.read_parquet("logs-*.parquet")["body"]],
    "sqlite:///logs.db?table=logs": in_table,
}


def counts(output):
    return [int(re.search("[0-9]+", str(body))[0]) for body in OUTPUTS[output]()]


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_output_is_added_to_from_any_working_folder(collector, monkeypatch, output):
    collector.publish(to=output)
    with monkeypatch.context() as patch:
        patch.chdir(collector.store.folder)
        collector.deliver(numbered(1), numbered(2))
        collector.deliver(BAD)
        collector.deliver(numbered(2))
        state = collector.deliver(numbered(2))
    assert (state.error, state.delivered, state.rejected) == (None, 4, 1)
    assert counts(output) == [1, 2, 2, 2]
    assert len([path for path in Path().rglob("*") if path.is_file()]) == (1 if "sqlite" in output else 3)
    assert collector.spool.waiting_bytes() == 0


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("last_step", ["_run", "_keep_rejects"])
def test_a_delivery_that_was_cut_short_is_repeated_without_doubles(collector, monkeypatch, output, last_step):
    def then_die(*arguments, step=getattr(delivery, last_step)):  # noqa: B008
        step(*arguments)
        raise SystemExit

    collector.publish(to=output)
    collector.deliver(numbered(1), BAD)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(delivery, last_step, then_die)
        collector.deliver(numbered(2), BAD)
    state = collector.deliver()
    assert (counts(output), state.delivered, state.rejected, len(collector.rejects())) == ([1, 2], 2, 2, 2)


def test_a_folder_is_split_by_hour_and_keeps_others_files(collector):
    collector.publish()
    os.mkdir("table")
    Path("table/_SUCCESS").touch()
    collector.deliver(numbered(1), numbered(2, log_time="20261201150000000"))
    assert sorted(os.listdir("table")) == ["_SUCCESS", "part_hour=2026120114", "part_hour=2026120115"]


def test_a_queue_gets_ids_that_are_unique_and_the_same_in_a_repeat(collector, broker, queue, monkeypatch):
    collector.publish(to=f"amqp://127.0.0.1:{broker.port}?queue-name={queue}")
    collector.deliver(numbered(1), numbered(1))
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_keep_rejects", None)
        assert collector.deliver(numbered(1)).error
    collector.deliver()
    messages = broker.drain(queue)
    ids = [properties.message_id for properties, _ in messages]
    assert len(set(ids[:3])) == 3 and ids[3:] == ids[2:3]
    assert json.loads(messages[0][1])["properties"] == log({"count": 1})


def test_postgresql_gets_each_log_once_and_what_it_refuses_is_a_reject(
    collector, postgres, queue, monkeypatch
):
    collector.publish(to=f"{postgres.url}?table={queue}")
    collector.deliver(numbered(1, width=1))
    postgres.sql(f"alter table {queue} add check (width < 3)")
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_keep_rejects", None)
        assert collector.deliver(numbered(2, width=2), numbered(3, width=3)).error
    state = collector.deliver()
    assert postgres.sql(f"select width from {queue} order by 1") == [(1,), (2,)]
    assert (state.delivered, state.rejected, collector.rejects()[0].line) == (2, 1, 2)


def test_each_log_is_verified_by_its_own_revision_and_encrypted_by_the_newest(collector, key):
    newer = schema(["word"], revision=4)
    newer["body"][-1]["rule"] = None
    collector.publish()
    collector.send(batch(client({"word": "tea"})))
    collector.publish(newer, key_file=key)
    versions = [*(f"26.12.01:0.1.0:{number}" for number in range(1, 6)), "26.12.01"]
    collector.deliver(
        *(client({"product_id": 0}, page_id="/item", action_id="", log_version=each) for each in versions)
    )
    old, *others = rows()
    assert KeyRing.read(key).decrypt(json.loads(old[-1])["word"]) == "tea"
    assert [row[1] for row in others] == versions[2:]
    assert [(each.line, each.fault.field) for each in collector.rejects(key)] == [
        (2, "product_id"),
        (3, "product_id"),
    ]


def test_an_older_revision_opens_no_token_that_the_newest_leaves_clear(collector, key):
    token, newer = KeyRing.read(key).encrypt(CANARY), schema(["word"], revision=3)
    newer["body"] += [{"name": "Word", "type": "string"}, {"name": "new", "type": "map<string,string>"}]
    collector.publish(schema(["word"]), key_file=key)
    collector.publish(newer)
    body = {"Word": token, "new": {"word": token}}
    collector.deliver(client(body))
    assert [json.loads(row[-1]) for row in rows()] == [body]


def test_the_server_fills_in_its_own_headers_whatever_the_client_says(collector):
    made = schema()
    made["header"] += [{"name": name, "type": "string"} for name in ("recv_time", "ip", "recv_host", "token")]
    token = collector.publish(made)
    collector.deliver(json.dumps({"properties": log(ip="203.0.113.9", ratio=float("nan"))}).encode())
    ((*_, time, ip, host, said, _),) = rows()
    assert re.fullmatch("20[0-9]{15}", time) and (ip, host, said) == (
        "192.0.2.7",
        socket.gethostname(),
        token,
    )


@pytest.mark.parametrize(
    "bad",
    [
        b"7",
        batch(client()),
        b'{"data":%b}' % batch(client(), client()),
        client({"word": "\ud83d"}),
        client({"word": "?"}).replace(b"?", b"\xff"),
        client({"extra": {"a": "?"}}).replace(b'"?"', b"[" * 300 + b"]" * 300),
    ],
    ids=["number", "array", "upload", "surrogate", "stray byte", "deep"],
)
def test_a_bad_log_is_rejected_without_its_batch(collector, bad):
    collector.publish()
    state = collector.deliver(numbered(1), bad, numbered(2, token="not a header"))
    assert (counts("table/"), state.rejected, collector.rejects()[0].line) == ([1, 2], 1, 2)


@pytest.mark.parametrize(
    "body", [batch(client())[:-9], b"\x1f\x8b\xff", b"[" * 100_000, batch(*[b"0"] * 100_001)], ids=len
)
def test_a_body_that_cannot_be_read_is_kept_as_a_reject(collector, body):
    collector.publish()
    assert collector.send(body) is Verdict.KEPT
    assert collector.deliver().error is None
    assert [reject.raw for reject in collector.rejects()] == [body]


def test_a_torn_write_costs_no_batch_before_or_after_it(collector):
    collector.publish()
    collector.send(batch(numbered(1)))
    collector.send(batch(numbered(2)))
    (segment,) = collector.spool.folder.glob("*.open")
    os.truncate(segment, segment.stat().st_size - 20)
    collector.deliver(numbered(3))
    (reject,) = collector.rejects()
    assert counts("table/") == [1, 3] and "cut or damaged" in reject.fault.reason


def test_a_batch_that_cannot_be_synced_is_put_off_and_not_kept(collector, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    collector.publish()
    collector.send(batch(numbered(1)))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert collector.send(batch(numbered(2))) is Verdict.LATER
    assert collector.deliver().rejected == 0 and counts("table/") == [1]


def test_a_nearly_full_disk_or_a_missing_key_puts_batches_off(collector, key, monkeypatch):
    collector.publish(schema(["word"]), key_file=key)
    with monkeypatch.context() as patch:
        patch.setattr(spool, "SPARE_DISK", 1 << 60)
        assert collector.send(batch(client())) is Verdict.LATER
    os.unlink(key)
    assert collector.send(batch(client())) is Verdict.LATER
    assert collector.spool.waiting_bytes() == 0


def test_logs_gather_until_the_segment_is_old_or_full(collector, monkeypatch):
    collector.publish()
    collector.send(batch(numbered(1)))
    assert collector.spool.next_segment(3600) is None
    monkeypatch.setattr(spool, "FULL_SEGMENT", 1)
    collector.send(batch(numbered(2)))
    assert len(list(spool.read_segment(collector.spool.next_segment(3600), None))) == 2


def test_logs_wait_for_an_output_that_is_down(collector):
    os.mkdir("disk")
    collector.publish(to="disk/table/")
    shutil.rmtree("disk")
    assert "cannot write" in collector.deliver(numbered(1), BAD).error
    os.mkdir("disk")
    state = collector.deliver(numbered(2))
    assert (state.error, state.delivered, state.rejected, len(rows("disk/table"))) == (None, 2, 1, 2)


def test_rejects_are_encrypted_and_can_be_shown_and_exported(collector, key):
    collector.publish(schema(["word"]), key_file=key)
    collector.deliver(client({"word": CANARY}, page_id="/none"))
    collector.deliver(client({"word": CANARY, "count": "many"}))
    (file,) = collector.spool.rejects.iterdir()
    assert CANARY not in file.read_text()
    assert b"2 rejected" in rowmill("rejects", "show", file).stdout
    assert rowmill("rejects", "export", file, "-", "--key-file", key).stdout.count(CANARY.encode()) == 2


def test_each_day_has_a_reject_file_and_one_that_is_deleted_is_not_missed(collector):
    def reject_on(day):
        collector.send(batch(BAD))
        (segment,) = collector.spool.folder.glob("*.open")
        segment.rename(segment.with_name(day + segment.name[8:]))
        return collector.deliver(), {path.name for path in collector.spool.rejects.iterdir()}

    collector.publish()
    reject_on("20260101")
    assert reject_on("20260102")[1] == {"2026-01-01.jsonl", "2026-01-02.jsonl"}
    shutil.rmtree(collector.spool.rejects)
    state, names = reject_on("20260102")
    assert (state.error, state.rejected, names, len(collector.rejects())) == (
        None,
        3,
        {"2026-01-02.jsonl"},
        1,
    )


def test_a_segment_of_a_newer_release_waits_for_an_upgrade_whatever_it_holds(collector):
    collector.publish()
    collector.spool.append(
        [msgspec.Raw(msgspec.msgpack.encode({"version": 2, "batches": []}))], None, 1 << 20
    )
    assert "newer rowmill: upgrade" in collector.deliver().error and collector.spool.waiting_bytes()


NEWER = "26.12.01:0.1.0:3"


@pytest.mark.parametrize(
    "marked",
    [
        client({"email": CANARY}, {"_$encryptionFields": ["email"]}, log_version=NEWER),
        client({"word": CANARY}, {"_$encryptionFields": ["word"]}, log_version=NEWER),
        envelope(device_id=CANARY, log_version=NEWER).replace(b"[]", b'["device_id"]'),
        client({"word": CANARY}, {"_$encryptionFields": ["word"]}, log_version=NEWER)[:-1],
    ],
    ids=["new field", "known field", "header", "cut"],
)
def test_a_value_that_an_unpublished_revision_marks_is_put_off_until_there_is_a_key(collector, key, marked):
    collector.publish()
    assert collector.send(batch(numbered(1), marked)) is Verdict.LATER
    assert collector.spool.waiting_bytes() == 0
    collector.publish(schema(["word", "device_id"], revision=3), key_file=key)
    assert collector.send(batch(numbered(1), marked)) is Verdict.KEPT


def test_marks_without_a_value_or_of_a_published_revision_put_nothing_off(collector):
    collector.publish()
    marks = {"_$encryptionFields": ["word"]}
    state = collector.deliver(client({"count": 1}, marks, log_version=NEWER), client({"word": "tea"}, marks))
    assert state.delivered == 2


def test_a_repeated_data_key_loses_no_log(collector):
    collector.publish()
    collector.send(b'{"data":%b,"data":%b}' % (batch(numbered(1)), batch(numbered(2))))
    assert collector.deliver().delivered == 2 and counts("table/") == [1, 2]
