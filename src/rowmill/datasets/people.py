"""Loading the population. It is one index, which a job maps and a load replaces."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs

from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.datasets.loading import Columns, LoadSink, first_present, spelt_as, trimmed, without_empties
from rowmill.matching.index_file import StoredReference
from rowmill.matching.running import indexed
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, limit_would_replace
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.model.reject import Fault
from rowmill.steps.unique import UniqueKeys

ID_COLUMNS = ("id", "person_id")


class PeopleSink(LoadSink):
    name = "the population"

    def __init__(
        self,
        store: Store,
        *,
        id: str | None = None,
        incremental: bool = False,
        delete: bool = False,
        allow_shrink: bool = False,
    ) -> None:
        super().__init__(store, locations.people_path(store))
        self._wanted, self._delete, self._allow_shrink = id, delete, allow_shrink
        self._is_full = not (incremental or delete)
        self.spec = structs.replace(self.spec, expected_names=[id] if id else [])
        self._updates = incremental and not delete
        """A later record of an id updates the earlier one, which counts as dropped."""
        self.spec = structs.replace(self.spec, replaces=self._is_full and self._path.exists())
        self._updated: set[str] = set()
        self._id = ""
        self._unique = UniqueKeys([("id",)])

    def open(self, context: Context) -> None:
        if context.limit and self.spec.replaces and not self._allow_shrink:
            raise limit_would_replace(self.name)
        super().open(context)
        self._before = StoredReference(str(self._path)) if self._path.exists() else None

    def checked(self, batch: Batch, columns: Columns) -> Columns:
        if not columns:
            return columns
        known = self._before.id_column if self._before else None
        spellings = [self._wanted] if self._wanted else [*filter(None, [known]), *ID_COLUMNS]
        if not (name := first_present(spellings, columns)):
            raise UsageError(
                f"{batch.origin.source} has no column {spellings[0]}: --id names the one that has each "
                f"person's lasting id. It has {', '.join(list(columns)[:20])}"
            )
        self._id, ids = name, trimmed(columns[name])
        faults = dict.fromkeys(ids.is_null().arg_true(), Fault("is empty", name))
        repeats = {} if self._updates else self._unique.repeats(batch, {"id": ids}, faults)
        batch.reject(faults | {row: Fault(each.reason, name, each.detail) for row, each in repeats.items()})
        return columns | {name: ids}

    def write(self, encoded: EncodedBatch[Columns]) -> WriteResult:
        write_result = super().write(encoded)
        if not (self._updates and encoded.rows):
            return write_result
        known = len(self._updated)
        self._updated.update(encoded.payload[self._id].to_list())
        table, new = encoded.origin.table, len(self._updated) - known
        return WriteResult(Counter({table: new}), dropped=Counter({table: len(encoded.rows) - new}))

    def apply(self, given: pl.DataFrame, path: Path) -> None:
        key, before = self._id, given.clear()
        if stored := self._before:
            key, before = stored.id_column or key, frames.frame_of(stored.records(np.arange(stored.size)))
        if given.is_empty() and stored and not self._is_full:
            given = before.clear()
        elif given.is_empty():
            raise RowmillError("the file has no people, so nothing was changed")
        else:
            others = frames.columns_of(given)
            ids = others.pop(self._id)
            if key in others:
                raise UsageError(f"ids are called {key}, and so is another column: rename it")
            given = spelt_as(before.columns, given.rename({self._id: key}))
            if self._delete and (unknown := ids.filter(~ids.is_in(before[key].implode()))).len():
                self._context.warn("not in the population", unknown.head(100))
        after = without_empties(given if self._is_full else self._changed_by(given, before, key))
        if after.is_empty():
            raise RowmillError("that would leave nobody in the population, so it is as it was")
        added, changed, removed = _differences(before, after, key)
        if self._is_full and 2 * removed > before.height and not self._allow_shrink:
            raise RowmillError(
                f"that would remove {removed:,} of the {before.height:,} people. Pass --action inc to "
                "add to them, or --allow-shrink if it is meant"
            )
        self.outcome = f"{after.height:,} people: {added:,} added, {changed:,} changed, {removed:,} removed"
        if added or changed or removed or set(after.columns) != set(before.columns):
            headings = indexed(after, path, reference_id=key).people.columns.headings
            if all(each.kind in ("other", "row_id", "ignore") for each in headings.values()):
                self._context.log("no column is known as a name, email, phone or address: few will match")

    def _changed_by(self, given: pl.DataFrame, before: pl.DataFrame, key: str) -> pl.DataFrame:
        """People keep their places, and the values that `given` says nothing of."""
        if self._delete:
            return before.filter(~before[key].is_in(given[key].implode()))
        ids = pl.concat([before[key], given[key]]).unique(maintain_order=True)
        if given[key].n_unique() < given.height:
            given = _last_of_each(given, key)
        old, new = _indexes(ids, before[key]), _indexes(ids, given[key])
        after = {name: column.gather(old) for name, column in frames.columns_of(before).items()}
        for name, column in frames.columns_of(given).items():
            cells = column.gather(new)
            after[name] = cells.zip_with(cells.is_not_null(), after[name]) if name in after else cells
        return frames.frame_of(after)


def _last_of_each(given: pl.DataFrame, key: str) -> pl.DataFrame:
    """One row for each id, with the last value that any of its records gives for each column."""
    numbered = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(given.get_columns())])
    by_id = numbered.group_by(str(given.columns.index(key)), maintain_order=True)
    merged = by_id.agg(pl.all().drop_nulls().last()).select(numbered.columns)
    merged.columns = given.columns
    return merged


def _indexes(ids: pl.Series, among: pl.Series) -> pl.Series:
    """Null for an id that is not there."""
    numbered = among.to_frame("id").with_row_index("index")
    return ids.to_frame("id").join(numbered, "id", "left", maintain_order="left")["index"]


def _differences(before: pl.DataFrame, after: pl.DataFrame, key: str) -> tuple[int, int, int]:
    """How many are added, changed and removed."""
    index = _indexes(after[key], before[key])
    old, new = frames.columns_of(before), frames.columns_of(after)
    differs, empty = pl.repeat(False, after.height, eager=True), after[key].clear(after.height)
    for name in {*old, *new}:
        differs |= new.get(name, empty).ne_missing(old[name].gather(index) if name in old else empty)
    return index.null_count(), int((differs & index.is_not_null()).sum()), before.height - index.count()
