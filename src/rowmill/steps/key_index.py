"""Finds a record's key among those of earlier records, exactly, and in bounded memory.

Each key has a 64-bit code. Sorted runs of codes say which entries may have a key, and those entries are
then read and compared, so a collision costs time but changes no result.
"""

import os
import weakref
from bisect import bisect_left
from collections.abc import Sequence

import polars as pl
from msgspec import Struct

from rowmill.support.spool import new_spool

PAGE_ROWS = 32_768
"""How many entries, or codes of a run that has left memory, are written and read together."""
MAX_RUN_ROWS = 1_000_000
MAX_CODES_IN_MEMORY = 6_000_000


class _Run(Struct):
    """Codes in order, each with the number of its entry. Of equal codes, the latest entry's is last."""

    least: int
    most: int
    rows: pl.DataFrame | int
    """The codes and numbers, or their offset in the spool."""


class KeyIndex:
    """Entries that are found by their `key`, which is an Int64 or text. An integer is equal to its text."""

    def __init__(self, *, encrypted: bool) -> None:
        """What leaves memory goes to a temporary file, which is `encrypted` if the keys may be secrets."""
        self._spool = new_spool(encrypted=encrypted)
        weakref.finalize(self, self._spool.close)
        self._seed = int.from_bytes(os.urandom(8))
        self._count = 0
        self._pages: list[int] = []
        self._last_page = pl.DataFrame()
        self._runs: list[pl.DataFrame] = []
        """The runs that are in memory, oldest first."""
        self._spilled: list[_Run] = []

    def add(self, entries: pl.DataFrame) -> None:
        """Remember entries, each of which has a `key` and any other columns."""
        if not entries.height:
            return
        run = self._sorted_codes(entries["key"], first=self._count)
        self._count += entries.height
        while self._runs and self._runs[-1].height <= min(2 * run.height, MAX_RUN_ROWS - run.height):
            run = self._runs.pop().merge_sorted(run, "code", maintain_order=True).rechunk()
        self._runs.append(run)
        while sum(each.height for each in self._runs) > MAX_CODES_IN_MEMORY:
            for page in self._runs.pop(0).iter_slices(PAGE_ROWS):
                self._spilled.append(_Run(page["code"][0], page["code"][-1], self._put(page)))
        waiting = _joined([self._last_page, entries]) if self._last_page.height else entries
        while waiting.height >= PAGE_ROWS:
            self._pages.append(self._put(waiting.head(PAGE_ROWS)))
            waiting = waiting.slice(PAGE_ROWS)
        self._last_page = waiting.rechunk()

    def find(self, keys: pl.Series) -> pl.DataFrame:
        """Return the latest entry for each of these keys that has one, and the key's `index` among them."""
        wanted, found = self._sorted_codes(keys, first=0), []
        runs = [_Run(each["code"][0], each["code"][-1], each) for each in self._runs]
        for run in reversed(self._spilled + runs):
            codes = wanted["code"]
            start = bisect_left(codes, run.least)
            if some := self._find_in(run, wanted[start : bisect_left(codes, run.most + 1, start)], keys):
                found += some
                wanted = wanted.filter(~wanted["number"].is_in(_joined(some)["index"].implode()))
        return _joined(found) if found else pl.DataFrame(schema={"index": pl.Int64})

    def add_new(self, keys: pl.Series) -> pl.Series:
        """Remember keys, and return which of them had not come before. A null is always new."""
        is_new = keys.is_first_distinct()
        firsts = is_new.arg_true()
        is_new = is_new.scatter(firsts.gather(self.find(keys.gather(firsts))["index"]), False)
        self.add(keys.filter(is_new).drop_nulls().to_frame("key"))
        return is_new | keys.is_null()

    def _sorted_codes(self, keys: pl.Series, first: int) -> pl.DataFrame:
        """Return the `code` and `number` of each key. An integer is its own code: ids often come in order."""
        codes = keys.cast(pl.Int64, strict=False)
        if codes.null_count() > keys.null_count():
            codes = codes.zip_with(codes.is_not_null() | keys.is_null(), self._hashes(keys))
        numbers = pl.int_range(first, first + len(keys), eager=True)
        frame = pl.DataFrame({"code": codes, "number": numbers})
        frame = frame.drop_nulls() if codes.has_nulls() else frame
        return frame if frame["code"].is_sorted() else frame.sort("code", maintain_order=True)

    def _hashes(self, keys: pl.Series) -> pl.Series:
        return keys.hash(self._seed).reinterpret(signed=True)

    def _find_in(self, run: _Run, wanted: pl.DataFrame, keys: pl.Series) -> list[pl.DataFrame]:
        if not wanted.height:
            return []
        rows = self._get(run.rows) if isinstance(run.rows, int) else run.rows
        codes, found = rows["code"], []
        wanted = wanted.with_columns(at=codes.search_sorted(wanted["code"], "right").cast(pl.Int64) - 1)
        while (
            wanted := wanted.filter((wanted["at"] >= 0) & (codes.gather(wanted["at"]) == wanted["code"]))
        ).height:
            wanted = wanted.with_columns(entry=rows["number"].gather(wanted["at"])).sort("entry")
            entries = self._entries(wanted["entry"])
            is_same = _are_equal(entries["key"], keys.gather(wanted["number"]))
            found.append(entries.with_columns(index=wanted["number"]).filter(is_same))
            wanted = wanted.with_columns(at=wanted["at"] - 1).filter(~is_same)
        return found

    def _entries(self, numbers: pl.Series) -> pl.DataFrame:
        """Return the entries that have these numbers, which are in order."""
        parts, start = [], 0
        for count, page in (numbers // PAGE_ROWS).rle().struct.unnest().iter_rows():
            entries = self._get(self._pages[page]) if page < len(self._pages) else self._last_page
            parts.append(entries[numbers[start : start + count] % PAGE_ROWS])
            start += count
        return _joined(parts)

    def _put(self, frame: pl.DataFrame) -> int:
        # In the newer layout, a slice of text takes along the buffers that it shares with other rows.
        stream = frame.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
        return self._spool.put(stream.getvalue())

    def _get(self, offset: int) -> pl.DataFrame:
        return pl.read_ipc_stream(self._spool.get(offset))


def key_of(parts: Sequence[pl.Series]) -> pl.Series:
    """Return one key for each row of columns of integers or text. It is null where any part is."""
    if len(parts) == 1:
        return parts[0]
    texts = [pl.lit(part.cast(pl.String)) for part in parts]
    sized = [piece for text in texts[:-1] for piece in (text.str.len_bytes(), text)]
    return pl.select(pl.concat_str(*sized, texts[-1], separator=":")).to_series()


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="vertical_relaxed", parallel=False)


def _are_equal(first: pl.Series, second: pl.Series) -> pl.Series:
    return first == second if first.dtype == second.dtype else first.cast(pl.String) == second.cast(pl.String)
