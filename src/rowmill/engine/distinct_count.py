"""Counts a column's different values in bounded memory, by keeping the smallest of their hashes."""

import polars as pl

_HASH_RANGE = 2**64


class DistinctCount:
    """Exact up to `capacity` values. Past that, its standard error is 1 / sqrt(capacity)."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._hashes = pl.Series(dtype=pl.UInt64)
        self._ceiling: int | None = None
        """The greatest hash that is kept, once some have been left out."""

    @property
    def is_exact(self) -> bool:
        return self._ceiling is None

    @property
    def count(self) -> int:
        if self._ceiling is None:
            return len(self._hashes)
        return round((len(self._hashes) - 1) * _HASH_RANGE / self._ceiling)

    def see(self, values: pl.Series) -> None:
        self._add(values.hash(), None)

    def merge(self, other: "DistinctCount") -> None:
        self._add(other._hashes, other._ceiling)

    def _add(self, hashes: pl.Series, ceiling: int | None) -> None:
        hashes = pl.concat([self._hashes, hashes.alias("")])
        self._ceiling = min(filter(None, [self._ceiling, ceiling]), default=None)
        if self._ceiling:
            hashes = hashes.filter(hashes <= pl.Series([self._ceiling], dtype=pl.UInt64))
        self._hashes = hashes.unique()
        if len(self._hashes) > self._capacity:
            self._hashes = self._hashes.sort().head(self._capacity).rechunk()
            self._ceiling = self._hashes[-1]
