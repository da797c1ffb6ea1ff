"""Upserting batches so that the last record of each key wins."""

from collections.abc import Collection

import polars as pl

from rowmill.connectors.sql.connection import Lacking
from rowmill.connectors.sql.target import Target
from rowmill.model import frames
from rowmill.model.reject import Fault
from rowmill.steps.key_index import KeyIndex, key_of


def keyless(frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
    """Return a fault for each row without a key. SQLite would make one up, which a later row could take."""
    columns, faults = frames.columns_of(frame), dict[int, Fault]()
    for name in reversed(key):
        empty = (
            frames.comparable(columns[name]).is_null().arg_true() if name in columns else range(frame.height)
        )
        faults |= dict.fromkeys(empty, Fault("is empty, and an upsert needs its key", name))
    return faults


def keys_of(frame: pl.DataFrame, key: list[str]) -> pl.Series:
    """Return each row's key as one value, which a `KeyIndex` takes."""
    columns = frames.columns_of(frame)
    parts = (frames.comparable(columns[name]) for name in key)
    return key_of([each if each.dtype == pl.Int64 else frames.as_text(each) for each in parts])


class Upserter:
    """The upserts of one transaction."""

    def __init__(self, target: Target, key: list[str], *, redacts: bool) -> None:
        self._target, self._key = target, key
        self.stored = KeyIndex(encrypted=redacts)
        """The keys that the transaction has stored."""

    def upsert(self, frame: pl.DataFrame, lacking: Lacking) -> tuple[pl.Series, dict[int, Fault]]:
        """Upsert rows that have keys. Return the keys that were stored, and the rows' faults."""
        rows = pl.DataFrame({"key": keys_of(frame, self._key)}).with_row_index()
        refused = self._in_turn(frame, rows, lacking) if lacking else self._last_of_each(frame, rows)
        return frames.without(rows, refused)["key"], refused

    def _last_of_each(self, frame: pl.DataFrame, waiting: pl.DataFrame) -> dict[int, Fault]:
        """A statement cannot upsert a key twice: its last record goes and, if refused, the one before."""
        faults: dict[int, Fault] = {}
        while waiting.height:
            # In the input's order, since the database may find two spellings equal, as of a UUID.
            is_last = waiting["key"].is_last_distinct()
            refused = self._upsert_rows(frame, waiting["index"].filter(is_last))
            if refused and not is_last.all():
                # It may depend on an earlier record, whose key a later one has only now stored.
                refused = self._upsert_rows(frame, sorted(refused))
            faults |= refused
            again = waiting.filter(pl.col("index").is_in(list(refused)))
            waiting = waiting.filter(~is_last).join(again, on="key", how="semi", maintain_order="left")
        return faults

    def _in_turn(self, frame: pl.DataFrame, rows: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        """A field that a record lacks keeps its value, so each record of a key counts, not only the last."""
        turns: dict[int, dict[frozenset[str], list[int]]] = {}
        for index, turn in enumerate(rows.select(pl.col("index").cum_count().over("key")).to_series()):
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
        self, frame: pl.DataFrame, going: list[int] | pl.Series, left_out: Collection[str] = ()
    ) -> dict[int, Fault]:
        some = frame if len(going) == frame.height else frame[going]
        given = {name: each for name, each in frames.columns_of(some).items() if name not in left_out}
        refused = self._target.upsert(frames.frame_of(given), self._key)
        return {going[position]: fault for position, fault in refused.items()}
