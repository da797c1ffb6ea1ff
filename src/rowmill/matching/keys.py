"""Finds each contact's candidates: the reference's people with whom it shares a value that few have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, product

import numpy as np
import polars as pl

from rowmill.matching import names
from rowmill.matching.aspects import PLAIN
from rowmill.matching.people import MAX_ITEMS, Items, People
from rowmill.matching.values import Array, hashed, mixed, unpacked

MAX_HOLDERS = 30
"""A key that more people have finds nobody, so that `info@` or a tower's address costs nothing."""

# For each piece of a key, its kind and its arrays. A `word` is either name, and a `place` either line of an
# address, so that a swap hides nobody.
_PIECES = {
    "word": ("name", "first sound", "last sound", "last whole", "last head"),
    "last": ("name", "last sound", "last whole", "last head"),
    "place": ("address", "core", "building core"),
    **{part: ("address", part) for part in ("number", "home", "postcode", "city", "state")},
    "mailbox": ("email", "local"),
    "year": ("birth", "date"),
}
_STRONG = ["id_number", "linkedin", "email", "phone", "word+birth"]
_STRONG += ["home", "place+number+postcode", "place+number+city"]
_FAIR = """
    name place+number word+place word+postcode last+city birth+postcode birth+city word+company last+domain
    last+phone last+email name+city name+state name+company name+school name+title name+year
"""
_WEAK = """
    word birth mailbox place postcode city place+postcode place+city number+postcode number+city word+number
    word+city word+state
"""
FEW = 20_000
"""In a reference no larger, weak keys cost little, and find people whose records have many slips."""


def keys_for(kinds: Mapping[str, Items], size: int) -> list[str]:
    """Those that can be made from these kinds of value."""
    wanted = _STRONG + _FAIR.split() + _WEAK.split() * (size <= FEW)
    plain = [kind for kind, items in kinds.items() if is_key(kind, items)]
    return [key for key in wanted if kinds_of(key) <= kinds.keys()] + plain


def is_key(kind: str, items: Items) -> bool:
    """A column whose meaning is not known, and in which few people share a value."""
    return kind.startswith(PLAIN) and 2 * (len(items.values["value"].hashes) - 1) > len(items)


def kinds_of(key: str) -> set[str]:
    return {_PIECES.get(piece, (piece,))[0] for piece in key.split("+")}


