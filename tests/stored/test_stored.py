"""What each release stored still opens, whole. A new format gets a new folder; none is edited."""

import json
import os
import shutil
from datetime import date
from pathlib import Path

import httpx
import pytest

from rowmill.collector.published import published, schema_in
from rowmill.database.store import Store
from rowmill.engine.checkpoint.file import CheckpointFile
from tests.support.collector import Collector, rows
from tests.support.running import rowmill, write
from tests.support.server import EMAIL, PASSWORD, Server

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name[0].isdigit())


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def _a_copy(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    shutil.move("home", os.environ["ROWMILL_HOME"])


def test_a_lookup_keeps_its_rows_types_and_history():
    assert json.loads(rowmill("lookup", "get", "networks", "10.7.1.1").stdout)["floor"] == 1
    assert rowmill("lookup", "rollback", "networks").returncode == 0
    assert len(rowmill("lookup", "export", "networks", "-").stdout.splitlines()) == 3


def test_a_match_index_still_matches():
    write("in.csv", "first_name,last_name,email\nRobert,Lindqvist,rlindqvist@example.com\n")
    assert (
        json.loads(rowmill("match", "in.csv", "-", "--reference", "people.index").stdout)["match_id"] == "p1"
    )


def test_a_reject_file_gives_its_records_back():
    lines = rowmill("rejects", "export", "orders.rejects.jsonl", "-").stdout.decode().splitlines()
    assert len(lines) == 5 and "30.02.2026" in lines[1]


def test_encrypted_logs_and_their_rejects_decrypt():
    clear = rowmill("shuttle", "decrypt", "shop.yaml", "shop.tsv", "-", "--key-file", "sample.key").stdout
    assert [line.split(b"\t")[4] for line in clear.splitlines()] == [b"d-1", b"d-2", b"d-2"]
    assert (
        b"GBP" in rowmill("rejects", "export", "shop.rejects.jsonl", "-", "--key-file", "sample.key").stdout
    )


def test_a_checkpoint_keeps_its_position_counts_and_sinks():
    file = CheckpointFile("sample")
    checkpoint = file.read()
    file.unlock()
    (output,), (sink,) = checkpoint.counts.outputs[0], checkpoint.sinks
    assert checkpoint.position == output.delivered + output.rejected > 0
    assert sink.state[0] == sink.temporary and checkpoint.rejects.size > 0


def test_logs_that_wait_in_the_spool_are_delivered_whole(monkeypatch):
    """A closed segment in clear, with a bad log and a write that a crash cut; and an open one, encrypted."""
    monkeypatch.setenv("LOGS_OUTPUT", f"{Path.cwd()}/table/")
    collector = Collector(store := Store())
    collector.publish(schema_in(published(store)[0].revisions[0]), None, key_file="sample.key")
    state = collector.deliver()
    store.engine.dispose()
    assert (state.error, state.delivered, state.rejected, collector.spool.waiting_bytes()) == (None, 4, 2, 0)
    search, tap = '{"search_keyword":"running shoes"}', '{"product_id":42,"tags":["sale"]}'
    assert [(row[4], row[-1]) for row in rows()] == [
        ("d-1", search),
        ("d-2", tap),
        ("d-3", tap),
        ("d-4", search),
    ]
    bad, cut = collector.rejects("sample.key")
    assert (bad.line, bad.fault.field, cut.line) == (3, "platform", 4) and "cut" in cut.fault.reason


def test_the_server_keeps_its_accounts_files_and_schemas_and_goes_on_with_its_nights():
    with Server("--nightly", "off") as server, httpx.Client(base_url=server.url) as api:
        token = api.post("/login", json={"email": EMAIL, "password": PASSWORD}).json()["bearer_token"]
        api.headers["Authorization"] = f"Bearer {token}"
        (file,) = api.get("/v1/dataset-file/").json()["results"]
        assert "matched,p1" in api.get(file["download_url"]).text
        assert schema_in(published(server.store)[0].revisions[0]).log_key == ("page_id", "action_id")

        rowmill("population", "load", write("changes.csv", "id,segment\np1,platinum\n"), "--action", "inc")
        rowmill("population", "nightly", "--date", max(date.today(), date(2027, 1, 1)))
        names = {"dataset_name": "leads", "dataset_file_name": "contacts.csv"}
        deltas, triggers = (
            [night["row_count"] for night in api.get(f"/v1/{route}/", params=names).json()["results"]]
            for route in ("dataset-delta-file", "trigger-file")
        )
        assert (deltas, triggers) == ([1, 0], [0, 2])
