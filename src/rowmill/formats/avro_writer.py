"""Writing Avro container files, compressed with deflate, the one codec that every reader must have."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import count, pairwise
from operator import add
from typing import Any, BinaryIO

import msgspec
import polars as pl
from anyascii import anyascii
from zlib_ng import zlib_ng

from rowmill.formats.avro_container import SYNC_SIZE, Block, Header, read_blocks, read_header
from rowmill.formats.avro_schema import ORIGINAL_NAME, Type, parse_schema
from rowmill.formats.avro_values import ValueDecoder
from rowmill.formats.base import BLOCK
from rowmill.formats.byte_feed import ByteFeed
from rowmill.formats.frame_writer import WIDE_INTEGERS, FrameWriter, portable
from rowmill.model import frames, nested
from rowmill.model.message import Public
from rowmill.model.protocols import Context

DEFLATE_LEVEL = 2
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RENAMED = Public("names that Avro does not allow, as other programs will see them")
_BYTES = pl.Series([bytes([each]) for each in range(256)])
_UNITS = {"ms": "millis", "us": "micros", "ns": "nanos"}
_WIDER: dict[Any, Any] = dict.fromkeys((pl.Int8, pl.Int16, pl.UInt8, pl.UInt16), pl.Int32)
_WIDER |= {pl.UInt32: pl.Int64, pl.UInt64: pl.Decimal(20, 0), pl.Float16: pl.Float32, pl.Null: pl.String}
_FLAT: dict[Any, Any] = {
    pl.Boolean: "boolean",
    pl.Int32: "int",
    pl.Int64: "long",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.String: "string",
    pl.Binary: "bytes",
    pl.Date: {"type": "int", "logicalType": "date"},
    pl.Time: {"type": "long", "logicalType": "time-micros"},
}


def _has_nanoseconds(times: pl.Series) -> pl.Series:
    return times.to_physical() % 1000 != 0


class AvroWriter(FrameWriter):
    """Every value may be null, so each type is a union with null."""

    refuses = True
    limits = WIDE_INTEGERS | {
        pl.Time: ("is a time of day with nanoseconds, which Avro lacks", _has_nanoseconds)
    }

    def start(self, out: BinaryIO, context: Context) -> None:
        super().start(out, context)
        self._header: Header | None = None

    def write_frame(self, frame: pl.DataFrame) -> None:
        columns = frames.columns_of(frame)
        if self._header is None:
            schemas = _Schemas()
            schema = msgspec.json.encode(schemas.record(frame.schema))
            self.context.warn(_RENAMED, schemas.renamed)
            self._header = Header(schema, b"deflate", os.urandom(SYNC_SIZE))
            self.out.write(self._header.encoded())
        has_maps = any("Map(" in str(each.dtype) for each in columns.values())
        plain = frames.frame_of({str(number): _plain(each) for number, each in enumerate(columns.values())})
        rows = max(BLOCK * frame.height // max(int(plain.estimated_size()), 1), 1)
        for block in _encoded(plain.rechunk(), rows):
            data = _with_true_maps(parse_schema(self._header.schema), block) if has_maps else block.data
            deflated = zlib_ng.compress(data, DEFLATE_LEVEL, -15)
            self.out.write(Block(block.records, deflated).encoded(self._header.sync))


def _in_avro_type(column: pl.Series) -> pl.Series:
    """Return a leaf in a type that Avro has."""
    if column.dtype == pl.Duration:  # Avro's own has neither a sign nor less than milliseconds
        return frames.as_text(column)
    wider = _WIDER.get(column.dtype.base_type())
    return column.cast(wider) if wider else portable(column)


def _plain(column: pl.Series) -> pl.Series:
    """Return a column in the types that Polars can encode: integers, bytes and lists stand for the others."""
    if isinstance(column.dtype, pl.Struct):
        members = {name: _plain(each) for name, each in nested.members_of(column).items()}
        return nested.structs_of(members, column.is_not_null())
    if nested.is_container(column.dtype):
        items, lengths = nested.items_of(column)
        if isinstance(column.dtype, pl.Map):  # whose keys are text, as in JSON
            keys, values = nested.members_of(items).values()
            items = frames.frame_of({"key": frames.as_text(keys), "value": values}).to_struct("")
        return nested.lists_of(_plain(items), lengths)
    column = _in_avro_type(column)
    if column.dtype == pl.Time:
        return column.to_physical() // 1000
    if column.dtype == pl.Decimal:
        return _twos_complement(column.to_physical())
    return column.to_physical() if column.dtype.is_temporal() else column


def _twos_complement(numbers: pl.Series) -> pl.Series:
    """Return integers as big-endian bytes. Polars' own encoding turns the decimal 32768 into -32768."""
    extremes: list[Any] = [numbers.min() or 0, numbers.max() or 0]
    size = max(each.bit_length() for each in extremes) // 8 + 1
    rest, digits = numbers.cast(pl.Int64) if size < 8 else numbers, []
    base = pl.Series([256], dtype=rest.dtype)
    for _ in range(size):
        digits.append(_BYTES.gather((rest % base).cast(pl.UInt32)))
        rest = rest // base
    return reduce(add, reversed(digits))


