"""Puts values in the form that a MySQL column reads, and finds those that even strict mode would change.

That form is text: hexadecimal for bytes, and a whole number for a BIT.
"""

import json
import re

import polars as pl

from rowmill.connectors.sql.mysql.columns import FLAGS, INTEGER_BITS, TEXTS, Column
from rowmill.model import frames, nested, time_limits
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Type
from rowmill.model.values import survives_a_float
from rowmill.model.zones import Fitted, faults_at

_FIELD_TYPES: dict[str, Type] = {
    **dict.fromkeys([*INTEGER_BITS, "year"], "integer"),
    **dict.fromkeys([*TEXTS, "enum", "set"], "string"),
    "float": "number",
    "double": "number",
    "date": "date",
    "datetime": "datetime",
    "timestamp": "datetime",
}
_TRUTHS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0"}
_TIME = r"^-?[0-9]{1,3}:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?$"
_PAST_THE_CATALOG = r"[\x{10000}-\x{10FFFF}]"

Checks = dict[str, pl.Series]
"""For each reason to reject a value, the values that it applies to."""


def field_of(name: str, column: Column) -> Field | None:
    """Return what rowmill casts a value to. None where `fit` or the database must read the text."""
    if column.declared in FLAGS:
        return None
    if column.kind == "bit" or (column.kind == "bigint" and column.is_unsigned):
        return Field(name, "number", scale=0)
    if column.kind == "decimal":
        precision, scale = column.sizes
        is_held = precision <= DECIMAL_DIGITS and scale < DECIMAL_DIGITS
        return Field(name, "number", scale=scale) if is_held else None
    kind = "string" if column.holds_bytes else _FIELD_TYPES.get(column.kind)
    return kind and Field(name, kind)


def fit(name: str, values: pl.Series, column: Column, *, parses_json: bool) -> Fitted:
    """Fit values that have been cast to `field_of` their column.

    `parses_json` says that the server stores the numbers in JSON as 64 bits, as MySQL does and MariaDB not.
    """
    texts = _texts(values, column)
    checks = _checks(values, texts, column)
    if column.kind == "json" and parses_json:
        checks["has a number that MySQL's JSON would round"] = _has_long_numbers(texts)
    faults: dict[int, Fault] = {}
    for reason, is_wrong in checks.items():
        faults = faults_at(is_wrong, values, reason, name) | faults
    return texts, faults


def _texts(values: pl.Series, column: Column) -> pl.Series:
    kind, dtype = column.kind, values.dtype
    if column.holds_bytes:
        return (values if dtype == pl.Binary else frames.as_text(values).cast(pl.Binary)).bin.encode("hex")
    if column.declared in FLAGS:
        return frames.as_text(values).str.strip_chars().str.to_lowercase().replace(_TRUTHS)
    if kind == "float":  # the shortest text of the largest FLOAT is out of its range
        return values.cast(pl.Float32).cast(pl.Float64).cast(pl.String)
    if kind in ("datetime", "timestamp"):
        return frames.as_text(frames.comparable(values))  # the session is in UTC
    if kind == "json":
        is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
        return values.cast(pl.String) if is_text else frames.comparable(frames.to_json(values))
    if kind == "time" and isinstance(dtype, pl.Duration):
        scale = time_limits.NANOSECONDS[dtype.time_unit]
        clocks = [None if ticks is None else _clock(ticks * scale) for ticks in values.to_physical()]
        return pl.Series(clocks, dtype=pl.String)
    if kind == "uuid" and dtype == pl.Binary:
        return values.bin.encode("hex")
    return frames.as_text(values)


def _checks(values: pl.Series, texts: pl.Series, column: Column) -> Checks:
    kind, sizes = column.kind, column.sizes
    too_fine = f"has more digits than its column, {column.declared}"
    if column.declared in FLAGS:
        return {"not true, false or a whole number": ~texts.str.contains("^[+-]?[0-9]{1,3}$")}
    if kind == "bit":
        return {f"is out of the range of its column, {column.declared}": values < 0}
    if kind == "year":
        return {"is not a year from 1901 to 2155": (values != 0) & ~values.is_between(1901, 2155)}
    if kind in ("float", "double"):
        return {
            "is not finite, which MySQL's numbers must be": ~values.is_finite(),
            too_fine: _is_rounded(values, column),
        }
    if kind in ("date", "datetime", "timestamp", "time"):
        places = sizes[0] if sizes else 0
        checks = {too_fine: texts.str.contains(rf"\.[0-9]{{{places}}}[0-9]*[1-9]")} if kind != "date" else {}
        if kind == "time":
            return {"not a time such as 13:45:00": ~texts.str.contains(_TIME)} | checks
        return {
            "is outside the years 1 to 9999": ~texts.str.contains("^[0-9]{4}-") | (texts < "0001")
        } | checks
    if kind == "char":
        return {f"ends in a space, which its column, {column.declared}, drops": texts.str.ends_with(" ")}
    if kind == "binary":
        return {f"is not as long as its column, {column.declared}": texts.str.len_bytes() != 2 * sizes[0]}
    if kind in ("enum", "set"):
        shown = texts.str.replace_all(_PAST_THE_CATALOG, "?")
        labels = [re.sub("[\U00010000-\U0010ffff]", "?", each) for each in column.labels]
        if kind == "enum":
            return {"is not one of its column's values": ~shown.is_in(labels)}
        members, counts = nested.items_of(shown.str.split(","))
        is_known = nested.lists_of(members.is_in(labels), counts).list.all()
        given = texts.str.split(",").list
        return {
            "has a member that its column lacks": (texts != "") & ~is_known,
            "has a member twice, and its column would keep one": given.n_unique() < given.len(),
        }
    return {}


def _is_rounded(values: pl.Series, column: Column) -> pl.Series:
    changed = values.is_nan()
    if column.kind == "float":
        single = values.cast(pl.Float32)
        changed = (single.cast(pl.String).cast(pl.Float64) != values) & (single.cast(pl.Float64) != values)
    if column.sizes:
        changed |= values.round(column.sizes[-1]) != values
    return changed


def _clock(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    sign = "-" if nanoseconds < 0 else ""
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"


def _has_long_numbers(texts: pl.Series) -> pl.Series:
    """Mark the JSON texts with a number that is neither a 64-bit integer nor a float."""
    doubtful = texts.str.contains("[0-9.]{16}|[0-9][eE][+-]?[0-9]{3}").arg_true()
    rounded = [index for index in doubtful if not all(map(_fits_64_bits, _numbers_in(texts[index])))]
    return pl.repeat(False, len(texts), eager=True).scatter(pl.Series(rounded, dtype=pl.UInt32), True)


def _numbers_in(text: str) -> list[str]:
    numbers: list[str] = []
    try:
        json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    except (ValueError, RecursionError):  # the database will refuse it
        return []
    return numbers


def _fits_64_bits(number: str) -> bool:
    is_integer = bool(re.fullmatch("-?[0-9]{1,20}", number)) and -(2**63) <= int(number) < 2**64
    return is_integer or survives_a_float(number)
