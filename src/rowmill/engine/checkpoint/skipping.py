"""Cuts the input at a checkpoint, and into pieces between which a checkpoint can be taken.

A position counts records, the rejected ones too. It does not depend on where splits happen to end.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from rowmill.engine.job import LineCounter, size_of
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch
from rowmill.model.protocols import Split


class ResumeSkipper:
    """A filter of splits that skips the records behind a checkpoint, and limits the size of the others."""

    def __init__(self, behind: int, max_size: int | None, replays: Callable[[], bool]) -> None:
        """Skip the first `behind` records, and cut later splits to at most `max_size`.

        `replays` says whether anything still needs the records that are behind the checkpoint.
        """
        self.behind = behind
        self.skips_all = False
        """Nothing needs any record, so the input is not read."""
        self._max_size, self._replays = max_size, replays
        self._lines = LineCounter()

    def __call__(self, splits: Iterable[Split | None]) -> Iterator[Split | None]:
        for split in () if self.skips_all else splits:
            if split is None or not (self.behind or self._max_size):
                yield split
                continue
            batch = self._lines.decoded(split)
            if self.behind:
                old, batch = cut(batch, self.behind)
                self.behind -= size_of(old)
                # Even without its records, it shows that the run is getting on.
                old = old if self._replays() else cut(old, 0)[0]
                old.origin.replayed = True
                yield Decoded(old)
                if self.behind:
                    continue
            while self._max_size and size_of(batch) > self._max_size:
                piece, batch = cut(batch, self._max_size)
                yield Decoded(piece)
            yield Decoded(batch, split.position)


def cut(batch: Batch, count: int) -> tuple[Batch, Batch]:
    """Return a batch's first `count` records and rejects, in the order of the input, and then the rest."""
    origin, early = batch.origin, []
    if batch.rejects and count:
        # Several records of a JSON array or of XML may share a line.
        may_share = origin.layout.format in ("json", "xml")
        rows = {id(text): row for row, text in enumerate(origin.texts)} if may_share else {}
        files = {source: number for number, source in enumerate(dict.fromkeys(origin.sources or ()))}
        order = [
            (files.get(reject.source, 0), reject.line, rows.get(id(reject.raw), 0), index)
            for index, reject in enumerate(batch.rejects)
        ]
        order += [
            (files.get(origin.source_of(row), 0), origin.line(row), row, -1) for row in batch.rows[:count]
        ]
        early = [index for *_, index in sorted(order)[:count] if index >= 0]
    head, tail = batch.part(slice(count - len(early))), batch.part(slice(count - len(early), None))
    head.rejects = [batch.rejects[index] for index in early]
    chosen = set(early)
    tail.rejects = [reject for index, reject in enumerate(batch.rejects) if index not in chosen]
    last = head if count >= size_of(batch) else tail
    last.dropped, last.notes = batch.dropped, batch.notes
    for part in (head, tail):
        part.origin = structs.replace(origin, parts={})
        part.read += len(part.rejects) + part.dropped
    tail.origin.is_tail = True
    return head, tail
