"""Turns the wire form of DuckDB's values into the types that the rest of a run works on."""

from functools import reduce
from operator import add, or_

import msgspec
import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.duckdb.types import ColumnType
from rowmill.connectors.sql.reader import Cells
from rowmill.model import frames, nested, time_limits
from rowmill.model.datatypes import DECIMAL_DIGITS

_INTERVAL = (
    r"^(?:(-?[0-9]+) years? ?)?(?:(-?[0-9]+) months? ?)?(?:(-?[0-9]+) days? ?)?"
    r"(?:(-?)0?([0-9]+):0?([0-9]+):0?([0-9.]+))?$"
)
_INFINITE = 2**63 - 1


class WireRows(Struct, frozen=True):
    frame: pl.DataFrame
    kinds: dict[str, ColumnType]

    def __len__(self) -> int:
        return self.frame.height

    def decode(self) -> Cells:
        wires = dict(zip(self.kinds, frames.columns_of(self.frame).values(), strict=True))
        held, unheld = {}, {}
        for name, wire in wires.items():
            held[name], is_unheld = _decoded(wire, self.kinds[name])
            if is_unheld is not None and is_unheld.any():
                held[name] = nested.only_where(~is_unheld, held[name])
                texts = frames.as_text(nested.with_leaves(wire.filter(is_unheld), _printable))
                unheld[name] = dict(zip(is_unheld.arg_true(), texts, strict=True))
        return Cells(held, unheld, wires)


def dtype_of(kind: ColumnType) -> pl.DataType:
    """Return the type in which a run holds the values of a DuckDB type."""
    return _decoded(pl.Series(dtype=kind.wire), kind)[0].dtype


def _decoded(wire: pl.Series, kind: ColumnType) -> tuple[pl.Series, pl.Series | None]:
    """Return the values, and which of them their type cannot hold, unless it holds all of this kind."""
    if kind.name in ("struct", "union") and kind.parts:
        given = nested.members_of(wire)
        members = {name: _decoded(given[name], part) for name, part in kind.parts.items()}
        marks = [each for _, each in members.values() if each is not None]
        if kind.name == "union":  # a struct cannot tell which member it is that is null
            marks.append(wire.is_not_null() & ~reduce(or_, (given[name].is_not_null() for name in members)))
        held = nested.structs_of({name: each for name, (each, _) in members.items()}, wire.is_not_null())
        return held, reduce(or_, marks) if marks else None
    if kind.parts:
        return _decoded_lists(wire, kind)
    if wire.dtype.is_temporal():
        is_infinite = wire.to_physical().cast(pl.Int64).abs() == _INFINITE
        is_far = time_limits.beyond_calendar(wire) | is_infinite.fill_null(False)
        return nested.only_where(~is_far, wire), is_far
    if kind.name == "interval":
        return _iso_intervals(wire), None
    if kind.name in ("json", "variant"):
        held = _json(wire)
    elif kind.name == "bignum":
        held = frames.as_json(wire)
    elif kind.name in ("hugeint", "uhugeint"):
        held = wire.cast(pl.Decimal(DECIMAL_DIGITS, 0), strict=False)
    elif kind.name in ("time", "time_ns"):
        held = wire.str.to_time("%H:%M:%S%.f", strict=False)
    else:
        return wire, None
    return held, held.is_null() & wire.is_not_null()


def _decoded_lists(wire: pl.Series, kind: ColumnType) -> tuple[pl.Series, pl.Series | None]:
    """Decode lists or maps."""
    items, lengths = nested.items_of(wire)
    if kind.name == "map":
        decoded, marks = _decoded(items, ColumnType("struct", "", items.dtype, kind.parts))
    else:
        decoded, marks = _decoded(items, kind.parts["item"])
    is_unheld = None if marks is None else nested.lists_of(marks, lengths).list.any().fill_null(False)
    if decoded is items:
        return wire, is_unheld
    lists = nested.lists_of(decoded, lengths)
    if kind.name != "map":
        return lists, is_unheld
    lists = lists if is_unheld is None else nested.only_where(~is_unheld, lists)  # no key may be null
    return lists.cast(pl.Map(*(each.dtype for each in nested.members_of(decoded).values()))), is_unheld


def _printable(leaf: pl.Series) -> pl.Series:
    """Return dates and timestamps as text, with a word for those that are infinite."""
    if not leaf.dtype.is_temporal():
        return leaf
    ticks = leaf.to_physical().cast(pl.Int64)
    words = ticks.replace_strict({_INFINITE: "infinity", -_INFINITE: "-infinity"}, default=None)
    return words.zip_with(words.is_not_null(), frames.as_text(leaf))


def _iso_intervals(texts: pl.Series) -> pl.Series:
    """Return intervals as ISO 8601, in which each part has its own sign."""
    years, months, days, sign, *clock = texts.str.extract_groups(_INTERVAL).struct.unnest()
    date = [(amount + unit).fill_null("") for amount, unit in zip((years, months, days), "YMD", strict=True)]
    time = [
        nested.only_where(amount != "0", sign + amount + unit).fill_null("")
        for amount, unit in zip(clock, "HMS", strict=True)
    ]
    spelt = ("P" + reduce(add, date) + "T" + reduce(add, time)).str.strip_suffix("T").replace("P", "PT0S")
    return nested.only_where(texts.is_not_null(), spelt).alias("")


def _json(texts: pl.Series) -> pl.Series:
    """Return a JSON column, with null for what only DuckDB takes for JSON, such as NaN."""
    checked = []
    for text in texts.to_list():
        try:
            checked.append(text and msgspec.json.format(text, indent=-1))
        except (ValueError, RecursionError):
            checked.append(None)
    return frames.as_json(pl.Series(checked, dtype=pl.String))
