import gzip
import json
import os

import pytest

from tests.devo_sdk.collector import Collector
from tests.support.running import rowmill, write

LOOKUP = ("lookup", "-n", "t", "-f", "t.csv", "-lk", "KEY", "--delay", 0)


@pytest.fixture
def run(collector):
    def run(*arguments, lookup=None, **settings):
        write("c.json", json.dumps({"sender": collector.config, "lookup": lookup or {}}))
        return rowmill("devo-sender", *arguments, "-c", "c.json", **settings)

    return run


def test_quoted_csv_is_sent_in_silence_to_the_files_type_and_port(run, collector):
    write("t.csv", 'KEY,v\n1,"a,b"\n')
    result = run(*LOOKUP)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", "")
    assert collector.messages[1] == '1,"a,b"'


def test_flags_beat_the_lookup_section(run, collector):
    write("t.csv", "KEY,op\n1,delete\n")
    result = run(*LOOKUP, "-ac", "INC", "-dk", "op", lookup={"action": "FULL", "name": "other"})
    assert result.returncode == 0
    assert collector.tags[:2] == ["my.lookup.control.t.INC", "my.lookup.data.t.DELETE"]


@pytest.mark.parametrize("option", ["escape_quotes", "escapequotes"])
def test_a_yaml_file_can_say_everything(collector, option):
    write("t.csv", 'KEY,v\n1,"a""b"\n')
    section = f"name: t, file: t.csv, lkey: KEY, delay: 0, {option}: true, types: {{KEY: int}}"
    write("c.yaml", f"sender: {json.dumps(collector.config)}\nlookup: {{{section}}}\n")
    assert rowmill("devo-sender", "lookup", "-c", "c.yaml").returncode == 0
    headers = '[{"KEY":{"type":"int","key":true}},{"v":{"type":"str"}}]'
    assert collector.messages[:2] == [f"START|{headers}", '1,"a""b"']


@pytest.mark.parametrize(("value", "flag"), [('a""b', "--escapequotes"), ("a\nb", "--escapenewline")])
def test_a_value_that_would_break_its_row_names_the_flag(run, collector, value, flag):
    write("t.csv", f'KEY,v\n1,"{value}"\n')
    result = run(*LOOKUP)
    assert (result.returncode, collector.data) == (1, b"")
    assert flag in result.stderr
    assert run(*LOOKUP, flag).returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delay": "soon"}, "delay"),
        ({"escape_quotes": "no"}, "escapequotes"),
        ({"timeout": "long"}, "timeout"),
        ({"types": 3}, "types"),
        ({"delimiter": 1}, "delimiter"),
    ],
)
def test_a_setting_of_the_wrong_kind_is_named(run, collector, settings, message):
    write("t.csv", "KEY\n1\n")
    result = run(*LOOKUP[:-2], lookup={"delay": 0} | settings)
    assert (result.returncode, collector.data) == (1, b"")
    assert message in result.stderr


def test_variables_fill_in_and_do_not_blank_the_file(collector):
    write("t.csv", "KEY\n1\n")
    write("c.json", '{"sender": {"address": "127.0.0.1", "type": "tcp"}}')
    variables = os.environ | {"DEVO_SENDER_PORT": str(collector.port)}
    assert rowmill("devo-sender", *LOOKUP, "-c", "c.json", "-e", "true", env=variables).returncode == 0
    assert collector.messages[1] == "1"


def test_the_home_file_is_read(collector, tmp_path):
    write(".devo.json", json.dumps({"sender": collector.config}))
    result = rowmill(
        "devo-sender", "data", "-d", "true", "-l", "hi", env=os.environ | {"HOME": str(tmp_path)}
    )
    assert result.returncode == 0
    assert collector.data.endswith(b" test.drop.ltsender: hi\n")


def test_tls_needs_no_client_certificate(server_tls):
    with Collector(server_tls) as collector:
        where = ("-a", "127.0.0.1", "-p", collector.port, "--chain", "chain.crt")
        assert rowmill("devo-sender", "data", *where, "-l", "hi").returncode == 0
    assert collector.data.endswith(b": hi\n")


def test_a_files_lines_are_zipped(run, collector):
    result = run("data", "-f", write("log", "head\r\na\r\nb"), "-h", "true", "--zip", "--debug")
    assert (result.returncode, result.stdout) == (0, b"Sended: 2\n")
    assert [line[-3:] for line in gzip.decompress(collector.data).splitlines()] == [b": a", b": b"]


def test_data_fails_on_a_missing_file(run):
    result = run("data", "-f", "absent.log")
    assert result.returncode == 1
    assert "absent.log" in result.stderr


def test_a_totals_row_stops_a_lookup_and_what_is_passed_over_is_told(run, collector):
    write("t.csv", "Hosts of May\n\nKEY,v\na,1\nTotal,1\n")
    refused, sent = run(*LOOKUP), run(*LOOKUP, "--skip-footer", 1)
    assert refused.returncode == 1 and "line 5: looks like totals" in refused.stderr
    assert sent.returncode == 0 and "Hosts of May" in sent.stderr and "Total" in sent.stderr
    assert collector.messages[1:-1] == ['"a",1']
