"""Rows as MySQL sends them become typed columns. A value that its type cannot hold is kept as text."""

from collections.abc import Iterator, Sequence

import msgspec
import polars as pl

from rowmill.connectors.sql.mysql.columns import INTEGER_BITS, Column
from rowmill.connectors.sql.reader import Cells
from rowmill.model import frames, nested
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.reject import Fault

_NULL = 251
"""A cell's first byte is its length, or this, or one of `_LENGTH_BYTES`."""
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
"""How many bytes of length follow such a first byte, the lowest first."""

_INTEGERS = {16: pl.Int16(), 32: pl.Int32(), 64: pl.Int64(), 65: pl.UInt64()}
"""By the bits that a value needs, with its sign."""
_DTYPES: dict[str, pl.DataType] = {
    "float": pl.Float32(),
    "double": pl.Float64(),
    "year": pl.Int16(),
    "bit": pl.UInt64(),
    "date": pl.Date(),
    "time": pl.Time(),
    "json": frames.JSON,
}


def dtype_of(column: Column) -> pl.DataType:
    """Return the type in which a column is read. Whatever has no type of its own is MySQL's text."""
    if bits := INTEGER_BITS.get(column.kind):
        needed = bits + column.is_unsigned
        return next(dtype for size, dtype in _INTEGERS.items() if needed <= size)
    if column.kind == "decimal":
        precision, scale = column.sizes
        return pl.Decimal(precision, scale) if precision <= DECIMAL_DIGITS else frames.JSON
    if column.kind in ("datetime", "timestamp"):
        return frames.IN_UTC if column.is_zoned else frames.NAIVE
    if column.declared == "bit(1)":
        return pl.Boolean()
    return pl.Binary() if column.holds_bytes else _DTYPES.get(column.kind, pl.String())


class SentRows(msgspec.Struct, frozen=True):
    """Rows of MySQL's text protocol, with the name and type of each column."""

    packets: list[bytes]
    columns: Sequence[tuple[str, Column]]

    def __len__(self) -> int:
        return len(self.packets)

    def decode(self) -> Cells:
        values, unheld, texts, faults = {}, {}, {}, dict[int, Fault]()
        for (name, column), cells in zip(
            self.columns, cells_of(self.packets, len(self.columns)), strict=True
        ):
            if column.holds_bytes:
                values[name], texts[name] = cells, cells.bin.encode("hex")
                continue
            text = texts[name] = _as_utf8(cells)
            parsed = values[name] = _parsed(text, column)
            if parsed.null_count() > cells.null_count():
                rows = (parsed.is_null() & cells.is_not_null()).arg_true()
                shown = (cell.decode(errors="backslashreplace") for cell in cells.gather(rows))
                unheld[name] = dict(zip(rows, shown, strict=True))
                broken = (text.is_null() & cells.is_not_null()).arg_true()
                faults |= dict.fromkeys(broken, Fault("is not valid Unicode", name))
        return Cells(values, unheld, texts, faults)


def cells_of(packets: list[bytes], width: int) -> Iterator[pl.Series]:
    """Yield the bytes of each column of rows, in which each cell is its length and then its bytes."""
    rest = pl.Series(packets, dtype=pl.Binary)
    for _ in range(width):
        first = rest.bin.get(0).cast(pl.Int64)
        is_null = first == _NULL
        start, length = pl.repeat(1, len(rest), dtype=pl.Int64, eager=True), first * ~is_null
        for mark, count in _LENGTH_BYTES.items():
            if (is_long := first == mark).any():
                spelt = pl.zeros(len(rest), pl.Int64, eager=True)
                for at in range(min(count, 4)):  # no cell has 4 GiB
                    spelt += rest.bin.get(1 + at, null_on_oob=True).cast(pl.Int64) * 256**at
                length = spelt.zip_with(is_long, length)
                start += is_long.cast(pl.Int64) * count
        sliced = pl.DataFrame({"rest": rest, "start": start, "length": length}).select(
            cell=pl.col("rest").bin.slice(pl.col("start"), pl.col("length")),
            rest=pl.col("rest").bin.slice(pl.col("start") + pl.col("length")),
        )
        rest = sliced["rest"]
        yield nested.only_where(~is_null, sliced["cell"]).alias("")


def _as_utf8(cells: pl.Series) -> pl.Series:
    """Return bytes as text, with null for what is not UTF-8. MySQL stores half of a surrogate pair."""
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series(list(map(_text_or_none, cells)), dtype=pl.String)


def _text_or_none(cell: bytes | None) -> str | None:
    try:
        return None if cell is None else cell.decode()
    except UnicodeDecodeError:
        return None


def _parsed(texts: pl.Series, column: Column) -> pl.Series:
    """Return texts in their column's type, with null for each value that it cannot hold."""
    dtype = dtype_of(column)
    if dtype == frames.JSON and column.kind == "decimal":
        return frames.as_json(texts.str.replace("^0+([0-9])", "$1"))  # ZEROFILL pads it
    if dtype == frames.JSON:
        return frames.as_json(pl.Series(list(map(_compact_json, texts)), dtype=pl.String))
    if dtype == pl.Boolean:
        return texts == "1"
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False, cache=False)
    if dtype == pl.Time:
        return texts.str.to_time("%H:%M:%S%.f", strict=False, cache=False)
    if dtype == pl.Datetime:
        times = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
        return times.dt.replace_time_zone("UTC") if column.is_zoned else times
    return texts.cast(dtype, strict=False)


def _compact_json(text: str | None) -> str | None:
    """Return JSON on one line, or None if it is not JSON. MariaDB keeps the text, and checks it loosely."""
    try:
        return None if text is None else msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return None
