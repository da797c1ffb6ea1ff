import copy
import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.model import frames
from rowmill.model.protocols import Step
from rowmill.steps import encryption, tokens
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import KeyRing, generate_key
from tests.support import running
from tests.support.running import files, read_jsonl, write

RING = KeyRing([bytes(range(64))])
token = RING.encrypt


class Marking(Step):
    secrets = Secrets(marked=[("email",), ("body", "email")])

    def process(self, batch):
        return batch


def through(source, *steps, **settings):
    rowmill.load(source, "out.jsonl", steps=steps, overwrite=True, **settings)
    return read_jsonl("out.jsonl")


def encrypt(fields=None, **options):
    return rowmill.encrypt(fields, key_file=RING, **options)


def decrypt(fields=None):
    return rowmill.decrypt(fields, key_file=RING)


@pytest.mark.parametrize("holder", [list, pl.DataFrame])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("42", token("42")),
        (42, token("42")),
        (42.0, token("42")),
        (1e21, token("1e+21")),
        (float("nan"), token("NaN")),
        (Decimal("1.10"), token("1.10")),
        (False, token("false")),
        (date(2026, 1, 2), token("2026-01-02")),
        (datetime(2026, 1, 2, 3, 4), token("2026-01-02T03:04:00")),
        ("", ""),
        (None, None),
        ([1, None], [token("1"), None]),
        ({"a": {"b": [["x", ""]]}, "c": True}, {"a": {"b": [[token("x"), ""]]}, "c": token("true")}),
    ],
)
def test_each_value_is_encrypted_by_its_text(holder, value, expected):
    assert through(holder([{"v": value, "n": 1}]), encrypt("v")) == [{"v": expected, "n": 1}]


def test_json_numbers_join_however_spelt_and_lose_no_digit():
    kept = ["0.12345678901234567890123", "1e999", "1e-99999999999999999999"]
    source = write("in.jsonl", f'{{"v": [1.50, 15e-1, {", ".join(kept)}]}}')
    assert through(source, encrypt("v")) == [{"v": list(map(token, ["1.5", "1.5", *kept]))}]


@given(
    st.recursive(
        st.none() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
    )
)
def test_decrypt_undoes_encrypt(value):
    assert through(through([{"v": value}], encrypt("v")), decrypt()) == [{"v": value}]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"body": {"phone": 1, "n": 2}}, {"body": {"phone": token("1"), "n": 2}}),
        ({"Body": {"PHONE": 1, " phone": 2}}, {"Body": {"PHONE": token("1"), " phone": token("2")}}),
        ({"body.phone": 1, "phone": 2}, {"body.phone": token("1"), "phone": 2}),
        ({"body": [{"phone": 1}, None]}, {"body": [{"phone": token("1")}, None]}),
        ({"body": ' {"phone": 1}'}, {"body": f' {{"phone": "{token("1")}"}}'}),
    ],
)
@pytest.mark.parametrize("holder", [list, pl.DataFrame])
def test_a_path_finds_every_spelling_and_leaves_the_caller_s_record_alone(record, expected, holder):
    before = copy.deepcopy(record)
    assert through(holder([record]), encrypt("body.phone")) == [expected] and record == before


@pytest.mark.parametrize("body", ['{"phone": 1', 7, {"phone": object()}])
def test_a_record_that_cannot_be_encrypted_is_rejected(body):
    assert len(through([{"body": body}, {"body": {"phone": 1}}], encrypt("body.phone"))) == 1
    assert [each["line"] for each in read_jsonl("out.rejects.jsonl")] == [1]


@pytest.mark.parametrize(
    ("name", "text"), [("in.csv", "id,email\n1,ana\n"), ("in.jsonl", '{"email": "ana"}\n')]
)
def test_a_misspelt_field_lets_no_record_out(name, text):
    generate_key("k")
    result = running.rowmill("load", write(name, text), "-", "--encrypt", "emial", "--key-file", "k")
    assert (result.returncode, result.stdout) == (1, b"") and "has no field emial" in result.stderr


def test_records_wait_for_a_rare_field_but_not_without_end(monkeypatch):
    records = [{"n": n} for n in range(9000)] + [{"email": "a"}]
    assert through(records, encrypt("email"))[-2:] == [{"n": 8999}, {"email": token("a")}]
    monkeypatch.setattr(encryption, "LOOKED_AT", 10)
    with pytest.raises(rowmill.RowmillError, match="in its first 10 records"):
        through([{"n": 1}] * 200_000 + records, encrypt("email"))
    assert through([{"n": 1}], encrypt("email", allow_missing=True)) == [{"n": 1}]


def test_each_input_must_have_the_field():
    inputs = [write("a.jsonl", '{"email": "a"}'), write("b.jsonl", '{"mail": "b"}')]
    with pytest.raises(rowmill.RowmillError, match=r"b\.jsonl has no field email"):
        through(inputs, encrypt("email"))
    assert files() == inputs


