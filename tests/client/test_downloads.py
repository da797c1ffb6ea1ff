"""A download arrives whole, or leaves its destination as it was."""

import gzip
import tracemalloc
import uuid
from datetime import date
from pathlib import Path

import pytest

from rowmill.client import MatchingClient
from rowmill.database.datasets import DatasetFile, NightlyFile, Status
from rowmill.datasets import locations
from tests.support.running import files, write

DOWNLOAD = "dataset-file download DF PATH out.csv"


@pytest.fixture
def finished(matching_server, api):
    """With downloads whose content is their own name. Gives the path of the matched list."""
    store, file_id = matching_server.store, uuid.UUID(api.file_id)
    api.steer(file_id, "initiate")
    locations.matched_path(store, file_id).write_text("matched")
    with store.writing() as session:
        session.get(DatasetFile, file_id).become(Status.MATCHING_FINISHED)
        for kind, day in [(kind, date(2026, 5, day)) for kind in ("delta", "trigger") for day in (1, 3, 2)]:
            session.add(row := NightlyFile(file_id=file_id, kind=kind, day=day, rows=1))
            locations.nightly_path(store, row).write_text(f"{kind} {day}")
    write("out.csv", "before")
    return locations.matched_path(store, file_id)


@pytest.mark.parametrize(
    "script",
    [
        [],
        [503, "drop"],
        [lambda request: request.reply(gzip.compress(b"matched"), Content_Encoding="gzip")],
        [lambda request: request.reply_in_range(b"matched", most=3, ETag='"a"')] * 3,
    ],
)
def test_a_download_replaces_the_file(relay, finished, aid, script):
    relay.on("GET", "/download/", *script)
    assert (aid(DOWNLOAD).exit_code, Path("out.csv").read_text(), files()) == (0, "matched", ["out.csv"])
    assert "Authorization" not in relay.seen("GET", "/download/")[0].headers


@pytest.mark.parametrize("action", [403, 500, lambda request: request.reply(b"matched", cut_at=3)])
def test_a_failed_download_leaves_the_file_as_it_was(relay, finished, aid, action):
    aid("auth")
    relay.on("GET", "/download/", *[action] * 99)
    result = aid(f"--timeout 1 {DOWNLOAD}")
    assert (result.exit_code, Path("out.csv").read_text(), files()) == (1, "before", ["out.csv"])
    assert "Unable to download file" in result.stderr and "signature" not in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (DOWNLOAD, "Dataset file is not ready for download."),
        (f"{DOWNLOAD} --wait", "upload it first"),
        (f"{DOWNLOAD} --dataset-file-name typo", "No dataset file"),
        ("dataset-file delta download DF PATH out.csv", "no delta file yet"),
        (
            "dataset-file delta download DF PATH out.csv --file-date 2026-09-01",
            "No file found for date 2026-09-01",
        ),
    ],
)
def test_nothing_to_download_leaves_the_file_as_it_was(relay, aid, line, message):
    write("out.csv", "before")
    result = aid(line)
    assert (result.exit_code, Path("out.csv").read_text(), files()) == (1, "before", ["out.csv"])
    assert message in result.stderr


@pytest.mark.parametrize(
    ("kind", "flags", "day"),
    [("delta", "", 3), ("delta", "--file-date 2026-05-02", 2), ("trigger", "--f 2026-05-01", 1)],
)
def test_a_nightly_file_is_chosen_by_its_date(relay, finished, aid, kind, flags, day):
    aid(f"dataset-file {kind} download DF PATH out.csv {flags}")
    assert Path("out.csv").read_text() == f"{kind} 2026-05-0{day}"


def test_a_download_is_not_held_in_memory(matching_server, finished):
    finished.write_bytes(b"x" * (size := 32 << 20))
    tracemalloc.start()
    try:
        MatchingClient(matching_server.url).download("d", "f", "out.csv")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert Path("out.csv").stat().st_size == size and peak < size / 4
