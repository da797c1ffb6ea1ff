"""Records on their way through a pipeline, each tied to the line that it came from."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec import Struct

from rowmill.model import values
from rowmill.model.json_check import JsonCheck
from rowmill.model.lineage import Lineage
from rowmill.model.reject import Fault, Layout, Reject
from rowmill.model.values import Record

if TYPE_CHECKING:
    import polars as pl

    from rowmill.model.schema import Schema

Items = TypeVar("Items", "array[int]", list[Any])
Notes = dict[str, list[str]]
"""What the summary should say: for each topic, its items."""

_ANY_OBJECT = JsonCheck()
_ROWS = array("I", range(1 << 14))


class Origin(Struct):
    """The stretch of a source that a batch was decoded from. A `row` is a place in it, counted from 0."""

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
    """How many records and rejects were decoded from it. The engine sets it."""
    has_columns: bool = False
    """The input names its columns, and so is a table even if it has no row. The engine sets it."""
    replayed: bool = False
    """It is behind a checkpoint, and is read only for the steps and sinks that start again."""
    keys: Sequence[bytes | None] | None = None
    """Each row's message key, where the source is a Kafka topic."""

    def source_of(self, row: int) -> str:
        return self.source if self.sources is None else self.sources[row]

    def line(self, row: int) -> int:
        return self.first_line + (row if self.lines is None else self.lines[row])

    def reject(self, row: int, fault: Fault) -> Reject:
        source, parts = self.source_of(row), self.parts.get(row, 1)
        reject = Reject(source, self.line(row), fault, self.texts[row], self.layout, self.table, parts)
        reject.message_id = self.ids[row] if self.ids else None
        return reject


class Dialect(Protocol):
    """How records of one kind, such as logs, are delivered. It is pickled."""

    def messages(self, batch: Batch) -> list[bytes]:
        """A queue's message for each record. It rejects what it cannot write."""

    def partitions(self, batch: Batch) -> dict[str, list[str | None]]:
        """What a folder is split by: for each name, the value of each record."""


