"""Parquet timestamps that Polars would read as other values.

INT96, as Spark, Hive and Impala write it, is any day with nanoseconds, which no 64-bit type holds. Polars
reads it as nanoseconds, which reach from 1677 to 2262, and gives its largest value for any other time. So
each is read in the unit that its values need. Timestamps from before logical types get their zone, UTC.
"""

from collections.abc import Callable, Iterator
from typing import IO, Any

import polars as pl
from msgspec import Struct

from rowmill.formats.parquet_footer import Footer
from rowmill.model import frames, nested

_OUT_OF_RANGE = 2**63 - 1
_MICROSECONDS_A_DAY = 86_400_000_000
_JULIAN_DAY_0 = -2_440_588 * _MICROSECONDS_A_DAY
"""The first time that INT96 holds, in microseconds from 1970."""


class NoExactType(ValueError):
    pass


class _Leaf(Struct):
    """One leaf of a column, and what its values need."""

    is_int96: bool
    is_legacy_utc: bool
    has_nanoseconds: bool = False
    has_far_dates: bool = False

    def see(self, values: pl.Series) -> None:
        if self.is_int96 and _is_nanoseconds(values.dtype):
            numbers = values.to_physical()
            is_far = numbers == _OUT_OF_RANGE
            self.has_far_dates |= is_far.any()
            self.has_nanoseconds |= (numbers.filter(~is_far) % 1000 != 0).any()


_Columns = dict[int, list[_Leaf]]
"""The leaves of some columns, by the column's number."""


def exact_scan(
    file: IO[bytes], footer: Footer, rows: slice | None, copy_with: Callable[[bytes], IO[bytes]]
) -> pl.LazyFrame:
    """Scan a file, or some rows of it, with no timestamp changed.

    An INT96 leaf has microseconds, unless it needs nanoseconds. A column that needs both range and
    nanoseconds is ISO 8601 text. `copy_with` gives a copy of the file that has another footer.
    """
    scan = scan_file(file, rows)
    schema = scan.collect_schema()
    found = {
        number: [_Leaf(leaf.is_int96, leaf.is_legacy_utc) for leaf in leaves]
        for number, leaves in enumerate(footer.leaves)
        if any(leaf.is_int96 or leaf.is_legacy_utc for leaf in leaves)
    }
    for _, leaf, values in _values(scan, _having(found, lambda leaf: leaf.is_int96)):
        leaf.see(values)
    if far := _having(found, lambda leaf: leaf.has_far_dates):
        stored = scan_file(copy_with(footer.plain()), rows)
        for _, leaf, values in _values(stored, far):
            if leaf.has_far_dates:
                leaf.has_nanoseconds |= values.to_frame().select((_nanoseconds(pl.first()) > 0).any()).item()
    as_text = _having(found, lambda leaf: leaf.has_nanoseconds and leaf.has_far_dates)
    read_as, final = dict(schema), dict(schema)
    for number, (name, dtype) in enumerate(schema.items()):
        if number in as_text and dtype.is_nested():
            raise NoExactType(f"{name} nests times that have nanoseconds beside years outside 1677 to 2262")
        if number in found:
            read_as[name] = _retyped(dtype, iter(found[number]), for_reading=True)
            final[name] = _retyped(dtype, iter(found[number]), for_reading=False)
    exact = scan_file(file, rows, read_as)
    columns = [pl.nth(number).cast(dtype) for number, dtype in enumerate(final.values())]
    _refuse_overflows(exact, {number: far[number] for number in far if schema.dtypes()[number].is_nested()})
    for number, (name, dtype) in enumerate(final.items()):
        if number in far and not dtype.is_nested():
            twelve_bytes = pl.col(alias := f"rowmill INT96 {number}")
            exact = pl.concat([exact, stored.select(pl.nth(number).alias(alias))], how="horizontal")
            times = _microseconds(twelve_bytes).cast(dtype)
            times = _text(times, _nanoseconds(twelve_bytes)) if number in as_text else times
            columns[number] = times.alias(name)
    return exact.select(columns)


