"""Puts values in the wire form of a DuckDB column, and finds those that it would refuse, round or cut."""

from collections.abc import Callable
from functools import reduce
from operator import add

import polars as pl

from rowmill.connectors.sql.duckdb.types import SECOND_PLACES, TAG, TIMETZ, ColumnType
from rowmill.connectors.sql.target import ZONE_ADVICE
from rowmill.model import frames, nested, time_limits, zones
from rowmill.model.names import match_names
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.model.zones import Fitted, faults_at
from rowmill.schema import json_parts
from rowmill.schema.casts import Cells, cast

_PAST_MICROSECONDS = r"(:[0-9]{2}\.[0-9]{6})([0-9]{1,3})"
_FRACTION = r"[0-9]+(?:\.[0-9]{1,6}0*)?"
_INTERVAL_PART = f"-?(?:[0-9]+ *[a-z]+|{_FRACTION} *s[a-z]*|[0-9]+:[0-9]+(?::{_FRACTION})?)"
# What DuckDB reads exactly. It would also take 1.5 as an integer, an empty text as the bit 0, and so on.
_SPELLINGS = {
    "integer": r"^[+-]?[0-9]+(?:\.0*)?$",
    "bit": "^[01]+$",
    TIMETZ: rf"^[0-9]{{1,2}}:[0-9]{{2}}(?::{_FRACTION})?(?:Z|[+-][0-9:]+)$",
    "interval": f"(?i)^(?:[@ ]*(?:{_INTERVAL_PART}|ago))+$",
}
_ISO_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_ISO_PARTS = [f"(?:(-?[0-9.]+){letter})?" for letter in "YMWDHMS"]
_ISO_DURATION = f"^-?P{''.join(_ISO_PARTS[:4])}(?:T{''.join(_ISO_PARTS[4:])})?$"


