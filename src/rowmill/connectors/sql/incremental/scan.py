"""Reads the rows of one table that some sink lacks, and works out each sink's next cursor."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, structs

from rowmill.connectors.sql.incremental import lag as arithmetic
from rowmill.connectors.sql.incremental.chosen_rows import PartlyDelivered, chosen
from rowmill.connectors.sql.incremental.column import CursorColumn
from rowmill.connectors.sql.incremental.cursor import Cursor, optional_value
from rowmill.connectors.sql.incremental.fingerprints import BYTES, Fingerprints, Window, fingerprints, packed
from rowmill.connectors.sql.incremental.late_commits import Horizon
from rowmill.connectors.sql.key_values import Value, spelt, value_of
from rowmill.connectors.sql.pages import PageEnd, paged_splits
from rowmill.connectors.sql.reader import Reader, Select, Sql
from rowmill.connectors.sql.table_splits import TableSplit, table_splits
from rowmill.model.errors import UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Split
from rowmill.model.protocols.cursors import Destination

MAX_TRACKED_ROWS = 1_000_000
"""A poll that has given more rows than this cannot be taken up after it breaks off."""

Share = Literal["all", "some", "none"]


class Stretch(Struct, frozen=True):
    """The rows between two values of the cursor, or those without one."""

    where: Sql
    has: list[Share]
    """How much of it each sink has. Only fingerprints tell which rows `some` are."""
    is_window: bool
    """The next run will read it again."""


class Paging(Struct, frozen=True):
    """How a run that can be resumed reads its new rows."""

    rows: int | None
    start: str
    """See `PageEnd.start`."""


class TableScan:
    """One table's cursors, one for each sink, through any number of snapshots."""

    def __init__(self, reader: Reader, context: Context, table: str | None, blank: Cursor) -> None:
        """`blank` is the cursor of a sink that has no row."""
        self._reader, self._context, self._table, self.blank = reader, context, table, blank
        self.cursors = [blank]
        self.destinations: Sequence[Destination] = ()
        """The sink of each cursor. There is none in a run that keeps no cursor."""
        self.paging: Paging | None = None
        self.line = 1
        """The number of the next row that is given."""
        self._given: list[array[int]] | None = None
        """The fingerprints of the rows that each sink has been given since its cursor, if they are noted."""

    def splits(self, column: CursorColumn, horizon: Horizon, limit: int | None) -> Iterator[Split]:
        """Yield up to `limit` rows of the present snapshot, and then move the cursors."""
        self._column, context = column, self._context
        relation, old = column.relation, next((each for each in self.cursors if each.highest), None)
        # A row that is changed under a cursor that is its key is no new row.
        names = [column.name] if [column.name] == list(relation.key) else [c.name for c in relation.columns]
        self._begin(names, is_noted=limit is not None or context.follow)
        after, held = horizon.settled(column, self.blank.lag, old, context)
        highest = column.highest
        if highest is None and old:
            after, highest = optional_value(old.after), optional_value(old.highest)
        self._warn_of_odd_values(old)
        window, last_line = array("Q"), None if limit is None else self.line + limit
        for stretch in self._stretches(after):
            for split in self._read(stretch, is_ordered=limit is not None):
                if not split.rows:
                    continue
                if stretch.is_window or self._given is not None or set(stretch.has) != {"none"}:
                    prints = Fingerprints(split.rows.decode())
                    window.extend(prints.of(names) if stretch.is_window else ())
                    if not (wanted := self._wanted(split, stretch, prints, last_line)):
                        continue
                    if self.line == last_line:
                        self.break_off()  # the engine asks for nothing after the last row
                        yield wanted
                        return
                    yield wanted
                else:
                    self.line, line = self.line + len(split.rows), self.line
                    yield structs.replace(split, first_line=line)
        self.expect_poll()
        new = structs.replace(
            self.blank, after=_spelt(after), highest=_spelt(highest), held=held, columns=names
        )
        new = structs.replace(new, types=self.cursors[0].types, window=packed(window))
        self._move([new] * len(self.cursors))

    def has_new_rows(self, column: CursorColumn, horizon: Horizon) -> bool:
        """Whether `splits` would give any row. No cursor moves."""
        trial = copy(self)
        trial.cursors, trial.paging = list(self.cursors), None
        return any(True for _ in trial.splits(column, horizon, None))

    def break_off(self) -> bool:
        """Add the rows given so far to the cursors' windows. Return False if they were too many to note."""
        if (given := self._given) is None:
            return False
        self.expect_poll()
        highest = _spelt(self._column.highest) if any(given) else None
        self._move(
            [
                structs.replace(
                    old, highest=highest or old.highest, window=packed(array("Q", old.window) + new)
                )
                for old, new in zip(self.cursors, given, strict=True)
            ]
        )
        return True

    def expect_poll(self) -> None:
        """Take note that no row has been given since the cursors."""
        self._given = [array("Q") for _ in self.cursors]

    def _begin(self, names: list[str], *, is_noted: bool) -> None:
        types = {column.name: " ".join(column.types) for column in self._column.relation.columns}
        for sink, cursor in enumerate(self.cursors):
            if change := cursor.window and self._change_that_hides(cursor, types):
                if self.destinations and self.destinations[sink].keeps_repeats:
                    raise UsageError.public(
                        f"{self._column.source} {change}, so the rows at its cursor would come "
                        f"again to {self.destinations[sink].name}. Use mode=upsert, or empty that first"
                    )
                topic = f"{change}, so the rows at its cursor are delivered again"
                self._context.warn(Public(topic), [self._column.source])
            if change or not cursor.window:
                cursor = structs.replace(cursor, columns=names, window=b"")
            self.cursors[sink] = structs.replace(cursor, types=types)
        self._windows = [Window(cursor.window) for cursor in self.cursors]
        self._given = [array("Q") for _ in self.cursors] if is_noted else None

    def _change_that_hides(self, cursor: Cursor, types: Mapping[str, str]) -> str | None:
        """Name a change of the table's columns after which the rows of a window cannot be recognised."""
        if not types.keys() >= set(cursor.columns):
            return "has lost a column"
        retyped = [name for name in cursor.columns if types[name] != cursor.types.get(name, types[name])]
        if not retyped:
            return None
        column, window, rows, unknown = self._column, Window(cursor.window), 0, 0
        conditions: list[Sql] = [[f"{column.sql} IS NULL"]]
        if cursor.highest:
            conditions.append(column.between(optional_value(cursor.after), value_of(cursor.highest)))
        for where in conditions:
            for split in table_splits(self._reader, Select(column.relation, where), self._context):
                if split.rows:
                    rows += len(split.rows)
                    unknown += len(window.lacks(fingerprints(split.rows.decode(), cursor.columns)))
        may_repeat = unknown > 0 and rows - unknown < len(cursor.window) // BYTES
        return f"has a new type for {retyped[0]}" if may_repeat else None

    def _stretches(self, after: Value | None) -> Iterator[Stretch]:
        """Cut the table wherever any sink's share, or the next window, begins."""
        column = self._column
        bounds = [(optional_value(each.after), optional_value(each.highest)) for each in self.cursors]
        ends = [after, column.highest_of_first_kind, column.highest]
        ranks = column.ranks([*ends, *(value for pair in bounds for value in pair)])
        edges = {rank: value for value, rank in reversed(ranks.items())}
        for rank in range(1, ranks[column.highest] + 1):
            high, is_window = edges[rank], rank > ranks[after]
            assert high is not None
            has: list[Share] = []
            for sink, (old_after, old_highest) in enumerate(bounds):
                if rank > ranks[old_highest] or self._is_of_new_kind(high, old_after):
                    has.append("none")
                elif rank > ranks[old_after]:
                    has.append("some")
                else:
                    has.append("none" if is_window and self._reads_longer_lag(sink) else "all")
            if is_window or set(has) != {"all"}:
                yield Stretch(column.between(edges[rank - 1], high), has, is_window)
        if column.may_be_null:
            yield Stretch([f"{column.sql} IS NULL"], ["some"] * len(bounds), is_window=True)

    def _is_of_new_kind(self, value: Value, after: Value | None) -> bool:
        """Whether a value's type sorts before every type that a column of mixed types had at the last run."""
        kinds = [2 * isinstance(each, bytes) + isinstance(each, str) for each in (value, after)]
        return self._reader.mixes_types and kinds[0] < kinds[1]

    def _reads_longer_lag(self, sink: int) -> bool:
        """Whether a changed lag reaches back for this sink. An append could not tell which rows it has."""
        is_changed = arithmetic.parts_of(self.cursors[sink].lag) != arithmetic.parts_of(self.blank.lag)
        return is_changed and bool(self.destinations) and self.destinations[sink].upserts

    def _read(self, stretch: Stretch, *, is_ordered: bool) -> Iterator[TableSplit]:
        column, paging = self._column, self.paging
        is_mixed = column.highest_of_first_kind != column.highest
        is_paged = paging and not (stretch.is_window or is_mixed) and set(stretch.has) == {"none"}
        select = Select(column.relation, stretch.where, [column.name] if is_ordered or is_paged else [])
        if paging and is_paged:
            start = PageEnd([], self.line, paging.start)
            yield from paged_splits(self._reader, select, self._context, start, paging.rows)
            return
        for split in table_splits(self._reader, select, self._context, table=self._table):
            if split.rows and stretch.where == [f"{column.sql} IS NULL"]:
                topic = f"has rows with no {column.name}, which every run reads, and delivers if they are new"
                self._context.warn(Public(topic), [column.source])
            yield split

    def _wanted(
        self, split: TableSplit, stretch: Stretch, prints: Fingerprints, last_line: int | None
    ) -> Split | None:
        """Return the rows of a split that any sink lacks, if there are any."""
        lacked: list[Sequence[int]] = []
        for has, window, cursor in zip(stretch.has, self._windows, self.cursors, strict=True):
            everything = range(len(split.rows or ()) if has == "none" else 0)
            lacked.append(window.lacks(prints.of(cursor.columns)) if has == "some" else everything)
        rows = sorted(set().union(*lacked))[: None if last_line is None else last_line - self.line]
        if not rows:
            return None
        if self._given is not None:
            for given, indexes, cursor in zip(self._given, lacked, self.cursors, strict=True):
                own = prints.of(cursor.columns)
                given.extend(own[index] for index in indexes if index <= rows[-1])
            if last_line is None and max(map(len, self._given)) > MAX_TRACKED_ROWS:
                self._given = None
        split = structs.replace(split, rows=chosen(prints.cells, rows), first_line=self.line)
        self.line += len(rows)
        had = {
            sink: {at for at, row in enumerate(rows) if row not in own_rows}
            for sink, own_rows in enumerate(map(set, lacked))
            if not own_rows.issuperset(rows)
        }
        return PartlyDelivered(split, had) if had else split

    def _move(self, cursors: list[Cursor]) -> None:
        """Take new cursors. One that says the same as before keeps its time, and so is not stored again."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for sink, new in enumerate(cursors):
            if structs.replace(new, saved_at=self.cursors[sink].saved_at) != self.cursors[sink]:
                self.cursors[sink] = structs.replace(new, saved_at=now)

    def _warn_of_odd_values(self, old: Cursor | None) -> None:
        column = self._column
        if column.is_far_ahead():
            topic = f"has rows whose {column.name} is in the future, and the cursor does not move past them"
            self._context.warn(Public(topic), [column.source])
        after = optional_value(old.after) if old else None
        if (
            column.highest is not None
            and column.highest != after
            and not column.is_lower(after, column.highest)
        ):
            topic = "has fallen below its cursor. If it was filled anew, rowmill state reset reads it all"
            self._context.warn(Public(topic), [column.source])


def _spelt(value: Value | None) -> tuple[str, str] | None:
    return None if value is None else spelt(value)
