"""The rows of a Delta commit, which wait until it is made."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from rowmill.model import frames
from rowmill.support.spool import new_spool

MAX_BUCKET_BYTES = 64 << 20
"""An upsert's rows are compared in memory, about so many bytes of them at a time."""

Dtypes = Mapping[str, pl.DataType]


class HeldRows:
    """Frames in a temporary file, each with only the columns that its records give."""

    def __init__(self, *, encrypted: bool) -> None:
        self._spool = new_spool(encrypted=encrypted)
        self._held: list[int] = []
        self._size = 0
        self.count = 0
        self.shapes: set[frozenset[str]] = set()
        """The sets of columns that the frames have."""

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            size = sum(map(frames.size_of, frame.get_columns()))
            self._held.append(self._spool.keep(frame, size))
            self._size += size
            self.count += frame.height
            self.shapes.add(frozenset(frame.columns))

    def in_order(self, dtypes: Dtypes) -> Iterator[pl.DataFrame]:
        """Yield every row, in these columns."""
        return (in_columns(self._spool.get(offset), dtypes) for offset in self._held)

    def last_of_each(
        self, dtypes: Dtypes, key: Sequence[str], optional: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Yield one row for each key, with the last value that each column was given.

        The columns have numbers for names: first those of `dtypes`, and then, for each of them that is
        `optional`, whether it was given at all.
        """
        number = {name: str(place) for place, name in enumerate(dtypes)}
        flag = {name: str(place) for place, name in enumerate(optional, len(dtypes))}
        by = [number[name] for name in key]
        last = [
            (pl.col(each).filter(pl.col(flag[name])) if name in flag else pl.col(each)).last()
            for name, each in number.items()
            if name not in key
        ]
        last += [pl.col(each).any() for each in flag.values()]
        for rows in self._buckets(self._numbered(dtypes, flag), by):
            if rows.select(by).n_unique() < rows.height:
                rows = rows.group_by(by, maintain_order=True).agg(last).select(rows.columns)
            yield rows

    def close(self) -> None:
        self._spool.close()

    def _numbered(self, dtypes: Dtypes, flag: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        for given in map(self._spool.get, self._held):
            frame = in_columns(given, dtypes)
            frame.columns = list(map(str, range(frame.width)))
            yield frame.with_columns(pl.lit(name in given.columns).alias(each) for name, each in flag.items())

    def _buckets(self, given: Iterator[pl.DataFrame], by: list[str]) -> Iterator[pl.DataFrame]:
        """Yield frames that fit in memory, each with all the rows of its keys, in their order."""
        count = self._size // MAX_BUCKET_BYTES + 1
        if count == 1:
            yield from [pl.concat(given)] if self._held else []
            return
        buckets: dict[object, list[int]] = {}
        for frame in given:
            marked = frame.with_columns(bucket=frame.select(by).hash_rows() % count)
            for bucket, part in marked.partition_by("bucket", as_dict=True, include_key=False).items():
                # In the newer layout, some rows of text take along the buffers that they share with others.
                stream = part.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
                buckets.setdefault(bucket, []).append(self._spool.put(stream.getvalue()))
        for offsets in buckets.values():
            yield pl.concat(pl.read_ipc_stream(self._spool.get(offset)) for offset in offsets)


def in_columns(frame: pl.DataFrame, dtypes: Dtypes) -> pl.DataFrame:
    """Return a frame in these columns, with nulls in those that it lacks.

    The only cast is that of a timestamp column without values, whose zone a later frame has decided.
    """
    given, nulls = frames.columns_of(frame), pl.Series().clear(frame.height)
    return frames.frame_of({name: given.get(name, nulls).cast(dtype) for name, dtype in dtypes.items()})
