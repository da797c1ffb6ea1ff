"""One try at reading a sample of one file, with one set of options."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import structs

from rowmill.config import registry
from rowmill.engine.job import LineCounter, size_of
from rowmill.engine.peek.excerpt import Excerpt
from rowmill.engine.peek.replay import Replay
from rowmill.formats.base import MIB, Input, Reader, ReadOptions
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context, Split
from rowmill.model.reject import LINE_FORMATS

MAX_BYTES = 3 * MIB
"""The sample of a text input ends after so many bytes. A smaller input is read whole."""
MAX_RECORDS = 30_000
"""The same, for an input that is not read as a stream of bytes, such as Parquet or a workbook."""
MAX_CELLS = 1_500_000
"""A wide Parquet file gives fewer records."""
MAX_GROUP_BYTES = 128 * MIB
"""Polars copies a whole row group for any rows of it, so a file of larger ones gives only its first rows."""
MAX_WAIT_SECONDS = 2
"""A slow pipe or download that has given some records is not waited for any longer."""

_BY_LINE = ("csv", "jsonl", *LINE_FORMATS)
"""The layouts in which a record can be found from any point of a file."""


class Attempt:
    """The decoded sample, with what the reader has said and what has stopped it."""

    def __init__(self, format: str, options: ReadOptions, context: Context) -> None:
        self.options, self._format = options, format
        self.batches: list[Batch] = []
        self.rest: Iterator[Split | None] | None = None
        """The splits after the sample, unless the reader has ended."""
        self.is_partial = self._waits = False
        self.is_spread = False
        """The sample is from the whole length of the file."""
        self.error: RowmillError | None = None
        self.notes: list[tuple[str, list[str]]] = []
        self.facts: dict[str, object] = {}
        self.excerpt: Excerpt | None = None
        self.total: int | None = None
        """How many records the file has, if it says so itself."""
        self._context = structs.replace(context, warn=self._note, describe=self.facts.__setitem__)

    @property
    def question(self) -> str | None:
        """What would make a load fail, which other options might mend."""
        if self.error:
            return str(self.error)
        rejects = [reject for batch in self.batches for reject in batch.rejects]
        if rejects and not any(map(len, self.batches)):
            return f"every record would be rejected: {rejects[0].fault}"
        return None

    def read(self, data: Input, replay: Replay, *, whole: bool) -> None:
        """Decode the sample. If the `whole` file is wanted, that is only its first split."""
        path = data.plain_file if self._context.one_input and not whole else None
        self._waits = data.waits
        try:
            if self._format == "parquet" and not whole:
                self._read_parquet(replay, path)
            elif path and os.path.getsize(path) > MAX_BYTES:
                self._read_large_file(replay, path)
            else:
                self._take(self._reader().splits(replay), lambda: whole or self._has_enough(replay))
        except UsageError:
            raise
        except RowmillError as error:
            self.error, self.is_partial = error, True
        for batch in self.batches[:1]:
            batch.validate_json()

    def _note(self, topic: str, items: Iterable[str]) -> None:
        self.notes.append((topic, list(items)))

    def _reader(self, limit: int | None = None) -> Reader:
        make_reader: Callable[[ReadOptions, Context], Reader] = registry.find("reader", self._format)
        return make_reader(self.options, structs.replace(self._context, limit=limit))

    def _has_enough(self, replay: Replay) -> bool:
        if replay.is_file:
            return sum(map(size_of, self.batches)) >= MAX_RECORDS
        return replay.size > MAX_BYTES

    def _take(self, splits: Iterator[Split | None], has_enough: Callable[[], bool]) -> None:
        """Decode splits until they end, or there is a record and either enough or a long wait."""
        lines, deadline, has_records = LineCounter(), time.monotonic() + MAX_WAIT_SECONDS, False
        for split in splits:
            if has_records and (has_enough() or (self._waits and time.monotonic() > deadline)):
                self.rest, self.is_partial = chain([split], splits), True
                return
            if split is not None:
                self.batches.append(batch := lines.decoded(split))
                has_records |= bool(size_of(batch))

    def _read_large_file(self, replay: Replay, path: str) -> None:
        """Read the beginning, which shows the layout; and then an excerpt in its place, if that is sound."""
        self._take(self._reader().splits(replay), lambda: self._is_by_line() or self._has_enough(replay))
        if not (self.is_partial and self._is_by_line()):
            return
        layout = self.batches[0].origin.layout
        may_go_on = CsvDialect(layout.separator, self.options).may_go_on if layout.separator else None
        if (excerpt := Excerpt(replay.name, path, may_go_on or (lambda _data, _end: False))).is_usable:
            self.excerpt, self.batches, self.notes = excerpt, [], []
            self.is_spread = True
            self._take(self._reader().splits(excerpt), lambda: False)

    def _is_by_line(self) -> bool:
        """Whether the first batch shows that records begin after line ends, which are single bytes."""
        layout = self.batches[0].origin.layout
        return layout.format in _BY_LINE and b"a\n".decode(layout.encoding or "ascii", "replace") == "a\n"

    def _read_parquet(self, replay: Replay, path: str | None) -> None:
        """Read rows from the beginning, the middle and the end; or else the first rows."""
        import polars as pl

        from rowmill.formats.parquet import ParquetReader, rows_in
        from rowmill.formats.parquet_footer import Footer

        self.total = total = rows_in(path) if path else None
        count = min(MAX_RECORDS, MAX_CELLS // len(pl.read_parquet_schema(path))) if path and total else 0
        if not total or total <= count:
            self._take(self._reader(limit=MAX_RECORDS + 1).splits(replay), lambda: False)
            self.is_partial = sum(map(size_of, self.batches)) > MAX_RECORDS
            return
        size, reader = max(count // 3, 1), ParquetReader(self.options, self._context)
        with replay.as_file() as file:
            self.is_spread = file.seek(0, os.SEEK_END) <= MAX_GROUP_BYTES * Footer(file).group_count
        for start in (0, (total - size) // 2, total - size) if self.is_spread else [0]:
            self._take(reader.splits(replay, slice(start, start + size)), lambda: False)
        self.is_partial = True
