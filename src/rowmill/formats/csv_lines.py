"""The proof that a line of CSV is one whole, plain row, which Polars will read as it is meant."""

import re

import polars as pl

from rowmill.formats.csv_dialect import CsvDialect

_MAX_REGEX_COLUMNS = 100
_BARE_CR = re.compile(rb"\r(?!\n)")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_CR = "\x1a"
"""Stands in for CR, which Polars would take off a line's end. NUL stands in for what no plain line has."""
_LINE = pl.col("line")


class PlainLines:
    def __init__(
        self, dialect: CsvDialect, columns: int, cells: int, header: list[str], longest: int
    ) -> None:
        """A row has `cells`, of which those after `columns` are empty."""
        sep, pad = (_in_regex(each) for each in (dialect.separator, dialect.padding))
        special = _in_regex(f'"\0{_CR}{dialect.quote}{dialect.escape}')
        bare = f"(?:[^{special}{sep}{pad}](?:[^{special}{sep}]*[^{special}{sep}{pad}])?)?"
        cell = f'(?:{bare}|"(?:[^{special}]|"")*")' if dialect.quote == '"' else bare
        tail = f"{sep * (cells - columns)}{_CR}?$"
        if columns <= _MAX_REGEX_COLUMNS:
            self._is_row = _LINE.str.contains(f"^{cell}(?:{sep}{cell}){{{columns - 1}}}{tail}")
        else:
            count = _LINE.str.replace_all('"[^"]*"', "").str.count_matches(dialect.separator, literal=True)
            self._is_row = _LINE.str.contains(f"^{cell}(?:{sep}{cell})*{tail}") & (count == cells - 1)
        self._blank, self._longest_blank = rf"^[\s{sep}{special}]*$", 3 * cells + 2
        self._header, self._longest = header, longest
        self._separator = dialect.separator

    def split(self, data: bytes) -> tuple[bytes, pl.Series, pl.Series]:
        """A copy of the same length that Polars can read, its lines' sizes, and the odd lines' indexes."""
        # Polars takes a buffer that begins with "x^" for zlib, so an empty line goes first.
        scan = pl.scan_lines(b"\n" + data.replace(_CR.encode(), b"\0").replace(b"\r", _CR.encode()))
        try:
            found = scan.select(_LINE, size=_LINE.str.len_bytes() + 1, is_row=self._is_row).collect()
        except pl.exceptions.ComputeError:
            text, mended = _NOT_UTF8.subn("\0", data.decode(errors="surrogateescape"))
            if not mended:
                raise
            return self.split(text.encode())
        lines, sizes, is_row = found[1:].get_columns()
        odd = (~is_row | self._only_look_plain(data, lines, sizes, is_row)).arg_true()
        if data.endswith(b"\r") or (b"\r" in data and lines.gather(odd).str.contains(f"{_CR}.").any()):
            return self.split(_BARE_CR.sub(b"\n", data))
        return data, sizes.rechunk(), odd

    def _only_look_plain(
        self, data: bytes, lines: pl.Series, sizes: pl.Series, is_row: pl.Series
    ) -> pl.Series:
        """Most blocks need none of the slower tests."""
        found = sizes > self._longest
        if self._header:
            found |= self._like_header(self._header, lines)
        if (short := is_row & (sizes <= self._longest_blank)).any():
            found |= lines.set(~short, None).str.contains(self._blank).fill_null(False)
        if (
            b"\xef" in data
        ):  # a byte-order mark in the middle is the start of another file, joined to this one
            found |= lines.str.starts_with("\ufeff")
        return found

    def _like_header(self, names: list[str], lines: pl.Series) -> pl.Series:
        """The lines that differ from the header at most in their quotes, and in separators at their end."""
        separator = self._separator
        after = separator if len(names) > 1 else ""
        begins = lines.str.starts_with(names[0] + after) | lines.str.starts_with(
            '"' + names[0].replace('"', '""') + '"' + after
        )
        if not begins.any():
            return begins
        bare = lines.set(~begins, None).str.replace_all('"', "", literal=True)
        header = separator.join(names).replace('"', "").rstrip(separator)
        return (bare.str.strip_chars_end(separator + _CR) == header).fill_null(False)


def _in_regex(characters: str) -> str:
    return "".join(f"\\x{ord(each):02x}" for each in characters)
