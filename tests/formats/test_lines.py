"""Text lines, patterns, and the logs of web servers."""

import gzip
import json
import resource
from functools import partial
from pathlib import Path

import polars as pl
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.engine.repair import export_rejects
from rowmill.formats.line_patterns import UNSETTLED, PatternParser
from rowmill.model.errors import UsageError
from rowmill.support.keys import generate_key
from tests.parity.model import load
from tests.support import running
from tests.support.running import read_jsonl, start, write

LOGS = Path(__file__).with_name("access_logs")
"""What Debian's nginx 1.22 and Apache 2.4 wrote for the same requests."""
ENTRY = '10.0.0.1 - - [31/Jan/2026:10:00:00 +0100] "GET / HTTP/1.1" 200 5 "-" "-"'


def read(content, pattern=None, sink="jsonl", **options):
    return load(write("in.log", content), sink, format="lines", pattern=pattern, **options)


def test_without_a_pattern_each_line_is_a_record():
    result = read("\ufeff a\t\r\n\r\nx^\x0c\u2028b\n\0last")
    assert result.rows == [{"line": line} for line in [" a\t", "", "x^\x0c\u2028b", "\0last"]]


@pytest.mark.parametrize("start", ["(?P<level>", "(?<level>", "(?=.)(?<level>"])
def test_named_groups_are_the_fields_and_a_line_must_match_as_a_whole(start):
    result = read("INFO 12\n\nÜBEL\nINFO 12 more\n INFO\n", start + r"\w+)( (?<n>\d+))?")
    assert result.rows == [{"level": "INFO", "n": "12"}, {"level": "ÜBEL", "n": None}]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(4, "INFO 12 more"), (5, " INFO")]


def test_a_group_that_is_repeated_no_times_is_null():
    assert read("x\n", "(?<a>x)(?<b>y){0}").rows == [{"a": "x", "b": None}]


