"""The commands, their output and their logins."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rowmill.client import MatchingClient
from rowmill.client.matching_client import DEFAULT_URL
from rowmill.model.errors import RowmillError
from tests.support.running import COMMAND, rowmill, write
from tests.support.web import http_server

CONTACTS = "id,first_name,last_name,email\n007,Ann,Lindqvist,ann.lindqvist@example.com\n"
DF = "--dataset-name d --dataset-file-name f"


def original(line):
    own = {name: os.environ[name] for name in ("AIDENTIFIED_URL", "AID_EMAIL", "AID_PASSWORD")}
    command = [Path(COMMAND).with_name("aidentified_match"), *shlex.split(line)]
    return subprocess.run(
        command, env=own | {"HOME": os.getcwd()}, capture_output=True, check=True
    ).stdout.decode()


def cached():
    return list(Path(os.environ["ROWMILL_HOME"], "tokens").iterdir())


def test_stdout_and_uploaded_bytes_are_the_original_clients(relay, aid):
    write("in.csv", 'id;first_name;last_name;city\n1;Zoë;"Lee\n""Jr""";Oslo, NO\n2;Bo;Ek;\n')
    lines = [
        "dataset create --name 'dé'",
        "dataset-file create --dataset-name dé --dataset-file-name g --include-households",
        "dataset-file upload --dataset-n dé --dataset-file-n g --dataset-file-path in.csv --csv-delim ';'",
        "dataset-file trigger list --dataset-name dé --dataset-file-name g",
        "dataset list",
        "dataset delete --name dé",
    ]
    theirs, ours = [original(line) for line in lines], [aid(line).stdout for line in lines]
    varying = re.compile(r'(_id|_date)": ".*"')
    assert [varying.sub("", each) for each in ours] == [varying.sub("", each) for each in theirs]
    first, second = relay.seen("PUT", "/upload/")
    assert first.body == second.body and "\\u00e9" in ours[0]


def test_a_list_goes_from_a_pipe_to_its_match_on_stdout(relay):
    names = [*DF.split(), "--dataset-file-path", "-"]
    sent = rowmill(
        "aidentified", "--verb", "dataset-file", "upload", *names, "--wait", input=CONTACTS.encode()
    )
    assert json.loads(sent.stdout)["status"] == "MATCHING_FINISHED"
    assert re.search(r"^[-\d]{10} [:\d]{8} INFO     post /v1/dataset-file-upload-part/$", sent.stderr, re.M)
    assert "signature" not in sent.stderr
    assert b"matched,p1" in rowmill("aidentified", "dataset-file", "download", *names).stdout


def test_an_upload_needs_none_of_the_extras(relay):
    blocked = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'rapidfuzz', 'nicknames', 'sqlalchemy']))"
    )
    program = (
        f"{blocked}; from rowmill.client import MatchingClient; MatchingClient().upload('d', 'f', 'in.csv')"
    )
    write("in.csv", CONTACTS)
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_all_pages_are_joined_and_the_token_stays_with_the_api(relay, aid):
    with http_server(lambda request: request.reply(b"{}")) as elsewhere:
        page = {"results": [{"name": "first"}], "next": f"{elsewhere.url}/other/?page=1"}
        relay.on("GET", "/v1/dataset/", lambda request: request.reply(json.dumps(page).encode()))
        assert [each["name"] for each in json.loads(aid("dataset list").stdout)] == ["first", "d"]
        relay.on("GET", "/v1/dataset/", lambda request: request.reply(status=307, Location=elsewhere.url))
        assert "307" in aid("dataset list").stderr and not elsewhere.requests


def test_a_wrong_password_or_another_account_gets_no_cached_token(relay, aid):
    token = aid("auth").stdout
    assert aid("auth").stdout == token and len(relay.seen("POST", "/login")) == 1
    for flags in ("--password wrong", "--email other@example.org"):
        result = aid(f"{flags} auth")
        assert (result.exit_code, result.stdout) == (1, "") and "Bad response from API: 401" in result.stderr
    (path,) = cached()
    assert path.stat().st_mode & 0o777 == 0o600 and token.strip().encode() not in path.read_bytes()
    assert aid("auth --clear-cache").stdout not in (token, "")


