"""Lines of JSON, held as columns. Whatever columns cannot do exactly is done to the decoded rows instead."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import chain, compress
from typing import Any

import polars as pl
from msgspec import Struct, structs

from rowmill.model import frames, json_columns, json_members, nested, values
from rowmill.model.columns import Column, Indexes, values_by_key
from rowmill.model.json_members import LineLayout, Members
from rowmill.model.line_column import LineColumn
from rowmill.model.names import match_names
from rowmill.model.records import (
    Decoded,
    Header,
    Records,
    RowRecords,
    as_columns,
    new_names,
    selected_fields,
    some,
    spliced,
    without,
)
from rowmill.model.reject import Fault
from rowmill.model.values import Record

Edit = Callable[[Record], Record]
"""A picklable function that does to one record's keys what a step has done to the columns."""


class _Source(Struct, frozen=True):
    """The lines as they were read, and their members."""

    lines: LineColumn
    members: Members
    layout: LineLayout
    has_escapes: bool


class JsonRecords(RowRecords):
    """Records whose fields are the members of their lines, or columns that steps have put.

    Columns do not tell each record's order of keys. So the steps' edits are kept, and made again to the
    decoded lines when rows are asked for.
    """

    def __init__(
        self,
        source: _Source,
        keys: dict[str, str],
        typed: Mapping[str, pl.Series],
        edits: tuple[Edit, ...],
        made: dict[str, Column],
        absent: dict[str, pl.Series],
    ) -> None:
        """Hold the members of some lines.

        Args:
            source: The lines and their members.
            keys: For each field that is a member, that member's key in the lines.
            typed: The other fields.
            edits: What steps have done, in order.
            made: The columns that have been made of members so far, by key.
            absent: For each of `typed` that not every record has, the records that lack it.
        """
        super().__init__(None if edits else source.lines, None, typed, from_json=True)
        self._source, self._member_keys, self._edits, self._made = source, keys, edits, made
        self._absent, self.width = absent, len(source.members)

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonRecords, (
            self._source,
            self._member_keys,
            self._typed,
            self._edits,
            self._made,
            self._absent,
        )

    @property
    def is_decoded(self) -> bool:
        return True

    def dicts(self) -> list[Record]:
        if self._dicts is None:
            records = self._edited(values.decode_records(list(self._source.lines))[0])
            for name, column in self._typed.items():
                for record, value in zip(records, frames.to_values(column), strict=True):
                    record[name] = value
            for name, is_absent in self._absent.items():
                for index in is_absent.arg_true():
                    del records[index][name]
            self._dicts = records
        return self._dicts

    def columns(
        self, names: Sequence[str] | None, header: Header, spells_nan: bool
    ) -> tuple[dict[str, Column], dict[int, Fault]]:
        if header is not None or spells_nan or not self._is_spelt_alike(names or ()):
            return super().columns(names, header, spells_nan)
        if names is None:
            return {name: self._column(name) for name in self.names()}, {}
        found = match_names(names, self.names())
        return {name: self._column(found[name]) if name in found else Column.nowhere() for name in names}, {}

    def put(
        self, given: Mapping[str, pl.Series | Column], header: Header, exact: bool
    ) -> tuple[Records, Header]:
        columns = as_columns(given)
        has_objects = any(each.values.dtype.is_object() for each in columns.values())
        if header is not None or has_objects or not (exact or self._is_spelt_alike(list(columns))):
            return super().put(given, header, exact)
        usual = {} if exact else match_names(list(columns), self.names())
        typed, absent = self._spread({usual.get(name, name): column for name, column in columns.items()})
        if not all(self._is_overwritten(name, absent.get(name)) for name in typed):
            return super().put(given, header, exact)
        keys = {name: key for name, key in self._member_keys.items() if name not in typed}
        edit: Edit = partial(_with_keys, dict.fromkeys(typed))
        return self._with_fields(edit, keys, self._typed | typed, self._absent | absent), None

    def unnested(self, name: str, members: Sequence[tuple[str, Column]]) -> Records:
        new, absent = self._spread(dict(members))
        is_new = new.keys().isdisjoint([*self._member_keys, *self._typed])
        if not (len(new) == len(members) and is_new and self._is_spelt_alike([name])):
            return super().unnested(name, members)
        key = match_names([name], self.names()).get(name)
        keys, typed, lacked = (
            spliced(each, key, {}) for each in (self._member_keys, self._typed, self._absent)
        )
        edit = partial(spliced, key=key, new=dict.fromkeys(new))
        return self._with_fields(edit, keys, typed | new, lacked | absent)

    def renamed(self, names: Mapping[str, str]) -> tuple[Records, list[int]]:
        if (new := self._renaming(names)) is None:
            return super().renamed(names)
        return self._with_edit(partial(_renamed, new)), []

    def selected(self, names: Mapping[str, str], keep_others: bool) -> RowRecords:
        if (new := self._renaming(names)) is None:
            return super().selected(names, keep_others)
        return self._with_edit(partial(selected_fields, new=new, keep_others=keep_others))

    def part(self, which: slice | list[int]) -> Records:
        return self._with_rows(some(self._source.lines, which), lambda frame: frame[which])

    def without(self, gone: list[int]) -> Records:
        return self._with_rows(without(self._source.lines, gone), partial(frames.without, indexes=gone))

    def unshared(self) -> Records:
        return JsonRecords(
            self._source, self._member_keys, self._typed, self._edits, self._made, self._absent
        )

    def json_lines(self, spells_nan: bool) -> tuple[list[bytes], dict[int, Fault]]:
        lines = None if spells_nan else self._written()
        return super().json_lines(spells_nan) if lines is None else (lines.cast(pl.Binary).to_list(), {})

    def json_text(self) -> bytes | None:
        lines = self._written() if self._edits else self._source.lines.texts
        return super().json_text() if lines is None else frames.joined_lines(lines)

    def _written(self) -> pl.Series | None:
        """Return the lines that the rows would be written as. None if a record may be unwritable."""
        source = self._source
        (order,) = self._edited([dict.fromkeys(key.name for key in source.layout.keys)])
        put = {name: values.encode_all(frames.to_values(column)) for name, column in self._typed.items()}
        if not (source.lines and order and all(put.values())):
            return None
        texts = {name: frames.lines_of(text) for name, text in put.items() if text}
        texts |= {
            name: nested.only_where(~is_absent, texts[name]) for name, is_absent in self._absent.items()
        }
        texts |= {name: self._member_text(name) for name in self._member_keys}
        parts = [f"{values.encode(name).decode()}:" + pl.lit(texts[name]) for name in order]
        lines = pl.select("{" + pl.concat_str(parts, separator=",", ignore_nulls=True) + "}").to_series()
        is_usual = source.layout.is_in_order(source.lines.texts, source.members)
        for key in {key.name for key in source.layout.keys} - set(self._member_keys.values()) if put else ():
            # A field that is put comes last in a record that lacked it.
            is_usual &= source.members[key].is_not_null()
        others = (~is_usual).arg_true().to_list()
        if not others:
            return lines
        exact, _ = values.encode_records(self.part(others).dicts())
        return lines.scatter(others, pl.Series(exact, dtype=pl.Binary).cast(pl.String))

    def _member_text(self, name: str) -> pl.Series:
        texts = self._source.members[self._member_keys[name]]
        if not json_columns.has_containers(texts):
            return json_columns.respelt(texts)
        column = self._column(name)
        written = frames.comparable(column.values).fill_null("null")
        return Column(written, column.indexes).spread(len(texts)).values

    def _all_keys(self) -> list[Any]:
        """The first record that has each key is enough to tell the order in which the keys come."""
        if self._keys is None:
            members, lines = self._source.members, self._source.lines
            late = (members[key] for key in self._member_keys.values() if members[key].has_nulls())
            present = [*(texts.is_not_null() for texts in late), *(~each for each in self._absent.values())]
            firsts = sorted({0, *(each.arg_max() or 0 for each in present)}) if lines else []
            records = self._edited(values.decode_records([lines[first] for first in firsts])[0])
            for name, is_absent in self._absent.items():
                for record in compress(records, is_absent.gather(firsts)):
                    record.pop(name, None)
            self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        return self._keys

    def _edited(self, records: list[Record]) -> list[Record]:
        return reduce(lambda records, edit: list(map(edit, records)), self._edits, records)

    def _column(self, name: str) -> Column:
        if name in self._absent and self._absent[name].any():
            is_present = ~self._absent[name]
            return Column(self._typed[name].filter(is_present), Indexes.of(is_present))
        if name in self._typed:
            return Column(self._typed[name])
        if (key := self._member_keys[name]) not in self._made:
            self._made[key], _ = _column_of(self._source.members[key], self._source.has_escapes)
        return structs.replace(self._made[key])

    def _renaming(self, names: Mapping[str, str]) -> dict[str, str] | None:
        """Return a renaming by the fields' own spellings, or None if it may differ between records."""
        new = new_names(names, self.names())
        others = {*self._member_keys, *self._typed} - set(new)
        has_clash = len(set(new.values())) < len(new) or not others.isdisjoint(new.values())
        return new if self._is_spelt_alike(list(names)) and not has_clash else None

    def _spread(self, columns: Mapping[str, Column]) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
        """Return each column with a value for every record, and the records that lack those that some do."""
        size = len(self._source.lines)
        absent = {name: mask for name, each in columns.items() if (mask := each.absent(size)) is not None}
        return {name: each.spread(size).values for name, each in columns.items()}, absent

    def _is_overwritten(self, name: str, is_left: pl.Series | None) -> bool:
        """Whether putting a field in all records but those that are left leaves none of its old values."""
        if name in self._absent:  # the edits have given it a place even where it is absent
            return False
        if is_left is None or name not in self._member_keys:
            return is_left is None or name not in self._typed
        return not self._source.members[self._member_keys[name]].filter(is_left).count()

    def _with_edit(self, edit: Edit) -> "JsonRecords":
        return self._with_fields(edit, edit(self._member_keys), edit(self._typed), edit(self._absent))

    def _with_fields(
        self, edit: Edit, keys: dict[str, str], typed: Mapping[str, pl.Series], absent: dict[str, pl.Series]
    ) -> "JsonRecords":
        return JsonRecords(self._source, keys, typed, (*self._edits, edit), self._made, absent)

    def _with_rows(self, lines: LineColumn, choose: Callable[[pl.DataFrame], pl.DataFrame]) -> Records:
        members, typed, absent = (
            frames.columns_of(choose(frames.frame_of(each))) if each else {}
            for each in (self._source.members, self._typed, self._absent)
        )
        source = structs.replace(self._source, lines=lines, members=members)
        return JsonRecords(source, self._member_keys, typed, self._edits, {}, absent)


