"""`rowmill lookup load --to`, against stand-ins for Devo's collector and its Lookups API."""

import email
import json
import re
import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest
import trustme

from rowmill.lookups.devo import api_sink, upload
from rowmill.lookups.loading import load_lookup
from rowmill.lookups.store import lookups
from rowmill.model.errors import RowmillError, UsageError
from tests.support.loopback import free_port, wait_until
from tests.support.running import rowmill, write
from tests.support.web import Request, http_server

HEADERS = '[{"KEY":{"type":"str","key":true}},{"TEXT":{"type":"str"}}]'
SMALL = "KEY,TEXT\n1,a\n2,b\n"
TOKEN = "stand-in-token"


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWMILL_HOME", str(tmp_path / "home"))


def large(count):
    return "KEY,TEXT\n" + "".join(f"{number},{'x' * 100}\n" for number in range(count))


def whole(*rows, action="FULL"):
    start, end = (f"control.t.{action} {event}|{HEADERS}" for event in ("START", "END"))
    return [start, *rows, end]


def read_all(connection, received):
    while data := connection.recv(1 << 16):
        received += data


def hang_up_after(size):
    def behave(connection, received):
        while len(received) < size and (data := connection.recv(1 << 16)):
            received += data

    return behave


class Collector:
    """Treats its connections by `behaviours` in turn, and all the later ones by the last."""

    def __init__(self, *behaviours, certificate=None):
        self.behaviours, self.streams, self.closed = behaviours or (read_all,), [], 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"devo{'' if certificate else '+tcp'}://127.0.0.1:{self.listener.getsockname()[1]}"
        self.tls = certificate and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if certificate:
            certificate.configure_cert(self.tls)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.listener, suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                behave = self.behaviours[min(len(self.streams), len(self.behaviours) - 1)]
                self.streams.append(received := bytearray())
                threading.Thread(target=self._serve, args=(behave, connection, received), daemon=True).start()

    def _serve(self, behave, connection, received):
        with (
            suppress(OSError),
            self.tls.wrap_socket(connection, server_side=True) if self.tls else connection as ready,
        ):
            behave(ready, received)
        self.closed += 1

    def events(self, stream=-1):
        event = r"<14>Jan  1 00:00:00 \S+ my\.lookup\.(\S+): [0-9.]+_t\|(.*)"
        lines = self.streams[stream].decode().split("\n")[:-1]
        return [" ".join(re.fullmatch(event, line).groups()) for line in lines]


def send(url, content=SMALL, **settings):
    pause = {} if "http" in url else {"pause": 0}
    return load_lookup("t", write("in.csv", content), to=url, key="KEY", **pause | settings)


def test_the_command_sends_escaped_rows_between_start_and_end():
    write("in.csv", 'TEXT,do,KEY\n"a"",""b",add,007\nñ,Delete,k\n')
    with Collector() as collector:
        flags = ("--key", "KEY", "--action", "inc", "--action-field", "do", "--pause", 0)
        result = rowmill("lookup", "load", "t", "in.csv", *flags, "--to", collector.url)
    assert result.returncode == 0
    assert collector.events() == whole('data.t 007,"a"",""b"', 'data.t.DELETE "k","ñ"', action="INC")
    assert "sent" in result.stderr and "stored" not in result.stderr
    assert lookups() == {}


@pytest.mark.parametrize("last", ["3,c,d\n", "1,other\n", ",c\n", '3,"l1\nl2"\n', '3,"open\n'])
def test_the_whole_file_is_checked_before_start(last):
    with Collector() as collector, pytest.raises(RowmillError):
        send(collector.url, SMALL + last)
    assert collector.streams == []


def test_a_dry_run_and_an_empty_full_load_send_nothing():
    with Collector() as collector:
        send(collector.url, dry_run=True)
        with pytest.raises(RowmillError, match="--allow-shrink"):
            send(collector.url, "KEY,TEXT\n")
    assert collector.streams == []


def test_line_ends_are_escaped_on_request():
    with Collector() as collector:
        send(f"{collector.url}?escape-newline=true", 'KEY,TEXT\n1,"l1\nl2"\n')
    assert collector.events() == whole('data.t 1,"l1\\nl2"')


