"""The ways in which a batch holds its records, behind one interface that only `Batch` uses.

CSV, Parquet and checked records are a frame, and many lines of JSON are columns too: see `json_records`.
Rows are the exact form, for workbooks, users' code and the JSON that is left. They keep each record's keys,
their order and their digits, and need Polars only when a column is asked for. No class changes in place, so
the parts of a batch can share what they hold.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import singledispatch
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from rowmill.model import values
from rowmill.model.names import folded, match_names
from rowmill.model.reject import Fault
from rowmill.model.values import Record

if TYPE_CHECKING:
    import polars as pl

    from rowmill.model.columns import Column

Header = list[str] | None
"""The fields that every record has, if that is known."""


class FrameRecords:
    """Records held as a Polars frame, in which every record has every field."""

    lines = None

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame, self.width = frame, frame.width
        self._dicts: list[Record] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameRecords, (self.frame,)

    def names(self) -> list[str]:
        return self.frame.columns

    def typed(self) -> dict[str, pl.Series]:
        from rowmill.model import frames

        return frames.columns_of(self.frame)

    def dicts(self) -> list[Record]:
        from rowmill.model import frames

        if self._dicts is None:
            self._dicts = frames.to_records(self.frame)
        return self._dicts

    def columns(
        self, names: Sequence[str] | None, header: Header, spells_nan: bool
    ) -> tuple[dict[str, Column], dict[int, Fault]]:
        """Return the named fields, or all, and no faults. See `RowRecords.columns`."""
        from rowmill.model.columns import Column

        typed = self.typed()
        if names is None:
            return {name: Column(each) for name, each in typed.items()}, {}
        found = match_names(names, typed)
        return {name: Column(typed[found[name]]) if name in found else Column.nowhere() for name in names}, {}

    def put(
        self, given: Mapping[str, pl.Series | Column], header: Header, exact: bool
    ) -> tuple[Records, Header]:
        from rowmill.model import frames

        columns, typed = as_columns(given), self.typed()
        if any(column.indexes is not None for column in columns.values()):
            return RowRecords(None, self.dicts(), typed).put(columns, header, exact)
        found = {} if exact else match_names(list(columns), typed)
        typed |= {found.get(name, name): column.values for name, column in columns.items()}
        return FrameRecords(frames.frame_of(typed)), list(typed)

    def unnested(self, name: str, members: Sequence[tuple[str, Column]]) -> Records:
        from rowmill.model import frames

        typed = self.typed()
        if any(column.indexes is not None or column.type for _, column in members) or not members:
            return RowRecords(None, self.dicts(), typed).unnested(name, members)
        new = {key: column.values for key, column in members}
        return FrameRecords(frames.frame_of(spliced(typed, match_names([name], typed).get(name), new)))

    def renamed(self, names: Mapping[str, str]) -> tuple[Records, list[int]]:
        from rowmill.model import frames

        new = new_names(names, self.names())
        typed = {new.get(name, name): column for name, column in self.typed().items()}
        clashes = range(self.frame.height if len(typed) < self.frame.width else 0)
        return FrameRecords(frames.frame_of(typed)), list(clashes)

    def selected(self, names: Mapping[str, str], keep_others: bool) -> Records:
        from rowmill.model import frames

        typed = self.typed()
        return FrameRecords(frames.frame_of(selected_fields(typed, new_names(names, typed), keep_others)))

    def part(self, which: slice | list[int]) -> Records:
        return FrameRecords(self.frame[which]) if self.frame.width else self

    def without(self, gone: list[int]) -> Records:
        from rowmill.model import frames

        return FrameRecords(frames.without(self.frame, gone))

    def json_lines(self, spells_nan: bool) -> tuple[list[bytes], dict[int, Fault]]:
        from rowmill.model import far_years, frames, spelling

        lines, faults = spelling.to_json_lines(self.frame) if spells_nan else frames.to_json_lines(self.frame)
        return lines, faults | far_years.faults_of(self.frame)

    def unshared(self) -> Records:
        return FrameRecords(self.frame)

    def json_text(self) -> bytes | None:
        from rowmill.model import far_years, frames

        return None if far_years.faults_of(self.frame) else frames.to_json_text(self.frame)


class RowRecords:
    """Records held as lines of JSON or as dicts, so that each has its own keys, order and digits."""

    width = 0
    """How many columns hold the records."""

    def __init__(
        self,
        lines: Sequence[bytes] | None,
        dicts: list[Record] | None,
        typed: Mapping[str, pl.Series] | None = None,
        from_json: bool = False,
    ) -> None:
        """Hold lines of JSON, or dicts, or both.

        Args:
            lines: The records as they were read, until they are changed.
            dicts: The records, once they are decoded.
            typed: Columns that fields were made from. They give their types to values that still fit.
            from_json: The values of the other fields were decoded from JSON.
        """
        self.lines, self._dicts, self._typed = lines, dicts, dict(typed or {})
        self._from_json = from_json or lines is not None
        self._keys: list[Any] | None = None
        self.decoded: Decoded | None = None
        """What the lines have been decoded into, for the other parts of a batch that share them."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the records, leaving out dicts that can be decoded again."""
        dicts = self._dicts if self.lines is None else None
        return RowRecords, (self.lines, dicts, self._typed, self._from_json)

    @property
    def is_decoded(self) -> bool:
        return self._dicts is not None

    def names(self) -> list[str]:
        return [key for key in self._all_keys() if isinstance(key, str)]

    def typed(self) -> dict[str, pl.Series]:
        """Return the columns that fields were made from, which give their types to values that still fit."""
        return self._typed

    def dicts(self) -> list[Record]:
        assert self._dicts is not None, "the lines have not been decoded"
        return self._dicts

    def columns(
        self, names: Sequence[str] | None, header: Header, spells_nan: bool
    ) -> tuple[dict[str, Column], dict[int, Fault]]:
        """Return the named fields, or all, and the faults of the records that a column cannot hold."""
        from rowmill.model import columns, spelling

        records, typed = self.dicts(), self._typed
        if names is None:
            keys = {key: key for key in chain(header or (), self._all_keys())}
        elif self._is_spelt_alike(names):
            keys = dict(zip(names, names, strict=True)) | match_names(names, self.names())
        else:
            keys = dict(zip(names, names, strict=True))
            selected = self.selected(keys, keep_others=False)
            records, typed = selected.dicts(), selected.typed()
        given = columns.values_by_key(records, list(dict.fromkeys(keys.values())))
        found, faults = {}, dict[int, Fault]()
        for name, key in keys.items():
            indexes, cells = given[key]
            positions = range(len(records)) if indexes is None else indexes
            if problem := _unfit_name(name):
                faults |= dict.fromkeys(
                    positions, Fault(f"cannot be written: {problem}", ascii(name).strip("'"))
                )
                continue
            earlier = typed.get(key)
            if earlier is not None and indexes is not None:
                earlier = earlier.gather(indexes)
            if earlier is not None and (kept := columns.retyped(cells, earlier)) is not None:
                found[name] = columns.Column(kept, indexes)
                continue
            cells = list(map(spelling.cell_spelt, cells)) if spells_nan else cells
            found[name], problems = columns.Column.of(cells, from_json=self._from_json and earlier is None)
            found[name].indexes = indexes
            faults |= {positions[index]: Fault(reason, name) for index, reason in problems.items()}
        return found, faults

    def put(
        self, given: Mapping[str, pl.Series | Column], header: Header, exact: bool
    ) -> tuple[Records, Header]:
        """Return the records with these fields set, and the header that they then have."""
        from rowmill.model import frames

        columns = as_columns(given)
        usual = {} if exact else match_names(list(columns), self.names() if header is None else header)
        own = None if exact or self._is_spelt_alike(list(columns)) else self._spellings(list(columns))
        records, typed = list(map(dict.copy, self.dicts())), dict(self._typed)
        for name, column in columns.items():
            key, indexes = usual.get(name, name), column.indexes
            positions = range(len(records)) if indexes is None else indexes
            for index, value in zip(positions, frames.to_values(column.values), strict=True):
                records[index][own[index].get(name, key) if own else key] = value
            if indexes is None and not column.values.dtype.is_object():
                typed[key] = column.values
            if header is not None and key not in header:
                header = [*header, key] if indexes is None else None
        return RowRecords(None, records, typed, self._from_json), header

    def unnested(self, name: str, members: Sequence[tuple[str, Column]]) -> Records:
        """Return the records with `members` in the place of the field `name`."""
        from rowmill.model import frames

        new: list[Record] = [{} for _ in self.dicts()]
        for key, column in members:
            positions = range(len(new)) if column.indexes is None else column.indexes
            for index, value in zip(positions, frames.to_values(column.values), strict=True):
                new[index][key] = value
        keys = (next(iter(own), None) for own in self._own_new_names({name: name}))
        typed = spliced(self._typed, match_names([name], self._typed).get(name), {})
        typed |= {key: column.values for key, column in members if column.indexes is None}
        return RowRecords(None, list(map(spliced, self.dicts(), keys, new)), typed)

    def renamed(self, names: Mapping[str, str]) -> tuple[Records, list[int]]:
        """Return the renamed records, and the indexes of those in which two fields got one name."""
        before = self.dicts()
        records = [
            {new.get(key, key): value for key, value in record.items()}
            for record, new in zip(before, self._own_new_names(names), strict=False)
        ]
        clashes = [index for index, record in enumerate(records) if len(record) < len(before[index])]
        new = new_names(names, self._typed)
        typed = {new.get(name, name): column for name, column in self._typed.items()}
        return RowRecords(None, records, typed, self._from_json), clashes

    def selected(self, names: Mapping[str, str], keep_others: bool) -> RowRecords:
        """Return the records with the fields in `names` first, renamed, and the others kept or left out."""
        records = list(map(selected_fields, self.dicts(), self._own_new_names(names), repeat(keep_others)))
        typed = selected_fields(self._typed, new_names(names, self._typed), keep_others)
        return RowRecords(None, records, typed, self._from_json)

    def part(self, which: slice | list[int]) -> Records:
        typed = {name: column[which] for name, column in self._typed.items()}
        lines, dicts = self.lines and some(self.lines, which), self._dicts and some(self._dicts, which)
        return RowRecords(lines, dicts, typed, self._from_json)

    def without(self, gone: list[int]) -> Records:
        typed = self._typed
        if typed:
            from rowmill.model import frames

            typed = frames.columns_of(frames.without(frames.frame_of(typed), gone))
        lines, dicts = self.lines and without(self.lines, gone), self._dicts and without(self._dicts, gone)
        return RowRecords(lines, dicts, typed, self._from_json)

    def json_lines(self, spells_nan: bool) -> tuple[list[bytes], dict[int, Fault]]:
        if not spells_nan:
            return values.encode_records(self.dicts())
        from rowmill.model import spelling

        return spelling.to_json_lines(self.dicts())

    def unshared(self) -> Records:
        """Return records that users' code may change in place without changing these."""
        dicts = deepcopy(self._dicts) if self.lines is None else None
        return RowRecords(self.lines, dicts, self._typed, self._from_json)

    def json_text(self) -> bytes | None:
        """Return all the lines in one piece, if that can be done more quickly than by `json_lines`."""
        return values.encode_all(self.dicts()) if self.lines is None else None

    def _all_keys(self) -> list[Any]:
        if self._keys is None:
            records = self.dicts()
            first_has_all = bool(records) and len(set().union(*records)) == len(records[0])
            self._keys = list(records[0] if first_has_all else dict.fromkeys(chain.from_iterable(records)))
        return self._keys

    def _is_spelt_alike(self, names: Sequence[str]) -> bool:
        """Whether the records have at most one spelling of each name between them."""
        wanted = set(map(folded, names))
        found = [key for key in map(folded, self.names()) if key in wanted]
        return len(found) == len(set(found))

    def _spellings(self, names: Sequence[str]) -> list[dict[str, str]]:
        """Return each record's own keys for the names, so that no record depends on its neighbours."""
        shapes = list(map(tuple, self.dicts()))
        found = {
            keys: match_names(names, (key for key in keys if isinstance(key, str))) for keys in set(shapes)
        }
        return [found[keys] for keys in shapes]

    def _own_new_names(self, names: Mapping[str, str]) -> Sequence[dict[str, str]]:
        if self._is_spelt_alike(list(names)):
            return [new_names(names, self.names())] * len(self.dicts())
        return [{key: names[name] for name, key in own.items()} for own in self._spellings(list(names))]


