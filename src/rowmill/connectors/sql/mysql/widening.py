"""The wider type, in MySQL, that holds new values and changes no stored one."""

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.mysql.columns import FLAGS, INTEGER_BITS, Column

MAX_PRECISION, MAX_SCALE = 65, 30
MAX_VARCHAR = 4000
"""Longer text gets a LONGTEXT, since a row has 65,535 bytes for all its VARCHARs."""


def wider_type(column: Column, extent: Extent) -> str | None:
    """Return None if the type holds the extent already, or has no wider form."""
    kind, sizes = column.kind, column.sizes
    if column.declared in FLAGS or column.declared.endswith(" zerofill"):
        return None
    if kind in INTEGER_BITS:
        return _wider_integer(column, extent)
    if kind == "decimal":
        return _wider_decimal(column, extent, sizes[0] - sizes[1], sizes[1])
    if kind == "varchar" and extent.length > sizes[0]:
        return f"varchar({extent.length})" if extent.length <= MAX_VARCHAR else "longtext"
    if kind == "date" and extent.has_local_times:
        return f"datetime({extent.second_places})" if extent.second_places else "datetime"
    if kind in ("datetime", "timestamp") and extent.second_places > sum(sizes):
        return f"{kind}({extent.second_places})"
    return None


def _wider_integer(column: Column, extent: Extent) -> str | None:
    own = INTEGER_BITS[column.kind]
    needed = extent.bits - column.is_unsigned
    if extent.scale or needed > 64 or extent.digits > len(str(2**64)):
        return _wider_decimal(column, extent, len(str(2**own)), -1)
    if needed <= own:
        return None
    wider = next(name for name, bits in INTEGER_BITS.items() if bits >= needed)
    return f"{wider} unsigned" if column.is_unsigned else wider


def _wider_decimal(column: Column, extent: Extent, own_digits: int, own_scale: int) -> str | None:
    """An integer's `own_scale` is -1, so that any decimal is wider."""
    digits, scale = max(own_digits, extent.digits), max(own_scale, extent.scale)
    if (digits, scale) == (own_digits, own_scale) or digits + scale > MAX_PRECISION or scale > MAX_SCALE:
        return None
    return f"decimal({digits + scale},{scale}){' unsigned' * column.is_unsigned}"
