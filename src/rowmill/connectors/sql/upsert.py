"""Upserting batches so that the last record of each key wins."""

import os
import sqlite3
from collections.abc import Collection, Iterable
from hashlib import blake2b

import msgspec
import polars as pl

from rowmill.connectors.sql.connection import Lacking
from rowmill.connectors.sql.target import Target
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Fault

CACHE_KIB = 32_000

Key = tuple[str | None, ...]


class StoredKeys:
    """The keys that one transaction has stored, in a temporary database so that memory does not grow."""

    def __init__(self, *, hashed: bool) -> None:
        """`hashed` keeps a digest in place of each key, under a secret that is never written anywhere."""
        self._secret = os.urandom(32) if hashed else None
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KIB};"
            "CREATE TABLE stored (key PRIMARY KEY) WITHOUT ROWID"
        )

    def add(self, keys: list[Key]) -> int:
        """Remember keys, and return how many of them are new."""
        if secret := self._secret:
            keys = [(blake2b(repr(key).encode(), key=secret, digest_size=16).hexdigest(),) for key in keys]
        statement = "INSERT OR IGNORE INTO stored SELECT value FROM json_each(?)"
        try:
            return self._database.execute(statement, [msgspec.json.encode(keys).decode()]).rowcount
        except sqlite3.Error as error:
            raise RowmillError.public(
                f"cannot keep the upserted keys in the temporary folder: {error}"
            ) from error


class Upserter:
    """The upserts of one transaction."""

    def __init__(self, target: Target, key: list[str], *, redacts: bool) -> None:
        self._target, self._key = target, key
        self._stored = StoredKeys(hashed=redacts)

    def upsert(
        self, frame: pl.DataFrame, unfit: Collection[int], lacking: Lacking
    ) -> tuple[int, dict[int, Fault]]:
        """Upsert rows. Return how many keys no earlier batch stored, and the faults of refused rows."""
        columns = frames.columns_of(frame)
        parts = [
            frames.as_text(frames.comparable(columns[name])).to_list()
            if name in columns
            else [None] * frame.height
            for name in self._key
        ]
        by_key: dict[Key, list[int]] = {}
        faults: dict[int, Fault] = {}
        for index, key in enumerate(zip(*parts, strict=True)):
            if index in unfit:
                continue
            if None in key:  # SQLite would make a key up, which a later record could then overwrite
                name = self._key[key.index(None)]
                faults[index] = Fault("is empty, and an upsert needs the primary key", name)
            else:
                by_key.setdefault(key, []).append(index)
        groups = by_key.values()
        refused = self._in_turn(frame, groups, lacking) if lacking else self._last_of_each(frame, groups)
        stored = list(by_key)
        if refused:
            stored = [key for key in stored if any(index not in refused for index in by_key[key])]
        return self._stored.add(stored), faults | refused

    def _last_of_each(self, frame: pl.DataFrame, by_key: Collection[list[int]]) -> dict[int, Fault]:
        """A statement cannot upsert a key twice: its last record goes and, if refused, the one before."""
        faults: dict[int, Fault] = {}
        waiting = list(by_key)
        while waiting:
            # In the input's order, since the database may find two spellings equal, as of a UUID.
            going = sorted(indexes[-1] for indexes in waiting)
            refused = self._upsert_rows(frame, going)
            if refused and any(len(indexes) > 1 for indexes in waiting):
                # It may depend on an earlier record, whose key a later one has only now stored.
                refused = self._upsert_rows(frame, sorted(refused))
            faults |= refused
            waiting = [indexes[:-1] for indexes in waiting if indexes[-1] in refused and len(indexes) > 1]
        return faults

    def _in_turn(
        self, frame: pl.DataFrame, by_key: Iterable[list[int]], lacking: Lacking
    ) -> dict[int, Fault]:
        """A field that a record lacks keeps its value, so each record of a key counts, not only the last."""
        turns: dict[int, dict[frozenset[str], list[int]]] = {}
        for indexes in by_key:
            for turn, index in enumerate(indexes):
                turns.setdefault(turn, {}).setdefault(lacking[index], []).append(index)
        faults: dict[int, Fault] = {}
        for statements in turns.values():
            refused: dict[int, Fault] = {}
            for lacked, going in statements.items():
                refused |= self._upsert_rows(frame, going, lacked)
            if len(statements) > 1:  # a record may have overtaken the one that its foreign key names
                again, refused = sorted(refused), {}
                for index in again:
                    refused |= self._upsert_rows(frame, [index], lacking[index])
            faults |= refused
        return faults

    def _upsert_rows(
        self, frame: pl.DataFrame, going: list[int], left_out: Collection[str] = ()
    ) -> dict[int, Fault]:
        given = {name: each for name, each in frames.columns_of(frame[going]).items() if name not in left_out}
        refused = self._target.upsert(frames.frame_of(given), self._key)
        return {going[position]: fault for position, fault in refused.items()}