class ValueFitter:
    def __init__(self, respell: Callable[[pl.Series, ColumnType], pl.Series], timezone: str | None) -> None:
        """`respell` gives the wire form of what DuckDB reads each text as, or null if it cannot."""
        self._respell, self._timezone = respell, timezone

    def fit(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """Fit a column that has been cast to `kind.field`, if there is one. This may query the database."""
        if is_wire_form(column.dtype, kind):
            return column, {}
        if column.null_count() == len(column):
            return pl.Series(dtype=kind.wire).clear(len(column)), {}
        if kind.parts:
            return self._fit_container(name, column, kind)
        if kind.wire == pl.Datetime and kind.name.endswith("_ns"):
            return self._fit_nanoseconds(name, column, kind)
        if kind.name == "time_ns":
            return self._fit_text(name, column, frames.as_text(column), kind)
        if kind.name in ("varchar", "blob"):
            return frames.as_text(column).cast(kind.wire), {}
        if kind.field(name):
            return _fit_cast(name, column, kind)
        return self._fit_text(name, column, _spelt(column, kind), kind)

    def _fit_text(self, name: str, column: pl.Series, texts: pl.Series, kind: ColumnType) -> Fitted:
        """Fit values that only DuckDB can read. They get its spelling, so that equal keys look alike."""
        read = self._respell(texts, kind)
        if pattern := _SPELLINGS.get("integer" if kind.is_integer else kind.name):
            read = nested.only_where(texts.str.contains(pattern), read)
        elif kind.name not in ("uuid", "json", "enum"):
            read = nested.only_where(_without_zeros(frames.as_text(read)) == _without_zeros(texts), read)
        wanted = "one of the values of its ENUM" if kind.name == "enum" else f"exactly a {kind.declared}"
        is_lost = read.is_null() & column.is_not_null()
        return read, faults_at(is_lost, column, f"is not {wanted}", name)

    def _fit_nanoseconds(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """rowmill's casts end at microseconds, so the rest of each time is put back afterwards."""
        texts = frames.as_text(column)
        rest = texts.str.extract(_PAST_MICROSECONDS, 2).str.pad_end(3, "0").cast(pl.Int128).fill_null(0)
        times, faults = self._read(Field(name, "datetime"), texts.str.replace(_PAST_MICROSECONDS, "$1"), kind)
        ticks = frames.comparable(times).to_physical().cast(pl.Int128) * pl.Series([1000]) + rest
        is_held = ticks.cast(pl.Int64, strict=False).is_between(2 - 2**63, 2**63 - 2).fill_null(False)
        fitted = nested.only_where(is_held, ticks).cast(pl.Int64).cast(kind.wire)
        return fitted, faults_at(~is_held & ticks.is_not_null(), column, _out_of_range(kind), name) | faults

    def _read(self, field: Field, column: pl.Series, kind: ColumnType) -> Fitted:
        """Cast values to a field, as those of a whole column have been."""
        column, faults = cast(field, Cells.of_column(column))
        if field.type != "datetime":
            return column, faults
        column, unzoned = zones.of_one_kind(
            column, zoned=kind.has_zone, timezone=self._timezone, field=field.name, advice=ZONE_ADVICE
        )
        return column, unzoned | faults

    def _fit_part(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """Fit the items or members of a container."""
        faults: dict[int, Fault] = {}
        if kind.name == "json":
            column = frames.to_json(column)
        elif (field := kind.field(name)) and field.type != "string" and not is_wire_form(column.dtype, kind):
            column, faults = self._read(field, column, kind)
        column, unfit = self.fit(name, column, kind)
        return column, unfit | faults

    def _fit_container(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        is_list = kind.name in ("list", "array")
        own_types = (pl.List, pl.Array) if is_list else (pl.Map,) if kind.name == "map" else (pl.Struct,)
        faults: dict[int, Fault] = {}
        if not (nested.is_container(column.dtype) and column.dtype in own_types):
            column, faults = cast(Field(name, "array" if is_list else "object"), Cells.of_column(column))
        fit = self._fit_list if is_list else self._fit_map if kind.name == "map" else self._fit_struct
        fitted, unfit = fit(name, column, kind)
        return fitted, unfit | faults

    def _fit_list(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        if column.dtype == frames.JSON:
            texts, lengths = json_parts.items_of(frames.comparable(column))
            items = frames.as_json(nested.only_where(texts != "null", texts))
        else:
            items, lengths = nested.items_of(column)
        items, faults = self._fit_part(f"{name}[]", items, kind.parts["item"])
        faults = _of_owners(faults, lengths)
        if kind.size is not None:
            faults |= faults_at(lengths != kind.size, column, f"does not have {kind.size} items", name)
        return nested.lists_of(items, lengths), faults

    def _fit_map(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        if column.dtype == frames.JSON:
            objects = frames.to_values(column)
            lengths = pl.Series([None if each is None else len(each) for each in objects], dtype=pl.UInt32)
            keys = pl.Series([key for each in objects for key in each or ()], dtype=pl.String)
            members = frames.json_of([value for each in objects for value in (each or {}).values()])
        else:
            entries, lengths = nested.items_of(column)
            keys, members = nested.members_of(entries).values()
        keys, faults = self._fit_part(name, keys, kind.parts["key"])
        members, unfit = self._fit_part(name, members, kind.parts["value"])
        owners = nested.owners_of(lengths)
        is_good = pl.DataFrame({"owner": owners, "key": keys}).to_struct().is_first_distinct()
        is_good &= keys.is_not_null()
        unkeyed = dict.fromkeys((~is_good).arg_true(), Fault("has an empty key, or a key twice", name))
        faults = _of_owners(unkeyed | unfit | faults, lengths)
        is_kept = ~owners.is_in(list(faults))  # Polars makes no map with such keys
        lengths = lengths.clone().scatter(list(faults), None)
        return nested.maps_of(keys.filter(is_kept), members.filter(is_kept), lengths), faults

    def _fit_struct(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """Match members by name. DuckDB would drop those that it does not know."""
        given = _members(column, list(kind.parts))
        spellings = match_names(list(kind.parts), given)
        members, faults = {}, dict[int, Fault]()
        for member, part in kind.parts.items():
            values = given.pop(spellings[member]) if member in spellings else pl.Series().clear(len(column))
            members[member], unfit = self._fit_part(f"{name}.{member}", values, part)
            faults = unfit | faults
        for values in given.values():
            faults |= faults_at(values.is_not_null(), column, "has a member that its column lacks", name)
        if kind.name == "union":
            is_set = [each.is_not_null().cast(pl.UInt8) for each in members.values()]
            is_unclear = column.is_not_null() & (reduce(add, is_set) != 1)
            faults = faults_at(is_unclear, column, "does not set one member of its UNION", name) | faults
            members = {TAG: reduce(add, (each * number for number, each in enumerate(is_set)))} | members
        return nested.structs_of(members, column.is_not_null()), faults


def is_wire_form(dtype: pl.DataType, kind: ColumnType) -> bool:
    """Whether a column of this kind stores every value of a Polars type as it is."""
    if kind.parts:
        is_free = kind.name not in ("array", "union")
        return (
            is_free
            and dtype == kind.wire
            and all(is_wire_form(each.wire, each) for each in kind.parts.values())
        )
    is_checked = kind.name in SECOND_PLACES or (kind.wire == pl.String and kind.name != "varchar")
    return dtype == kind.wire and not is_checked


def _fit_cast(name: str, column: pl.Series, kind: ColumnType) -> Fitted:
    """Narrow values that have the widest type of their kind."""
    column, finer = frames.comparable(column), f"has more digits than its column, {kind.declared}"
    if kind.name == "time":
        return frames.as_text(column), faults_at(time_limits.beyond_python(column), column, finer, name)
    fitted = column.cast(kind.wire, strict=False)
    if kind.name == "float":
        is_changed = (fitted.cast(pl.String).cast(pl.Float64) != column) & (fitted.cast(pl.Float64) != column)
        return fitted, faults_at(is_changed, column, finer, name)
    if kind.name in SECOND_PLACES:
        is_changed = column.dt.microsecond() % int(10 ** (6 - SECOND_PLACES[kind.name])) != 0
        return fitted, faults_at(is_changed, column, finer, name)
    return fitted, faults_at(fitted.is_null() & column.is_not_null(), column, _out_of_range(kind), name)


def _out_of_range(kind: ColumnType) -> str:
    return f"is out of the range of its column, {kind.declared}"


def _spelt(column: pl.Series, kind: ColumnType) -> pl.Series:
    """Return values as the text that DuckDB is to read."""
    if kind.name == "json":
        return (
            frames.as_text(column) if column.dtype == pl.String else frames.comparable(frames.to_json(column))
        )
    if kind.name == "uuid" and column.dtype == pl.Binary:
        return column.bin.encode("hex")
    texts = frames.as_text(column)
    if kind.name == "interval":
        return _intervals(texts.str.strip_chars())
    return texts if kind.name == "enum" else texts.str.strip_chars()


def _intervals(texts: pl.Series) -> pl.Series:
    """Respell ISO 8601 durations and plus signs, which DuckDB does not read."""
    amounts = texts.str.extract_groups(_ISO_DURATION).struct.unnest()
    parts = [(each + f" {unit} ").fill_null("") for each, unit in zip(amounts, _ISO_UNITS, strict=True)]
    words = reduce(add, parts)
    signed = (words + "ago").zip_with(texts.str.starts_with("-"), words.str.strip_chars())
    return signed.zip_with(words != "", texts.str.replace_all(r"(^| )\+", "$1"))


def _without_zeros(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"(\.[0-9]*[1-9])0+$|\.0+$", "$1")


def _members(objects: pl.Series, names: list[str]) -> dict[str, pl.Series]:
    """Return the members of structs or JSON objects. Of the latter's, all but `names` count as one."""
    if objects.dtype != frames.JSON:
        return nested.members_of(objects)
    decoded = [each or {} for each in frames.to_values(objects)]
    spelt = {keys: match_names(names, keys) for keys in set(map(tuple, decoded))}
    known = [{name: each.pop(key) for name, key in spelt[tuple(each)].items()} for each in decoded]
    others = pl.Series([any(value is not None for value in each.values()) or None for each in decoded])
    return {name: frames.json_of([each.get(name) for each in known]) for name in names} | {"": others}


def _of_owners(faults: dict[int, Fault], lengths: pl.Series) -> dict[int, Fault]:
    """Return the faults of items as those of their lists."""
    owners = nested.owners_of(lengths).gather(list(faults)) if faults else ()
    return dict(zip(owners, faults.values(), strict=True))