@pytest.mark.parametrize("content", [b"", b"\xff" * 100])
def test_a_damaged_cache_costs_only_a_login(relay, aid, content):
    aid("auth")
    cached()[0].write_bytes(content)
    assert aid("dataset list").exit_code == 0


@pytest.mark.parametrize(("refusals", "code"), [(1, 0), (2, 1)])
def test_a_401_brings_one_new_login(relay, aid, refusals, code):
    relay.on("GET", "/v1/dataset/", *[401] * refusals)
    assert (aid("dataset list").exit_code, len(relay.seen("POST", "/login"))) == (code, 2)


def test_calls_are_retried_after_429_5xx_and_a_broken_connection(relay, aid):
    relay.on("POST", "/login", 502)
    relay.on("GET", "/v1/dataset/", 429, 503, "drop")
    assert json.loads(aid("dataset list").stdout)[0]["name"] == "d"


def test_a_wait_longer_than_the_timeout_is_not_begun(relay, aid):
    relay.on("POST", "/login", lambda request: request.reply(b'{"detail": "slow"}', 429, Retry_After=900))
    assert "429 slow" in aid("auth").stderr and len(relay.requests) == 1


def test_a_silent_server_is_given_up(relay, aid):
    aid("auth")
    relay.on("GET", "/v1/dataset/", *[lambda request: request.rfile.read(1)] * 9)
    result = aid("--timeout 0.1 dataset list")
    assert result.exit_code == 1 and "sent nothing for 0.1 s" in result.stderr


@pytest.mark.parametrize("fate", ["lose", "drop"])
@pytest.mark.parametrize(
    ("method", "line", "code", "left"),
    [
        ("POST", "dataset create --name e", 0, 2),
        ("POST", "dataset create --name d", 1, 1),
        ("DELETE", "dataset delete --name d", 0, 0),
        ("POST", "dataset-file create --dataset-name d --dataset-file-name g", 0, 2),
        ("POST", "dataset-file create DF", 1, 1),
        ("DELETE", "dataset-file delete DF", 0, 0),
    ],
)
def test_a_lost_request_or_answer_changes_no_outcome(relay, api, aid, fate, method, line, code, left):
    relay.on(method, "/v1/", fate)
    assert (aid(line).exit_code, api.ok("GET", f"/v1/{line.split()[0]}/")["count"]) == (code, left)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset delete --name x", "No dataset with name 'x' found"),
        ("dataset-file abort --dataset-name d --dataset-file-name x", "No dataset file with name 'x' found"),
        ("dataset-file abort DF", "Unable to make API call: 409 the dataset-file is UPLOAD_NOT_STARTED"),
    ],
)
def test_an_error_is_one_line_and_exits_1(relay, aid, line, message):
    result = aid(line)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "body", [b"<html>", b"[]", b"{}", b'{"results": [1]}', b'{"results": [], "next": "x"}']
)
def test_an_answer_that_is_not_the_apis_is_an_error(relay, aid, body):
    relay.on("GET", "/v1/dataset/", lambda request: request.reply(body))
    assert "invalid response" in aid("dataset list").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage"),
        ("dataset", "Usage"),
        ("dataset list", "AID_EMAIL"),
        ("dataset list --email a", "No such option"),
        ("--url localhost auth", "must be a URL"),
        ("dataset-file abort --dataset d", "ambiguous"),
        ("dataset-file upload DF PATH absent.csv", "does not exist"),
        ("dataset-file download DF PATH absent/out.csv", "no folder"),
        ("dataset-file delta download DF PATH out.csv --file-date May", "does not match"),
    ],
)
def test_a_usage_error_exits_2(aid, line, message):
    result = aid(line)
    assert result.exit_code == 2 and message in result.stderr


def test_a_prefix_stands_for_its_flag_but_a_value_stays_as_it_is(relay, aid):
    assert json.loads(aid("dataset create --n --na").stdout)["name"] == "--na"
    assert json.loads(aid(f"--u={relay.url}/ dataset create --na=x").stdout)["name"] == "x"


def test_the_default_server_is_local_and_an_absent_one_is_told_at_once():
    assert DEFAULT_URL == "http://127.0.0.1:8400"
    with pytest.raises(RowmillError, match=r"Unable to connect to API: .* Start rowmill serve"):
        MatchingClient(email="data@example.org", password="secret").datasets()