class KeyMaker:
    """`variants` adds what a contact's name may stand for."""

    def __init__(self, people: People, variants: bool) -> None:
        self._people, self._variants = people, variants
        self._layers: dict[str, list[Array]] = {}

    def entries(self, key: str) -> tuple[Array, Array]:
        """Rows, and their hashes."""
        pieces = [key] if key.startswith(PLAIN) else key.split("+")
        rows, hashes = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
        for layers in product(*map(self._piece, pieces)):
            found = np.flatnonzero(np.logical_and.reduce([layer != 0 for layer in layers]))
            rows.append(found)
            hashes.append(mixed(*(layer[found] for layer in layers)))
        return np.concatenate(rows), np.concatenate(hashes)

    def _piece(self, piece: str) -> list[Array]:
        """Hashes by row: each person's first value, then the second, and so on."""
        if piece not in self._layers:
            kind, *fields = _PIECES.get(piece, (piece, "value"))
            self._layers[piece] = []
            if items := self._people[kind]:
                layers = (
                    layer for hashes in self._hashes(piece, fields, items) for layer in _by_row(items, hashes)
                )
                self._layers[piece] = [layer for layer in layers if layer.any()]
        return self._layers[piece]

    def _hashes(self, piece: str, fields: list[str], items: Items) -> list[Array]:
        if piece == "phone":
            return [items.numbers["number"] % 10**7 + 1]
        if piece in ("birth", "year"):
            year, month, day = (items.numbers["date"] // unit % 100 for unit in (10000, 100, 1))
            whole = (year * 10000 + np.minimum(month, day) * 100 + np.maximum(month, day)) * (month > 0)
            return [whole if piece == "birth" else year + 1]
        if piece != "name":
            return list(map(items.hashes, fields))
        lasts = [each for each in map(items.hashes, _PIECES["last"][1:]) if each.any()]
        firsts = [items.hashes("first sound"), *(_nicknames(items) if self._variants else ())]
        # The sum is the same if the two are swapped.
        return [(first + last) * ((first != 0) & (last != 0)) for first in firsts for last in lasts]


def _by_row(items: Items, hashes: Array) -> Iterator[Array]:
    counts = np.diff(items.starts)
    if len(hashes) == len(counts) and counts.all():
        yield hashes
        return
    for position in range(min(int(counts.max()), MAX_ITEMS)):
        layer, rows = np.zeros(len(counts), np.uint64), np.flatnonzero(counts > position)
        layer[rows] = hashes[items.starts[rows] + position]
        yield layer


def _nicknames(items: Items) -> Iterator[Array]:
    if (first := items.values.get("first")) is None:
        return
    given = unpacked(first.arrays, np.arange(len(first.hashes)))
    sounds = list(map(names.related_sounds, given))
    counts = np.array(list(map(len, sounds)))
    hashes = np.append(hashed(pl.Series(list(chain.from_iterable(sounds)), dtype=pl.String)), np.uint64(0))
    starts = np.cumsum(counts) - counts
    for position in range(counts.max()):
        yield hashes[np.where(counts > position, starts + position, -1)][first.codes]


def table_of(rows: Array, hashes: Array, size: int) -> Array:
    """Sorted, with each row in the low bits of its hash. Of a key that too many have, one entry stays, to say
    so."""
    mask = _mask(size)
    table = np.sort(hashes & ~mask | rows.astype(np.uint64))
    table = table[np.diff(table, prepend=~table[:1]) != 0]
    starts = np.flatnonzero(np.diff(table & ~mask, prepend=~table[:1]))
    counts = np.diff(starts, append=len(table))
    kept, crowded = np.repeat(counts <= MAX_HOLDERS, counts), starts[counts > MAX_HOLDERS]
    table[crowded] |= mask
    kept[crowded] = True
    return table[kept]


def candidates(
    tables: Mapping[str, Array], contacts: People, size: int
) -> tuple[Array, Array, dict[str, Array]]:
    """Pairs of a contact's row and a reference row, in order; and for each key, the contacts that found a
    crowd.

    A contact that has its name and a strong key in common with one person looks no further than those keys.
    """
    maker, crowds = KeyMaker(contacts, variants=True), {}

    def found(wanted: Iterable[str], among: Array) -> Array:
        pairs = [np.zeros(0, np.int64)]
        for key in wanted:
            rows, hashes = maker.entries(key)
            rows, hashes = rows[among[rows]], hashes[among[rows]]
            asked, people, crowded = look_up(tables[key], hashes, size)
            crowds[key] = rows[crowded]
            pairs.append(rows[asked] * size + people)
        return np.concatenate(pairs)

    is_open = np.ones(contacts.size, bool)
    first = [key for key in tables if key in _STRONG or key.startswith(PLAIN)]
    strong, named = found(first, is_open), found(tables.keys() & {"name"}, is_open)
    is_open[named[np.isin(named, strong)] // size] = False
    others = found((key for key in tables if key not in (*first, "name")), is_open)
    every = np.sort(np.concatenate([strong, named[is_open[named // size]], others]))
    contact, person = np.divmod(every[np.diff(every, prepend=-1) != 0], size)
    return contact, person, crowds


def look_up(table: Array, hashes: Array, size: int) -> tuple[Array, Array, Array]:
    """Pairs of an index into `hashes` and a row that has it; and the indexes of those that too many have."""
    mask, order = _mask(size), np.argsort(hashes)  # searching in order is several times quicker
    starts = np.searchsorted(table, hashes[order] & ~mask)
    counts = np.searchsorted(table, hashes[order] | mask, "right") - starts
    asked, found = np.repeat(order, counts), (table[spread(starts, counts)] & mask).astype(np.int64)
    is_crowd = found == int(mask)
    return asked[~is_crowd], found[~is_crowd], asked[is_crowd]


def spread(starts: Array, counts: Array) -> Array:
    """Each start, and the indexes after it, as many as its count."""
    offsets = np.cumsum(counts) - counts
    indexes: Array = np.repeat(starts - offsets, counts) + np.arange(int(counts.sum()))
    return indexes


def _mask(size: int) -> np.uint64:
    return np.uint64((1 << size.bit_length()) - 1)
