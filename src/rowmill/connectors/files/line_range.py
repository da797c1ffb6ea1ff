"""A source cut down to the records that begin between two physical lines."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from rowmill.formats.base import Decoded
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.model.protocols.capabilities import Versioned


class LineRange(Source):
    """Lines `first` to `last` of each file, both included. Other lines do not count as read."""

    def __init__(self, source: Source, first: int, last: int | None) -> None:
        self.name = source.name
        self._source = source
        self._first = first
        self._last = last
        self.spec = SourceSpec(source_id=source.spec.source_id and f"{source.spec.source_id} {first} {last}")

    def version(self) -> object:
        return self._source.version() if isinstance(self._source, Versioned) else None

    def close(self) -> None:
        self._source.close()

    def open(self, context: Context) -> None:
        self._source.open(context)
        self.paths = self._source.paths

    def splits(self) -> Iterator[Split | None]:
        before = 0
        for split in self._source.splits():
            if split is None:
                yield None
                continue
            before = before if split.continues else 0
            batch = split.decode()
            span = batch.origin.span
            first, last = self._first - before, span if self._last is None else self._last - before
            part = batch.part(slice(bisect_left(batch.rows, first - 1), bisect_right(batch.rows, last - 1)))
            part.rejects = [reject for reject in batch.rejects if first <= reject.line <= last]
            part.read, part.notes = part.read + len(part.rejects), batch.notes
            self.size, self.consumed = self._source.size, self._source.consumed
            yield Decoded(part, split.position, split.continues)
            before += span
            if self._last is not None and before >= self._last and len(self.paths) <= 1:
                return
