"""Rows that repeat a primary key, treated as the table's dupePolicy says."""

from bisect import bisect
from collections.abc import Iterator
from hashlib import blake2b

import polars as pl

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.tables import Table
from rowmill.steps.key_index import KeyIndex
from rowmill.steps.unique import UniqueKeys
from rowmill.support.spool import new_spool


class Repeats:
    """Keys and waiting rows are kept in temporary files, so that memory does not grow."""

    def __init__(self, table: Table, redacts: bool) -> None:
        self._policy, self._key = table.on_repeat, table.schema.primary_key
        self._keys = UniqueKeys([self._key], encrypted=redacts) if self._key else None
        self._rows = KeyIndex(encrypted=redacts) if self._key and self._policy == "check" else None
        self._spool = new_spool(encrypted=redacts)
        self._waiting: list[int] = []

    def admit(self, batch: Batch) -> Iterator[Batch]:
        if self._keys and self._policy == "replace":
            self._waiting.append(self._spool.put(batch))
            return
        if self._keys:
            frame = batch.frame
            repeats = self._keys.repeats(batch, frames.columns_of(frame), ())
            equal = set(repeats) if self._policy == "drop" else set()
            if self._rows:
                digests = [
                    blake2b(repr(row).encode(), digest_size=16).hexdigest() for row in frame.iter_rows()
                ]
                rows = pl.Series(digests, dtype=pl.String)
                self._rows.add(frames.without(rows.to_frame("key"), repeats))
                indexes = pl.Series(list(repeats), dtype=pl.UInt32)
                equal = set(indexes.gather(self._rows.find(rows.gather(indexes))["index"]))
            faults = {index: fault for index, fault in repeats.items() if index not in equal}
            batch.reject(faults)
            rejected = sorted(faults)
            batch.drop([index - bisect(rejected, index) for index in equal])
        yield batch

    def release(self) -> Iterator[Batch]:
        """Where the last row with a key is kept, that is the first when they are read backwards."""
        verdicts = []
        for place in reversed(self._waiting):
            assert self._keys
            backwards = self._spool.get(place).part(slice(None, None, -1))
            repeats = self._keys.repeats(backwards, frames.columns_of(backwards.frame), ())
            verdicts.append(self._spool.put([len(backwards) - 1 - index for index in repeats]))
        for place, verdict in zip(self._waiting, reversed(verdicts), strict=True):
            batch: Batch = self._spool.get(place)
            batch.drop(self._spool.get(verdict))
            yield batch
        self._spool.close()
