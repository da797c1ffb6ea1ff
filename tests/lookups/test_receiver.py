"""`rowmill lookup receive`, fed by the real devo-sdk and by what it was recorded sending."""

import gzip
import json
import re
import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from devo.sender import Lookup, Sender, SenderConfigSSL, SenderConfigTCP

import rowmill
from rowmill.lookups.devo import receiver as receiving
from rowmill.lookups.devo.framing import MAX_EVENT_LENGTH, Framer
from rowmill.lookups.loading import get_lookup
from rowmill.lookups.local import snapshot
from rowmill.lookups.store import lookups
from rowmill.model.errors import RowmillError
from tests.support import running
from tests.support.loopback import wait_until
from tests.support.running import read_jsonl, write

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

HEADERS = '[{"KEY":{"type":"str","key":true}},{"COLOR":{"type":"str"}},{"HEX":{"type":"str"}}]'
COLORS = [("1", "Red", "d62d20"), ("2", "Green", "008744"), ("3", "Blue", "0057e7")]


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWMILL_HOME", str(tmp_path / "home"))


def transcript(number):
    (path,) = (Path(__file__).parent / "transcripts").glob(f"{number:02}-*.wire")
    return path.read_bytes()


def control(event, action="FULL", headers=HEADERS):
    return f"<14>Jan  1 00:00:00 h my.lookup.control.colors.{action}: 1.5_colors|{event}|{headers}\n".encode()


def row(text, suffix=""):
    return f"<14>Jan  1 00:00:00 h my.lookup.data.colors{suffix}: 1.5_colors|{text}\n".encode()


def table(name="colors"):
    return snapshot(name)[1].rows()


def named_authority():
    """The SDK compares common names, and trustme gives its authorities none."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Test authority")])
    period = datetime(2000, 1, 1), datetime(2100, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *period)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.KeyUsage(True, False, False, False, False, True, True, False, False), True)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return trustme.CA.from_pem(certificate.public_bytes(Encoding.PEM), private)


def certificates():
    authority = named_authority()
    authority.cert_pem.write_to_path("chain.crt")
    for name, identity in [("server", "localhost"), ("client", "client.test"), ("other", "other.test")]:
        issued = authority.issue_cert(identity, common_name=identity)
        issued.cert_chain_pems[0].write_to_path(f"{name}.crt")
        issued.private_key_pem.write_to_path(f"{name}.key")


def hang_up(connection):
    """The receiver closes its side once it has dealt with everything."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(65536):
            pass


class Listening:
    def __init__(self, **settings):
        self.lines, self.events = [], []
        self.server = receiving.Receiver(
            receiving.Settings(**settings), self.lines.append, lambda *event: self.events.append(event)
        )
        self.port = self.server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def connect(self, client=None):
        connection = socket.create_connection(("127.0.0.1", self.port), 60)
        if client is None:
            return connection
        tls = ssl.create_default_context(cafile="chain.crt")
        tls.load_cert_chain(f"{client}.crt", f"{client}.key")
        return tls.wrap_socket(connection, server_hostname="localhost")

    def send(self, *pieces, client=None):
        with self.connect(client) as connection:
            connection.sendall(b"".join(pieces))
            hang_up(connection)

    @property
    def log(self):
        return "\n".join(self.lines)


@pytest.fixture
def receiver():
    with Listening() as listening:
        yield listening


@contextmanager
def command(*flags):
    with (
        open("receiver.log", "wb") as log,
        running.start("lookup", "receive", "--port", 0, *flags, stderr=log) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or ")" in Path("receiver.log").read_text())
            yield process, int(re.search(r"listening on \S+:(\d+)", Path("receiver.log").read_text())[1])
        finally:
            process.kill()


