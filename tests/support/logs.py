"""A small log schema, and logs of it in each form."""

import json
from pathlib import Path

from rowmill.shuttle.running import convert_logs
from tests.support.running import read_jsonl, write

HEADER = ["log_time", "log_version", "page_id", "action_id", "device_id", "width", "ratio"]
ORDER = {name: place for place, name in enumerate([*HEADER, "_$body"])}
META = {"_$schemaId": "Shop", "_$projectId": "", "_$encryptionFields": [], "_$fieldOrder": ORDER}
BODY = {
    "word": "string",
    "count": "long",
    "price": "double",
    "tags": "list<string>",
    "sizes": "list<double>",
    "stock": "map<string,long>",
    "extra": "json",
}


def schema(encrypt=(), **settings):
    header = [
        {"name": "log_time", "type": "string", "rule": "df(yyyyMMddHHmmssSSS)"},
        {"name": "log_version", "type": "string", "version_key": True},
        {"name": "page_id", "type": "string"},
        {"name": "action_id", "type": "string"},
        {"name": "device_id", "type": "string", "nullable": True},
        {"name": "width", "type": "long", "nullable": True},
        {"name": "ratio", "type": "double", "nullable": True},
    ]
    body = [{"name": name, "type": kind, "nullable": True} for name, kind in BODY.items()]
    body.append({"name": "product_id", "type": "long", "rule": ">0"})
    return {
        "id": "Shop",
        "version": "26.12.01",
        "revision": 2,
        "log_key": ["page_id", "action_id"],
        "header": [each | {"encrypt": each["name"] in encrypt} for each in header],
        "body": [each | {"encrypt": each["name"] in encrypt} for each in body],
        "events": [
            {"key": ["/any", "tap"], "body": list(BODY)},
            {"key": ["/item", ""], "body": ["product_id"], "rules": {"width": "<100"}},
        ],
    } | settings


def log(body=None, **header):
    """Headers and body, as a client's shuttle gives them."""
    usual = dict.fromkeys(HEADER, "") | {"log_time": "20261201143000123", "log_version": "26.12.01:0.1.0:2"}
    return usual | {"page_id": "/any", "action_id": "tap"} | header | {"_$body": body or {}}


def client(body=None, meta=None, **header):
    return json.dumps(log(body, **header) | {"sentinel_meta": META | (meta or {})}).encode()


def envelope(body=None, **header):
    return json.dumps(META | {"properties": log(body, **header)}).encode()


def server(body=None, **header):
    *cells, body = log(body, **header).values()
    return "\t".join([*map(str, cells), json.dumps(body, separators=(",", ":"))]).encode()


def converted(logs, log_schema=None, output="out.tsv", **settings):
    """The lines or records that were delivered, the rejects, and the report."""
    settings = {"overwrite": True, "max_rejects": "100%"} | settings
    report = convert_logs(log_schema or schema(), write("in.log", logs), output, **settings)
    lines = read_jsonl(output) if output.endswith("jsonl") else Path(output).read_bytes().split(b"\n")[:-1]
    return lines, read_jsonl(report.reject_file) if report.reject_file else [], report
