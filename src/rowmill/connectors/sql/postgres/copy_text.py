"""Rows in COPY's text format, which the server reads faster than CSV. Each row is one line."""

import io
from collections.abc import Iterator
from functools import cached_property

import polars as pl

CELLS_A_SLICE, MIN_SLICE_ROWS = 100_000, 1000
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


class CopyText:
    def __init__(self, columns: list[pl.Series]) -> None:
        """Take columns of the types that Polars writes as the server reads them."""
        plain = pl.DataFrame({str(number): each for number, each in enumerate(columns)})
        # One search of a column's joined text costs a third of a search of each value.
        found = plain.select(pl.col(pl.String).str.join().str.contains(r"[\\\t\n\r]"))
        self._rows = plain.with_columns(
            pl.col(each.name).str.replace_many(_ESCAPES) for each in found if each.item()
        )

    def blocks(self, start: int, stop: int) -> Iterator[bytes]:
        """Yield the text of some rows. All rows come in slices, so the server reads while more are made."""
        if stop - start < self._rows.height:
            yield b"".join(self._lines[start:stop])
        else:
            size = max(CELLS_A_SLICE // self._rows.width, MIN_SLICE_ROWS)
            yield from map(_text_of, self._rows.iter_slices(size))

    @cached_property
    def _lines(self) -> list[bytes]:
        """The search for refused rows asks for many short spans, each of which would be slow to encode."""
        return list(io.BytesIO(_text_of(self._rows)))


def _text_of(rows: pl.DataFrame) -> bytes:
    rows.write_csv(
        text := io.BytesIO(),
        include_header=False,
        separator="\t",
        null_value=r"\N",
        quote_style="never",
        datetime_format="%Y-%m-%d %H:%M:%S%.f",
    )
    return text.getvalue()
