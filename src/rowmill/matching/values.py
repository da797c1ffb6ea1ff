"""Columns of text as arrays, which can lie in a mapped file and be read a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

Array: TypeAlias = Any
"""A NumPy array. NumPy's own types lose track of one after most arithmetic."""
Arrays: TypeAlias = dict[str, Array]


_BITS = np.uint64(1) << np.where(np.arange(256) > 96, np.arange(256) - 97, np.arange(256)).astype(
    np.uint64
) % np.uint64(64)
BLANK = _BITS[ord(" ")]


def packed(texts: pl.Series) -> Arrays:
    """One after another, with where each begins."""
    ends = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(texts.str.len_bytes().fill_null(0).to_numpy(), out=ends[1:])
    pieces = (
        texts.slice(start, 1 << 16).str.join("").cast(pl.Binary)[0] for start in range(0, len(texts), 1 << 16)
    )
    text = np.frombuffer(b"".join(pieces), np.uint8)
    return {"text": text, "ends": ends.astype(np.uint32) if len(text) < 1 << 32 else ends}


def unpacked(arrays: Arrays, indexes: Array) -> list[str]:
    text, ends = arrays["text"].data, arrays["ends"]
    spans = zip(ends[indexes].tolist(), ends[indexes + 1].tolist(), strict=True)
    return [str(text[start:end], "utf-8") for start, end in spans]


def hashed(texts: pl.Series) -> Array:
    """0 for null. Polars may hash otherwise in another version, so an index keeps a probe of it."""
    return np.where(texts.is_null().to_numpy(), np.uint64(0), texts.hash(1).to_numpy() | np.uint64(1))


def mixed(*parts: Array) -> Array:
    """One hash of several; 0 where any is."""
    result, known = np.zeros(len(parts[0]), np.uint64), np.ones(len(parts[0]), bool)
    for part in parts:
        known &= part != 0
        result = (result ^ part.astype(np.uint64, copy=False)) * np.uint64(0x9E3779B97F4A7C15)
        result ^= result >> np.uint64(29)
    return (result | np.uint64(1)) * known


def distinct(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The values that occur, and each row's index among them."""
    if len(texts) < 100:  # finding them would take longer than it saves
        positions = pl.Series((texts.is_not_null().to_numpy().cumsum() - 1).astype(np.uint32))
        return texts.drop_nulls(), positions.set(texts.is_null(), None) if texts.null_count() else positions
    found = texts.drop_nulls().unique()
    return found, texts.replace_strict(
        found, pl.int_range(len(found), dtype=pl.UInt32, eager=True), default=None, return_dtype=pl.UInt32
    )


def each_value(texts: pl.Series, clean: Callable[[str], str | None]) -> pl.Series:
    """`clean` is called once for each value that occurs."""
    found, positions = distinct(texts)
    return pl.Series(list(map(clean, found.to_list())), dtype=pl.String).gather(positions)


def each_parsed(
    texts: pl.Series, parse: Callable[[str], Sequence[str | None]], width: int
) -> list[pl.Series]:
    found, positions = distinct(texts)
    pieces: list[list[pl.Series]] = [[pl.Series(dtype=pl.String)] for _ in range(width)]
    for start in range(0, len(found), 1 << 14):
        parts = zip(*map(parse, found.slice(start, 1 << 14).to_list()), strict=True)
        for piece, part in zip(pieces, parts, strict=True):
            piece.append(pl.Series(part, dtype=pl.String))
    whole = (pl.concat(piece, rechunk=True) for piece in pieces)
    return [each.gather(positions) if each.count() else nulls(len(texts)) for each in whole]


def nulls(size: int) -> pl.Series:
    """Texts, of which every such column shares the memory."""
    return pl.Series(dtype=pl.String).clear(size)


def repeats(hashes: Array) -> Array:
    """How many have each one's value; 0 for none."""
    counts = pl.DataFrame({"hash": hashes}).select(pl.len().over("hash")).to_series().to_numpy()
    return (counts * (hashes != 0)).astype(np.uint32)


def _marks(arrays: Arrays) -> Array:
    """For each text, a bit for each character that it has. Texts whose bits differ much need no closer
    look."""
    ends, marks = arrays["ends"].astype(np.int64), np.zeros(len(arrays["ends"]) - 1, np.uint64)
    for start in range(1, len(marks), 1 << 15):
        own = ends[start : start + (1 << 15) + 1]
        bits = _BITS[arrays["text"][own[0] : own[-1]]]
        marks[start : start + len(own) - 1] = np.bitwise_or.reduceat(
            np.append(bits, np.uint64(0)), own[:-1] - own[0]
        )
    return marks


class Values:
    """A text for each item, as a code. Code 0 is no value; the others are in the order of their hashes."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.codes, self.hashes, self.counts = arrays["codes"], arrays["hashes"], arrays["counts"]
        self.size, self._once, self._twice, self._pairs = map(int, arrays["tally"])

    @classmethod
    def of(cls, texts: pl.Series) -> Values:
        every = hashed(texts)
        order = np.argsort(every)
        ordered = every[order]
        is_new = np.diff(ordered, prepend=np.uint64(0)) != 0
        codes = np.empty(len(every), np.uint32)
        codes[order] = np.cumsum(is_new, dtype=np.uint32)
        counts = np.bincount(codes, minlength=1).astype(np.uint32)
        counts[0] = 0
        arrays = packed(pl.concat([pl.Series([""]), texts.alias("").gather(order[is_new])]))
        pairs = (counts * (counts - 1.0)).sum()
        return cls(
            arrays
            | {"marks": _marks(arrays)}
            | {
                "codes": codes,
                "hashes": np.concatenate([np.zeros(1, np.uint64), ordered[is_new]]),
                "counts": counts,
            }
            | {"tally": np.array([counts.sum(), (counts == 1).sum(), (counts == 2).sum(), pairs], np.int64)}
        )

    def texts(self, codes: Array) -> list[str]:
        found, positions = np.unique(codes, return_inverse=True)
        return list(map(unpacked(self.arrays, found).__getitem__, positions.tolist()))

    def derived(self, change: Callable[[str], str | None]) -> Array:
        """For each item, the hash of what `change` makes of its text."""
        changed = [text and change(text) for text in unpacked(self.arrays, np.arange(len(self.hashes)))]
        return hashed(pl.Series([each or None for each in changed], dtype=pl.String))[self.codes]

    def item_hashes(self) -> Array:
        return self.hashes[self.codes]

    def count_of(self, hashes: Array) -> Array:
        positions = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return self.counts[positions] * (self.hashes[positions] == hashes)

    def collisions(self) -> float:
        """The chance that two items have the same value."""
        return self._pairs / (self.size + 100) ** 2

    def chance(self, counts: Array, typical: float, trust: int = 100) -> Array:
        """That a stranger has a value which this many items have.

        The item that is being compared does not count. In its place comes Good and Turing's estimate for a
        value seen once. A reference of fewer than `trust` people leans on what is `typical` of the field.
        """
        unseen = min(2 * self._twice / (self._once + 10), 1)
        chances: Array = (np.maximum(counts, 1) - 1.0 + unseen + trust * typical) / (self.size + trust)
        return chances