class Batch:
    """Records in input order, with the account of those that have left.

    They are held as raw JSON lines, as dicts or as a frame, and converted only when asked for. A conversion
    rejects the records that it cannot carry, so take `len` and indexes after it. What it returns is for
    reading: a step that changes records calls `replace`.

    `read + added == len(batch) + len(rejects) + dropped` holds after every step; the engine checks it.
    """

    def __init__(
        self,
        origin: Origin,
        rows: Iterable[int],
        *,
        lines: list[bytes] | None = None,
        dicts: list[Record] | None = None,
        frame: pl.DataFrame | None = None,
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
        self.frame = frame
        """The records, if they are held as a frame."""
        self.columns: list[str] | None = None if frame is None else frame.columns
        """The fields that every record has, where a header or a schema tells."""
        self.schema: Schema | None = None
        """What the records were last checked against."""
        self.absent: Collection[str] = ()
        """Fields of the schema, or of other inputs, that the header lacked."""
        self.lacking: list[frozenset[str]] = []
        """For each record, the fields that it lacked before it became a row. Empty where none lacked any."""
        self.repeats: list[Fault | None] = []
        """For each record, its fault for a sink that does not upsert. Empty where none repeats a key."""
        self.lineage: Lineage = ()
        """Which fields were copied or renamed from which. A reader or step that does so adds to it."""
        self.fixed = False
        """Every batch of the run has these columns, of these types."""
        self.spells_nan = False
        """NaN and the infinities are values, not faults. `model/spelling.py` gives such a batch's text."""
        self.dialect: Dialect | None = None
        self.is_raw = lines is not None
        """The records are still the lines of JSON that were read."""
        self._lines = lines
        self._dicts = dicts
        self._parsed = lines is None

    def __len__(self) -> int:
        return len(self.rows)

    def json_lines(self) -> list[bytes]:
        """Each record as one line of well-formed JSON, without a line end."""
        if self._lines is None:
            if self.spells_nan:
                from rowmill.model import spelling

                self._lines, faults = spelling.to_json_lines(
                    self.dicts() if self.frame is None else self.frame
                )
            elif self.frame is None:
                self._lines, faults = values.encode_records(self.dicts())
            else:
                from rowmill.model import frames

                self._lines, faults = frames.to_json_lines(self.frame)
            self.reject(faults)
        self.validate_json()
        return self._lines

    def raw_lines(self) -> list[bytes]:
        """For a step that parses the lines itself: like `json_lines`, but nothing has been checked."""
        return self.json_lines() if self._lines is None else self._lines

    def messages(self) -> list[bytes]:
        """Each record as a queue gets it."""
        return self.dialect.messages(self) if self.dialect else self.json_lines()

    def json_text(self) -> bytes:
        """`json_lines`, each with its line end, in one piece."""
        if (
            self._lines is None
            and self.frame is None
            and not self.spells_nan
            and (text := values.encode_all(self.dicts())) is not None
        ):
            return text
        return b"\n".join([*self.json_lines(), b""])

    def dicts(self) -> list[Record]:
        if self._dicts is None:
            if self.frame is None:
                self._dicts, faults = values.decode_records(self._lines or [])
                self._parsed = True
                self.reject(faults)
            else:
                from rowmill.model import frames

                self._dicts = frames.to_records(self.frame)
        return self._dicts

    def replace(self, records: list[Record] | pl.DataFrame, columns: list[str] | None = None) -> None:
        """Put changed records in place of the present ones, one for one."""
        assert not isinstance(records, list) or len(records) == len(self), "a step lost count of its records"
        self._lines, self.is_raw, self._parsed = None, False, True
        if isinstance(records, list):
            self._dicts, self.frame, self.columns, self.fixed = records, None, columns, False
        else:
            self._dicts, self.frame, self.columns = None, records, records.columns

    def replace_lines(self, lines: list[bytes]) -> None:
        """For a last step that has made the very lines which the sink writes."""
        self._lines, self._dicts, self.frame, self.is_raw, self._parsed = lines, None, None, False, True

    def expand(
        self, records: list[Record] | pl.DataFrame, sources: list[int], faults: Mapping[int, Fault]
    ) -> None:
        """Put `records` in place of the present ones; `sources` has the index that each was made from.

        A present record that has a fault is rejected, and one from which nothing was made is dropped.
        """
        rows, used = self.rows, len(set(sources))
        self.rejects += [self.origin.reject(rows[index], fault) for index, fault in faults.items()]
        self.dropped += len(rows) - len(faults) - used
        self.added += len(records) - used
        for index, count in Counter(sources).items() if used < len(records) else ():
            if count > 1:
                self.origin.parts[rows[index]] = self.origin.parts.get(rows[index], 1) + count - 1
        self.rows = array("I", sources if rows == first_rows(len(rows)) else map(rows.__getitem__, sources))
        self.lacking = self.lacking and _some(self.lacking, sources)
        self.repeats = self.repeats and _some(self.repeats, sources)
        self.replace(records)

    def mark_lacking(self, names: frozenset[str], spellings: Mapping[str, str]) -> None:
        """Before dicts become rows of these fields. `spellings` gives the field of a key that differs."""
        self.rename_missing(spellings)
        shapes = list(map(tuple, self.dicts()))
        lacked = {keys: names.difference(map(spellings.get, keys, keys)) for keys in set(shapes)}
        if any(lacked.values()):
            now = map(lacked.__getitem__, shapes)
            self.lacking = list(map(frozenset.union, now, self.lacking) if self.lacking else now)

    def rename_missing(self, new: Mapping[str, str]) -> None:
        """For a step that renames fields, so that `absent` and `lacking` follow."""
        self.absent = [new.get(name, name) for name in self.absent]
        renamed = {names: frozenset(new.get(name, name) for name in names) for names in set(self.lacking)}
        self.lacking = [renamed[names] for names in self.lacking]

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

    def warn(self, topic: str, items: Iterable[str]) -> None:
        if items := list(items):
            self.notes[topic] = [*self.notes.get(topic, ()), *items]

    def part(self, which: slice | list[int] | None = None) -> Batch:
        """Some of the records, with an account of their own. Changing it leaves this batch as it is."""
        part = copy(self)
        if which is not None:
            part.rows = array("I", _some(self.rows, which))
            part._lines = self._lines and _some(self._lines, which)
            part._dicts = self._dicts and _some(self._dicts, which)
            part.lacking = self.lacking and _some(self.lacking, which)
            part.repeats = self.repeats and _some(self.repeats, which)
            part.frame = None if self.frame is None else self.frame[which]
        part.rejects, part.notes, part.read, part.added, part.dropped = [], {}, len(part), 0, 0
        part.stats = Counter()
        return part

    def unshare(self) -> None:
        """Let users' code change these records in place without changing those of another part."""
        can_be_remade = self.is_raw or self.frame is not None
        self._dicts = None if can_be_remade else deepcopy(self._dicts)

    def take_account_of(self, parts: Iterable[Batch]) -> None:
        """For an encoder that has split this batch: only its rows and rejects are of use after that."""
        self.rows = array("I")
        for part in parts:
            self.rows += part.rows
            self.rejects += part.rejects

    def __getstate__(self) -> dict[str, Any]:
        """Without the dicts, where they can be made again."""
        return vars(self) | ({"_dicts": None} if self.is_raw or self.frame is not None else {})

    def __copy__(self) -> Batch:
        twin = object.__new__(Batch)
        vars(twin).update(vars(self))
        return twin

    def _remove(self, indexes: Collection[int]) -> None:
        if indexes:
            gone = sorted(indexes)
            self.rows = _without(self.rows, gone)
            self._lines = self._lines and _without(self._lines, gone)
            self._dicts = self._dicts and _without(self._dicts, gone)
            self.lacking = self.lacking and _without(self.lacking, gone)
            self.repeats = self.repeats and _without(self.repeats, gone)
            if self.frame is not None:
                from rowmill.model import frames

                self.frame = frames.without(self.frame, gone)


def first_rows(count: int) -> array[int]:
    """Rows from 0. Unlike a list, an array is cut, joined and pickled without making an object a row."""
    global _ROWS
    if count > len(rows := _ROWS):  # another thread may put a shorter one there
        rows = _ROWS = array("I", range(2 * count))
    return rows[:count]


def rows_without(count: int, gone: list[int]) -> array[int]:
    """`gone` is sorted."""
    return _without(first_rows(count), gone)


def _some(items: Sequence[Any], which: slice | list[int]) -> Any:
    return items[which] if isinstance(which, slice) else [items[index] for index in which]


def _without(items: Items, gone: list[int]) -> Items:
    kept = items[:0]
    start = 0
    for index in gone:
        kept += items[start:index]
        start = index + 1
    kept += items[start:]
    return kept
