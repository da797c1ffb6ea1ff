"""Avro files that are made without rowmill: by fastavro, or byte by byte."""

import io
import json
from pathlib import Path

import fastavro
import pyarrow as pa

SYNC = b"0123456789abcdef"
_FLAT = {
    "string": "string",
    "int64": "long",
    "double": "double",
    "bool": "boolean",
    "date32[day]": {"type": "int", "logicalType": "date"},
    "time64[us]": {"type": "long", "logicalType": "time-micros"},
    "timestamp[us]": {"type": "long", "logicalType": "local-timestamp-micros"},
    "timestamp[us, tz=UTC]": {"type": "long", "logicalType": "timestamp-micros"},
}


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def write_avro(schema, rows, path="in.avro", **settings):
    """Write a file, and return its bytes."""
    fastavro.writer(file := io.BytesIO(), schema, rows, sync_marker=SYNC, **settings)
    Path(path).write_bytes(file.getvalue())
    return file.getvalue()


def long(number):
    fastavro.schemaless_writer(encoded := io.BytesIO(), "long", number)
    return encoded.getvalue()


def container(schema, *blocks, codec="null"):
    """Return a file of blocks, each a count and its stored bytes. A schema in bytes is taken as it is."""
    text = schema if isinstance(schema, bytes) else json.dumps(schema).encode()
    entries = [b"avro.schema", text, b"avro.codec", codec.encode()]
    header = b"Obj\1" + long(2) + b"".join(long(len(each)) + each for each in entries) + long(0) + SYNC
    return header + b"".join(long(count) + long(len(data)) + data + SYNC for count, data in blocks)


def avro_type(kind, name):
    """Return the nullable Avro type for one of pyarrow's. `name` is for a record."""
    if pa.types.is_null(kind):
        return "null"
    if pa.types.is_struct(kind):
        return ["null", record(name, **{each.name: avro_type(each.type, name + each.name) for each in kind})]
    if pa.types.is_list(kind):
        return ["null", {"type": "array", "items": avro_type(kind.value_type, name)}]
    if pa.types.is_decimal(kind):
        return ["null", {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": kind.scale}]
    return ["null", _FLAT[str(kind)]]
