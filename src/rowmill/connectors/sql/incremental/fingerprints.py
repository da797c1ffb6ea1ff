"""Fingerprints of rows, by which a row that is read again is known to have been delivered."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from hashlib import blake2b

import polars as pl

from rowmill.connectors.sql.reader import Cells
from rowmill.connectors.sql.stored_values import MIXED

BYTES = 8


def fingerprints(cells: Cells, names: Sequence[str]) -> Sequence[int]:
    """Return 64 bits for each row, of its values in these columns. Cursors store them, so none may change."""
    texts = [_texts(cells, name).alias(str(at)) for at, name in enumerate(names)]
    counted = [pl.format("{}:{}", each.str.len_bytes(), each).fill_null("-") for each in texts]
    rows = pl.select(pl.concat_str(counted)).to_series().cast(pl.Binary)
    return array("Q", b"".join([blake2b(row, digest_size=BYTES).digest() for row in rows.to_list()]))


def packed(some: Sequence[int]) -> bytes:
    """Return fingerprints as `Window` takes them."""
    return array("Q", pl.Series(some, dtype=pl.UInt64).sort()).tobytes()


class Fingerprints:
    """The fingerprints of one split, worked out once for each set of columns."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._known: dict[tuple[str, ...], Sequence[int]] = {}

    def of(self, names: Sequence[str]) -> Sequence[int]:
        if (key := tuple(names)) not in self._known:
            self._known[key] = fingerprints(self.cells, names)
        return self._known[key]


class Window:
    """The fingerprints of delivered rows. Each answers for one row, since equal rows may repeat."""

    def __init__(self, stored: bytes) -> None:
        self._sorted = array("Q", stored)
        self._taken = array("Q", bytes(len(stored)))
        """At the first of some equal fingerprints, how many of them have answered."""

    def lacks(self, rows: Sequence[int]) -> list[int]:
        """Return the indexes of the fingerprints that none is left to answer for."""
        known, taken, new = self._sorted, self._taken, []
        for index, fingerprint in enumerate(rows):
            first = bisect_left(known, fingerprint)
            at = first + taken[first] if first < len(known) else first
            if at < len(known) and known[at] == fingerprint:
                taken[first] += 1
            else:
                new.append(index)
        return new


def _texts(cells: Cells, name: str) -> pl.Series:
    """Spell a column so that unequal values differ, whatever other rows are in the batch."""
    if name in cells.texts:
        return _spelt(cells.texts[name])
    texts, unheld = _spelt(cells.values[name]), cells.unheld.get(name)
    return texts.clone().scatter(list(unheld), list(map(str, unheld.values()))) if unheld else texts


def _spelt(column: pl.Series) -> pl.Series:
    if column.dtype == MIXED:
        return pl.select(pl.coalesce(map(_spelt, column.struct.unnest()))).to_series()
    if column.dtype.is_temporal():
        column = column.to_physical()
    if column.dtype.is_integer() or column.dtype.is_decimal() or column.dtype in (pl.String, pl.Boolean):
        return column.cast(pl.String)
    return pl.Series([None if each is None else repr(each) for each in column.to_list()], dtype=pl.String)