def test_it_pauses_after_start_and_before_end(monkeypatch):
    pauses = []
    monkeypatch.setattr(upload, "sleep", pauses.append)
    with Collector() as collector:
        send(collector.url, pause=7)
    assert pauses == [7, 7]


def test_the_server_is_always_verified():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("chain.crt")
    for identity, query in [("127.0.0.1", ""), ("other.test", "?chain=chain.crt")]:
        collector = Collector(certificate=authority.issue_cert(identity))
        with collector, pytest.raises(RowmillError, match="cannot trust"):
            send(collector.url + query)
        assert not any(collector.streams)
    with Collector(certificate=authority.issue_cert("127.0.0.1")) as collector:
        send(f"{collector.url}?chain=chain.crt")
    assert collector.events() == whole('data.t 1,"a"', 'data.t 2,"b"')


@pytest.mark.parametrize("secure", [False, True])
def test_a_broken_connection_restarts_from_start(secure):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("chain.crt")
    certificate = authority.issue_cert("127.0.0.1") if secure else None
    with Collector(hang_up_after(1), hang_up_after(300_000), read_all, certificate=certificate) as collector:
        send(collector.url + "?chain=chain.crt" * secure, large(60_000))
    assert [b"|END|" in stream for stream in collector.streams] == [False, False, True]
    assert collector.events() == whole(*(f'data.t {number},"{"x" * 100}"' for number in range(60_000)))


def test_a_receiver_restarted_just_before_end_gets_every_row(monkeypatch):
    def until_the_last_row(connection, received):
        while b'2,"b"' not in received:
            received += connection.recv(1 << 16)

    pauses = []

    def pause(_seconds):
        pauses.append(None)
        wait_until(lambda: len(pauses) != 2 or collector.closed)

    monkeypatch.setattr(upload, "sleep", pause)
    with Collector(until_the_last_row, read_all) as collector:
        send(collector.url)
    expected = whole('data.t 1,"a"', 'data.t 2,"b"')
    assert [collector.events(0), collector.events(1)] == [expected[:-1], expected]


@pytest.mark.parametrize("count", [2, 60_000])
def test_a_peer_that_never_reads_is_a_failure(count):
    over = threading.Event()

    def read_too_late(connection, received):
        over.wait(60)
        read_all(connection, received)

    with Collector(read_too_late) as collector:
        with pytest.raises(RowmillError, match="gave up"):
            send(collector.url, large(count), timeout=0.5)
        over.set()
        wait_until(lambda: collector.closed == len(collector.streams))
    for stream in collector.streams:
        assert b"|END|" not in stream or stream.count(b"\n") == count + 2


def test_a_failure_to_send_exits_1_and_claims_no_rows():
    url = f"devo+tcp://127.0.0.1:{free_port()}"
    write("in.csv", SMALL)
    result = rowmill("lookup", "load", "t", "in.csv", "--key", "KEY", "--timeout", 1, "--to", url)
    assert result.returncode == 1
    assert "cannot connect" in result.stderr and "2 sent" not in result.stderr


@pytest.fixture
def api(monkeypatch):
    """Starts a stand-in whose jobs are first pending, and then end in `outcome`."""
    monkeypatch.setenv("ROWMILL_DEVO_TOKEN", TOKEN)
    monkeypatch.setattr(api_sink, "POLL", 0.001)
    monkeypatch.setattr(Request, "do_PUT", Request.do_GET, raising=False)

    @contextmanager
    def serving(exists=False, outcome="create.ok", names_the_job=True, outages=0):
        deployed, polls = [], []

        def answer(request):
            def reply(body, status=200):
                request.reply(json.dumps(body).encode(), status)

            body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
            path = request.path.removeprefix("/lookup-api/lookup/acme/t")
            if len(server.requests) <= outages:
                reply({}, 503)
            elif request.headers["Authorization"] != f"Bearer {TOKEN}":
                reply({"error": request.headers["Authorization"]}, 401)
            elif path == "/deploy-csv":
                head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
                parts = {
                    part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                    for part in email.message_from_bytes(head + body).get_payload()
                }
                deployed.append((request.command, json.loads(parts["deploy-config"]), parts["csv"]))
                reply({"id": f"j{len(deployed)}"} if names_the_job else {}, 201)
            elif not (exists or deployed):
                reply({}, 404)
            elif path == "/job":
                reply({"jobs": [f"j{number}" for number in range(len(deployed) + 1)]})
            elif path == f"/job/j{len(deployed)}":
                polls.append(path)
                reply({"status": [{"code": "create"}] + [{"code": outcome}] * (polls.count(path) > 5)})
            else:
                reply({}, 404 if path else 200)

        with http_server(answer) as server:
            yield f"devo+{server.url}?domain=acme", deployed

    return serving


