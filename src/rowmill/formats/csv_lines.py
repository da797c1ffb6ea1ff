"""The proof that lines of CSV are whole, plain rows, which Polars will read as they are meant."""

import re

import polars as pl
from msgspec import Struct

from rowmill.formats.csv_dialect import CsvDialect

CR = "\x1a"
"""Stands in for CR, which Polars would take off a line's end. NUL stands in for what no proven line has."""
TEXT, ROW, LAST = pl.col("text"), pl.col("row"), pl.col("last")
"""The columns of some records: the text of each, and the indexes of its first line and its last."""

_MAX_REGEX_COLUMNS = 100
_BARE_CR = re.compile(rb"\r(?!\n)")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Lines(Struct):
    """The physical lines of a block."""

    data: bytes
    """A copy of the block that Polars can read, of the same length. It may be the block itself."""
    texts: pl.Series
    offsets: pl.Series
    """Where each line begins, and then where the last one ends."""
    is_plain: pl.Series
    has_bare_cr: bool = False

    def records(self, rows: pl.Series) -> pl.DataFrame:
        """Return the lines at these indexes, each as a record of its own."""
        return pl.DataFrame({"row": rows, "last": rows, "text": self.texts.gather(rows)})


class PlainLines:
    def __init__(self, dialect: CsvDialect, columns: int, cells: int, longest: int) -> None:
        """A row has `cells`, of which those after `columns` are empty."""
        self._dialect, self._columns, self._cells, self._longest = dialect, columns, cells, longest
        self._is_row, self._is_long_row = self._row_test(""), self._row_test(f"|{CR}\n")
        self._blank = rf"^[\s\x00{CR}{in_regex(dialect.separator + dialect.quote)}]*$"

    def split(self, data: bytes) -> Lines:
        # Polars takes a buffer that begins with "x^" for zlib, so an empty line goes first.
        scan = pl.scan_lines(b"\n" + _marked(data), name="text")
        try:
            found = scan.select(TEXT, size=TEXT.str.len_bytes() + 1, is_row=self._is_row).collect()
        except pl.exceptions.ComputeError:
            text, mended = _NOT_UTF8.subn("\0", data.decode(errors="surrogateescape"))
            if not mended:
                raise
            return self.split(text.encode())
        texts, sizes, is_row = found[1:].get_columns()
        if data.endswith(b"\r") or (b"\r" in data and texts.filter(~is_row).str.contains(f"{CR}.").any()):
            lines = self.split(_BARE_CR.sub(b"\n", data))
            lines.has_bare_cr = True
            return lines
        is_plain = is_row & (sizes <= self._longest)
        if (short := is_row & (sizes <= 3 * self._cells + 2)).any():
            is_plain &= ~texts.set(~short, None).str.contains(self._blank).fill_null(False)
        if b"\xef" in data:  # a byte-order mark here is the start of another file, joined to this one
            is_plain &= ~texts.str.starts_with("\ufeff")
        return Lines(data, texts, found["size"].rechunk().cum_sum() - 1, is_plain)

    def ordinary(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return the records that are not blank or too long, and do not begin with a byte-order mark."""
        is_special = TEXT.str.contains(self._blank) | TEXT.str.starts_with("\ufeff")
        return records.filter(~is_special & (TEXT.str.len_bytes() < self._longest))

    def are_plain(self, records: pl.DataFrame) -> pl.Series:
        """Return which of some ordinary records, each of any number of lines, are plain rows."""
        return records.select(self._is_long_row).to_series()

    def spanning(self, lines: Lines, odd: pl.Series) -> pl.DataFrame:
        """Return the runs of lines that a quoted cell seems to join. This is a guess, for a regex to prove.

        Quotes are counted from the last one that cannot open a cell, so a stray quote misleads only so far.
        """
        dialect, texts = self._dialect, lines.texts.gather(odd)
        quote, openers = in_regex(dialect.quote), in_regex(dialect.separator + dialect.padding)
        if dialect.escape:
            texts = texts.str.replace_all(f"{in_regex(dialect.escape)}.", "x")
        quotes = texts.str.count_matches(dialect.quote, literal=True).cum_sum()
        is_closed = texts.str.contains(f"[^{quote}{openers}]{quote}[^{quote}]*$")
        is_open = (quotes - quotes.set(~is_closed, None).forward_fill().fill_null(0)) % 2 == 1
        was_open = is_open.shift(fill_value=False)
        last = odd.filter(was_open & ~is_open)
        first = odd.filter(is_open & ~was_open).head(len(last))
        start = lines.offsets.gather(first)
        runs = pl.DataFrame(
            {"row": first, "last": last, "start": start, "size": lines.offsets.gather(last + 1) - start - 1}
        )
        if runs.is_empty():
            return lines.records(first)
        text = pl.lit(_marked(lines.data)).bin.slice(pl.col("start"), pl.col("size"))
        return runs.select(ROW, LAST, text=text.cast(pl.String))

    def cannot_be_merged(self, lines: Lines, records: pl.DataFrame, named: int) -> pl.Series:
        """Return the records whose first or last line surely is no row of `named` cells or more."""

        def is_no_row(rows: pl.Series) -> pl.Series:
            texts = lines.texts.gather(rows)
            cells = texts.str.count_matches(self._dialect.separator, literal=True) + 1
            if (is_long := cells > self._cells).any():  # a separator in a whole quoted cell does not count
                is_long &= texts.str.count_matches(self._dialect.quote, literal=True) < 2
            return ((cells < named) | is_long) & ~texts.str.contains(self._blank)

        first, last = records["row"], records["last"]
        if (found := is_no_row(last)).all():
            return found
        is_last_blank = lines.texts.gather(last).str.contains(self._blank)
        return found | is_no_row(first) | (is_last_blank & is_no_row(last - 1))

    def _row_test(self, more_in_quotes: str) -> pl.Expr:
        dialect = self._dialect
        sep, pad, quote = (in_regex(each) for each in (dialect.separator, dialect.padding, dialect.quote))
        special = in_regex(f"\0{CR}{dialect.quote}{dialect.escape}")
        cell = rf"(?:[^{special}{sep}{pad}\n](?:[^{special}{sep}\n]*[^{special}{sep}{pad}\n])?)?"
        has_quotes = dialect.quote not in dialect.padding
        if has_quotes:
            cell = f"(?:{cell}|{quote}(?:[^{special}]|{quote}{quote}{more_in_quotes})*{quote})"
        tail = f"{sep * (self._cells - self._columns)}{CR}?$"
        if self._columns <= _MAX_REGEX_COLUMNS:
            return TEXT.str.contains(f"^{cell}(?:{sep}{cell}){{{self._columns - 1}}}{tail}")
        bare = TEXT.str.replace_all(f"{quote}[^{quote}]*{quote}", "") if has_quotes else TEXT
        separators = bare.str.count_matches(dialect.separator, literal=True)
        return TEXT.str.contains(f"^{cell}(?:{sep}{cell})*{tail}") & (separators == self._cells - 1)


def count_lines(data: bytes) -> int:
    """Return how many line ends there are."""
    return data.count(b"\n") + (len(_BARE_CR.findall(data)) if b"\r" in data else 0)


def in_regex(characters: str) -> str:
    return "".join(f"\\x{ord(each):02x}" for each in characters)


def _marked(data: bytes) -> bytes:
    return data.replace(CR.encode(), b"\0").replace(b"\r", CR.encode())
