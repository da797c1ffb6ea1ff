import gzip
import os
import resource
import stat
import threading
from pathlib import Path

import pytest

import rowmill
from tests.support import running
from tests.support.loopback import wait_until
from tests.support.running import files, joined, read_jsonl, record, records, start, write


def test_a_glob_is_read_in_name_order_with_each_files_own_lines():
    Path("in/deep").mkdir(parents=True)
    write("in/b.jsonl.gz", gzip.compress(joined([record(2), b"bad"])))
    write("in/a.jsonl", record(1))
    write("in/deep/c.jsonl", [b"bad", record(3)])
    report = rowmill.load("in/**/*.jsonl*", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == joined(records(3))
    assert [(each["source"], each["line"]) for each in read_jsonl(report.reject_file)] == [
        ("in/b.jsonl.gz", 2),
        ("in/deep/c.jsonl", 1),
    ]


def test_a_glob_passes_over_reject_files():
    rowmill.check(write("in.jsonl", [record(1), b"bad"]))
    report = rowmill.check("*.jsonl")
    assert (report.read, report.notices) == (2, ["passing over rowmill's own in.rejects.jsonl"])


def test_a_glob_takes_what_was_kept_of_a_pipe_only_if_it_asks_for_that():
    for name in ("out.jsonl", "out.undelivered.jsonl", "out.undelivered.2.jsonl"):
        write(name, [record(1)])
    assert (rowmill.check("*.jsonl").read, rowmill.check("*.undelivered*").read) == (1, 2)


@pytest.mark.parametrize("name", ["a[1].jsonl", "100% é #?.JSONL", os.fsdecode(b"\xff.ndjson")])
def test_any_file_name_works_as_a_path_and_as_a_url(name):
    write(name, [record(1), b"bad"])
    for given in (name, Path(name), Path(name).absolute().as_uri()):
        assert rowmill.check(given, report="report.json").delivered == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("absent.jsonl", "cannot read absent.jsonl: No such file"),
        ("*.jsonl", "no file matches"),
        (".", "is a folder"),
        ("notes.dat", "pass --format"),
        ("plain.jsonl.gz", "has no gzip header"),
        ("ftp://127.0.0.1/a.jsonl", "no source called ftp"),
    ],
)
def test_an_input_that_cannot_be_read_fails_before_anything_is_made(given, message):
    write("notes.dat", records(1))
    write("plain.jsonl.gz", records(1))
    with pytest.raises(rowmill.RowmillError, match=message):
        rowmill.load(given, "out.jsonl")
    assert files() == ["notes.dat", "plain.jsonl.gz"]


def test_every_member_of_a_gzip_file_is_read():
    data = joined(records(100))
    write("in.jsonl.gz", gzip.compress(data[:777]) + gzip.compress(b"") + gzip.compress(data[777:]))
    rowmill.load("in.jsonl.gz", "out.jsonl.gz")
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()) == data


def test_gzip_cut_or_damaged_anywhere_fails_and_leaves_no_output():
    member = gzip.compress(joined(records(3)))
    whole = member * 2
    cut = [whole[:size] for size in range(len(whole)) if size != len(member)]
    for data in [
        *cut,
        whole[:-6] + b"\0" + whole[-5:],
        whole[:15] + b"\xff\xff" + whole[17:],
        whole + b"junk",
    ]:
        with pytest.raises(rowmill.RowmillError, match=r"cut short|damaged gzip|no gzip header"):
            rowmill.load(write("in.jsonl.gz", data), "out.jsonl")
        assert files() == ["in.jsonl.gz"]


def test_overwrite_keeps_the_files_permissions_and_a_link_to_it():
    os.chmod(write("real.jsonl", b"old"), 0o600)
    os.symlink("real.jsonl", "out.jsonl")
    rowmill.load(write("in.jsonl", records(1)), "out.jsonl", overwrite=True)
    assert Path("real.jsonl").read_bytes() == joined(records(1))
    assert stat.S_IMODE(os.stat("real.jsonl").st_mode) == 0o600


def test_a_failed_run_leaves_the_old_output():
    write("out.jsonl", b"old")
    with pytest.raises(rowmill.RowmillError, match="every record was rejected"):
        rowmill.load(write("in.jsonl", [b"bad"]), "out.jsonl", overwrite=True)
    assert Path("out.jsonl").read_bytes() == b"old"


def test_a_file_made_by_another_program_during_the_run_is_not_replaced():
    process = start("load", "-", "out.jsonl")
    wait_until(files)
    write("out.jsonl", b"theirs")
    _, errors = process.communicate(joined(records(1)))
    assert process.returncode == 1 and b"already exists" in errors
    assert (files(), Path("out.jsonl").read_bytes()) == (["out.jsonl", "out.undelivered.jsonl"], b"theirs")


@pytest.mark.parametrize("clash", [{"output": "in.json"}, {"report": "in.json"}, {"rejects": "out.jsonl"}])
def test_no_file_has_two_roles(clash):
    write("in.json", records(1))
    with pytest.raises(rowmill.UsageError, match="is both"):
        rowmill.load("*.json", **{"output": "out.jsonl", **clash}, overwrite=True)
    assert Path("in.json").read_bytes() == joined(records(1))


@pytest.mark.parametrize("output", ["out.jsonl", "out.jsonl.gz"])
@pytest.mark.parametrize("count", [60, 100_000])
def test_a_full_disk_fails_and_leaves_no_output(output, count):
    write("in.jsonl", [b'{"id": "%s"}' % os.urandom(20).hex().encode() for _ in range(count)])
    small = (1000, 1000)
    result = running.rowmill(
        "load", "in.jsonl", output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, small)
    )
    assert result.returncode == 1 and f"error: cannot write {output}: File too large" in result.stderr
    assert files() == ["in.jsonl"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_device_without_room_fails_the_run():
    write("in.jsonl", [record(1), b"bad"])
    with open("/dev/full", "wb") as full:
        runs = [
            running.rowmill("load", "in.jsonl", "-", stdout=full),
            running.rowmill("load", "in.jsonl", "/dev/full"),
            running.rowmill("load", "in.jsonl", "out.jsonl", "--rejects", "/dev/full"),
        ]
    assert all(run.returncode == 1 and "No space left on device" in run.stderr for run in runs)
    assert "out.jsonl" not in files()


def test_a_named_pipe_is_read_as_a_stream():
    os.mkfifo("pipe")
    threading.Thread(target=write, args=("pipe", records(5000))).start()
    assert rowmill.check("pipe").delivered == 5000
