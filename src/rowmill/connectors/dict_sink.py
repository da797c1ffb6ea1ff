"""The sink that hands records to the calling program as dicts."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

from rowmill.model.batch import Batch
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.reject import Fault
from rowmill.model.values import RawNumber, Record, survives_a_float
from rowmill.support.spool import EncryptedSpool, Spool

MAX_WAITING = 50_000
"""Records that wait in memory. A step may release many more at once, which wait in a temporary file."""

_MAY_HOLD_RAW_NUMBERS = {RawNumber, dict, list}


class DictSink(Sink[list[Record]]):
    """Confirms a record only once the caller has taken it, which it does whenever the run pauses."""

    name = "Python"
    spec = SinkSpec(commit="transient")

    def __init__(self) -> None:
        self._waiting: deque[tuple[str | None, list[Record] | int]] = deque()
        """Each batch's table, and its records or their offset in the spool."""
        self._count = 0
        self._taken = Counter[str | None]()
        self._spool = Spool()

    def open(self, context: Context) -> None:
        self._make_spool = EncryptedSpool if context.redacts else Spool
        self._spool = self._make_spool()

    def encoder(self) -> Callable[[Batch], list[Record]]:
        return _plain_records

    def write(self, encoded: EncodedBatch[list[Record]]) -> WriteResult:
        records = encoded.payload
        held = records if self._count < MAX_WAITING else self._spool.put(records)
        self._waiting.append((encoded.origin.table, held))
        self._count += len(records)
        return self.flush()

    def take(self) -> Iterator[Record]:
        """Yield the records that wait."""
        while self._waiting:
            table, held = self._waiting.popleft()
            for record in self._spool.get(held) if isinstance(held, int) else held:
                self._taken[table] += 1
                yield record
        if self._count >= MAX_WAITING:
            self._spool.close()
            self._spool = self._make_spool()
        self._count = 0

    def flush(self) -> WriteResult:
        taken, self._taken = self._taken, Counter()
        return WriteResult(taken)

    def abort(self) -> WriteResult:
        self._waiting.clear()
        self._spool.close()
        return self.flush()


def _plain_records(batch: Batch) -> list[Record]:
    records = batch.dicts()
    if _MAY_HOLD_RAW_NUMBERS.isdisjoint(map(type, chain.from_iterable(map(dict.values, records)))):
        return records
    plain, faults = [], {}
    for index, record in enumerate(records):
        try:
            plain.append(_plain(record))
        except RecursionError:
            faults[index] = Fault("is nested too deeply")
        except ArithmeticError:
            faults[index] = Fault("has a number whose exponent is too large for Python")
    batch.reject(faults)
    return plain


def _plain(value: Any) -> Any:
    """Return the value with each number from JSON as a float, or as a Decimal where a float would round."""
    if (kind := type(value)) is RawNumber:
        return float(value) if survives_a_float(value.text) else Decimal(value.text)
    if kind is dict:
        return {name: _plain(member) for name, member in value.items()}
    return list(map(_plain, value)) if kind is list else value
