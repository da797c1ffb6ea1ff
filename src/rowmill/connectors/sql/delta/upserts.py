"""An upsert into a Delta table: the stored values that its rules need, and its MERGE."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import polars as pl
from deltalake import CommitProperties, DeltaTable, TableFeatures

from rowmill.connectors.sql.connection import quote
from rowmill.connectors.sql.delta.arrow_stream import schema_of, stream_of
from rowmill.connectors.sql.delta.held_rows import Dtypes, HeldRows, in_columns
from rowmill.connectors.sql.upsert import keys_of
from rowmill.model import frames, nested
from rowmill.steps.key_index import KeyIndex

MAX_RANGES = 64
MIN_GAP = 1000


class StoredValues:
    """Some columns of the latest row of each key. A rule may need one that a record lacks."""

    def __init__(
        self, key: list[str], dtypes: Dtypes, rows: Iterable[pl.DataFrame], *, encrypted: bool
    ) -> None:
        self._key, self._dtypes, self._index = key, dtypes, KeyIndex(encrypted=encrypted)
        for frame in rows:
            self.add(frame)

    def add(self, frame: pl.DataFrame) -> None:
        entries = in_columns(frame, self._dtypes)
        entries.columns = list(map(str, range(entries.width)))
        self._index.add(entries.with_columns(key=keys_of(frame, self._key)).drop_nulls("key"))

    def completed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return rows with the columns that they lack, which are null for a new key."""
        columns, found = frames.columns_of(frame), self._index.find(keys_of(frame, self._key))
        places = pl.Series(dtype=pl.Int64).clear(frame.height)
        places = places.scatter(found["index"], pl.int_range(found.height, eager=True))
        for number, name in enumerate(self._dtypes):
            if name not in columns and found.height:
                columns[name] = found[str(number)].gather(places)
        return in_columns(frames.frame_of(columns), {**frame.schema, **self._dtypes})


def last_rows(held: HeldRows, dtypes: Dtypes, key: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield the rows of a new table."""
    for frame in held.last_of_each(dtypes, key, _optional(held, dtypes)):
        yield frames.frame_of(dict(zip(dtypes, frame.get_columns(), strict=False)))


def merge(
    table: DeltaTable,
    held: HeldRows,
    dtypes: Dtypes,
    key: Sequence[str],
    added: Collection[str],
    properties: CommitProperties,
) -> None:
    """Update or insert the held rows, in one commit that also makes the `added` columns."""
    given = {name for shape in held.shapes for name in shape} | set(added)
    dtypes = {name: dtype for name, dtype in dtypes.items() if name in given}
    longest = max(map(len, dtypes))
    # A flag says whether a row has a value for a column. Its name is longer than any column's.
    flags = {name: f"has{number:0{longest}}" for number, name in enumerate(_optional(held, dtypes))}
    empty = in_columns(pl.DataFrame(), {**dtypes, **dict.fromkeys(flags.values(), pl.Boolean())})
    rows = (
        frames.frame_of(dict(zip(empty.columns, frame.get_columns(), strict=True)))
        for frame in held.last_of_each(dtypes, key, list(flags))
    )
    inserted = {quote(name): f"s.{quote(name)}" for name in dtypes}
    updated = inserted | {
        quote(name): f"CASE WHEN s.{flag} THEN s.{quote(name)} ELSE t.{quote(name)} END"
        for name, flag in flags.items()
        if name not in added
    }
    conditions = [f"t.{quote(name)} = s.{quote(name)}" for name in key]
    for name in filter(lambda name: dtypes[name].is_integer(), key):
        numbers = pl.concat(held.in_order({name: pl.Int64()})).to_series()
        conditions.append(_within_ranges(f"t.{quote(name)}", numbers))
    _allow_local_times(table, [dtypes[name] for name in added])
    table.merge(
        stream_of(schema_of(empty), rows),
        " AND ".join(conditions),
        source_alias="s",
        target_alias="t",
        merge_schema=bool(added),
        commit_properties=properties,
    ).when_matched_update(updated).when_not_matched_insert(inserted).execute()


def _within_ranges(column: str, numbers: pl.Series) -> str:
    """Return a condition that all these numbers meet, and that leaves out the widest gaps between them.

    A MERGE reads each file that its condition does not rule out, and holds those that it does not change.
    """
    rising = numbers.unique().sort()
    gaps = rising.cast(pl.Float64).diff().fill_null(0)
    wide_gaps = min(int((gaps >= MIN_GAP).sum()), MAX_RANGES - 1)
    starts = sorted({0, *gaps.arg_sort(descending=True).head(wide_gaps)})
    ranges = zip(starts, [*starts[1:], len(rising)], strict=True)
    wanted = (f"{column} >= {rising[start]} AND {column} <= {rising[stop - 1]}" for start, stop in ranges)
    return f"({' OR '.join(wanted)})"


def _allow_local_times(table: DeltaTable, added: Sequence[pl.DataType]) -> None:
    """A MERGE would add a `timestamp_ntz` column without its feature, and leave the table unreadable."""
    leaves = [leaf.dtype for dtype in added for leaf in nested.leaves_of(pl.Series(dtype=dtype))]
    if frames.NAIVE in leaves and "timestampNtz" not in (table.protocol().reader_features or ()):
        table.alter.add_feature(
            TableFeatures.TimestampWithoutTimezone,
            allow_protocol_versions_increase=True,
            commit_properties=CommitProperties(max_commit_retries=0),
        )


def _optional(held: HeldRows, dtypes: Dtypes) -> list[str]:
    return [name for name in dtypes if not all(name in shape for shape in held.shapes)]