CONFIG = {
    "columns": [{"name": "KEY", "type": "STRING"}, {"name": "TEXT", "type": "STRING"}],
    "hasHeader": True,
    "key": {"type": "column", "column": "KEY"},
}


@pytest.mark.parametrize(("exists", "method"), [(False, "POST"), (True, "PUT")])
@pytest.mark.parametrize("names_the_job", [False, True])
def test_the_api_creates_or_replaces(api, exists, method, names_the_job):
    content = 'KEY,TEXT\n007,"a,""b""\nc"\n'
    with api(exists, names_the_job=names_the_job, outages=1) as (url, deployed):
        report = send(url, content)
    assert deployed == [(method, CONFIG, content.encode())]
    assert "j1 ended in create.ok" in " ".join(report.findings)


def test_the_api_takes_additions_and_then_deletions(api):
    with api(exists=True) as (url, deployed):
        send(url, "KEY,TEXT,do\n1,a,add\n2,b,delete\n", action="inc", action_field="do")
    assert deployed == [
        ("PUT", CONFIG | {"append": True}, b"KEY,TEXT\n1,a\n"),
        ("PUT", CONFIG | {"append": True, "contribution": {"type": "del"}}, b"KEY,TEXT\n2,b\n"),
    ]


@pytest.mark.parametrize(
    ("outcome", "wait", "reason"), [("create.err", 60, "job j1 failed: create.err"), ("load", 0.1, "wait=")]
)
def test_a_job_that_fails_or_never_ends_fails_the_load(api, outcome, wait, reason):
    with api(outcome=outcome) as (url, _), pytest.raises(RowmillError, match=reason):
        send(f"{url}&wait={wait}")


def test_a_refused_token_is_named_but_not_shown(api, monkeypatch):
    monkeypatch.setenv("ROWMILL_DEVO_TOKEN", "wrong-token")
    with api() as (url, deployed):
        result = rowmill("lookup", "load", "t", write("in.csv", SMALL), "--key", "KEY", "--to", url)
    assert (result.returncode, deployed) == (1, [])
    assert "Check ROWMILL_DEVO_TOKEN" in result.stderr and "wrong-token" not in result.stderr


def test_the_api_needs_a_token(api, monkeypatch):
    monkeypatch.delenv("ROWMILL_DEVO_TOKEN")
    with api() as (url, _), pytest.raises(UsageError, match="set ROWMILL_DEVO_TOKEN"):
        send(url)


def test_the_api_is_verified_over_https(monkeypatch):
    monkeypatch.setenv("ROWMILL_DEVO_TOKEN", TOKEN)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("chain.crt")
    with http_server(lambda request: request.reply(status=403), authority.issue_cert("127.0.0.1")) as server:
        with pytest.raises(RowmillError, match="cannot trust"):
            send(f"devo+{server.url}?domain=acme", timeout=5)
        assert server.requests == []
        with pytest.raises(RowmillError, match="answered 403"):
            send(f"devo+{server.url}?domain=acme&chain=chain.crt", timeout=5)


def test_deletions_from_a_lookup_that_the_api_lacks_fail(api):
    with api(exists=False) as (url, deployed), pytest.raises(RowmillError, match="no such lookup"):
        send(url, "KEY,TEXT,do\n2,b,delete\n", action_field="do")
    assert deployed == []