def _encoded(plain: pl.DataFrame, rows: int) -> Iterator[Block]:
    """Yield blocks of up to `rows` records. Polars writes only whole files, so their headers are skipped."""
    for some in plain.iter_slices(rows):
        some.write_avro(file := io.BytesIO(), name="record")
        yield from filter(None, _blocks_in(ByteFeed([file.getvalue()])))


def _blocks_in(feed: ByteFeed) -> Iterator[Block | None]:
    yield from read_blocks(feed, (yield from read_header(feed)))


class _EntryFinder(ValueDecoder):
    """Decodes what Polars writes for a map: an array of entries, where an entry and its key may be null."""

    MARKS = 2
    """The bytes before each key, which say that neither is null."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.starts: list[int] = []

    def container(self, kind: Type, depth: int) -> Any:
        if kind.kind != "map":
            return super().container(kind, depth)
        for _ in self.items():
            self.starts.append(self.at)
            self.at += self.MARKS
            self.decode(_KEY)
            self.decode(kind.children[0], depth)
        return None


_KEY = Type("bytes")


def _with_true_maps(root: Type, block: Block) -> bytes:
    """Return a block's data with each array of entries as a map, which differs only in lacking the marks."""
    finder = _EntryFinder(block.data)
    for _ in range(block.records):
        finder.decode(root)
    cuts = pairwise([-finder.MARKS, *finder.starts, len(block.data)])
    return b"".join(block.data[start + finder.MARKS : end] for start, end in cuts)


class _Schemas:
    """Makes the schemas of Polars' types, and notes the names that it must change."""

    def __init__(self) -> None:
        self.renamed: list[str] = []
        self._numbers = count(1)

    def record(self, dtypes: dict[str, Any]) -> dict[str, Any]:
        record, fields = f"Record{next(self._numbers)}", []
        for name, allowed in _allowed_names(dtypes).items():
            fields.append({"name": allowed, "type": self._nullable(dtypes[name]), "default": None})
            if allowed != name:
                fields[-1][ORIGINAL_NAME] = name
                self.renamed.append(f"{name} as {allowed}")
        return {"type": "record", "name": record, "fields": fields}

    def _nullable(self, dtype: Any) -> list[Any]:
        return ["null", self._schema(dtype)]

    def _schema(self, dtype: Any) -> Any:
        if not dtype.is_nested():
            dtype = _in_avro_type(pl.Series(dtype=dtype)).dtype
        match dtype:
            case pl.Struct():
                return self.record({field.name: field.dtype for field in dtype.fields})
            case pl.Map():
                return {"type": "map", "values": self._nullable(dtype.value)}
            case pl.List() | pl.Array():
                return {"type": "array", "items": self._nullable(dtype.inner)}
            case pl.Decimal():
                digits = {"precision": dtype.precision, "scale": dtype.scale}
                return {"type": "bytes", "logicalType": "decimal", **digits}
            case pl.Datetime():
                local = "" if dtype.time_zone else "local-"
                return {"type": "long", "logicalType": f"{local}timestamp-{_UNITS[dtype.time_unit]}"}
        return _FLAT[dtype.base_type()]


def _allowed_names(names: Iterable[str]) -> dict[str, str]:
    """Return a name that Avro allows for each of `names`, no two alike. One that it allows stays."""
    allowed = {name: name for name in names}
    taken = set(filter(_NAME.fullmatch, allowed))
    for name in [name for name in allowed if name not in taken]:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", anyascii(name))
        stem = stem if _NAME.fullmatch(stem) else f"_{stem}"
        choices = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        allowed[name] = next(each for each in choices if each not in taken)
        taken.add(allowed[name])
    return allowed
