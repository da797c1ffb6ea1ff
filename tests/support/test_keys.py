import os
import pickle
import re
from base64 import urlsafe_b64decode
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.support.keys import KeyRing, Undecryptable, generate_key, looks_encrypted
from tests.support import running
from tests.support.running import files, read_jsonl, write

SAMPLE = Path(__file__).with_name("encrypted")
RING = KeyRing([bytes(range(64))])


@given(st.text(st.characters(), min_size=1))
def test_any_text_comes_back_from_a_token_that_no_format_must_escape(text):
    token = RING.encrypt(text)
    assert re.fullmatch(r"rm1\.[0-9a-f]{8}\.[\w-]{23,}", token, re.ASCII) and looks_encrypted(token)
    assert RING.decrypt(token) == text and RING.encrypt(text) == token


def test_empty_text_stays_empty():
    assert RING.encrypt("") == RING.decrypt("") == ""


@given(st.data())
def test_any_change_to_a_token_is_noticed(data):
    token = RING.encrypt("ana@example.com")
    place = data.draw(st.integers(0, len(token) - 1))
    other = token[:place] + data.draw(st.text(max_size=2)) + token[place + 1 :]
    if other != token:
        with pytest.raises(Undecryptable):
            RING.decrypt(other)


@pytest.mark.parametrize(
    ("token", "reason"),
    [
        (KeyRing([bytes(64)]).encrypt("a"), "with key f5a5fd42, which is not in the key file"),
        (RING.encrypt("a")[:-3], "is damaged"),
        (RING.encrypt_bytes(b"\xff"), "not text"),
        ("ana", "is not encrypted"),
    ],
)
def test_the_reason_tells_an_unknown_key_from_damage(token, reason):
    with pytest.raises(Undecryptable, match=reason):
        RING.decrypt(token)


def test_the_first_release_s_files_still_decrypt():
    key = SAMPLE / "sample.key"
    rowmill.load(SAMPLE / "people.jsonl", "clear.jsonl", steps=[rowmill.decrypt(key_file=key)])
    assert [each["email"] for each in read_jsonl("clear.jsonl")] == ["ana@example.com", "zoë@example.com"]
    rowmill.export_rejects(SAMPLE / "people.rejects.jsonl", "mend.csv", key_file=key)
    assert Path("mend.csv").read_text() == "id,email\n3,cut@example.com,extra\n"


def test_a_token_decrypts_as_the_manual_says():
    keys = dict(word.split(":") for word in (SAMPLE / "sample.key").read_text().split()[1:])
    mark, key_id, sealed = read_jsonl(SAMPLE / "people.jsonl")[0]["email"].split(".")
    cipher = AESSIV(urlsafe_b64decode(keys[key_id] + "=="))
    assert (
        cipher.decrypt(urlsafe_b64decode(sealed + "=="), [f"{mark}.{key_id}.".encode()]) == b"ana@example.com"
    )


def test_keygen_makes_a_private_file_and_never_replaces_one():
    made = running.rowmill("shuttle", "keygen", "k")
    before = Path("k").read_text()
    again = running.rowmill("shuttle", "keygen", "k")
    assert (made.returncode, again.returncode) == (0, 1) and "--rotate" in again.stderr
    assert Path("k").read_text() == before and os.stat("k").st_mode & 0o777 == 0o600
    assert before.split(":")[1].strip() not in made.stderr + repr(KeyRing.read("k"))


def test_after_a_rotation_the_new_key_encrypts_and_the_old_one_reads():
    old = generate_key("k").encrypt("a")
    assert running.rowmill("shuttle", "keygen", "k", "--rotate").returncode == 0
    ring = pickle.loads(pickle.dumps(KeyRing.read("k")))
    assert ring.decrypt(old) == "a" and ring.encrypt("a").split(".")[1] == ring.ids[1] != ring.ids[0]
    assert files() == ["k"] and os.stat("k").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"), [("notes", "not a key file"), ("k", "being rotated"), ("no", "cannot read")]
)
def test_a_rotation_that_cannot_be_made_changes_nothing(name, message):
    generate_key("k"), write("k.lock", ""), write("notes", "mine")
    before = {each: Path(each).read_bytes() for each in files()}
    with pytest.raises(rowmill.RowmillError, match=message):
        generate_key(name, rotate=True)
    assert {each: Path(each).read_bytes() for each in files()} == before


def test_keys_survive_an_editor_and_a_variable(monkeypatch):
    ids, text = generate_key("k").ids, Path("k").read_text()
    monkeypatch.setenv("KEYS", " ".join(text.split()))
    assert (
        KeyRing.read("env:KEYS").ids
        == KeyRing.read(write("w", "\ufeff" + text.replace("\n", "\r\n"))).ids
        == ids
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: write("k", text[:-5]), "key 1 of k is damaged"),
        (lambda text: write("k", text[:40] + text[40:60][::-1] + text[60:]), "key 1 of k is damaged"),
        (lambda text: write("k", text.replace("keys-1", "keys-2", 1)), "newer rowmill"),
        (lambda text: write("k", text.split()[1]), "not a key file"),
        (lambda text: write("k", ""), "not a key file"),
        (lambda text: text, "not the keys themselves"),
        (lambda text: "env:NO_SUCH_KEYS", "is not set"),
    ],
)
def test_bad_keys_are_refused_without_being_shown(spoil, message):
    generate_key("k")
    text = Path("k").read_text()
    with pytest.raises(rowmill.UsageError, match=message) as caught:
        KeyRing.read(spoil(text))
    assert text[25:40] not in str(caught.value)
