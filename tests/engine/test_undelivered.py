"""A failed run keeps what it took from a pipe and did not deliver."""

import gzip
import os
import re
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill as library
from rowmill.connectors.files import pipe_copy
from rowmill.connectors.files.pipe_copy import PipeCopy
from rowmill.support.keys import generate_key
from tests.support.loopback import wait_until
from tests.support.running import files, joined, read_jsonl, records, rowmill, start, write

GOOD = joined(records(5000))


def kept(stderr):
    return Path(re.search(r"is kept in ([\w.-]+)", stderr)[1])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("output", ["out.jsonl", "out/", "sqlite:///out.db?table=t"])
def test_a_run_that_fails_keeps_all_that_it_was_sent(output, pack):
    result = rowmill("load", "-", output, "--max-rejects", 0, input=pack(data := b"bad\n" + GOOD * 10))
    assert result.returncode == 1 and kept(result.stderr).read_bytes() == data
    assert kept(result.stderr).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("output", ["out.jsonl", "-"])
def test_a_run_whose_filter_has_a_misspelt_name_keeps_what_it_dropped(output):
    write("p.yaml", f"source: '-'\nsteps:\n  - filter: misspelt > 1\nsink: '{output}'\n")
    result = rowmill("run", "p.yaml", input=GOOD)
    assert result.returncode == 1 and kept(result.stderr).read_bytes() == GOOD


@pytest.mark.parametrize("output", ["out.jsonl", "-"])
def test_a_run_that_lacks_the_field_to_encrypt_keeps_what_it_held_back(output):
    rowmill("shuttle", "keygen", "a.key")
    result = rowmill("load", "-", output, "--encrypt", "misspelt", "--key-file", "a.key", input=GOOD)
    assert result.returncode == 1
    rowmill("rejects", "export", kept(result.stderr), "back.jsonl", "--key-file", "a.key")
    assert Path("back.jsonl").read_bytes() == GOOD


def test_a_signal_keeps_the_records_of_a_pipe_that_is_still_open():
    write("out.undelivered.jsonl", "an earlier run's")
    with start("load", "-", "out.jsonl") as process:
        process.stdin.write(GOOD + b'{"cut')
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 1
        assert kept(process.stderr.read().decode()).read_bytes() == GOOD + b'{"cut'
    assert files() == ["out.undelivered.2.jsonl", "out.undelivered.jsonl"]


def test_what_stdout_has_had_is_not_kept_but_the_header_is():
    with start("load", "-", "-", "--format", "csv", "--max-rejects", 0) as process:
        process.stdin.write(b"id,name\r\n1,a\r\n2,b\r\n")
        process.stdin.flush()
        assert [process.stdout.readline() for _ in range(2)][1] == b'{"id":"2","name":"b"}\n'
        _, stderr = process.communicate(b"3,c\r\n4,d,x,y\r\n5,e\r\n")
    assert kept(stderr.decode()).read_bytes() == b"id,name\n3,c\r\n4,d,x,y\r\n5,e\r\n"


def test_a_followed_pipe_keeps_only_what_no_commit_has():
    with start("load", "-", "out.jsonl", "--follow", "--roll-seconds", 1, "--max-rejects", 0) as process:
        process.stdin.write(GOOD)
        process.stdin.flush()
        wait_until(lambda: sum(len(read_jsonl(path)) for path in Path().glob("out-*")) == 5000)
        _, stderr = process.communicate(b'{"a":1}\nbad\n')
    assert kept(stderr.decode()).read_bytes() == b'{"a":1}\nbad\n'


def test_the_library_keeps_a_named_pipe_and_names_the_file_in_the_report():
    os.mkfifo("pipe")
    threading.Thread(target=write, args=("pipe", GOOD + b"bad\n")).start()
    with pytest.raises(library.RowmillError) as failure:
        library.load("pipe", "out.jsonl", max_rejects=0)
    assert kept(failure.value.report.notes[0]).read_bytes() == GOOD + b"bad\n"


def test_an_encrypting_run_keeps_it_encrypted():
    generate_key("shop.key")
    flags = ["--encrypt", "RECORD_ID", "--key-file", "shop.key", "--max-rejects", 0]
    result = rowmill("load", "-", "out.jsonl", *flags, input=GOOD + b"bad")
    assert b"DATA_SOURCE" not in kept(result.stderr).read_bytes()
    export = rowmill("rejects", "export", kept(result.stderr), "again.jsonl", "--key-file", "shop.key")
    assert export.returncode == 0 and Path("again.jsonl").read_bytes() == GOOD + b"bad"


def test_nothing_is_kept_where_nothing_is_lost():
    assert rowmill("load", "-", "out.jsonl", input=b"bad\n").returncode == 1
    assert rowmill("check", "-", "--max-rejects", 0, input=b"bad\n" + GOOD).returncode == 1
    with open(write("in.jsonl", b"bad\n" + GOOD), "rb") as file:
        assert rowmill("load", "-", "out.jsonl", "--max-rejects", 0, stdin=file).returncode == 1
    assert not [name for name in files() if "undelivered" in name]


@given(st.lists(st.text("ab\r\n", min_size=1).map(str.encode)), st.lists(st.integers(1, 30)), st.booleans())
def test_a_copy_gives_the_lines_that_were_not_released(blocks, lines, encrypted):
    every = b"".join(blocks).splitlines(keepends=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipe_copy, "COMPACT_AFTER", 2)
        copy = PipeCopy("pipe", ".txt", encrypted=encrypted)
        for block in blocks:
            copy.add(block)
        for line in sorted(line for line in lines if line <= len(every)):
            copy.release(line)
    assert b"".join(copy.unreleased()) == b"".join(every[copy.first_line - 1 :])
    copy.close()
