import json

import pytest

from tests.support.logs import ORDER, client, converted, envelope, schema, server

ITEM = {"page_id": "/item", "action_id": ""}


@pytest.mark.parametrize(
    ("text", "field", "reason"),
    [
        (client(log_time=""), "log_time", "empty, and not nullable"),
        (client(log_time="20260230143000123"), "log_time", "yyyyMMddHHmmssSSS"),
        (client(page_id="/other"), None, "no event has this log key (page_id, action_id)"),
        (client(**ITEM), "product_id", "missing from the body"),
        (client({"product_id": ""}, **ITEM), "product_id", "missing from the body"),
        (client({"product_id": 0}, **ITEM), "product_id", "0"),
        (client({"product_id": 1}, width=100, **ITEM), "width", "100"),
        (client(device_id=7), "device_id", "not of type string"),
        (client(width=True), "width", "not of type long"),
        (client(width="1.5"), "width", "not of type long"),
        (client(width=2**63), "width", "does not fit in 64 bits"),
        (client({"count": "3"}), "count", "not of type long"),
        (client({"tags": "a"}), "tags", "not of type list<string>"),
        (client({"sizes": [1, "2"]}), "sizes", "not of type list<double>"),
        (client({"stock": {"a": [1]}}), "stock", "not of type map<string,long>"),
        (client({"extra": [1]}), "extra", "not of type json"),
        (client(colour="red"), None, "not a header of the schema"),
        (client(meta={"_$schemaId": "Other"}), None, "another schema than Shop"),
        (client(meta={"_$fieldOrder": ORDER | {"width": 6, "ratio": 5}}), None, "_$fieldOrder differs"),
        (client({"word": "\ud800"}), None, "half a surrogate pair"),
        (client()[:-5], None, "not valid JSON"),
        (b'{"more":1,' + envelope()[1:], None, "not Rake's"),
        (server(device_id="a\tb"), None, "has 9 columns, the schema has 8"),
        (server(device_id="C:\\data"), "device_id", "begins no escape"),
        (server(width=" 1"), "width", "not of type long"),
        (server()[:-1], "body", "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_rejected_with_its_field_and_reason(text, field, reason):
    lines, (reject,), _ = converted([client(), text])
    assert (len(lines), reject["line"], reject["field"], reject["raw"]) == (1, 2, field, text.decode())
    assert reason in reject["reason"]


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (client(width="42", ratio="1.0E7"), server(width=42, ratio=10000000)),
        (client(width=42.0, ratio=-0.0), server(width=42, ratio=0)),
        (client(width=-(2**63), ratio=1e21), server(width=-(2**63), ratio="1e+21")),
        (server(ratio="1.0E-4"), server(ratio="0.0001")),
        (client({"price": 2, "count": "", "tags": [], "stock": {}}), server({"price": 2})),
        (client({"count": str(2**60), "z": 1, "y": 1}), server({"count": 2**60, "y": 1, "z": 1})),
        (client({"extra": {}, "sizes": [1.0, None]}), server({"sizes": [1, None], "extra": {}})),
        (client({"stock": {"b": 1, "a": None}}), server({"stock": {"a": None, "b": 1}})),
        (client({"extra": {"b": [True, 1.0], "a": "/"}}), server({"extra": {"a": "/", "b": [True, 1]}})),
        (client({"product_id": 1}, width=99, **ITEM), server({"product_id": 1}, width=99, **ITEM)),
        (client(meta={"_$schemaId": "58d1e46852000051ac2a8a0c"}, token=""), server()),
    ],
    ids=range(11),
)
def test_spellings_of_one_event_give_one_line(given, same):
    assert converted([given, same])[:2] == ([same, same], [])


def test_a_number_that_no_double_holds_keeps_its_digits_where_it_has_no_type():
    line = server({"extra": {"a": 1}, "new": 2}).replace(b":1}", b":0.12345678901234567890123}")
    line = line.replace(b":2}", b":1e999}")
    assert converted([line])[0] == [line]


def test_nan_and_infinity_count_as_null_and_are_reported():
    given = [client({"price": float("nan"), "sizes": [float("inf"), 1]}), server(ratio="-Infinity")]
    lines, _, report = converted(given)
    assert lines == [server({"sizes": [None, 1]}), server()]
    assert report.notes == ["NaN or infinity, counted as null: price, sizes, ratio"]


def test_keys_outside_the_event_or_the_schema_are_kept_unchecked_and_named():
    lines, _, report = converted([client({"new": {"x": [1]}, "product_id": "free", "word": "w"})])
    assert lines == [server({"word": "w", "product_id": "free", "new": {"x": [1]}})]
    assert [note.rpartition(": ")[2] for note in report.notes] == ["product_id", "new"]


@pytest.mark.parametrize(
    ("version", "passes"),
    [
        ("26.12.01:0.1.0:1", True),
        ("26.9.30:4.0.5:11", True),
        ("14.06.23", True),
        ("26.12.01:0.0.1:2", False),
        ("26.12.01:0.1.0:10", False),
        ("mine", False),
    ],
)
def test_only_an_older_revision_may_lack_a_body_field(version, passes):
    given = [client(log_version=version, **ITEM), client({"product_id": -1}, log_version=version, **ITEM)]
    assert converted(given)[0] == [server(log_version=version, **ITEM)] * passes


def test_a_newer_revision_cannot_bring_a_secret_that_the_schema_does_not_know():
    meta = {"_$encryptionFields": ["phone"]}
    lines, (reject,), _ = converted([client({"phone": "555"}, meta, log_version="26.12.01:0.1.0:3")])
    assert (lines, reject["field"]) == ([], "phone")


def test_without_events_any_body_field_may_come_and_is_checked():
    given = [client(page_id="/new"), client({"product_id": 0})]
    lines, (reject,), _ = converted(given, schema(events=[], log_key=[]))
    assert (lines, reject["field"]) == ([server(page_id="/new")], "product_id")


def test_a_rule_that_names_empty_decides_about_an_empty_value():
    ruled = schema()
    ruled["header"][4] = {"name": "device_id", "type": "string", "rule": "if(@width=1,$nonempty,$empty)"}
    given = [client(width=width, device_id=device) for width in (1, 2) for device in ("d", "")]
    assert [reject["line"] for reject in converted(given, ruled)[1]] == [2, 3]


def test_names_that_hold_quotes_are_only_names():
    odd = schema(events=[], log_key=[])
    odd["body"] = [{"name": name, "type": "long"} for name in ('a"]; import os #', "b\\\n")]
    body = {each["name"]: 1 for each in odd["body"]}
    assert json.loads(converted([client(body)], odd)[0][0].split(b"\t")[-1]) == body


@pytest.mark.parametrize("unknown", [{}, {"new": 1}])
@pytest.mark.parametrize("revision", [1, 2])
def test_the_schema_alone_decides_about_a_log_that_is_no_newer(unknown, revision):
    body, version = {"word": "w"} | unknown, f"26.12.01:0.1.0:{revision}"
    given = client(body, {"_$encryptionFields": ["word"]}, log_version=version)
    assert converted([given])[:2] == ([server(body, log_version=version)], [])
