import gzip
import logging
import socket
import ssl
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from rowmill.devo import (
    Configuration,
    ConfigurationException,
    DevoSenderException,
    Lookup,
    Sender,
    SenderConfigSSL,
    get_log,
)
from tests.devo_sdk.collector import Collector
from tests.support.running import files, write

TAG = "my.app.demo.events"


def inflated(data):
    before, mark, rest = data.partition(b"\x1f\x8b")
    member = zlib.decompressobj(31)
    return before, member.decompress(mark + rest), member.unused_data


def texts(data):
    return [line.split(b": ", 1)[1].decode() for line in data.splitlines()]


def test_the_three_framings_are_those_of_the_sdk(con, collector, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "sender-host")
    con.send(TAG, "plain")
    con.send(TAG, "line1\nline2", multiline=True)
    assert [con.send(TAG.encode(), text, zip=True) for text in (b"zip one", b"zip two")] == [0, 0]
    assert con.flush_buffer() == 2
    con.send(TAG, "last", facility=16, severity=3)
    con.close()
    recorded = Path(__file__).with_name("transcripts") / "08-events-mixed-framing.wire"
    assert inflated(collector.data) == inflated(recorded.read_bytes())


def test_text_is_zipped_and_close_sends_the_buffer(con, collector):
    con.buffer_size(1000)
    for number in range(300):
        con.send(TAG, str(number), zip=True)
    con.close()
    assert texts(gzip.decompress(collector.data)) == list(map(str, range(300)))


def test_a_sender_that_is_used_again_can_be_closed_again(con, collector):
    con.close()
    con.send(TAG, "late", zip=True)
    con.close()
    assert texts(gzip.decompress(collector.data)) == ["late"]


@pytest.mark.parametrize(
    "script", ["con = Sender(config); con.send(*event, zip=True)", "Sender(config).send(*event, zip=True)"]
)
def test_a_script_that_never_closes_loses_nothing(collector, script):
    start = f"from rowmill.devo import Sender; config, event = {collector.config}, ({TAG!r}, 'one')"
    done = subprocess.run([sys.executable, "-c", f"{start}; {script}"], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert texts(gzip.decompress(collector.data)) == ["one"]


def test_the_flusher_sends_an_old_buffer(collector):
    con = Sender(collector.config, buffer_timeout=0.05, use_buffer_flusher=True)
    con.send(TAG, "one", zip=True)
    assert collector.arrived.wait(20)
    con.close()
    assert texts(gzip.decompress(collector.data)) == ["one"]


def test_a_log_level_is_the_severity(collector):
    handler = Sender.for_logging(collector.config, tag="my.app.shop")
    logger = get_log("shop", handler=handler)
    logger.debug("hidden")
    logger.error("sold %s", "out")
    logger.removeHandler(handler)
    handler.close()
    assert collector.data == f"<11>Jan  1 00:00:00 {socket.gethostname()} my.app.shop: sold out\0\n".encode()


def test_senders_add_no_log_handlers(con):
    assert con.logger.handlers == logging.getLogger("rowmill.devo").handlers == []


def test_timeout_and_debug_are_read_from_a_dict(collector):
    con = Sender(collector.config | {"timeout": 7, "debug": True})
    assert (con.socket.gettimeout(), con.debug) == (7, True)
    con.close()


def test_an_unknown_type_is_not_plain_text(collector):
    with pytest.raises(DevoSenderException, match="SSL or TCP"):
        Sender(collector.config | {"type": "TLS1"})


@pytest.mark.parametrize("identity", ["pem", "pkcs"])
def test_a_lookup_goes_over_mutual_tls(server_tls, identity):
    server_tls.verify_mode = ssl.CERT_REQUIRED
    key = serialization.load_pem_private_key(Path("client.key").read_bytes(), None)
    cert = x509.load_pem_x509_certificate(Path("client.crt").read_bytes())
    locked = serialization.BestAvailableEncryption(b"word")
    write("client.p12", pkcs12.serialize_key_and_certificates(b"client", key, cert, None, locked))
    given = {
        "pem": {"key": "client.key", "cert": "client.crt"},
        "pkcs": {"pkcs": {"path": "client.p12", "password": "word"}},
    }
    with Collector(server_tls) as collector:
        con = Sender(SenderConfigSSL(("127.0.0.1", collector.port), chain="chain.crt", **given[identity]))
        Lookup("t", con=con, delay=0).send_csv(write("t.csv", "KEY,v\n1,a\n"))
        con.close()
    assert collector.messages[1] == '1,"a"'


@pytest.mark.parametrize("settings", [{}, {"chain": "other.crt"}, {"type": "ssl"}, {"verify_mode": 1}])
def test_the_server_is_verified_without_a_client_certificate(server_tls, settings):
    trustme.CA().cert_pem.write_to_path("other.crt")
    with Collector(server_tls) as collector, pytest.raises(DevoSenderException, match="cannot trust"):
        Sender(collector.config | settings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json.example", '{"sender": {"port": 1}, "lookup": {"name": "t"}}'),
        ("config.yaml", "sender:\n  port: 1\nlookup:\n  name: t\n"),
        ("flow.yaml", "{sender: {port: 1}, lookup: {name: t}}"),
    ],
)
def test_a_loaded_section_is_at_the_top_and_under_its_name(name, text):
    config = Configuration()
    config.load_config(write(name, text), "sender")
    config.load_config(name, "lookup")
    assert (config.get("sender"), config.get("port"), config.get("name")) == ({"port": 1}, 1, "t")


@pytest.mark.parametrize("name", ["saved.json", "saved.yaml"])
def test_a_saved_configuration_is_read_back(name):
    Configuration().set(["sender", "port"], 1).save(name)
    assert Configuration(name) == {"sender": {"port": 1}}


def test_yaml_cannot_run_code():
    with pytest.raises(ConfigurationException, match="line 1"):
        Configuration(write("c.yaml", "a: !!python/object/apply:os.mkdir [made]\n"))
    assert files() == ["c.yaml"]
