import os
import pty
import re
from contextlib import suppress

import pytest

from rowmill.cli import console
from rowmill.model.report import Report
from tests.support.running import files, joined, read_json, record, records, rowmill, start, write


def test_the_summary_gives_counts_reasons_and_first_lines():
    write("in.jsonl", [*records(1200), b"[]", b'{"a":}', b'{"b": }'])
    result = rowmill("load", "in.jsonl", "out.jsonl")
    *lines, pace = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (3, b"")
    assert lines == [
        "in.jsonl -> out.jsonl",
        "  delivered  1,200",
        "  rejected       3   in out.rejects.jsonl",
        "       2  not valid JSON: invalid character (first at line 1,202: byte 5)",
        "       1  the line holds an array, not a JSON object (first at line 1,201)",
    ]
    assert re.fullmatch(r"  \d+\.\d s, [\d,]+ records/s", pace)


def test_load_has_no_senzing_rule():
    result = rowmill("load", "-", "-", "--quiet", input=b'{"any": 1}')
    assert (result.returncode, result.stdout, result.stderr) == (0, b'{"any": 1}\n', "")


def test_check_delivers_nothing():
    result = rowmill("check", write("in.jsonl", [record(1), b"bad"]), "--quiet", "--report", "r.json")
    assert (result.returncode, result.stdout) == (3, b"") and "passed    1" in result.stderr
    assert files() == ["in.jsonl", "in.rejects.jsonl", "r.json"]
    assert read_json("r.json")["outputs"][0] == {
        "sink": "nowhere",
        "verb": "delivered",
        "table": None,
        "committed": True,
        "read": 2,
        "added": 0,
        "delivered": 1,
        "rejected": 1,
        "dropped": 0,
        "undelivered": 0,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument"),
        (["out.xyz"], "does not tell the output's format"),
        (["shop.db"], "sqlite:///shop.db?table=NAME"),
        (["out.jsonl", "--max-rejects", "few"], "a count, such as 10"),
        (["out.jsonl", "--workers", "0"], "a number from 1"),
        (["out.jsonl", "--rate", "0"], "above 0"),
        (["out.jsonl", "--max-depth", "deep"], "max-depth"),
        (["out.jsonl", "--report", "r.txt"], "must end in .json or .html"),
        (["ampq://localhost"], "did you mean amqp?"),
    ],
)
def test_a_usage_error_exits_2_and_says_what_to_do(arguments, message):
    result = rowmill("load", write("in.jsonl", records(1)), *arguments)
    assert result.returncode == 2 and message in result.stderr and files() == ["in.jsonl"]


def test_a_traceback_comes_only_with_debug():
    assert rowmill("check", "absent.jsonl").stderr.count("\n") == 1
    assert "Traceback" in rowmill("check", "absent.jsonl", "--debug").stderr


def test_a_file_name_cannot_steer_the_terminal():
    assert "a\\x1b[2J\\n.jsonl" in rowmill("check", write("a\x1b[2J\n.jsonl", records(1))).stderr


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = start(
        "load", write("in.jsonl", records(300)), "out.jsonl", "--rate", 200, stderr=theirs, env=environment
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while data := os.read(ours, 4096):
            shown += data
    assert process.wait() == 0 and re.search(r"━.*\d+ delivered, 0 rejected", shown.decode())


def test_off_a_terminal_progress_is_a_line_a_minute(monkeypatch, capfd):
    moments = iter([0, 30, 61, 90, 122])
    with monkeypatch.context() as patch:
        patch.setattr(console.time, "monotonic", lambda: next(moments))
        watcher = console.Console(quiet=False, debug=False)
        for delivered in (1, 2000, 3000, 4000):
            watcher.progress(Report(delivered=delivered), lambda: 0.5)
    assert capfd.readouterr().err.splitlines() == [
        f"rowmill: {count} delivered, 0 rejected, 50% read" for count in ("2,000", "4,000")
    ]


def test_a_closed_stderr_does_not_stop_delivery():
    process = start("load", "-", "-")
    process.stderr.close()
    process.stdin.write(joined([record(1), b"bad"]))
    process.stdin.close()
    assert (process.stdout.read(), process.wait()) == (joined(records(1)), 3)


@pytest.mark.parametrize(("output", "named"), [("out.csv.gz", "out-x.csv.gz"), ("out/", "out/")])
def test_the_summary_names_the_part_that_was_written(output, named):
    result = rowmill("load", write("in.jsonl", '{"a":1}'), output, "--part", "x")
    assert f"in.jsonl -> {named}\n" in result.stderr and os.path.exists(named)


@pytest.mark.parametrize(("kinds", "rest"), [(6, "1  for 1 other reason\n"), (7, "2  for 2 other reasons\n")])
def test_the_summary_counts_the_reasons_that_it_leaves_out(kinds, rest):
    rows = ["a,b", *["1,2"] * 20, *(",".join("x" * (3 + n)) for n in range(kinds))]
    assert rest in rowmill("check", write("in.csv", "\n".join(rows)), "--header-row", "1").stderr
