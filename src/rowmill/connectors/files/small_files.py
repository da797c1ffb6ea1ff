"""Joins the records of small files into one batch, since each batch has a fixed cost in every step."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

from rowmill.connectors.files.hive import Partition, add_partition, with_partition
from rowmill.formats.base import BLOCK, BLOCKS_AS_COLUMNS, Decoded
from rowmill.formats.joinable import Joinable
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Split


class NoMembers(RowmillError):
    """An archive is empty, or has nothing that the glob inside it matches."""


class FileSplits(NamedTuple):
    """One file of a glob, or one member of an archive, that has not been read yet."""

    splits: Iterator[Split | None]
    size: int | None
    partition: Partition


def joined_splits(files: Iterable[FileSplits], count: int, context: Context) -> Iterator[Split | None]:
    """Yield the splits of `count` files in order, with their partitions' columns and small files joined."""
    batch_bytes = BLOCK * (BLOCKS_AS_COLUMNS if context.as_columns else 1)
    held = _SmallFiles(batch_bytes)
    # Ledgers of loads, the search for fields to encrypt and logs all need a batch to be of one file.
    joins = count > 1 and not (context.has_input or context.redacts or context.text_format)
    misses = 0

    def unless_missed(splits: Iterator[Split | None]) -> Iterator[Split | None]:
        """As for a glob over folders, only one that matches nothing in any archive fails the run."""
        nonlocal misses
        try:
            yield from splits
        except NoMembers as error:
            if (misses := misses + 1) == count:
                raise
            context.warn(Public("passed over"), [str(error)])

    for file, size, partition in files:
        whole, splits = None, unless_missed(file)
        if joins and size is not None and size <= batch_bytes // 4:
            try:
                whole, splits = _whole_file(splits)
            except RowmillError:
                yield from held.release()  # the files before it are sound
                raise
        yield from held.release() if whole is None else held.add(whole, partition)
        yield from with_partition(splits, partition)
    yield from held.release()


def _whole_file(splits: Iterator[Split | None]) -> tuple[Joinable | Batch | None, Iterator[Split | None]]:
    """Return a file's only split, decoded unless it can be joined first; or else None and all its splits."""
    first = list(islice(splits, 2))
    if len(first) != 1 or first[0] is None:
        return None, chain(first, splits)
    return first[0] if isinstance(first[0], Joinable) else first[0].decode(), splits


class _SmallFiles:
    """Holds files that are one split each, until they are enough for a batch or the next is unlike them."""

    def __init__(self, batch_bytes: int) -> None:
        self._batch_bytes = batch_bytes
        self._size = 0
        self._batches: list[Batch] = []
        self._undecoded: list[Joinable] = []
        """The files after those of `_batches`. All are of `_partition`."""
        self._partition: Partition = {}

    def add(self, split: Joinable | Batch, partition: Partition) -> Iterator[Split]:
        """Take the next file, and yield the splits that are complete."""
        if isinstance(split, Batch):
            yield from self._decode()
            yield from self._hold(add_partition(split, partition))
        else:
            if self._undecoded and not (
                partition == self._partition and self._undecoded[-1].is_continued_by(split)
            ):
                yield from self._decode()
            self._undecoded.append(split)
            self._partition = partition
        self._size += _size_of(split) if isinstance(split, Batch) else split.size
        if self._size >= self._batch_bytes:
            yield from self.release()

    def release(self) -> Iterator[Split]:
        """Yield all that is held."""
        yield from self._decode()
        yield from self._release_batches()
        self._size = 0

    def _decode(self) -> Iterator[Split]:
        if self._undecoded:
            (first, *others), self._undecoded = self._undecoded, []
            yield from self._hold(add_partition(first.joined(others).decode(), self._partition))

    def _hold(self, batch: Batch) -> Iterator[Split]:
        if self._batches and not _are_alike(self._batches[0], batch):
            yield from self._release_batches()
        self._batches.append(batch)

    def _release_batches(self) -> Iterator[Split]:
        batches, self._batches = self._batches, []
        if batches:
            yield Decoded(_joined(batches) if len(batches) > 1 else batches[0])


def _size_of(batch: Batch) -> int:
    return int(batch.frame.estimated_size()) if batch.is_frame else sum(map(len, batch.origin.texts))


def _are_alike(one: Batch, other: Batch) -> bool:
    def traits(batch: Batch) -> object:
        return batch.origin.layout, batch.columns, batch.lineage, batch.fixed

    # The reject of a line that is too long to hold has no row, by which to find its file.
    if traits(one) != traits(other) or any(each.rejects and not each.origin.texts for each in (one, other)):
        return False
    if one.is_frame and other.is_frame:
        return one.frame.width > 0 and one.frame.dtypes == other.frame.dtypes
    return one.is_raw and other.is_raw


def _joined(batches: list[Batch]) -> Batch:
    """Return one batch for several, as their reader has made them, with the file and line of each row."""
    first = batches[0]
    texts = _JoinedTexts([batch.origin.texts for batch in batches])
    sources, lines, rows = list[str](), array("I"), array("I")
    for batch in batches:
        part, count = batch.origin, len(batch.origin.texts)
        rows.extend(map(len(sources).__add__, batch.rows))
        sources += part.sources or [part.source] * count
        lines.extend(map(part.first_line.__add__, part.lines or first_rows(count)))
    span = sum(batch.origin.span for batch in batches)
    origin = Origin(first.origin.source, first.origin.layout, texts, span, 0, lines=lines, sources=sources)
    if first.is_frame:
        import polars as pl

        joined = Batch(origin, rows, frame=pl.concat([batch.frame for batch in batches], rechunk=True))
    else:
        joined = Batch(origin, rows, lines=[line for batch in batches for line in batch.raw_lines()])
    joined.lineage, joined.fixed = first.lineage, first.fixed
    joined.read, joined.dropped = sum(each.read for each in batches), sum(each.dropped for each in batches)
    for batch in batches:
        joined.rejects += batch.rejects
        for topic, items in batch.notes.items():
            joined.warn(topic, items)
    return joined


class _JoinedTexts(Sequence[bytes]):
    def __init__(self, parts: list[Sequence[bytes]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        number = bisect_right(self._starts, row) - 1
        return self._parts[number][row - self._starts[number]]
