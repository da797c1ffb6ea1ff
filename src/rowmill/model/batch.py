"""Records on their way through a pipeline, each tied to the line that it came from."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct, structs

from rowmill.model.cell_records import CellRecords
from rowmill.model.json_check import JsonCheck
from rowmill.model.lineage import Lineage
from rowmill.model.message import Public
from rowmill.model.names import match_names
from rowmill.model.records import Decoded, FrameRecords, Records, RowRecords, some, without
from rowmill.model.reject import Fault, Layout, Reject
from rowmill.model.values import Record

if TYPE_CHECKING:
    import polars as pl

    from rowmill.model.columns import Column
    from rowmill.model.native import NativeColumn
    from rowmill.model.schema import Schema

Notes = dict[str, list[str]]
"""What the summary should say: for each topic, its items."""

BLANK_ROWS = Public("blank rows skipped")
"""The topic whose items are "COUNT in SOURCE". The counts of one source are added up."""

NAME_TAKEN = Fault("already has a field of the name that rename gives")
REPEATED_KEY = Fault("has a key twice, with different values")
MIN_LINES_AS_COLUMNS = 1000
"""Fewer lines of JSON than this are decoded more quickly one by one."""
MAX_SHARE_PICKED = 0.7
"""Up to this share of a batch is picked out more quickly than the rest is removed."""

_ANY_OBJECT = JsonCheck()
_ROWS = array("I", range(1 << 14))


class Origin(Struct):
    """The stretch of a source that a batch was decoded from. A `row` is an index into it, from 0."""

    source: str
    layout: Layout
    texts: Sequence[bytes]
    """The raw text of the record that begins at each row."""
    span: int
    """How many physical lines the stretch has."""
    first_line: int = 1
    table: str | None = None
    lines: Sequence[int] | None = None
    """Each row's distance from `first_line`, where a row is not a line."""
    parts: dict[int, int] = {}
    """For a row that steps have made into several records, how many."""
    sources: Sequence[str] | None = None
    """Each row's source, where the stretch spans many small files."""
    ids: Sequence[str] | None = None
    """Each row's message id, where the source is a queue."""
    size: int = 0
    """How many records and rejects were decoded from the stretch. The engine sets this."""
    has_columns: bool = False
    """The input names its columns, and so is a table even if it has no row. The engine sets it."""
    replayed: bool = False
    """The stretch is behind a checkpoint, and is read only for the steps and sinks that start again."""
    is_loaded: bool = False
    """Every sink has it from an earlier load. It is read only so that steps remember its keys."""
    keys: Sequence[bytes | None] | None = None
    """Each row's message key, where the source is a Kafka topic."""
    is_tail: bool = False
    """The batch is the rest of a split that was cut, so it may begin in another file than `source`."""
    had: Mapping[int, Collection[int]] = {}
    """In an incremental run whose sinks have different cursors, the rows that each has, by its number."""

    def source_of(self, row: int) -> str:
        return self.source if self.sources is None else self.sources[row]

    def line(self, row: int) -> int:
        return self.first_line + (row if self.lines is None else self.lines[row])

    def reject(self, row: int, fault: Fault) -> Reject:
        """Return the reject for a row, with its source, line and raw text."""
        source, parts = self.source_of(row), self.parts.get(row, 1)
        reject = Reject(source, self.line(row), fault, self.texts[row], self.layout, self.table, parts)
        reject.message_id = self.ids[row] if self.ids else None
        return reject


class RecordDialect(Protocol):
    """How records of one kind, such as logs, are delivered. An implementation must be picklable."""

    def messages(self, batch: Batch) -> list[bytes]:
        """Return a queue's message for each record, and reject the records that cannot be written."""

    def partitions(self, batch: Batch) -> dict[str, list[str | None]]:
        """Return what a folder is partitioned by: for each name, the value of each record."""


