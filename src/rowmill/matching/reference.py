"""The people that contacts are matched against."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from rowmill.engine.pipeline import Pipeline, run_quietly
from rowmill.matching import keys
from rowmill.matching.headings import Heading
from rowmill.matching.mapping import Corrections, recognised
from rowmill.matching.people import People
from rowmill.matching.texts import texts_of
from rowmill.matching.values import Array, mixed
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names
from rowmill.model.protocols import EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.values import quoted


class Reference:
    """What a match needs of it is worked out when it is first asked for."""

    paths: Sequence[str] = ()
    """The local files that it was read from."""

    def __init__(
        self,
        name: str,
        records: pl.DataFrame,
        ids: pl.Series,
        id_column: str | None,
        corrections: Corrections,
    ) -> None:
        self.name, self.size, self.id_column, self.corrections = name, len(ids), id_column, corrections
        self.fields = records.columns
        self._records, self._ids = records, ids
        texts = texts_of(records)
        columns = recognised(list(texts), corrections)
        for column in columns.of("other"):
            if column == id_column or _is_a_counter(texts[column]):
                columns.headings[column] = Heading("row_id")
        self.people = People(texts, columns, self.size)
        self._maker = keys.KeyMaker(self.people, variants=False)
        self.tables: dict[str, Array] = {}

    def table(self, key: str) -> Array:
        if key not in self.tables:
            self.tables[key] = keys.table_of(*self._maker.entries(key), self.size)
        return self.tables[key]

    def settle(self) -> None:
        """Lets go of what only the making of tables needs."""
        self._maker = keys.KeyMaker(self.people, variants=False)

    def ids(self, rows: Array) -> pl.Series:
        return self._ids.gather(rows)

    def records(self, rows: Array) -> dict[str, pl.Series]:
        return {name: column.gather(rows) for name, column in frames.columns_of(self._records).items()}

    def living_together(self) -> float | None:
        """The share of its people whose home has another of them, if enough have an address."""
        addresses = self.people["address"]
        counts = addresses.numbers.get("in home") if addresses else None
        if counts is None or np.count_nonzero(counts) < 500:
            return None
        return np.count_nonzero(counts > 1) / np.count_nonzero(counts)

    def housemates(self, rows: Array) -> tuple[Array, Array]:
        """Pairs of an index into `rows` and another person at that one's home, in order."""
        addresses = self.people["address"]
        if not addresses or "home" not in addresses.numbers:
            return rows[:0], rows[:0]

        def homes(people: Array) -> tuple[Array, Array]:
            starts = addresses.starts[people].astype(np.int64)
            counts = addresses.starts[people + 1] - starts
            items = keys.spread(starts, counts)
            return np.repeat(np.arange(len(people)), counts), addresses.numbers["home"][
                items
            ] * ~addresses.numbers["work"][items]

        index, home = homes(rows)
        index, home = index[home != 0], home[home != 0]
        asked, others, _ = keys.look_up(self.table("home"), mixed(home), self.size)
        whose, theirs = homes(others)
        is_housemate = (theirs == home[asked][whose]) & (others[whose] != rows[index[asked][whose]])
        pairs = np.unique(index[asked][whose][is_housemate] * self.size + others[whose][is_housemate])
        return np.divmod(pairs, self.size)


def _is_a_counter(texts: pl.Series) -> bool:
    """Whatever its name, it numbers the rows."""
    if texts.head(20).cast(pl.Int64, strict=False).null_count():
        return False
    numbers: Any = texts.cast(pl.Int64, strict=False)
    is_dense = not numbers.null_count() and numbers.max() - numbers.min() < 2 * len(numbers)
    return bool(is_dense and numbers.n_unique() == len(numbers) > 2)


class _Collector(Sink[pl.DataFrame]):
    name = "the reference"
    spec = SinkSpec(commit="atomic", shape="typed", replaces=True, delivers=False, small_batches=True)

    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []
        self.lines: list[Array] = []

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return attrgetter("frame")

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        origin, rows = encoded.origin, np.asarray(encoded.rows, np.int64)
        self.frames.append(encoded.payload)
        self.lines.append(
            origin.first_line + (rows if origin.lines is None else np.asarray(origin.lines)[rows])
        )
        return WriteResult.for_all(encoded)


def read_reference(
    given: Any, id_column: str | None, corrections: Corrections, options: Mapping[str, Any]
) -> Reference:
    """It takes every record or none, since a person who was left out would change the answers for others."""
    sink = _Collector()
    try:
        pipeline = Pipeline(given, sink, rejects=os.devnull, **options)
        name = run_quietly(pipeline).sources[0]
    except RowmillError as error:
        hint = ". For the reference, a flag is written --reference-option NAME=VALUE" * (" --" in str(error))
        raise type(error)(f"the reference: {error}{hint}") from error
    records = pl.concat(sink.frames) if sink.frames else pl.DataFrame()
    if records.is_empty():
        raise RowmillError.public(f"the reference {name} has no records")
    lines = np.concatenate(sink.lines)
    column = match_names([id_column or "id"], records.columns).get(id_column or "id")
    if id_column and not column:
        raise UsageError(
            Message(
                "{} has no column {}: {}",
                Public(name),
                Public(id_column),
                suggestion(id_column, records.columns),
            ),
            "reference-id",
        )
    ids = frames.as_text(frames.columns_of(records)[column]) if column else pl.Series(lines).cast(pl.String)
    _check_ids(ids, lines, name, column)
    reference = Reference(name, records, ids, column, corrections)
    reference.paths = [os.path.abspath(path) for source in pipeline.sources for path in source.paths]
    return reference


def _check_ids(ids: pl.Series, lines: Array, name: str, column: str | None) -> None:
    advice = "--reference-id names a column that tells its people apart"
    if len(blank := (ids.fill_null("") == "").arg_true()):
        raise RowmillError.public(f"{name}, line {lines[blank[0]]:,}: {column} is empty; {advice}")
    if ids.n_unique() < len(ids):
        again = (~ids.is_first_distinct()).arg_true()[0]
        first = (ids == ids[again]).arg_true()[0]
        what = (
            f"{column} {quoted(ids[again])} is also at line {lines[first]:,}"
            if column
            else "its files repeat lines"
        )
        raise RowmillError(
            Message("{}, line {}: {}; {}", Public(name), Public(f"{lines[again]:,}"), what, Public(advice))
        )
