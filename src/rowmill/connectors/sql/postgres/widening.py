"""The wider type, in PostgreSQL, that holds new values and changes no stored one."""

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.postgres.types import TIMESTAMP, TIMESTAMPTZ, ColumnType

MAX_VARCHAR = 10_485_760
MAX_PRECISION = 1000
_INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}


def wider_type(kind: ColumnType, extent: Extent) -> str | None:
    """Return None if the type holds the extent already, or has no wider form."""
    if kind.name in _INTEGER_BITS:
        if extent.scale or extent.bits > 64:
            return "numeric"  # without a scale, 1 does not become 1.00
        wider = next(name for name, bits in _INTEGER_BITS.items() if bits >= extent.bits)
        return wider if _INTEGER_BITS[wider] > _INTEGER_BITS[kind.name] else None
    if kind.name == "date":
        return "timestamp" if extent.has_local_times else None
    if kind.container or not kind.sizes:
        return None
    size = kind.sizes[0]
    if kind.name == "numeric":
        digits, scale = max(extent.digits, size - kind.sizes[1]), max(extent.scale, kind.sizes[1])
        return f"numeric({digits + scale},{scale})" if size < digits + scale <= MAX_PRECISION else None
    if kind.name == "character varying" and extent.length > size:
        return f"character varying({extent.length})" if extent.length <= MAX_VARCHAR else "text"
    if kind.name in (TIMESTAMP, TIMESTAMPTZ, "time without time zone") and extent.second_places > size:
        return kind.declared.replace(f"({size})", f"({extent.second_places})")
    return None
