"""A result's columns and its undecoded rows, for which PyMySQL has no public interface.

Its cursors make a Python object of each cell, which takes several times as long as all the rest of a load.
"""

from collections.abc import Iterator
from struct import Struct
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from rowmill.connectors.sql.mysql.columns import Column

MAX_BATCH_BYTES = 8 << 20
BINARY_CHARSET = 63

_HEADER = Struct("<IB")
"""Three bytes of a packet's length and one of its number, and then its first byte."""
_FIRST_SPECIAL_BYTE = 0xFE
"""A packet that begins with this or more is the end of the rows, an error, or a row of over 16 MiB."""
_KINDS = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
    FIELD_TYPE.NULL: "longtext",
}
_TIMES = {FIELD_TYPE.TIME: "time", FIELD_TYPE.DATETIME: "datetime", FIELD_TYPE.TIMESTAMP: "timestamp"}


def last_columns(driver: Any) -> list[tuple[str, Column]]:
    """Return the name and type of each column of the driver's last result."""
    return [(field.name, Column(_declared(field))) for field in driver._result.fields]


def _declared(field: Any) -> str:
    code, is_unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _TIMES:
        return f"{_TIMES[code]}({min(field.scale, 6)})" if field.scale else _TIMES[code]
    if field.flags & (FLAG.ENUM | FLAG.SET) and field.charsetnr != BINARY_CHARSET:
        return "enum" if field.flags & FLAG.ENUM else "set"
    if code == FIELD_TYPE.BIT:
        return f"bit({field.length})"
    if code == FIELD_TYPE.NEWDECIMAL:
        digits = field.length - (field.scale > 0) - (not is_unsigned)  # without its point and its sign
        return f"decimal({min(max(digits, field.scale, 1), 65)},{field.scale})"
    if kind := _KINDS.get(code):
        return f"{kind} unsigned" if is_unsigned and kind.endswith("int") else kind
    return "longblob" if field.charsetnr == BINARY_CHARSET else "longtext"


def row_packets(driver: Any, statement: str, rows_a_batch: int) -> Iterator[list[bytes]]:
    """Run a SELECT, and yield its rows in batches. The connection is closed if not all of them are taken."""
    driver.query(statement, unbuffered=True)
    result, has_ended = driver._result, False
    rows: list[bytes] = []
    size = 0
    try:
        while True:
            size += _take_buffered(driver, rows)
            packet = driver._read_packet()  # it raises for an error, and for a connection that is cut
            if has_ended := result._check_packet_is_eof(packet):
                break
            rows.append(packet.get_all_data())
            size += len(rows[-1])
            while len(rows) >= rows_a_batch or size > MAX_BATCH_BYTES:
                yield rows[:rows_a_batch]
                rows, size = rows[rows_a_batch:], 0
    finally:
        result.unbuffered_active = False  # or the driver would read all the other rows
        if not has_ended:
            driver._force_close()
    for start in range(0, len(rows), rows_a_batch):
        yield rows[start : start + rows_a_batch]


def _take_buffered(driver: Any, rows: list[bytes]) -> int:
    """Append the ordinary rows that have arrived whole, and return their size. The rest are the driver's."""
    try:
        buffered = driver._rfile.peek()
    except OSError:  # the driver meets the end of the stream next, and reports it
        return 0
    start, end, count = 0, len(buffered), len(rows)
    unpack, append = _HEADER.unpack_from, rows.append
    while start + 5 <= end:
        header, first_byte = unpack(buffered, start)
        stop = start + 4 + (header & 0xFFFFFF)
        if stop > end or first_byte >= _FIRST_SPECIAL_BYTE:
            break
        append(buffered[start + 4 : stop])
        start = stop
    driver._rfile.read(start)
    driver._next_seq_id = (driver._next_seq_id + len(rows) - count) % 256
    return start
