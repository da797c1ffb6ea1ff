"""Any bytes are read as Avro or get a clear error, however the input is cut into blocks."""

from rowmill.formats.avro import AvroReader
from tests.fuzz.typed_input import records_or_refusal
from tests.support.avro_files import SYNC, container, long, record

_PLAIN = record(
    "Row",
    text=["null", "string"],
    kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
    price={"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
    tags={"type": "map", "values": {"type": "array", "items": {"type": "int", "logicalType": "time-millis"}}},
)
_ROW = b"\2\2a" + b"\2" + b"\2\7" + b"\2\2k\2\4\0\0"
_TREE = record("Tree", value=["long", "float", "null"], children={"type": "array", "items": "Tree"})
WORDS = [SYNC, b"deflate", b"snappy", b'"null"', b'"fixed"', b'"size":', b'"big-decimal"', long(2**40)]
SEEDS = [container(_PLAIN, (2, _ROW * 2), (1, _ROW)), container(_TREE, (1, b"\0\2\2\4\0\0")), _ROW]


def check(data):
    whole = data if data.startswith(b"Obj") else container(_PLAIN, (1, data))
    assert records_or_refusal(AvroReader, whole, 1 << 20) == records_or_refusal(AvroReader, whole, 7)
