import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill import UsageError
from rowmill.support.location import Location, scrub


@pytest.mark.parametrize(
    ("given", "scheme", "shown"),
    [
        ("data/in.jsonl", "file", "data/in.jsonl"),
        ("a:b%20?.jsonl", "file", "a:b%20?.jsonl"),
        ("file:///data/a%20b.jsonl", "file", "/data/a b.jsonl"),
        ("file://localhost/in.jsonl", "file", "/in.jsonl"),
        ("-", "stdio", "-"),
        ("AMQP://ann:secret@broker.test:5672/v?queue-name=a@b", "amqp", "amqp://broker.test:5672/v"),
        ("https://token@files.test/a@2.jsonl?sig=secret#x", "https", "https://files.test/a@2.jsonl"),
    ],
)
def test_a_location_is_shown_without_its_secrets(given, scheme, shown):
    assert (Location(given).scheme, str(Location(given))) == (scheme, shown)


@given(st.text("/?#@:[]%1a", max_size=4), st.text("/?#@:[]%1a", max_size=4))
def test_a_password_that_was_not_escaped_is_never_shown(before, after):
    url = f"amqp://ann:{before}SECRET{after}@broker.test/?queue-name=q"
    try:
        shown = str(Location(url))
    except UsageError as error:
        shown = str(error)
    assert "SECRET" not in shown + scrub(f"cannot use {url} here")


def test_a_location_can_come_from_the_environment(monkeypatch):
    with pytest.raises(UsageError, match="BROKER is not set"):
        Location("env:BROKER")
    monkeypatch.setenv("BROKER", "amqp://ann:secret@broker.test")
    assert Location("env:BROKER").url.password == "secret"


@pytest.mark.parametrize(
    "given",
    [
        '"amqp://ann:SECRET@broker.test"',
        " https://files.test/a?sig=SECRET",
        "amqp:/ann:SECRET@broker.test",
        "http://ann:12/SECRET@files.test/a",
        "ann:SECRET@broker.test",
    ],
)
def test_a_mistyped_url_is_refused_without_being_shown(given):
    with pytest.raises(UsageError) as failure:
        Location(given)
    assert "SECRET" not in str(failure.value)
