"""The proof that lines of CSV are whole, plain rows, which Polars will read as they are meant."""

import re

import polars as pl
from msgspec import Struct

from rowmill.formats.csv_dialect import CsvDialect

CR = "\x1a"
"""Stands in for CR, which Polars would take off a line's end. NUL stands in for what no proven line has."""
TEXT, ROW, LAST = pl.col("text"), pl.col("row"), pl.col("last")
"""The columns of some records: the text of each, and the indexes of its first line and its last."""

MIN_LONG_QUOTE = 300
"""From this many bytes, finding a quoted cell's end takes less time than a regex takes to read the cell."""

_SAMPLE_BYTES = 1 << 15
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
    is_padded: bool
    """Plain rows may have padding around their bare cells, and have none at the ends of a quoted text."""
    has_bare_cr: bool = False

    def records(self, rows: pl.Series) -> pl.DataFrame:
        """Return the lines at these indexes, each as a record of its own."""
        return pl.DataFrame({"row": rows, "last": rows, "text": self.texts.gather(rows)})

    def chosen(self, is_chosen: pl.Series) -> list[bytes | memoryview]:
        """Return the text of some lines, in pieces."""
        edges = (is_chosen != is_chosen.shift(fill_value=False)).arg_true()
        if len(edges) > len(is_chosen) // 10:  # Polars joins many pieces more quickly
            text: bytes = self.texts.filter(is_chosen).str.join("\n").cast(pl.Binary).item()
            return [text.replace(CR.encode(), b"\r")]
        offsets, view = [*self.offsets.gather(edges).to_list(), len(self.data)], memoryview(self.data)
        return [view[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=False)]

    def within(self, records: pl.DataFrame) -> pl.Series:
        """Return for each line whether one of these records has it."""
        zeros = pl.zeros(len(self.offsets), pl.Int32, eager=True)
        begun, ended = zeros.clone().scatter(records["row"], 1), zeros.scatter(records["last"] + 1, 1)
        return (begun - ended).cum_sum().head(-1) > 0