def test_the_sdk_sends_over_mutual_tls_and_a_pipeline_enriches_with_the_result():
    certificates()
    write("full.csv", 'name,ip,port\nweb,10.0.0.1,443\n"db ""main""",10.0.0.2,5432\nold,10.0.0.3,21\n')
    write("inc.csv", "name,ip,port\nwww,10.0.0.1,8443\nnew,10.0.0.4,22\n")
    write("gone.csv", "name,ip,port,do\nold,10.0.0.3,21,delete\n")
    with command("--tls-cert", "server.crt", "--tls-key", "server.key", "--tls-chain", "chain.crt") as (
        process,
        port,
    ):
        config = SenderConfigSSL(("localhost", port), key="client.key", cert="client.crt", chain="chain.crt")
        sender = Sender(config)
        lookup = Lookup(name="hosts", con=sender, delay=0, escape_quotes=True)
        settings = {"key": "ip", "types": ["str", "ip4", "int"]}
        lookup.send_csv("full.csv", **settings)
        lookup.send_csv("inc.csv", action="INC", **settings)
        lookup.send_csv("gone.csv", action="INC", delete_field="do", **settings)
        sender.send("my.app.demo", "done")
        sender.close()
        assert json.loads(process.stdout.readline()) == {"tag": "my.app.demo", "message": "done"}
        process.terminate()
        assert process.wait(60) == 0

    write("events.jsonl", [b'{"ip": "10.0.0.%d"}' % number for number in range(1, 5)])
    rowmill.Pipeline("events.jsonl", "out.jsonl", steps=[rowmill.enrich("hosts", on="ip")]).run()
    assert [(each["ip"], each.get("name"), each.get("port")) for each in read_jsonl("out.jsonl")] == [
        ("10.0.0.1", "www", 8443),
        ("10.0.0.2", 'db "main"', 5432),
        ("10.0.0.3", None, None),
        ("10.0.0.4", "new", 22),
    ]


def test_the_sdks_check_of_its_configuration_passes():
    certificates()
    with Listening(cert="server.crt", key="server.key", chain="chain.crt") as receiver:
        files = {"key": "client.key", "cert": "client.crt", "chain": "chain.crt"}
        sender = Sender(SenderConfigSSL(("localhost", receiver.port), verify_config=True, **files))
        sender.send("my.app.demo", "hello")
        sender.close()
    assert (receiver.events, receiver.lines) == ([("my.app.demo", "hello")], [])


def test_the_sdk_sends_many_rows_some_with_line_ends(receiver):
    write("in.csv", "KEY,TEXT\n" + "".join(f'{number},"a\n{number} <b"\n' for number in range(12_000)))
    sender = Sender(SenderConfigTCP(("127.0.0.1", receiver.port)))
    Lookup(name="many", con=sender, delay=0).send_csv("in.csv", types=["int", "str"])
    sender.close()
    assert table("many") == [(number, f"a\n{number} <b") for number in range(12_000)]


def test_rowmill_sends_to_its_own_receiver_over_mutual_tls():
    certificates()
    write("in.csv", 'KEY,TEXT\n007,"a"",""b"\n8," ñ "\n')
    with Listening(cert="server.crt", key="server.key", chain="chain.crt") as receiver:
        url = f"devo://localhost:{receiver.port}?chain=chain.crt"
        load = ("lookup", "load", "t", "in.csv", "--key", "KEY", "--pause", 0, "--timeout", 5, "--to")
        refused = running.rowmill(*load, url)
        assert (refused.returncode, lookups()) == (1, {})
        assert running.rowmill(*load, f"{url}&cert=client.crt&cert-key=client.key").returncode == 0
    assert table("t") == [("007", 'a","b'), ("8", " ñ ")]


def test_full_then_inc_with_deletions(receiver):
    receiver.send(transcript(1))
    assert table() == COLORS
    receiver.send(transcript(2))
    assert table() == [("3", "Navy", "000080"), ("4", "White", "ffffff")]