def decode(given: Sequence[bytes]) -> Decoded | None:
    """Return lines as columns, with what `Decoded.exactly` finds in them. None if that cannot pay."""
    if not ((lines := LineColumn.of(given)) and (found := json_members.cut(lines.texts))):
        return None
    members, left, layout, has_escapes, nested_keys = found
    faults, ambiguous = dict[int, Fault](), list[int]()
    odd, made = left.to_list(), dict[str, Column]()
    while True:  # arrays and objects are checked as their columns are made, so at most twice
        if odd:
            exact = Decoded.exactly(some(lines, odd))
            if len(members.keys() | exact.records.names()) > json_members.MAX_KEYS:
                return None
            faults |= {odd[at]: fault for at, fault in exact.faults.items()}
            ambiguous += some(odd, exact.ambiguous)
            own = _members_of(exact.records, list(members))
            json_members.put_members(members, own, pl.Series(odd), len(lines))
            nested_keys |= {key for key, texts in own.items() if json_columns.has_containers(texts)}
        results = {key: _column_of(members[key], has_escapes) for key in nested_keys}
        made = {key: column for key, (column, _) in results.items()}
        if not (odd := sorted({index for _, invalid in results.values() for index in invalid})):
            break
    records = JsonRecords(
        _Source(lines, members, layout, has_escapes), {key: key for key in members}, {}, (), made, {}
    )
    return Decoded(records, dict(sorted(faults.items())), ambiguous)


def _members_of(rows: RowRecords, keys: list[str]) -> Members:
    """Return the members of decoded records, for these keys and for their own."""
    records, members = rows.dicts(), {}
    for key, (indexes, given) in values_by_key(records, list(dict.fromkeys([*keys, *rows.names()]))).items():
        texts = frames.lines_of(values.encode_lines(given))
        members[key] = Column(texts, indexes).spread(len(records)).values
    return members


def _column_of(texts: pl.Series, has_escapes: bool) -> tuple[Column, list[int]]:
    """Return the column of a member, and the indexes of the lines in which its value is not proven."""
    if not texts.has_nulls():
        return json_columns.column_of(texts, has_escapes=has_escapes)
    column, invalid = json_columns.column_of(texts.drop_nulls(), has_escapes=has_escapes)
    column.indexes = Indexes.of(texts.is_not_null())
    return column, some(column.indexes, invalid)


def _with_keys(keys: Record, record: Record) -> Record:
    return record | keys


def _renamed(new: Mapping[str, str], record: Record) -> Record:
    return {new.get(key, key): value for key, value in record.items()}
