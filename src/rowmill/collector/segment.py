"""A segment of the spool as a source of logs."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from rowmill.collector import rake
from rowmill.collector.folding import DenseRequest, Foldable, is_dense
from rowmill.collector.spool import Arrival, read_segment
from rowmill.formats.base import BLOCK, Decoded, ReadOptions
from rowmill.formats.jsonl import size_faults
from rowmill.model.batch import Batch, Origin
from rowmill.model.json_check import syntax_fault
from rowmill.model.protocols import Content, Context, Source, Split
from rowmill.model.reject import Fault
from rowmill.shuttle.model import LogSchema
from rowmill.support.keys import KeyRing

DAMAGED = Fault("a batch that is cut or damaged in the spool; one that a crash cut was never acknowledged")
NOT_A_LOG = Fault("not a log, but another JSON value")
TOO_DEEP = Fault("a log of this batch is nested too deeply to be checked")
UNREADABLE = f"the request's body is not JSON, or has more than {rake.MAX_LOGS:,} logs"
LOGS_A_BATCH = 5000

_LIMITS = ReadOptions()


class _Log(Struct):
    text: bytes
    fault: Fault | None = None
    foldable: tuple[DenseRequest, bytes] | None = None


class SegmentSource(Source):
    """A log's line is its number in the segment, so that `SOURCE-LINE` names it for good."""

    def __init__(self, path: Path, schema: LogSchema, keys: KeyRing | None) -> None:
        self.name = f"{schema.id}/{path.stem}"
        self.rejects = path.with_suffix(".rejects")
        """Where a run should put them. If the output has had the segment, those of that run stay there."""
        self.count = 0
        """Of its logs, once `splits` has ended, whether or not they were wanted."""
        self.foldable: Foldable = {}
        """For `FoldRejects`: the logs of dense requests that are on their way to it."""
        self._path, self._keys = path, keys
        self._header = {field.name for field in schema.header}

    def open(self, context: Context) -> None:
        self._has_input = context.has_input

    def splits(self) -> Iterator[Split]:
        # A segment is known by its name: a revision may be published before it is delivered again.
        content = Content(
            name=self.name, path=self.name, size=0, sha256=sha256(self.name.encode()).hexdigest()
        )
        wanted = not (self._has_input and self._has_input(content))
        if wanted:
            self.rejects.unlink(missing_ok=True)
        for texts, faults, foldable in self._blocks():
            origin = Origin(self.name, _LIMITS.layout("logs"), texts, len(texts), self.count + 1)
            self.count += len(texts)
            if wanted:
                self.foldable.update(foldable)
                batch = Batch(origin, range(len(texts)), lines=list(texts))
                batch.reject(size_faults(texts, _LIMITS) | faults)
                yield Decoded(batch, self.count)

    def _blocks(self) -> Iterator[tuple[list[bytes], dict[int, Fault], Foldable]]:
        """Each block's texts, their faults by index, and those of its logs that can be folded."""
        texts, faults, foldable, size = list[bytes](), dict[int, Fault](), Foldable(), 0
        for line, log in enumerate(self._logs(), 1):
            if log.fault:
                faults[len(texts)] = log.fault
            if log.foldable:
                foldable[line] = log.foldable
            texts.append(log.text)
            if (size := size + len(log.text)) >= BLOCK or len(texts) >= LOGS_A_BATCH:
                yield texts, faults, foldable
                texts, faults, foldable, size = [], {}, {}, 0
        if texts:
            yield texts, faults, foldable

    def _logs(self) -> Iterator[_Log]:
        for arrival in read_segment(self._path, self._keys):
            yield from self._logs_of(arrival) if isinstance(arrival, Arrival) else [_Log(arrival, DAMAGED)]

    def _logs_of(self, arrival: Arrival) -> Iterator[_Log]:
        if (logs := rake.logs_in(arrival.body)) is None:
            fault = syntax_fault(arrival.body)
            yield _Log(arrival.body, Fault(UNREADABLE, detail=str(fault) if fault else None))
            return
        owned, body = rake.owned_headers(arrival, self._header), arrival.body
        dense = None
        if is_dense(len(logs), len(body)):
            dense = DenseRequest(f"received {arrival.time:%Y-%m-%d %H:%M:%S} UTC from {arrival.ip}")
        for log in logs:
            try:
                foldable = (dense, rake.text_of(log)) if dense else None
                if is_log := isinstance(log, dict):
                    rake.stamp(log, owned)
                yield _Log(
                    rake.text_of(log), None if is_log and not rake.is_upload(log) else NOT_A_LOG, foldable
                )
            except RecursionError:
                yield _Log(body, TOO_DEEP)
                body = b""  # one copy of the batch serves all such logs of it
