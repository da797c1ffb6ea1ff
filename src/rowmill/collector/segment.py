"""A segment of the spool as a source of logs."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from rowmill.collector import rake
from rowmill.collector.spool import Arrival, read_segment
from rowmill.core.batch import Batch, Origin
from rowmill.core.json_check import syntax_fault
from rowmill.core.keys import KeyRing
from rowmill.core.protocols import Chunk, Content, Context, Source
from rowmill.core.reject import Fault
from rowmill.formats.base import BLOCK, Decoded, ReadOptions
from rowmill.formats.jsonl import size_faults
from rowmill.shuttle.model import LogSchema

DAMAGED = Fault("a batch that is cut or damaged in the spool; one that a crash cut was never acknowledged")
NOT_A_LOG = Fault("not a log, but another JSON value")
UNREADABLE = f"the request's body is not JSON, or has more than {rake.MOST_LOGS:,} logs"
LOGS_A_BATCH = 5000

_LIMITS = ReadOptions()


class SegmentSource(Source):
    """A log's line is its number in the segment, so that `SOURCE-LINE` names it for good."""

    gains_from_workers = False

    def __init__(self, path: Path, schema: LogSchema, keys: KeyRing | None) -> None:
        self.name = f"{schema.id}/{path.stem}"
        self.rejects = path.with_suffix(".rejects")
        """Where a run should put them. If the output has had the segment, those of that run stay there."""
        self.count = 0
        """Of its logs, once `chunks` has ended, whether or not they were wanted."""
        self._path, self._keys = path, keys
        self._header = {field.name for field in schema.header}

    def open(self, context: Context) -> None:
        self._has_input = context.has_input

    def chunks(self) -> Iterator[Chunk]:
        # A segment is known by its name: a revision may be published before it is delivered again.
        content = Content(
            name=self.name, path=self.name, size=0, sha256=sha256(self.name.encode()).hexdigest()
        )
        wanted = not (self._has_input and self._has_input(content))
        if wanted:
            self.rejects.unlink(missing_ok=True)
        for texts, faults in self._blocks():
            origin = Origin(self.name, _LIMITS.layout("logs"), texts, len(texts), self.count + 1)
            self.count += len(texts)
            if wanted:
                batch = Batch(origin, range(len(texts)), lines=list(texts))
                batch.reject(size_faults(texts, _LIMITS) | faults)
                yield Decoded(batch, self.count)

    def _blocks(self) -> Iterator[tuple[list[bytes], dict[int, Fault]]]:
        texts, faults, size = list[bytes](), dict[int, Fault](), 0
        for arrival in read_segment(self._path, self._keys):
            for text, fault in self._logs(arrival) if isinstance(arrival, Arrival) else [(arrival, DAMAGED)]:
                if fault:
                    faults[len(texts)] = fault
                texts.append(text)
                if (size := size + len(text)) >= BLOCK or len(texts) >= LOGS_A_BATCH:
                    yield texts, faults
                    texts, faults, size = [], {}, 0
        if texts:
            yield texts, faults

    def _logs(self, arrival: Arrival) -> Iterator[tuple[bytes, Fault | None]]:
        if (logs := rake.logs_in(arrival.body)) is None:
            fault = syntax_fault(arrival.body)
            yield arrival.body, Fault(UNREADABLE, detail=str(fault) if fault else None)
            return
        owned = rake.owned_headers(arrival, self._header)
        for log in logs:
            if is_log := isinstance(log, dict):
                rake.stamp(log, owned)
            try:
                yield rake.text_of(log), None if is_log and not rake.is_upload(log) else NOT_A_LOG
            except RecursionError:
                yield arrival.body, Fault("a log of this batch is nested too deeply to be checked")
