"""Keys that must not repeat."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from rowmill.model import frames, zones
from rowmill.model.batch import Batch
from rowmill.model.reject import Fault
from rowmill.model.values import quoted
from rowmill.steps.key_index import KeyIndex, key_of

Claim = tuple[Any, ...]
"""The source's number and the line of the record that has a key. With updates, its serial and row follow."""


class UniqueKeys:
    """The first record with a key keeps it. A record that is rejected for anything claims none."""

    def __init__(
        self, keys: list[tuple[str, ...]], *, encrypted: bool = False, updates: bool = False
    ) -> None:
        """`encrypted` is as for `KeyIndex`.

        With `updates` the first of `keys` names a row and may repeat. The later record then takes the earlier
        one's place, whose other keys become free.
        """
        self._keys, self._updates = keys, updates
        self._indexes = [KeyIndex(encrypted=encrypted) for _ in keys]
        self._sources: dict[str, int] = {}
        self._count = 0

    def repeats(
        self, batch: Batch, typed: Mapping[str, pl.Series], rejected: Collection[int]
    ) -> dict[int, Fault]:
        """Return the fault of each record that repeats a key, and remember the keys of the others."""
        if not len(batch):
            return {}
        parts = [[_comparable(typed[name]) for name in key] for key in self._keys]
        keys = [_without(key_of(each), rejected) for each in parts]
        claims = self._claims(batch, keys[0])
        clashes = self._clashes(keys, claims)
        for index, key in zip(self._indexes, keys, strict=True):
            entries = claims.with_columns(key=_without(key, clashes))
            index.add(entries.drop_nulls("key") if entries["key"].has_nulls() else entries)
        return self._faults(clashes, parts, claims["source"])

    def _claims(self, batch: Batch, first_key: pl.Series) -> pl.DataFrame:
        """Return the `Claim` of each record."""
        origin, known = batch.origin, self._sources
        rows = pl.Series(batch.rows, dtype=pl.Int64)
        lines = rows if origin.lines is None else pl.Series(origin.lines, dtype=pl.Int64).gather(rows)
        claims = pl.DataFrame({"line": lines + origin.first_line})
        if origin.sources is None:
            sources = pl.lit(known.setdefault(origin.source, len(known)), dtype=pl.UInt32)
        else:
            numbers = [known.setdefault(origin.sources[row], len(known)) for row in batch.rows]
            sources = pl.lit(pl.Series(numbers, dtype=pl.UInt32))
        claims = claims.select(sources.alias("source"), "line")
        if not self._updates:
            return claims
        self._count += len(batch)
        serials = pl.int_range(self._count - len(batch), self._count, eager=True)
        return claims.with_columns(serial=serials, row=first_key.cast(pl.String))

    def _clashes(self, keys: list[pl.Series], claims: pl.DataFrame) -> dict[int, tuple[int, Claim]]:
        """Return, for each record that repeats a key, the number of that key and the claim to it."""
        numbers = range(int(self._updates), len(keys))
        suspects = pl.repeat(self._updates, claims.height, eager=True)
        holders: dict[int, dict[Any, Claim]] = {}
        for number in numbers:
            found = self._holders(number, keys[number])
            held = found.select(claims.columns).rows() if found.height else []
            holders[number] = dict(zip(keys[number].gather(found["index"]).to_list(), held, strict=True))
            suspects = suspects.scatter(found["index"], True)
            if keys[number].drop_nulls().n_unique() < keys[number].count():
                suspects |= keys[number].is_duplicated() & keys[number].is_not_null()
        indexes = suspects.arg_true()
        rows = zip(*(key.gather(indexes).to_list() for key in keys), strict=True)
        clashes: dict[int, tuple[int, Claim]] = {}
        serials: dict[str, int] = {}
        """The serial of the latest record of each row that this batch has set."""
        for index, row, claim in zip(indexes.to_list(), rows, claims[indexes].rows(), strict=True):
            for number in numbers:
                holder = holders[number].get(row[number])
                if holder and not (self._updates and _gives_way(holder, claim, serials)):
                    clashes[index] = number, holder
                    break
            else:
                for number in numbers:
                    if row[number] is not None:
                        holders[number][row[number]] = claim
                if self._updates and row[0] is not None:
                    serials[claim[3]] = claim[2]
        return clashes

    def _holders(self, number: int, keys: pl.Series) -> pl.DataFrame:
        """Return the claims that earlier batches have to these keys, unless an update has ended them."""
        found = self._indexes[number].find(keys)
        if not (self._updates and found.height):
            return found
        latest = self._indexes[0].find(found["row"])
        if not latest.height:
            return found
        ended = latest["index"].filter(latest["serial"] != found["serial"].gather(latest["index"]))
        return frames.without(found, ended.to_list())

    def _faults(
        self, clashes: dict[int, tuple[int, Claim]], parts: list[list[pl.Series]], sources: pl.Series
    ) -> dict[int, Fault]:
        indexes, names, faults = pl.Series(list(clashes), dtype=pl.UInt32), list(self._sources), {}
        values = [list(zip(*(part.gather(indexes).to_list() for part in key), strict=True)) for key in parts]
        own_sources = sources.gather(indexes).to_list()
        for at, (index, (number, (source, line, *_))) in enumerate(clashes.items()):
            where = "" if source == own_sources[at] else f" of {names[source]}"
            value = ", ".join(quoted(str(part)) for part in values[number][at])
            detail = f"{value} is also at line {line:,}{where}"
            faults[index] = Fault("not unique", ", ".join(self._keys[number]), detail)
        return faults


def _gives_way(holder: Claim, claim: Claim, serials: Mapping[str, int]) -> bool:
    """Whether a key's holder is the record that a claim updates, or has been updated since it got the key."""
    _, _, serial, row = holder
    return row is not None and (row == claim[3] or serials.get(row, serial) != serial)


def _without(keys: pl.Series, indexes: Collection[int]) -> pl.Series:
    return keys.clone().scatter(list(indexes), None) if indexes else keys


def _comparable(column: pl.Series) -> pl.Series:
    """Return integers or text that are equal for equal values, however those were spelt."""
    plain = frames.comparable(column)
    if column.dtype == frames.MOMENT:  # an instant is equal to no local time
        texts = frames.as_text(plain)
        return (texts + "Z").zip_with(zones.has_zone(column).fill_null(False), texts)
    if plain.dtype.is_float():
        plain = plain + 0.0  # -0.0 is 0.0
    return plain if plain.dtype == pl.Int64 else frames.as_text(plain)
