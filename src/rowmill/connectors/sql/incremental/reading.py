"""The incremental reading of a source's tables: once, or poll after poll."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import structs

from rowmill.connectors.sql.incremental.column import CursorColumn
from rowmill.connectors.sql.incremental.cursor import Cursor, decode, optional_value
from rowmill.connectors.sql.incremental.late_commits import Horizon
from rowmill.connectors.sql.incremental.scan import Paging, TableScan
from rowmill.connectors.sql.pages import PageEnd
from rowmill.connectors.sql.reader import Reader, Relation, Select
from rowmill.connectors.sql.source_options import SourceOptions
from rowmill.connectors.sql.table_splits import table_splits
from rowmill.model.errors import RowmillError, UsageError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context, Split
from rowmill.model.protocols.cursors import Cipher, Destination
from rowmill.support import interrupts
from rowmill.support.digest import digest_of

MAX_WAIT_SECONDS = 1.0
"""How long a run waits for open transactions to end, before it holds its cursor back for them."""
MAX_IDLE_SECONDS = 0.25

Relations = Mapping[str | None, Relation]


class IncrementalReading:
    """Meets `Incremental` for a `SqlSource` that has a cursor."""

    def __init__(self, reader: Reader, options: SourceOptions, describe: Callable[[], Relations]) -> None:
        """`describe` gives the source's tables in the reader's present snapshot."""
        self._reader, self._options, self._describe = reader, options, describe
        reader.defers_surveys = True
        self._resumed: PageEnd | None = None
        self._paging: Paging | None = None
        self._cipher: Cipher | None = None
        self._connecting_since: float | None = None

    def open(self, context: Context, relations: Relations) -> None:
        """Find the cursor column of each table. The reader has begun."""
        self._context, self._left = context, context.limit
        options, self._columns = self._options, self._columns_of(relations)
        query = " ".join(options.query.split()).rstrip("; ")
        source_id = options.cursor_id or digest_of(self._reader.identity(), query)[:16]
        self._keys, self._scans = {}, {}
        for table, column in self._columns.items():
            relation = column.relation
            self._keys[table] = digest_of(source_id, relation.name and relation.sql, column.name)
            blank = Cursor(source=column.source, id=source_id, column=column.name, lag=str(options.lag))
            self._scans[table] = TableScan(self._reader, context, table, blank)

    def cursor_keys(self) -> Mapping[str | None, str]:
        return self._keys

    def start_from(self, destinations: Sequence[Destination], cipher: Cipher | None) -> None:
        self._cipher = cipher
        for table, scan in self._scans.items():
            scan.cursors = [self._cursor_of(each, table) for each in destinations]
            scan.destinations = destinations
        if self._paging:
            self._start_paging(self._scans[None], self._paging)

    @property
    def is_first(self) -> bool:
        """Whether some sink has no cursor yet."""
        return any(cursor == scan.blank for scan in self._scans.values() for cursor in scan.cursors)

    def cursor_for(self, sink: int, table: str | None) -> str | None:
        cursor = self._scans[table].cursors[sink]
        return cursor.encode(self._cipher) if cursor.highest or cursor.window else None

    def read_in_pages(self, rows: int | None) -> None:
        self._paging = Paging(rows, "")

    def carry_on(self, position: PageEnd) -> None:
        self._resumed = position

    def splits(self) -> Iterator[Split | None]:
        return self._polls() if self._context.follow else self._poll()

    def _cursor_of(self, destination: Destination, table: str | None) -> Cursor:
        stored, blank = destination.cursors[table], self._scans[table].blank
        if text := stored.get(self._keys[table]):
            return decode(text, destination.name).decrypted(self._cipher, destination.name)
        which = f" for {table}" if table else ""
        self._context.add_finding(Public(f"{destination.name} had no cursor{which}, so it gets every row"))
        for other in (decode(text, destination.name) for text in stored.values()):
            found = f"{destination.name} has a cursor on {other.column} of {other.source}"
            if other.id != blank.id:
                advice = f"if that is the same source, cursor-id={other.id} in its URL carries on from there"
                may_repeat = other.column == blank.column and not self._options.cursor_id
                choice = f"{advice}. If it is another, give it a cursor-id of its own"
            else:
                advice = "this table and column start from the beginning"
                may_repeat = other.source == blank.source
                choice = "another column would give it every row again. Use mode=upsert, or empty it first"
            if may_repeat and destination.keeps_repeats:
                raise UsageError.public(f"{found}: {choice}")
            self._context.log(Public(f"{found}: {advice}"))
        return blank

    def _start_paging(self, scan: TableScan, paging: Paging) -> None:
        """Page only if every sink has the same rows, so that one value says how far all have got."""
        first, *others = (structs.replace(each, saved_at="") for each in scan.cursors)
        start = digest_of(first.encode())
        if resumed := self._resumed:
            if resumed.start != start or any(each != first for each in others):
                raise RowmillError.public(
                    "the earlier run cannot be resumed, as its cursor has changed: --restart runs from there"
                )
            cursor = structs.replace(first, after=resumed.key[0], highest=resumed.key[0], lag=scan.blank.lag)
            scan.cursors, scan.line = [cursor] * len(scan.cursors), resumed.next_line
        if all(each == first for each in others):
            scan.paging = structs.replace(paging, start=start)

    def _polls(self) -> Iterator[Split | None]:
        """Poll until the engine stops. A poll that breaks off is taken up again, within the timeout."""
        context, failing_since = self._context, None
        while self._left != 0:
            for scan in self._scans.values():
                scan.expect_poll()
            try:
                yield from self._poll()
                failing_since = None
            except RowmillError as error:
                self._reader.close()
                is_first = failing_since is None
                failing_since = failing_since or self._connecting_since or time.monotonic()
                is_late = time.monotonic() - failing_since >= context.timeout
                if isinstance(error, UsageError) or is_late or not self._break_off():
                    raise
                if is_first:
                    wait = Public(f"{context.timeout:g}")
                    context.log(Message("{}; retrying for up to {} s", text_of(error), wait))
            due = time.monotonic() + self._options.poll_seconds
            yield None
            while (left := due - time.monotonic()) > 0:
                interrupts.sleep(min(left, MAX_IDLE_SECONDS))
                yield None

    def _break_off(self) -> bool:
        return all(scan.break_off() for scan in self._scans.values())

    def _poll(self) -> Iterator[Split]:
        """Read every table from one snapshot, which is newer than the cursors, and then let go of it."""
        self._new_snapshot()
        horizons = {table: Horizon(column.newest()) for table, column in self._columns.items()}
        if self._reader.shows_transactions:
            horizons = self._with_open_transactions(horizons)
            self._new_snapshot()
        for table, scan in self._scans.items():
            column, line = self._columns[table], scan.line
            if self._left != 0:
                survey = self._reader.deferred_survey(column.relation)
                if survey and scan.has_new_rows(column, horizons[table]):
                    relation = structs.replace(column.relation, columns=survey())
                    column = CursorColumn(self._reader, relation, column.name)
                try:
                    yield from scan.splits(column, horizons[table], self._left)
                finally:
                    self._left = self._left and self._left - (scan.line - line)
            if scan.line == line and not self._context.follow:  # a table without new rows has its columns
                nothing = Select(column.relation, ["1 = 0"])
                yield from table_splits(self._reader, nothing, self._context, table=table, first_line=line)
        self._reader.close()

    def _with_open_transactions(self, horizons: Mapping[str | None, Horizon]) -> dict[str | None, Horizon]:
        """Add the transactions that are open, after a short wait for those that would hold a cursor back."""
        transactions, due = self._reader.open_transactions(), time.monotonic() + MAX_WAIT_SECONDS
        moving = [
            table
            for table, scan in self._scans.items()
            if any(optional_value(each.highest) != horizons[table].newest for each in scan.cursors)
        ]
        while True:
            found = {table: Horizon(each.newest, transactions) for table, each in horizons.items()}
            if time.monotonic() > due or not any(found[table].blockers for table in moving):
                return found
            interrupts.sleep(0.02)
            still_open = {each.id for each in self._reader.open_transactions()}
            transactions = [each for each in transactions if each.id in still_open]

    def _new_snapshot(self) -> None:
        self._reader.close()
        self._connecting_since = time.monotonic()
        self._reader.begin(self._context)  # this waits for up to the timeout itself
        self._connecting_since = None
        relations = self._describe()
        if lost := [table for table in self._scans if table not in relations]:
            raise RowmillError.public(f"{self._reader.name} no longer has the table {lost[0]}")
        self._columns = self._columns_of({table: relations[table] for table in self._scans})

    def _columns_of(self, relations: Relations) -> dict[str | None, CursorColumn]:
        name = self._options.cursor
        return {table: CursorColumn(self._reader, relation, name) for table, relation in relations.items()}
