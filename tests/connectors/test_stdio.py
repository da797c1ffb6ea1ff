import gzip
import os
import signal
from pathlib import Path

import pytest

from tests.support.running import joined, read_json, record, records, rowmill, start, write

DATA = joined(records(50_000))


@pytest.mark.parametrize("data", [DATA, gzip.compress(DATA)], ids=["plain", "gzip"])
@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_stdin_works_piped_and_redirected(data, name):
    assert rowmill("load", name, "-", input=data).stdout == DATA
    with open(write("in", data), "rb") as file:
        assert rowmill("load", name, "-", "--workers", 2, stdin=file).stdout == DATA


@pytest.mark.parametrize("workers", [1, 2])
def test_a_slow_input_is_delivered_as_it_comes(workers):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # as some parent processes leave it
    process = start("load", "-", "-", "--workers", workers, stdin=reading)
    for number in range(3):
        os.write(writing, record(number) + b"\n")
        assert process.stdout.readline() == record(number) + b"\n"
    os.close(writing)
    os.close(reading)
    assert process.wait() == 0


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_reader_that_leaves_ends_the_run_as_it_ends_any_filter(format):
    process = start("load", write("in.jsonl", DATA), "-", "--output-format", format, "--report", "r.json")
    process.stdout.read(1)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")
    assert read_json("r.json")["exit_code"] == 141


def test_a_reader_that_leaves_is_an_error_if_it_costs_another_output():
    write("p.yaml", f"source: {write('in.jsonl', DATA)}\nsinks: ['-', out.jsonl]\n")
    process = start("run", "p.yaml")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == 1 and b"cannot write stdout: Broken pipe" in process.stderr.read()


def test_a_signal_while_stdout_is_full_counts_whole_lines():
    process = start("load", write("in.jsonl", DATA), "-", "--report", "r.json", bufsize=0)
    first = process.stdout.read(1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 1
    assert read_json("r.json")["delivered"] == (first + process.stdout.read()).count(b"\n") > 0


def test_a_name_for_stdout_is_written_to_and_never_replaced():
    with open(write("log", b"earlier\n"), "ab") as log:
        result = rowmill(
            "move", "--output-url", "file:///dev/stdout", "--overwrite", input=record(1), stdout=log
        )
    assert result.returncode == 0 and Path("log").read_bytes() == joined([b"earlier", record(1)])


def test_redirected_stdin_cannot_be_the_report_too():
    with open(write("in.json", records(1)), "rb") as file:
        assert "is both" in rowmill("check", "-", "--report", "in.json", stdin=file).stderr