def test_values_take_their_declared_types_and_history_rows_are_events(receiver):
    receiver.send(transcript(3), transcript(7))
    assert table("hosts") == [("10.0.0.1", "web-1", 443, 0.75, True), ("10.0.0.2", "db-1", 5432, -1.5, False)]
    assert table("manual") == [(22, 1e21, False, None)]
    assert receiver.events[0] == ("my.app.hosts.history", "web-1,10.0.0.1,443,0.75,true")


def test_escaped_values(receiver):
    receiver.send(transcript(4))
    assert dict(table("vals")) == {
        "empty": "",
        "pad": "x",
        "utf8": "ñandú 日本 😀",
        "comma": "a,b|c",
        "quote": 'say "hi"',
        "newline": "l1\\nl2",
        "path": "C:\\new",
        "version": "1.2.3",
        "plus": "+5",
    }


@pytest.mark.parametrize(
    ("number", "reason"), [(5, "line 5: has a stray quote"), (6, "line 2: has 2 values for 4 columns")]
)
def test_a_damaged_upload_is_refused_by_row_and_reason(receiver, number, reason):
    receiver.send(transcript(number))
    assert reason in receiver.log
    assert lookups() == {}


def test_a_line_without_a_header_continues_an_open_value(receiver):
    receiver.send(transcript(5).replace(b'"say "hi""', b'"hi"'))
    assert get_lookup("vals", "newline") == {"KEY": "newline", "TEXT": "l1\nl2"}


def test_framings_alternate(receiver):
    receiver.send(transcript(8))
    assert [text for _, text in receiver.events] == ["plain", "line1\nline2", "zip one", "zip two", "last"]


def test_framing_does_not_depend_on_where_the_stream_is_cut():
    data, framer = transcript(8), Framer()
    bytewise = [event for place in range(len(data)) for event in framer.feed(data[place : place + 1])]
    assert (bytewise, framer.cut_short) == (list(Framer().feed(data)), False)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"99999999999 <14>", "an event is larger"),
        (lambda: b"<" * (MAX_EVENT_LENGTH + 1), "a line is larger"),
        (lambda: gzip.compress(bytes(65 << 20), 1), "a gzip member is larger"),
        (lambda: b"\x1f\x8bnot gzip at all", "damaged gzip"),
    ],
)
def test_framing_is_bounded(make, reason):
    with pytest.raises(RowmillError, match=reason):
        list(Framer().feed(make()))


ROWS = row('1,"a","b"') + row('2,"c","d"')
OTHER_COLUMNS = HEADERS.replace("HEX", "RGB")
INTEGERS = HEADERS.replace('"HEX":{"type":"str"}', '"HEX":{"type":"int"}')