def test_groups_get_detected_types_or_those_of_a_schema():
    text, pattern = "007 12\n008 13\n", r"(?<code>\d+) (?<n>\d+)"
    assert read(text, pattern, "parquet").rows[0] == {"code": "007", "n": 12}
    schema = {"fields": [{"name": "code", "type": "integer"}]}
    assert read(text, pattern, schema=schema).rows[0] == {"code": 7}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(?<a>x", "not a regular expression"),
        ("(?<a>x))(?:y", "not a regular expression"),
        (r"(\d+)", "no named group"),
        ("Combined", "combined or common"),
        ("(?<a>x{999999999})", "repeats too much"),
        ("(?x)(?<a>(x{999}) {999}) {999}", "repeats too much"),
        ("(?<a>" + "(" * 40 + "x" + ")+" * 40 + ")", "repeats too much"),
        ("(?<a>" + "(" * 2000 + "x" + ")" * 2001, "too many groups"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_pattern_is_refused(pattern, message):
    with pytest.raises(UsageError, match=message):
        read("x\n", pattern)


@pytest.mark.parametrize("pattern", ["(?<a>(x|xx)+)", "(?=x)(?<a>(x|xx)+)"])
def test_a_pattern_that_backtracks_rejects_the_line_and_goes_on(pattern):
    result = read("x" * 80 + "y\nxx\n", pattern)
    assert (result.rows, len(result.rejects)) == ([{"a": "xx"}], 1)


_ATOMS = st.sampled_from(
    [
        *"ab. ^$|é",
        r"\d",
        r"\w",
        r"\S",
        r"\.",
        r"\<",
        r"\b",
        "[ab]",
        "[^a]",
        "[a-c1-]",
        "[a&&b]",
        "[[a]]",
        "(?i)",
    ]
)
_REPEATS = st.sampled_from(["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{,2}", "*+"])
_PATTERNS = st.recursive(
    st.builds("{}{}".format, _ATOMS, _REPEATS),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("({}{}){}".format, st.sampled_from(["?:", "?<NAME>", "?<NAME>"]), inner, _REPEATS)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(_PATTERNS, st.lists(st.text("aab1 .<é&\U0001e4d0", max_size=4), min_size=10, max_size=20))
def test_a_pattern_means_the_same_on_either_engine(pattern, lines):
    names = iter("bcdefghijklmnopqrstuvwxyz" * 9)
    try:
        parser = PatternParser(regex.sub("NAME", lambda _: next(names), f"(?<a>{pattern})(?<rest>.*)"))
    except UsageError:
        return
    (quick, faults), (exact, exact_faults) = (
        parser.parse(pl.Series(lines)),
        parser.parse_exactly(pl.Series(lines)),
    )
    assert (pl.DataFrame(quick).rows(), faults) == (pl.DataFrame(exact).rows(), exact_faults)


@pytest.mark.parametrize("kind", [r"\w", r"\d", r"\s"])
def test_the_engines_agree_on_every_character_that_is_left_to_polars(kind):
    every = pl.Series([chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000])
    settled = every.filter(~every.str.contains(UNSETTLED))
    assert set(settled.filter(settled.str.contains(kind))) == set(regex.findall(kind, "".join(settled)))


@pytest.mark.parametrize(
    ("server", "time"), [("nginx", "2027-01-01T12:55:51+05:30"), ("apache", "2027-01-01T03:55:51-03:30")]
)
def test_real_logs_give_what_the_client_sent(server, time):
    result = read((LOGS / f"{server}.log").read_bytes(), "combined")
    rows = result.rows
    assert result.rejects == []
    assert rows[0] == {
        "host": "127.0.0.1",
        "ident": None,
        "user": None,
        "time": time,
        "request": "GET /index.html HTTP/1.1",
        "method": "GET",
        "path": "/index.html",
        "protocol": "HTTP/1.1",
        "status": 200,
        "size": 3,
        "referer": None,
        "user_agent": None,
    }
    assert (rows[1]["path"], rows[1]["user_agent"]) == ('/a?q="x"&y=%20\\z', 'say "hi" \\ café\tx\\')
    assert rows[1]["referer"].lower() == r"http://e/\xff"
    assert [row["user"] or None for row in rows[2:7]] == ["John Smith", None, 'a "b" [c]', "Jürgen", " "]
    assert (rows[7]["request"][:12], rows[7]["method"], rows[7]["status"]) == (r"\x16\x03\x01", None, 400)
    assert rows[-1]["host"] == "::1"


def test_common_has_no_referer_and_a_dash_is_null():
    result = read('h - - [31/Jan/2026:10:00:00 +0000] "-" 408 -\n', "common", "parquet")
    (row,) = result.rows
    assert row.pop("time").isoformat() == "2026-01-31T10:00:00+00:00"
    assert row == {"host": "h", "status": 408} | dict.fromkeys(
        ["ident", "user", "request", "method", "path", "protocol", "size"]
    )


@pytest.mark.parametrize(
    "line",
    [
        ENTRY[:-1],
        ENTRY[:60] + ENTRY,
        ENTRY[:30] + ENTRY,
        ENTRY + ' "10.0.0.2"',
        "example.org:80 " + ENTRY,
        "10.0.0.2, " + ENTRY,
        "Jan 31 10:00:00 web nginx: " + ENTRY,
        ENTRY.replace("Jan", "Feb"),
        ENTRY.replace("+0100", "+0199"),
    ],
)
def test_a_line_of_another_form_is_a_reject(line):
    result = read(f"{ENTRY}\n{line}\n", "combined")
    assert (len(result.rows), [(each["line"], each["raw"]) for each in result.rejects]) == (1, [(2, line)])


def test_exported_rejects_are_the_lines_as_they_were():
    result = read(b"title\n1\n x \n2\n\xff3\n", r"(?<n>\d)", header_row=1)
    exported = export_rejects(result.report.reject_file, "mend.log")
    assert Path("mend.log").read_bytes() == b" x \n\xff3\n"
    assert exported.warnings == ["load mend.log without --header-row"]


def test_follow_delivers_each_line_as_it_comes():
    with start("load", "-", "-", "--format", "lines", "--pattern", "combined", "--follow") as process:
        for size in (5, 6):
            process.stdin.write(ENTRY.replace(" 5 ", f" {size} ").encode() + b"\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["size"] == size
        process.communicate(timeout=60)
    assert process.returncode == 0


def test_a_line_past_the_limit_is_a_reject_and_is_never_held():
    huge = gzip.compress(b"x" * (1 << 20), mtime=0) * 600
    write("in.gz", gzip.compress(b"a\n" + b"y" * 101 + b"\n") + huge + gzip.compress(b"\nb\n"))
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (400 << 20,) * 2)
    flags = ["--format", "lines", "--max-record-bytes", "100"]
    result = running.rowmill("load", "in.gz", "out.jsonl", *flags, preexec_fn=cap)
    assert result.returncode == 3, result.stderr
    assert read_jsonl("out.jsonl") == [{"line": "a"}, {"line": "b"}]
    rejects = read_jsonl("out.rejects.jsonl")
    assert [(each["line"], each.get("truncated")) for each in rejects] == [(2, None), (3, True)]


@pytest.mark.parametrize("field", ["path", "request"])
def test_an_encrypted_query_does_not_stay_in_clear_in_the_other_field_that_has_it(field):
    write("in.log", ENTRY.replace("GET /", "GET /?email=ann@example.com") + "\n")
    generate_key("k.key")
    steps = [rowmill.encrypt(key_file="k.key", fields=[field])]
    rowmill.load("in.log", "out.jsonl", format="lines", pattern="combined", steps=steps)
    (record,) = read_jsonl("out.jsonl")
    assert "ann@" not in str(record) and record["method"] == "GET"


@pytest.mark.parametrize(
    ("pattern", "clear"),
    [
        (r"(?<n>\d) (?<who>(?<email>(?<login>\w+)@\S+) (?P<city>\w+))", {"n": "7", "city": "Oslo"}),
        (r"\d (?=(?<start>...))(?<email>\S+) \w+", {}),
    ],
)
def test_encrypting_a_group_encrypts_the_groups_that_share_its_text(pattern, clear):
    write("in.log", "7 ann@example.com Oslo\n")
    generate_key("k.key")
    steps = [rowmill.encrypt(key_file="k.key", fields=["email"])]
    rowmill.load("in.log", "out.jsonl", format="lines", pattern=pattern, steps=steps)
    (record,) = read_jsonl("out.jsonl")
    assert {name: value for name, value in record.items() if not value.startswith("rm1.")} == clear
