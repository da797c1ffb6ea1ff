from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from rowmill.collector.intake import Verdict
from rowmill.collector.outputs import anchored
from rowmill.collector.published import published, schema_in
from rowmill.model.errors import RowmillError
from rowmill.shuttle.loading import load_log_schema
from rowmill.support.keys import generate_key
from tests.support.collector import batch, rows
from tests.support.logs import client, schema
from tests.support.running import rowmill, write


def with_field(kind, revision):
    made = schema(revision=revision)
    made["body"].append({"name": "note", "type": kind})
    return made


def test_a_schema_keeps_one_token_and_its_settings_through_its_revisions(collector, key):
    token = collector.publish(key_file=key, every=3)
    assert collector.publish() == collector.publish(with_field("string", 5), None) == token
    assert collector.publish(schema(revision=1), None) == token
    (found,) = published(collector.store)
    assert [each.number for each in found.revisions] == [1, 2, 5]
    assert (found.every, found.key_file) == (3, str(Path(key).absolute()))
    assert schema_in(found.revisions[-1]) == load_log_schema(with_field("string", 5))
    assert schema_in(found.revisions[1]) == load_log_schema(schema())


@pytest.mark.parametrize("token", ["new", "token-of-shipped-apps"])
def test_a_changed_token_ends_the_old_one(collector, token):
    old = collector.publish()
    assert collector.publish(token=token) not in (old, "new")
    assert collector.send(batch(client())) is Verdict.KEPT
    collector.token = old
    assert collector.send(batch(client())) is Verdict.BAD_TOKEN


@pytest.mark.parametrize(
    ("changed", "settings", "message"),
    [
        (schema(description="other"), {}, "is published, and this differs: raise the revision to 3"),
        (schema(revision=3, header=schema()["header"][:-1]), {}, "ratio: removed from the header"),
        (with_field("long", 3), {}, "against revision 1: note: type"),
        (schema(revision=3, version="25.01.01"), {}, "the version fell"),
        (schema(["word"], revision=3), {}, "pass --key-file"),
        (schema(id="shop"), {}, "differs only in case"),
        (schema(id="Other"), {"to": None}, "--to OUTPUT"),
        (schema(revision=3), {"key_file": "none.key"}, "cannot read the key file"),
        (schema(revision=3), {"to": "no/such/folder/"}, "cannot write"),
        (schema(revision=3), {"to": "-"}, "cannot deliver to"),
        (schema(revision=3), {"to": "sqlite:///a.db?table=t&mode=replace"}, "would replace"),
        (schema(revision=3), {"to": "env:RELATIVE"}, "relative path"),
        (schema(revision=3), {"output_format": "xml"}, "no output format called xml"),
        (schema(revision=3), {"token": "a/b"}, "--token takes"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(collector, monkeypatch, changed, settings, message):
    monkeypatch.setenv("RELATIVE", "table/")
    collector.publish(with_field("string", 1))
    collector.publish()
    with pytest.raises(RowmillError, match=message):
        collector.publish(changed, **settings)
    (found,) = published(collector.store)
    assert ([each.number for each in found.revisions], found.output) == ([1, 2], f"{Path.cwd()}/table/")


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("logs.tsv", "{here}/logs.tsv"),
        ("sqlite:///logs.db?table=t", "sqlite:///{url}/logs.db?table=t"),
        ("amqps://u:p@localhost?cacertfile=ca.pem", "amqps://u:p@localhost?cacertfile={url}/ca.pem"),
        ("postgresql://localhost/a?sslrootcert=system", "postgresql://localhost/a?sslrootcert=system"),
    ],
)
def test_relative_paths_are_made_absolute(given, kept):
    assert anchored(given) == kept.format(here=Path.cwd(), url=quote(str(Path.cwd())))


def test_a_key_file_is_replaced_only_by_one_with_its_keys(collector, key):
    collector.publish(schema(["word"]), key_file=key)
    collector.send(batch(client()))
    generate_key("other.key")
    with pytest.raises(RowmillError, match="lacks a key"):
        collector.publish(schema(["word"]), key_file="other.key")
    generate_key(key, rotate=True)
    collector.publish(schema(["word"]), key_file=Path(key).rename("moved.key").name)
    assert collector.deliver().delivered == len(rows()) == 1


def test_the_commands_print_the_token_and_the_state_but_no_password(collector, broker, queue, monkeypatch):
    write("shop.yaml", yaml.safe_dump(schema()))
    url = f"amqp://guest:guest@127.0.0.1:{broker.port}?queue-name={queue}"
    assert rowmill("shuttle", "publish", "shop.yaml", "--to", url).returncode == 2
    monkeypatch.setenv("LOGS", url)
    done = rowmill("shuttle", "publish", "shop.yaml", "--to", "env:LOGS")
    collector.token = done.stdout.decode().removesuffix("\n")
    collector.deliver(client(), client(page_id="/none"))
    listing = rowmill("shuttle", "published").stdout.decode()
    assert "delivered  1\n" in listing and f"rejected   1   in {collector.spool.rejects}/" in listing
    assert "guest" not in listing + done.stderr
    assert published(collector.store)[0].output == "env:LOGS"


@pytest.mark.parametrize(
    "url",
    [
        "amqp://ann:c4nary@127.0.0.1:1?queue-name=logs",
        "postgresql://127.0.0.1:1/shop?table=logs&password=c4nary",
        "postgresql://127.0.0.1:1/shop?table=logs&sslpassword=c4nary",
        "postgresql://127.0.0.1:1/shop?table=logs&oauth_client_secret=c4nary",
        "kafka://127.0.0.1:1/logs?ssl.key.password=c4nary",
    ],
)
def test_an_output_with_a_password_is_refused_and_never_stored(collector, url):
    with pytest.raises(RowmillError, match="--to env:NAME") as refused:
        collector.publish(to=url)
    assert "c4nary" not in str(refused.value) and published(collector.store) == []
