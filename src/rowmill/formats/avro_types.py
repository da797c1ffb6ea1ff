"""Avro's regular types as columns: the plain schema that Polars decodes, and what its values then mean."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from rowmill.formats.avro_container import decode_long
from rowmill.formats.avro_schema import Type
from rowmill.formats.typed_frames import (
    MAX_DECIMAL_DIGITS,
    UnreadableFile,
    decimal_text,
    interval_texts,
    uuid_texts,
)
from rowmill.model import nested
from rowmill.model.datatypes import DECIMAL_DIGITS

_UNITS: dict[str, Any] = {"millis": "ms", "micros": "us", "nanos": "ns"}
_NANOSECONDS = {"time-millis": 10**6, "time-micros": 10**3}
_DAY = 86_400 * 10**9


def plain_schema(kind: Type, numbers: Iterator[int]) -> Any:
    """Return a schema that has the same encoding, and only what Polars decodes without loss.

    A map is an array of entries, and an int or an enum is a long. `numbers` make the names unique.
    """
    children = [plain_schema(each, numbers) for each in kind.children]
    if kind.kind == "union":
        return children
    if kind.kind == "record":
        return record_schema(children, numbers)
    if kind.kind in ("array", "map"):
        items = children[0] if kind.kind == "array" else record_schema(["string", children[0]], numbers)
        return {"type": "array", "items": items}
    plain: dict[str, Any] = {"type": "long" if kind.kind in ("int", "enum") else kind.kind}
    if kind.kind == "fixed":
        plain |= {"name": f"t{next(numbers)}", "size": kind.size}
    if kind.logical == "decimal" and kind.precision <= DECIMAL_DIGITS and _holds_38_digits(kind):
        plain |= {"logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    return plain if len(plain) > 1 else plain["type"]


def record_schema(fields: list[Any], numbers: Iterator[int]) -> Any:
    named = [{"name": f"f{number}", "type": each} for number, each in enumerate(fields)]
    return {"type": "record", "name": f"t{next(numbers)}", "fields": named}


def _holds_38_digits(kind: Type) -> bool:
    """Whether Polars decodes such a decimal: it takes up to 16 bytes, and checks a fixed size."""
    return kind.kind == "bytes" or (kind.size <= 16 and 10**kind.precision <= 2 ** (8 * kind.size - 1))


def meant(kind: Type, plain: pl.Series) -> pl.Series:
    """Return what a column of `plain_schema` stands for. A value that its type cannot have is left out."""
    kind = kind.if_not_null or kind
    if kind.kind == "record":
        members = zip(kind.names, kind.children, nested.members_of(plain).values(), strict=True)
        return nested.structs_of({name: meant(*each) for name, *each in members}, plain.is_not_null())  # type: ignore[arg-type]
    if kind.kind not in ("array", "map"):
        return _leaf(kind, plain)
    items, lengths = nested.items_of(plain)
    if kind.kind == "map":
        keys, values = nested.members_of(items).values()
        return nested.maps_of(keys, meant(kind.children[0], values), lengths)
    if (changed := meant(kind.children[0], items)) is items:
        return plain
    if kind.logical == "map":
        keys, values = nested.members_of(changed).values()
        return nested.maps_of(keys, values, lengths)
    return nested.lists_of(changed, lengths)


def may_lose_values(kind: Type) -> bool:
    """Whether `meant` can leave out a value: a map's repeated key, or one past its type's range."""
    is_limited = kind.kind == "map" or kind.logical in ("map", "decimal", "big-decimal", *_NANOSECONDS)
    return is_limited or any(map(may_lose_values, kind.children))


def _leaf(kind: Type, plain: pl.Series) -> pl.Series:
    logical = kind.logical or ""
    if kind.kind == "enum":
        if not plain.is_between(0, len(kind.names) - 1).all():
            raise UnreadableFile("it is damaged: an enum's value is none of its symbols")
        return pl.Series(kind.names, dtype=pl.String).gather(plain)
    if scale := _NANOSECONDS.get(logical):
        return (nested.only_where(plain.is_between(0, _DAY // scale - 1), plain) * scale).cast(pl.Time)
    if kind.kind == "int":
        if not plain.is_between(-(2**31), 2**31 - 1).all():
            raise UnreadableFile("it is damaged: an int has more than 32 bits")
        return plain.cast(pl.Int32).cast(pl.Date if logical == "date" else pl.Int32)
    if "timestamp" in logical:
        zone = None if logical.startswith("local") else "UTC"
        return plain.cast(pl.Datetime(_UNITS[logical.rpartition("-")[2]], zone))
    if logical == "decimal":
        return _decimals(kind, plain)
    if logical == "big-decimal":
        return pl.Series([None if each is None else _big_decimal(each) for each in plain], dtype=pl.String)
    if logical == "uuid":
        return uuid_texts(plain)
    return interval_texts(plain) if logical == "duration" else plain


def _decimals(kind: Type, plain: pl.Series) -> pl.Series:
    """Return decimals, or their text if they may have more digits than Polars holds."""
    if plain.dtype != pl.Binary:
        bounds = pl.Series([1 - 10**kind.precision, 10**kind.precision - 1], dtype=pl.Int128)
        unscaled = plain.to_physical()
        return nested.only_where((unscaled >= bounds[:1]) & (unscaled <= bounds[1:]), plain)
    texts = [None if each is None else _decimal_text(each, kind.scale, kind.precision) for each in plain]
    column = pl.Series(texts, dtype=pl.String)
    return column if kind.precision > DECIMAL_DIGITS else column.cast(pl.Decimal(kind.precision, kind.scale))


def _decimal_text(stored: bytes, scale: int, precision: int) -> str | None:
    unscaled = int.from_bytes(stored, signed=True)
    if abs(unscaled) >= 10**precision or abs(scale) > MAX_DECIMAL_DIGITS:
        return None
    return decimal_text(unscaled, scale)


def _big_decimal(stored: bytes) -> str | None:
    """Return the text of a decimal that has its own scale: its unscaled bytes, and then the scale."""
    try:
        size, start = decode_long(stored, 0)
        scale, end = decode_long(stored, start + max(size, 0))
    except IndexError:
        return None
    return (
        _decimal_text(stored[start : start + size], scale, MAX_DECIMAL_DIGITS) if end == len(stored) else None
    )
