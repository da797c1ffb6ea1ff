import socket

import pytest

from tests.support.running import rowmill, write


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("load in.csv sqlite:///shop.db", "needs table: add ?table=NAME to its URL"),
        ("load in.csv out.xyz", ".xlsx, .votable, or in / for a folder"),
        ("load in.csv out.csv --schema in.csv", "rowmill schema infer writes one"),
        ("lookup get hosts 1", "rowmill lookup load makes one"),
        ("devo-sender data", "pass --address, or --config"),
        ("load absent.csv out.csv", "No such file or directory. Check the path"),
        ("run absent.yaml", "No such file or directory. Check the path"),
        ("run .", "Name a file, not a folder"),
        ("run in.csv", "write source: INPUT and sink: OUTPUT"),
        ("load in.csv sqlite:///a.db?table=a&mode=upsrt", "mode cannot be upsrt: did you mean upsert?"),
        ("load in.csv out.csv --max-depth 0", "expected a whole number >= 1"),
        ("load in.csv env:ABSENT", "is not set: export it"),
        ("rejects show in.csv", "such as NAME.rejects.jsonl"),
        ("serve --port 0 --tls-cert in.csv", "Give PEM files"),
    ],
)
def test_a_first_mistake_is_one_line_that_says_what_to_do(typed, advice):
    write("in.csv", [b"a,b", b"1,2"])
    result = rowmill(*typed.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode in (1, 2) and advice in line


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("sink: out.csv", "add source: with a path or URL"),
        ("source: in.csv", "add sink: with a path or URL"),
        ("source: a: b", "quote a value that has a : or #"),
        ("{source: in.csv, sink: out.csv, overwrite: yes}", "expected true or false, got text"),
        ("{source: in.csv, sink: out.csv, steps: {select: a}}", "expected a list, got name: value pairs"),
        ("{source: in.csv, sink: out.csv, steps: [enrich: hosts]}", "enrich takes settings: indent them"),
    ],
)
def test_a_mistake_in_a_pipeline_file_says_what_to_write(text, advice):
    result = rowmill("run", write("p.yaml", text))
    assert result.returncode == 2 and advice in result.stderr


def test_a_port_that_is_taken_names_the_flag():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = rowmill("lookup", "receive", "--port", taken.getsockname()[1])
    assert result.returncode == 1 and "pass another --port" in result.stderr