def scan_file(
    file: IO[bytes], rows: slice | None = None, schema: dict[str, Any] | None = None
) -> pl.LazyFrame:
    file.seek(0)  # Polars reads a file without a descriptor from where it stands
    scan = pl.scan_parquet(file, schema=schema)
    return scan[rows] if rows else scan


def _having(columns: _Columns, test: Callable[[_Leaf], bool]) -> _Columns:
    return {number: leaves for number, leaves in columns.items() if any(map(test, leaves))}


def _values(scan: pl.LazyFrame, columns: _Columns) -> Iterator[tuple[str, _Leaf, pl.Series]]:
    """Reads only these columns, and gives each leaf's values in batches, with its column's name."""
    for frame in scan.select(map(pl.nth, columns)).collect_batches() if columns else ():
        for leaves, (name, column) in zip(columns.values(), frames.columns_of(frame).items(), strict=True):
            for leaf, values in zip(leaves, nested.leaves_of(column), strict=True):
                yield name, leaf, values


def _refuse_overflows(scan: pl.LazyFrame, columns: _Columns) -> None:
    """Raise for a time that has overflowed as `_microseconds` describes, which Polars reads as another."""
    for name, leaf, values in _values(scan, columns):
        if leaf.has_far_dates and (values.to_physical() < _JULIAN_DAY_0).any():
            raise NoExactType(f"{name} nests an INT96 time whose day has overflowed")


def _microseconds(stored: pl.Expr) -> pl.Expr:
    """Return the microseconds from 1970, in arithmetic that wraps around at 64 bits.

    Spark's overflows near the year 290,000 and writes a day before the first, which only this undoes.
    """
    day = stored.bin.tail(4).bin.reinterpret(dtype=pl.Int32, endianness="little").cast(pl.Int64)
    nanoseconds = stored.bin.head(8).bin.reinterpret(dtype=pl.Int64, endianness="little")
    return day * _MICROSECONDS_A_DAY + _JULIAN_DAY_0 + nanoseconds // 1000


def _nanoseconds(stored: pl.Expr) -> pl.Expr:
    """Return the nanoseconds past the last microsecond. INT96 begins with the nanoseconds of its day."""
    return stored.bin.head(8).bin.reinterpret(dtype=pl.Int64, endianness="little") % 1000


def _text(microseconds: pl.Expr, nanoseconds: pl.Expr) -> pl.Expr:
    fine = microseconds.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f") + nanoseconds.cast(pl.String).str.zfill(3)
    return pl.when(nanoseconds > 0).then(fine).otherwise(microseconds.dt.to_string(frames.ISO_DATETIME))


def _is_nanoseconds(dtype: Any) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"


def _retyped(dtype: Any, leaves: Iterator[_Leaf], *, for_reading: bool) -> Any:
    """Return `dtype` as its leaves need it.

    A scan takes no other zone, and a map's units only from a list type.
    """

    def retyped(inner: Any) -> Any:
        return _retyped(inner, leaves, for_reading=for_reading)

    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: retyped(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.Map):
        key, value = retyped(dtype.key), retyped(dtype.value)
        return pl.List(pl.Struct({"key": key, "value": value})) if for_reading else pl.Map(key, value)
    if isinstance(dtype, pl.List):
        return pl.List(retyped(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(retyped(dtype.inner), dtype.size)
    leaf = next(leaves)
    if leaf.is_int96 and _is_nanoseconds(dtype) and (leaf.has_far_dates or not leaf.has_nanoseconds):
        return pl.Datetime("us", dtype.time_zone)
    if leaf.is_legacy_utc and not for_reading and isinstance(dtype, pl.Datetime):
        return pl.Datetime(dtype.time_unit, dtype.time_zone or "UTC")
    return dtype