def test_the_schema_checks_clear_values_and_typed_sinks_get_text():
    fields = [
        {"name": "pin", "type": "integer", "constraints": {"required": True, "maximum": 9999}},
        {"name": "born", "type": "date"},
        {"name": "n", "type": "integer"},
    ]
    source = write("in.csv", "PIN,born,n\n42,2001-02-03,1\n12345,,2\n7,,3\n")
    outputs = ["out.parquet", "sqlite:///out.db?table=t"]
    rowmill.load(source, outputs, steps=[encrypt(["pin", "born"])], schema={"fields": fields})
    expected = [(token("42"), token("2001-02-03"), 1), (token("7"), None, 3)]
    with closing(sqlite3.connect("out.db")) as database:
        assert (
            database.execute("SELECT * FROM t").fetchall()
            == pl.read_parquet("out.parquet").rows()
            == expected
        )
        assert [row[2] for row in database.execute("PRAGMA table_info(t)")] == ["TEXT", "TEXT", "INTEGER"]


@pytest.mark.parametrize("fields", [None, ["email", "tags"]])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_tables_decrypt_lists_too(name, fields):
    rowmill.load([{"email": "a", "tags": ["x", "y"]}], name, steps=[encrypt(["email", "tags"])])
    (record,) = through(name, decrypt(fields))
    assert record["email"] == "a" and record["tags"] in (["x", "y"], '["x","y"]')


def test_a_value_that_does_not_decrypt_rejects_its_record():
    texts = [token("a"), token("a")[:-1], KeyRing([bytes(64)]).encrypt("a"), "a"]
    assert through(pl.DataFrame({"v": texts}), decrypt("v")) == [{"v": "a"}]
    reasons = [(each["field"], each["reason"].split()[1]) for each in read_jsonl("out.rejects.jsonl")]
    assert reasons == [("v", "damaged:"), ("v", "encrypted"), ("v", "not")]


def test_encrypting_again_moves_tokens_to_the_newest_key_and_trusts_no_lookalike():
    rotated, fake = KeyRing([bytes(range(64)), bytes(64)]), token("a")[:13] + "ana@example.com"
    step = rowmill.encrypt("v", key_file=rotated)
    assert through([{"v": [token("a"), fake]}], step) == [
        {"v": [rotated.encrypt("a"), rotated.encrypt(fake)]}
    ]


def test_without_fields_it_takes_the_marked_ones_even_if_renamed():
    steps = Marking(), rowmill.rename({"email": "mail"}), encrypt()
    records = [{"email": "a", "body": {"email": "b"}}, {"n": 1}]
    assert through(records, *steps) == [{"mail": token("a"), "body": {"email": token("b")}}, {"n": 1}]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [Marking()], r"clear \(email, body\.email\): add an encrypt step"),
        (lambda: [Marking(), encrypt("body.email")], r"clear \(email\)"),
        (lambda: [encrypt(["email", "body"]), Marking()], "in clear"),
        (lambda: [encrypt()], "no step before it marks any"),
        (lambda: [encrypt([])], "at least one field"),
    ],
)
def test_a_pipeline_that_would_not_encrypt_is_refused(steps, message):
    with pytest.raises(rowmill.UsageError, match=message):
        rowmill.Pipeline([{}], "out.jsonl", steps=steps())


def test_workers_give_the_same_tokens():
    source = write("in.jsonl", [b'{"email": "%d", "pad": "%s"}' % (n, b"x" * 2000) for n in range(3000)])
    made = through(source, Marking(), encrypt(), workers=2)
    assert [each["email"] for each in made] == [token(str(n)) for n in range(3000)]


def test_a_pipeline_file_finds_its_key_beside_it():
    Path("job").mkdir()
    ring = generate_key("job/k")
    write("job/in.jsonl", json.dumps({"email": "a", "body": {"phone": 1}}))
    steps = "[{encrypt: {key-file: k, fields: [email, body.phone]}}, {decrypt: {key-file: k, fields: email}}]"
    rowmill.read_pipeline(write("job/p.yaml", f"source: in.jsonl\nsink: out.jsonl\nsteps: {steps}")).run()
    assert read_jsonl("job/out.jsonl") == [{"email": "a", "body": {"phone": ring.encrypt("1")}}]


def test_the_key_file_cannot_be_an_output():
    ids = generate_key("k.jsonl").ids
    with pytest.raises(rowmill.UsageError, match="both an input and an output"):
        rowmill.load([{"v": 1}], "k.jsonl", steps=[rowmill.encrypt("v", key_file="k.jsonl")], overwrite=True)
    assert KeyRing.read("k.jsonl").ids == ids


@given(
    st.one_of(
        st.lists(st.none() | each, max_size=8)
        for each in (
            st.text() | st.sampled_from(["", "rm1.", token("x"), token("x")[:-1]]),
            st.integers(-(2**63), 2**63 - 1),
            st.floats(),
            st.booleans(),
            st.dates(),
            st.times(),
            st.datetimes(),
            st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=st.just(UTC)),
            st.timedeltas(timedelta(-9999), timedelta(9999)),
            st.decimals(-(10**9), 10**9, places=2),
        )
    )
)
def test_a_column_gets_the_tokens_that_its_values_get_one_by_one(given):
    column = pl.Series(given, dtype=None if any(each is not None for each in given) else pl.String)
    expected = [tokens.encrypted(RING, value) for value in frames.to_values(column)]
    assert tokens.encrypted_column(RING, column).to_list() == expected