Records = FrameRecords | RowRecords


class Decoded(NamedTuple):
    """Decoded lines of JSON. A line that is no record has become an empty one."""

    records: RowRecords
    faults: dict[int, Fault]
    ambiguous: list[int]
    """The records that have a key twice, with different values."""

    @classmethod
    def exactly(cls, lines: Sequence[bytes]) -> Decoded:
        lines = list(lines)
        records, faults = values.decode_records(lines)
        return cls(RowRecords(lines, records), faults, values.with_repeated_keys(lines, records))


@singledispatch
def some(items: Sequence[Any], which: slice | list[int]) -> Any:
    """Return the items in a slice, or at a list of indexes."""
    return items[which] if isinstance(which, slice) else [items[index] for index in which]


@singledispatch
def without(items: Any, gone: list[int]) -> Any:
    """Return the items other than those at the sorted indexes `gone`."""
    kept = items[:0]
    start = 0
    for index in gone:
        kept += items[start:index]
        start = index + 1
    kept += items[start:]
    return kept


def as_columns(given: Mapping[str, pl.Series | Column]) -> dict[str, Column]:
    from rowmill.model.columns import Column

    return {name: each if isinstance(each, Column) else Column(each) for name, each in given.items()}


def new_names(names: Mapping[str, str], present: Sequence[str] | Mapping[str, Any]) -> dict[str, str]:
    """Return a renaming with each old name as it is spelt among those present."""
    return {spelling: names[name] for name, spelling in match_names(list(names), present).items()}


def selected_fields(fields: dict[str, Any], new: Mapping[str, str], keep_others: bool) -> dict[str, Any]:
    first = {name: fields[key] for key, name in new.items() if key in fields}
    if keep_others:
        first |= {key: value for key, value in fields.items() if key not in new and key not in first}
    return first


def spliced(fields: dict[str, Any], key: str | None, new: dict[str, Any]) -> dict[str, Any]:
    """Return the fields with the new ones in the place of `key`."""
    result: dict[str, Any] = {}
    for name, value in fields.items():
        result |= new if name == key else {name: value}
    return result


def _unfit_name(name: object) -> str | None:
    if not isinstance(name, str):
        return f"a field's name must be a string, not {type(name).__name__}"
    return None if name == name.encode(errors="replace").decode() else "its name is not Unicode"