class Batch:
    """Records in input order, with the account of those that have left.

    A step reads fields as columns, with `series` or `fields`, and changes them with `put`, `rename` and
    `select`, whatever the input's format is. Only code that must see one record at a time uses `dicts`.

    JSON is decoded when it is first read. Reading rejects the records that it cannot carry, so take `len`
    and indexes after it. A name matches a field in any letter case and spacing, the exact spelling first.

    `read + added == len(batch) + len(rejects) + dropped` holds after every step; the engine checks it.
    """

    def __init__(
        self,
        origin: Origin,
        rows: Iterable[int],
        *,
        lines: Sequence[bytes] | None = None,
        dicts: list[Record] | None = None,
        frame: pl.DataFrame | None = None,
        by_field: Mapping[str, list[Any]] | None = None,
    ) -> None:
        self.origin = origin
        self.rows = array("I", rows)
        """For each record, its row in `origin`."""
        self.rejects: list[Reject] = []
        self.read = len(self.rows)
        self.added = 0
        self.dropped = 0
        self.notes: Notes = {}
        self.stats: Any = Counter()
        """What the present step has counted. The engine takes it after each step."""
        self.columns: list[str] | None = None if frame is None else frame.columns
        """The fields that every record has, where a header or a schema tells."""
        self.schema: Schema | None = None
        """What the records were last checked against."""
        self.natives: dict[str, NativeColumn] = {}
        """What a database source says of each field that no step has changed."""
        self.sink_dialect: str | None = None
        """The `SinkSpec.dialect` of the sink that encodes the batch. See `NativeColumn.is_left_to`."""
        self.lacked: dict[str, pl.Series] = {}
        """For a field that steps have given every record, the records in which a null stands for no field."""
        self.typed_fields: frozenset[str] = frozenset()
        """The fields that steps have set as columns. Their text is meant as text, so no type is detected."""
        self.repeats: list[Fault | None] = []
        """For each record, its fault for a sink that does not upsert. Empty where none repeats a key."""
        self.lineage: Lineage = ()
        """Which fields were copied or renamed from which. A reader or step that does so adds to it."""
        self.fixed = False
        """Every batch of the run has these columns, of these types."""
        self.spells_nan = False
        """NaN and the infinities are values, not faults. `model/spelling.py` gives such a batch's text."""
        self.dialect: RecordDialect | None = None
        self._records: Records = RowRecords(lines, dicts) if frame is None else FrameRecords(frame)
        if by_field is not None:
            self._records, self.columns = CellRecords(by_field, len(self.rows)), list(by_field)
        self._lines = lines
        """The records as JSON, if they were read so or have been encoded."""
        self._parsed = lines is None
        self._ambiguous: frozenset[int] = frozenset()
        """The rows whose line has a key twice, and which are yet to be rejected for that."""
        self._is_looked_at = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_raw(self) -> bool:
        """Whether the records are still the lines of JSON that were read."""
        return self._records.lines is not None

    @property
    def is_frame(self) -> bool:
        """Whether every record has every field, in a type that its source or a step has given it."""
        return isinstance(self._records, FrameRecords)

    @property
    def cells(self) -> int:
        """How many cells were read, if the records are held as columns. 0 for lines and dicts."""
        return self.read * self._records.width

    @property
    def frame(self) -> pl.DataFrame:
        """Every field as a column. A tabular sink's encoder always gets a batch that holds just this."""
        from rowmill.model import frames

        self._reject_unheld()
        if isinstance(self._records, FrameRecords):
            return self._records.frame
        return frames.frame_of({name: each.spread(len(self)).values for name, each in self.fields().items()})

    def names(self) -> list[str]:
        """Return the fields that any record has."""
        return self.columns if self.columns is not None else self._decoded().names()

    def fields(self, names: Sequence[str] | None = None) -> dict[str, Column]:
        """Return these fields, or all, each with only the records that have it."""
        self._reject_unheld(names)
        while True:
            found, faults = self._decoded().columns(names, self.columns, self.spells_nan)
            if not faults:
                return found
            self.reject(faults)

    def make_columns(self) -> None:
        """Do now the work that `fields` would do for lines of JSON, as this may be on another core."""
        if self._decoded().width and not self.is_frame:
            self.fields()

    def series(self, names: Sequence[str]) -> dict[str, pl.Series]:
        """Return these fields, each with a value for every record: null for one that lacks the field."""
        return {name: column.spread(len(self)).values for name, column in self.fields(names).items()}

    def lacking(self, name: str, column: Column) -> pl.Series | None:
        """Return the records that lack one of `fields`, or did before a step made it null. None if none."""
        spelling = match_names([name], self.lacked).get(name)
        absent, lacked = column.absent(len(self)), self.lacked[spelling] if spelling else None
        if absent is None or lacked is None:
            return lacked if absent is None else absent
        return absent | lacked

    def put(self, columns: Mapping[str, pl.Series | Column], *, exact: bool = False) -> None:
        """Set fields. With `exact`, a field that is spelt differently is another field."""
        records, self.columns = self._decoded().put(columns, self.columns, exact)
        self._change(records)
        self._forget_natives(columns if exact else match_names(list(columns), self.natives).values())
        if self.origin.layout.is_untyped:
            self.typed_fields |= {*(columns if exact else match_names(list(columns), self.names()).values())}

    def unnest(self, name: str, members: Sequence[tuple[str, Column]]) -> None:
        """Put new fields in the place of one. A name may come twice, for different records."""
        records = self._decoded().unnested(name, members)
        self.columns = records.names() if isinstance(records, FrameRecords) else None
        self.schema = self.schema and self.schema.renamed(_without_name(name, self.schema.names))
        self._forget_natives(match_names([name], self.natives).values())
        self._change(records)

    def rename(self, names: Mapping[str, str]) -> None:
        """Give fields new names, as old: new. A record that would have two of one name is rejected."""
        self._rename_described(names, keep_others=True)
        records, clashes = self._decoded().renamed(names)
        self._change(records)
        self.reject(dict.fromkeys(clashes, NAME_TAKEN))

    def select(self, names: Mapping[str, str], *, keep_others: bool = False) -> None:
        """Keep these fields in this order, as old: new; and after them, with `keep_others`, the rest."""
        self._rename_described(names, keep_others=keep_others)
        if self.columns is not None:
            first = [name for name in names.values() if name in self.columns]
            self.columns = list(dict.fromkeys([*first, *self.columns]))
        self._change(self._decoded().selected(names, keep_others))

    def dicts(self) -> list[Record]:
        """Return the records for code that works on one at a time. If it changes them, call `replace`."""
        self._reject_unheld()
        return self._decoded(for_columns=False).dicts()

    @contextmanager
    def looking(self) -> Iterator[None]:
        """Read fields only to choose or count records, which then go on as the lines that they were.

        A line that has a key twice is not rejected meanwhile, since neither value is lost.
        """
        self._is_looked_at = True
        try:
            yield
        finally:
            self._is_looked_at = False

    def replace(self, records: list[Record] | pl.DataFrame, columns: list[str] | None = None) -> None:
        """Put changed records in place of the present ones, one for one.

        A field of dicts keeps the type that it had as a column, as long as that holds its values.
        """
        self.natives = {}
        if isinstance(records, list):
            assert len(records) == len(self), "a step lost count of its records"
            self.columns = columns
            self._change(RowRecords(None, records, self._records.typed()))
        else:
            self.columns = records.columns
            self._change(FrameRecords(records))

    def replace_lines(self, lines: list[bytes]) -> None:
        """Replace the records with finished lines, for a last step that makes what the sink writes."""
        self._change(RowRecords(None, [{}] * len(lines)))
        self._lines = lines

    def expand(self, sources: list[int], faults: Mapping[int, Fault]) -> None:
        """Keep the records at the indexes `sources`, each as often as it is named there.

        A record that has a fault is rejected, and another that is not named is dropped.
        """
        rows, used = self.rows, len(set(sources))
        self.natives = {name: structs.replace(each, key_place=None) for name, each in self.natives.items()}
        self.rejects += [self.origin.reject(rows[index], fault) for index, fault in faults.items()]
        self.dropped += len(rows) - len(faults) - used
        self.added += len(sources) - used
        copies = Counter(sources) if used < len(sources) else {}
        for index, count in copies.items():
            if count > 1:
                self.origin.parts[rows[index]] = self.origin.parts.get(rows[index], 1) + count - 1
        self._keep(sources)

    def json_lines(self) -> list[bytes]:
        """Return each record as one line of well-formed JSON, without a line end."""
        self._reject_unheld()
        if self._lines is None:
            self._lines, faults = self._records.json_lines(self.spells_nan)
            self.reject(faults)
        self.validate_json()
        return self.raw_lines()

    def raw_lines(self) -> list[bytes]:
        """Return the lines of JSON unchecked, for a step that parses them itself."""
        if self._lines is None:
            return self.json_lines()
        if not isinstance(self._lines, list):
            self._lines = list(self._lines)
            if not self._parsed:  # the caller may still add to them, in place
                self._records = RowRecords(self._lines, None)
        return self._lines

    def messages(self) -> list[bytes]:
        """Return each record as the body of a queue's message."""
        return self.dialect.messages(self) if self.dialect else self.json_lines()

    def json_text(self) -> bytes:
        """Return the records as JSON Lines, in one piece."""
        self._reject_unheld()
        may_be_quicker = (self._lines is None or self.is_raw) and not self.spells_nan
        if may_be_quicker and (text := self._records.json_text()) is not None:
            return text
        return b"\n".join([*self.json_lines(), b""])

    def check_json(self, check: JsonCheck) -> None:
        """Reject what `check` finds. Raw lines are parsed no earlier, so a step's rule shares the parse."""
        self._parsed = True
        self.reject(check.faults(self.json_lines()))

    def validate_json(self) -> None:
        """Reject the lines that are not records, if no step has parsed them."""
        if not self._parsed:
            self.check_json(_ANY_OBJECT)

    def reject(self, faults: Mapping[int, Fault]) -> None:
        """Set aside the records at these indexes."""
        self.rejects += [self.origin.reject(self.rows[index], fault) for index, fault in faults.items()]
        self._remove(faults)

    def drop(self, indexes: Collection[int]) -> None:
        """Leave out the records at these indexes, on purpose."""
        self.dropped += len(indexes)
        self._remove(indexes)

    def keep_where(self, is_kept: pl.Series) -> None:
        """Drop the records for which a mask without nulls is false."""
        if is_kept.sum() > MAX_SHARE_PICKED * len(self):
            self.drop((~is_kept).arg_true().to_list())
        elif len(self):
            kept = is_kept.arg_true().to_list()
            self.dropped += len(self) - len(kept)
            self._keep(kept or slice(0, 0))

    def warn(self, topic: str, items: Iterable[str]) -> None:
        """Add items under a topic of the run's summary."""
        if items := list(items):
            self.notes[topic] = [*self.notes.get(topic, ()), *items]

    def part(self, which: slice | list[int] | None = None) -> Batch:
        """Return some of the records as a batch with its own counts, which can change without this one."""
        part = copy(self)
        if which is not None:
            part._keep(which)
        part.rejects, part.notes, part.read, part.added, part.dropped = [], {}, len(part), 0, 0
        part.stats = Counter()
        return part

    def unshare(self) -> None:
        """Let users' code change these records in place without changing those of another part."""
        self._records = self._records.unshared()

    def take_account_of(self, parts: Iterable[Batch]) -> None:
        """Take the rows and rejects of the parts into which an encoder has split this batch.

        Nothing else of the batch is valid afterwards.
        """
        self.rows = array("I")
        for part in parts:
            self.rows += part.rows
            self.rejects += part.rejects

    def _decoded(self, *, for_columns: bool = True) -> Records:
        raw = self._records
        if isinstance(raw, RowRecords) and not raw.is_decoded:
            raw.decoded = raw.decoded or _decode(raw.lines or [], for_columns)
            self._records, faults, ambiguous = raw.decoded
            self._parsed, self._ambiguous = True, frozenset(self.rows[index] for index in ambiguous)
            self.reject(faults)
        if self._ambiguous and not self._is_looked_at:
            rows, self._ambiguous = self._ambiguous, frozenset()
            self.reject({index: REPEATED_KEY for index, row in enumerate(self.rows) if row in rows})
        return self._records

    def _reject_unheld(self, names: Sequence[str] | None = None) -> None:
        """Reject the records in which one of these fields, or any, has a null that stands for a value."""
        if not self.natives:
            return
        for name in list(self.natives if names is None else match_names(names, self.natives).values()):
            if (native := self.natives[name]).unheld and not native.is_left_to(self.sink_dialect):
                self.reject(native.faults(name, self.rows))
                self.natives = self.natives | {name: structs.replace(native, unheld={})}

    def _forget_natives(self, names: Collection[str]) -> None:
        self.natives = {name: each for name, each in self.natives.items() if name not in names}

    def _change(self, records: Records) -> None:
        if records is not self._records:
            self._records, self._lines, self._parsed = records, None, True
            self.fixed &= isinstance(records, FrameRecords)

    def _rename_described(self, names: Mapping[str, str], *, keep_others: bool) -> None:
        """Make the header, the schema and the masks follow a change of names."""

        def new_names(present: Collection[str]) -> dict[str, str]:
            new = {spelling: names[name] for name, spelling in match_names(list(names), present).items()}
            return {name: new.get(name, name) for name in present if keep_others or name in new}

        self.lacked = {new: self.lacked[old] for old, new in new_names(self.lacked).items()}
        self.natives = {new: self.natives[old] for old, new in new_names(self.natives).items()}
        self.typed_fields = frozenset(new_names(self.typed_fields).values())
        self.schema = self.schema and self.schema.renamed(new_names(self.schema.names))
        self.columns = self.columns and list(new_names(self.columns).values())

    def _keep(self, which: slice | list[int]) -> None:
        is_raw = self.is_raw
        self.rows = array("I", some(self.rows, which))
        self.repeats = self.repeats and some(self.repeats, which)
        self.lacked = {name: mask[which] for name, mask in self.lacked.items()}
        self._records = self._records.part(which)
        self._lines = self._records.lines if is_raw else self._lines and some(self._lines, which)

    def _remove(self, indexes: Collection[int]) -> None:
        if not indexes:
            return
        gone, is_raw = sorted(indexes), self.is_raw
        if self.lacked:
            from rowmill.model import frames

            self.lacked = frames.columns_of(frames.without(frames.frame_of(self.lacked), gone))
        self.rows = without(self.rows, gone)
        self.repeats = self.repeats and without(self.repeats, gone)
        self._records = self._records.without(gone)
        self._lines = self._records.lines if is_raw else self._lines and without(self._lines, gone)


def _decode(lines: Sequence[bytes], for_columns: bool) -> Decoded:
    if not for_columns or len(lines) < MIN_LINES_AS_COLUMNS:
        return Decoded.exactly(lines)
    from rowmill.model import json_records

    return json_records.decode(lines) or Decoded.exactly(lines)


def _without_name(name: str, present: Sequence[str]) -> dict[str, str]:
    spelling = match_names([name], present).get(name)
    return {each: each for each in present if each != spelling}


def first_rows(count: int) -> array[int]:
    """Return the row numbers from 0 up to `count`.

    Unlike a list, an array is cut, joined and pickled without making an object for each row.
    """
    global _ROWS
    if count > len(rows := _ROWS):  # another thread may put a shorter one there
        rows = _ROWS = array("I", range(2 * count))
    return rows[:count]


def rows_without(count: int, gone: list[int]) -> array[int]:
    """Return the row numbers from 0 up to `count`, except those in the sorted list `gone`."""
    kept: array[int] = without(first_rows(count), gone)
    return kept
