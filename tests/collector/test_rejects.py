"""Rejects take room in proportion to their request, within a quota and a retention period."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from rowmill.collector import delivery
from rowmill.collector.reject_folder import DAY
from tests.support.collector import batch, rows
from tests.support.logs import client, log, schema
from tests.support.running import rowmill, write

BAD = client(page_id="/none")
LARGE = client({"word": "x" * 400_000}, page_id="/none")


def stored_bytes(collector):
    return sum(path.stat().st_size for path in collector.spool.rejects.iterdir())


def days(collector):
    return sorted(path.stem for path in collector.spool.rejects.iterdir())


def reject_on(collector, day, *logs):
    collector.send(batch(*logs))
    (segment,) = collector.spool.folder.glob("*.open")
    segment.rename(segment.with_name(day + segment.name[8:]))
    return collector.deliver()


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize("tiny", [b"0", b"{}", b"[]", b'{"a":1}', b'{"properties":{}}'])
def test_the_rejects_of_many_tiny_logs_are_about_as_large_as_the_request(collector, key, tiny, encrypted):
    made, key_file = schema(["word"] if encrypted else []), key if encrypted else None
    made["header"] += [{"name": name, "type": "string"} for name in ("recv_time", "ip", "recv_host", "token")]
    collector.publish(made, key_file=key_file)
    logs = [*[tiny] * 6000, json.dumps(log()).encode(), *[tiny] * 6000]
    state = collector.deliver(*logs)
    assert (state.error, state.delivered, state.rejected, state.rejects_discarded) == (None, 1, 12_000, 0)
    assert len(rows()) == 1 and stored_bytes(collector) < 1.5 * len(batch(*logs)) + 5000
    folded = [each for reject in collector.rejects(key_file)[5:] for each in json.loads(reject.raw)]
    assert folded == [json.loads(tiny)] * 11_995


def test_ordinary_logs_keep_a_reject_each_beside_a_dense_request(collector):
    collector.publish()
    collector.send(batch(*[b"0"] * 100))
    collector.send(batch(*[b"1"] * 100))
    assert collector.deliver(*[BAD] * 50).rejected == 250
    texts = [reject.raw for reject in collector.rejects()]
    assert batch(*[b"0"] * 95) in texts and batch(*[b"1"] * 95) in texts and len(texts) == 6 + 6 + 50


def test_folded_rejects_are_counted_once_when_a_table_has_had_the_segment(collector, monkeypatch):
    collector.publish(to="sqlite:///logs.db?table=logs")
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_keep_rejects", None)
        assert collector.deliver(client(), *[b"0"] * 100).error
    state = collector.deliver()
    assert (state.delivered, state.rejected, len(collector.rejects())) == (1, 100, 6)


def test_the_quota_takes_the_oldest_days_first_and_counts_what_it_takes(collector):
    collector.publish(max_rejects_mib=1)
    reject_on(collector, "20260101", LARGE)
    reject_on(collector, "20260102", LARGE)
    state = reject_on(collector, "20260103", LARGE)
    assert (days(collector), state.rejects_discarded) == (["2026-01-02", "2026-01-03"], 1)
    state = reject_on(collector, "20260103", LARGE, LARGE, client(), BAD)
    assert (days(collector), len(collector.rejects())) == (["2026-01-03"], 3)
    assert (state.delivered, state.rejected, state.rejects_discarded) == (1, 6, 3)
    assert stored_bytes(collector) <= 1 << 20


@pytest.mark.parametrize(("flags", "discarded"), [((), 100), (("--keep-rejects-days", 0), 0)])
def test_rejects_expire_after_30_days_and_stay_counted(collector, flags, discarded):
    write("shop.json", json.dumps(schema()))
    published = rowmill("shuttle", "publish", "shop.json", "--to", "table/", "--max-rejects-mib", 5, *flags)
    collector.token = published.stdout.decode().strip()
    reject_on(collector, "20260101", *[b"0"] * 100)
    reject_on(collector, "20260102", BAD)
    for path, age in zip(sorted(collector.spool.rejects.iterdir()), (31, 29), strict=True):
        os.utime(path, (time.time() - age * DAY,) * 2)
    state = collector.deliver()
    assert (state.rejected, state.rejects_discarded, len(days(collector))) == (
        101,
        discarded,
        1 if discarded else 2,
    )
    assert (b"discarded  100" in rowmill("shuttle", "published").stdout) == bool(discarded)


def test_a_revision_published_before_a_redelivery_doubles_nothing(collector, monkeypatch):
    collector.publish(to="sqlite:///logs.db?table=logs")
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "_keep_rejects", None)
        assert collector.deliver(client(), BAD).error
    collector.publish(schema(revision=3), None)
    state = collector.deliver()
    assert (state.error, state.delivered, state.rejected, len(collector.rejects())) == (None, 1, 1, 1)
    with closing(sqlite3.connect("logs.db")) as database:
        assert database.execute("select count(*) from logs").fetchone() == (1,)