def upload(rows, **settings):
    return control("START", **settings) + rows + control("END", **settings)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (control("END"), "had no START"),
        (ROWS + control("END"), "refused rows"),
        (upload(b""), "would lose 3 of its 3 keys"),
        (upload(ROWS)[:-1], "cut short"),
        (upload(ROWS, action="REPLACE"), "REPLACE"),
        (upload(ROWS, headers="['id']"), "not a JSON list of columns"),
        (upload(ROWS, headers=INTEGERS), "line 1"),
        (upload(ROWS, action="INC", headers=OTHER_COLUMNS), "RGB"),
        (upload(ROWS + row('"","a","b"')), "line 3"),
        (upload(ROWS + row('3,"a","b')), "line 3: has a stray quote"),
        (upload(ROWS + row('3,"a","b"', ".DROP")), "unknown tag"),
        (upload(ROWS + row('3,"a","?"').replace(b"?", b"\xff")), "line 3: not UTF-8"),
        (control("START") + ROWS + control("END", "INC"), "another action"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_keeps_the_table(receiver, data, reason):
    receiver.send(transcript(1))
    receiver.lines.clear()
    receiver.send(data)
    assert reason in receiver.log
    assert table() == COLORS


def test_the_last_operation_on_a_key_wins_and_an_absent_key_may_be_deleted(receiver):
    changes = row('1,"x","y"') + row("2", ".DELETE") + row('2,"back","z"') + row("9", ".DELETE")
    receiver.send(upload(ROWS + changes, action="INC"))
    assert table() == [("1", "x", "y"), ("2", "back", "z")]
    assert '"1" at line 3' in receiver.lines[-1]


def test_an_upload_that_comes_twice_is_one_version_unless_the_lookup_has_changed(receiver):
    first, second = upload(ROWS), upload(row('1,"x","y"') + row('2,"c","d"'))
    for each in (first, second, second):
        receiver.send(each)
    assert running.rowmill("lookup", "rollback", "colors").returncode == 0
    assert table() == [("1", "a", "b"), ("2", "c", "d")]
    receiver.send(second)
    assert table()[0] == ("1", "x", "y")
    assert running.rowmill("lookup", "drop", "colors").returncode == 0
    receiver.send(second)
    assert table()[0] == ("1", "x", "y")


def test_an_upload_spans_connections_and_start_begins_afresh(receiver):
    for piece in (control("START"), row('9,"x","y"'), control("START"), ROWS, control("END")):
        assert lookups() == {}
        receiver.send(piece)
    assert table() == [("1", "a", "b"), ("2", "c", "d")]


def test_what_is_left_in_an_abandoned_connection_stays_out_of_the_restarted_upload(receiver):
    with receiver.connect() as old, receiver.connect() as new:
        for count, connection in enumerate((old, new), 1):
            connection.sendall(control("START") + ROWS + b"<14>now h my.app: mark\n")
            wait_until(lambda count=count: len(receiver.events) == count)
        old.sendall(row('9,"x","y"') + control("END") + b"<14>Jan")
        hang_up(old)
        assert lookups() == {}
        new.sendall(control("END"))
        hang_up(new)
    assert table() == [("1", "a", "b"), ("2", "c", "d")]


@pytest.mark.parametrize("reset", [False, True])
def test_a_sender_that_vanishes_before_end_leaves_the_table_whole(receiver, monkeypatch, reset):
    receiver.send(transcript(1))
    with receiver.connect() as connection:
        connection.sendall(control("START") + ROWS + b"<14>now h my.app: mark\n")
        wait_until(lambda: receiver.events)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    assert table() == COLORS
    monkeypatch.setattr(receiving, "IDLE", 0)
    wait_until(lambda: "no END came" in receiver.log)
    monkeypatch.setattr(receiving, "IDLE", 900)
    receiver.send(control("END"))
    assert "had no START" in receiver.log
    assert table() == COLORS


def test_end_after_a_row_that_was_cut_short_is_refused(receiver):
    receiver.send(control("START"), ROWS[:-3])
    receiver.send(control("END"))
    assert "ended badly" in receiver.log
    assert lookups() == {}


def test_an_upload_is_bounded():
    with Listening(max_upload_bytes=30) as receiver:
        receiver.send(upload(ROWS))
    assert "larger than --max-upload-bytes" in receiver.log
    assert lookups() == {}


def test_one_client_cannot_end_the_upload_of_another():
    certificates()
    with Listening(cert="server.crt", key="server.key", chain="chain.crt") as receiver:
        receiver.send(control("START"), ROWS, client="client")
        receiver.send(control("END"), client="other")
        assert lookups() == {}
        receiver.send(control("END"), client="client")
    assert table() == [("1", "a", "b"), ("2", "c", "d")]


@pytest.mark.parametrize("settings", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": ""}, {"cert": "a.crt"}])
def test_only_loopback_goes_without_mutual_tls(monkeypatch, settings):
    monkeypatch.setattr(receiving.Receiver, "server_bind", lambda _: pytest.fail("it would have listened"))
    with pytest.raises(RowmillError, match="mutual TLS"):
        Listening(**settings)
