"""Keys that must not repeat, kept in a temporary SQLite database so that memory does not grow."""

import os
import sqlite3
from collections.abc import Container, Mapping
from hashlib import blake2b

import polars as pl

from rowmill.model import frames, zones
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.reject import Fault
from rowmill.model.values import quoted

CACHE_KIB = 32_000


def temporary_database() -> sqlite3.Connection:
    """Open a database that goes to a file without a name once it outgrows its cache."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -{CACHE_KIB}")
    return database


class UniqueKeys:
    """The first record with a key keeps it. A record that is rejected for anything claims none."""

    def __init__(self, keys: list[tuple[str, ...]], *, hashed: bool = False, updates: bool = False) -> None:
        """`hashed` stores a digest in place of each value, under a key that is never written anywhere.

        With `updates` the first of `keys` may repeat, and the later record takes the earlier one's place.
        """
        self._keys, self._updates = keys, updates
        self._secret = os.urandom(32) if hashed else None
        self._sources: dict[str, int] = {}
        self._database = temporary_database()
        self._names = [[f"k{number}_{part}" for part in range(len(key))] for number, key in enumerate(keys)]
        every = [name for names in self._names for name in names]
        unique = ", ".join(f"UNIQUE ({', '.join(names)})" for names in self._names)
        self._database.execute(f"CREATE TABLE seen (source, line, {', '.join(every)}, {unique})")
        self._insert = f"INSERT INTO seen VALUES (?, ?{', ?' * len(every)})"
        if updates:
            changes = ", ".join(f"{name} = excluded.{name}" for name in ["source", "line", *every])
            self._insert += f" ON CONFLICT ({', '.join(self._names[0])}) DO UPDATE SET {changes}"

    def repeats(
        self, batch: Batch, typed: Mapping[str, pl.Series], rejected: Container[int]
    ) -> dict[int, Fault]:
        origin, known = batch.origin, self._sources
        if origin.sources is None:
            sources = [known.setdefault(origin.source, len(known))] * len(batch)
        else:
            sources = [known.setdefault(origin.sources[row], len(known)) for row in batch.rows]
        parts = [_keys_of(typed[name]) for key in self._keys for name in key]
        stored = [list(map(self._stored, part)) for part in parts] if self._secret else parts
        rows = list(zip(sources, map(origin.line, batch.rows), *stored, strict=True))
        indexes = [index for index in range(len(rows)) if index not in rejected]
        faults = {}
        rest = iter(indexes)
        while True:
            try:
                self._database.executemany(self._insert, map(rows.__getitem__, rest))
            except sqlite3.IntegrityError:
                index = indexes[-1 - rest.__length_hint__()]  # type: ignore[attr-defined]
                faults[index] = self._fault([part[index] for part in parts], sources[index])
            except sqlite3.Error as error:
                raise RowmillError(
                    Public(f"cannot keep the unique keys in the temporary folder: {error}")
                ) from error
            else:
                return faults

    def has(self, text: str) -> bool:
        """Whether this text has been seen as the first key, which must be one column of text."""
        query = f"SELECT 1 FROM seen WHERE {self._names[0][0]} = ?"
        return self._database.execute(query, [self._stored(text)]).fetchone() is not None

    def _stored(self, value: object) -> object:
        if self._secret is None or value is None:  # no null repeats another
            return value
        return blake2b(str(value).encode(), key=self._secret, digest_size=16).digest()

    def _fault(self, rest: list[object], source: int) -> Fault:
        own = list(map(self._stored, rest[: len(self._keys[0])])) if self._updates else []
        is_own = " AND ".join(f"{name} = ?" for name in self._names[0]) if own else "false"
        for key, names in zip(self._keys, self._names, strict=True):
            value, rest = rest[: len(key)], rest[len(key) :]
            query = f"SELECT source, line FROM seen WHERE {' AND '.join(f'{name} = ?' for name in names)}"
            query += f" AND ({is_own}) IS NOT true"
            if first := self._database.execute(query, [*map(self._stored, value), *own]).fetchone():
                where = "" if first[0] == source else f" of {list(self._sources)[first[0]]}"
                detail = (
                    f"{', '.join(quoted(str(part)) for part in value)} is also at line {first[1]:,}{where}"
                )
                return Fault("not unique", ", ".join(key), detail)
        raise AssertionError("a key was refused that no row has")


def _keys_of(column: pl.Series) -> list[object]:
    """Equal values give equal keys, however they were spelt."""
    plain = frames.comparable(column)
    if column.dtype == frames.MOMENT:  # an instant is equal to no local time
        texts = frames.as_text(plain)
        return (texts + "Z").zip_with(zones.has_zone(column).fill_null(False), texts).to_list()
    if plain.dtype.is_float():
        plain = plain + 0.0  # -0.0 is 0.0
    return (plain if plain.dtype == pl.Int64 else frames.as_text(plain)).to_list()