class PlainLines:
    def __init__(self, dialect: CsvDialect, columns: int, cells: int, longest: int, optional: int) -> None:
        """A row has `cells`, empty after the first `columns`. It may lack the `optional` last ones."""
        self._optional = optional
        self._dialect, self._columns, self._cells, self._longest = dialect, columns, cells, longest
        self._quote = "" if dialect.pads_with_a_mark else dialect.quote
        """The quote that a plain row may have."""
        self._blank = rf"^[\s\x00{CR}{in_regex(dialect.separator + dialect.quote)}]*$"

    def split(self, data: bytes) -> Lines:
        # Polars takes a buffer that begins with "x^" for zlib, so an empty line goes first.
        scan = pl.scan_lines(b"\n" + _marked(data), name="text")
        head = data[:_SAMPLE_BYTES]
        padded = self._has_padding(head)
        is_long = self._quote and not padded and self._has_long_quotes(head)
        test = self._long_row_test() if is_long else self._row_test(TEXT, padded)
        try:
            found = scan.select(TEXT, size=TEXT.str.len_bytes() + 1, is_row=test).collect()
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
        if (short := is_row & (padded | (sizes <= 3 * self._cells + 2))).any():
            is_plain &= ~texts.set(~short, None).str.contains(self._blank).fill_null(False)
        if b"\xef" in data:  # a byte-order mark here is the start of another file, joined to this one
            is_plain &= ~texts.str.starts_with("\ufeff")
        return Lines(data, texts, found["size"].rechunk().cum_sum() - 1, is_plain, padded)

    def ordinary(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return the records that are not blank or too long, and do not begin with a byte-order mark."""
        is_special = TEXT.str.contains(self._blank) | TEXT.str.starts_with("\ufeff")
        return records.filter(~is_special & (TEXT.str.len_bytes() < self._longest))

    def are_plain(self, lines: Lines, records: pl.DataFrame) -> pl.Series:
        """Return which of some ordinary records, each of any number of lines, are plain rows."""
        return records.select(self._row_test(TEXT, lines.is_padded, f"|{CR}\n")).to_series()

    def spanning(self, lines: Lines, odd: pl.Series) -> pl.DataFrame:
        """Return the runs of lines that a quoted cell seems to join. This is a guess, for a regex to prove.

        Quotes are counted from the last one that cannot open a cell, so a stray quote misleads only so far.
        """
        dialect, texts = self._dialect, lines.texts.gather(odd)
        quote, openers = in_regex(dialect.quote), in_regex(dialect.separator + dialect.padding)
        if dialect.escape:
            texts = texts.str.replace_many([dialect.escape * 2, dialect.escape + dialect.quote], ["x", "x"])
        toggles = texts.str.count_matches(dialect.quote, literal=True) % 2 == 1
        rows, texts = odd.filter(toggles), texts.filter(toggles)
        is_closed = texts.str.contains(f"[^{quote}{openers}]{quote}[^{quote}]*$")
        count = pl.int_range(1, len(rows) + 1, eager=True)
        is_open = (count - count.set(~is_closed, None).forward_fill().fill_null(0)) % 2 == 1
        last = rows.filter(is_open.shift(fill_value=False))
        first = rows.filter(is_open).head(len(last))
        runs = lines.records(first).with_columns(last=last)
        if runs.is_empty():
            return runs
        run = pl.zeros(len(lines.texts), pl.UInt32, eager=True).scatter(first, 1).cum_sum()
        inside = pl.DataFrame({"run": run, "text": lines.texts}).filter(lines.within(runs))
        grouped = inside.lazy().set_sorted("run").group_by("run", maintain_order=True).agg(TEXT)
        return runs.with_columns(grouped.select(TEXT.list.join("\n")).collect(engine="in-memory"))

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

    def _has_padding(self, head: bytes) -> bool:
        """Whether the beginning of a block has padding beside a separator, outside quotes."""
        dialect = self._dialect
        bare = b"".join(head.split(dialect.quote.encode())[::2]) if dialect.quote else head
        pairs = [(dialect.separator + each).encode() for each in dialect.padding]
        return any(pair in bare or pair[::-1] in bare for pair in pairs) and not dialect.pads_with_a_mark

    def _has_long_quotes(self, head: bytes) -> bool:
        """Whether the beginning of a block is mostly long texts in quotes."""
        quoted = head.split(self._quote.encode())[1::2]
        return sum(map(len, quoted)) > max(len(head) // 2, MIN_LONG_QUOTE * len(quoted))

    def _long_row_test(self) -> pl.Expr:
        """Return the same test as `_row_test`, which passes quickly over what is in quotes."""
        quote = self._quote
        pieces = TEXT.str.split(quote)
        emptied = pieces.list.gather_every(2).list.join(quote * 2)
        has_special = TEXT.str.contains(rf"[\x00{in_regex(self._dialect.escape)}]|{CR}.")
        return self._row_test(emptied, padded=False) & (pieces.list.len() % 2 == 1) & ~has_special

    def _row_test(self, text: pl.Expr, padded: bool, more_in_quotes: str = "") -> pl.Expr:
        dialect = self._dialect
        sep, pad, quote = (in_regex(each) for each in (dialect.separator, dialect.padding, dialect.quote))
        special = in_regex(f"\0{CR}{dialect.quote}{dialect.escape}")
        bare, inside = rf"[^{special}{sep}\n]", f"(?:[^{special}]|{quote}{quote}{more_in_quotes})"
        if padded:
            cell, inside = (
                f"{bare}*",
                _between(f"(?:[^{special}{pad}]|{quote}{quote}{more_in_quotes})", inside),
            )
        else:
            cell, inside = _between(rf"[^{special}{sep}{pad}\n]", bare), f"{inside}*"
        if self._quote:
            cell = f"(?:{cell}|{quote}{inside}{quote})"
        tail = f"{sep * (self._cells - self._columns)}{CR}?$"
        if self._columns <= _MAX_REGEX_COLUMNS:
            repeats = f"{self._columns - self._optional - 1},{self._columns - 1}"
            return text.str.contains(f"^{cell}(?:{sep}{cell}){{{repeats}}}{tail}")
        outside = text.str.replace_all(f"{quote}[^{quote}]*{quote}", "") if self._quote else text
        separators = outside.str.count_matches(dialect.separator, literal=True)
        is_as_wide = separators.is_between(self._cells - self._optional - 1, self._cells - 1)
        return text.str.contains(f"^{cell}(?:{sep}{cell})*{tail}") & is_as_wide


def count_lines(data: bytes) -> int:
    """Return how many line ends there are."""
    line_feeds = len(data) - len(data.replace(b"\n", b""))  # `count` does not use memchr, and is slower
    return line_feeds + (len(_BARE_CR.findall(data)) if b"\r" in data else 0)


def in_regex(characters: str) -> str:
    return "".join(f"\\x{ord(each):02x}" for each in characters)


def _between(edge: str, inner: str) -> str:
    """Return the regex of a text, which may be empty, that begins and ends with an `edge`."""
    return f"(?:{edge}(?:{inner}*{edge})?)?"


def _marked(data: bytes) -> bytes:
    return data.replace(CR.encode(), b"\0").replace(b"\r", CR.encode())
