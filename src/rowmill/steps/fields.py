"""Renaming and selecting fields; and how any step finds the fields that it names."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from rowmill.config.document import Setting
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.lineage import Renaming
from rowmill.model.names import folded, match_names
from rowmill.model.protocols import FieldPath, Step
from rowmill.model.reject import Fault
from rowmill.model.report import Report
from rowmill.schema import columns

MAX_HINTS = 30
"""Other names that are kept of a batch which lacks a field, to suggest one if no record has it."""
_FOUND, _OTHER = "found ", "other "


class FieldStep(Step):
    """A step that names fields. They must exist; under a header, in any letter case or spacing.

    JSON keys are taken as they are spelt, or one record's result would depend on its neighbours' keys.
    JSON records need not all have a field, so there a misspelt name shows only at the end of the run.
    """

    def __init__(self, label: str, names: Iterable[str]) -> None:
        self.label = label
        self._names = list(names)

    def find(self, batch: Batch, names: Sequence[str] | None = None) -> dict[str, str]:
        """Each name's spelling in the batch; as it is, where no record has it."""
        names = self._names if names is None else names
        present = batch.columns if batch.columns is not None else columns.names_in(batch.dicts())
        present = [name for name in present if isinstance(name, str)]
        found = match_names(names, present if batch.columns is not None else set(names).intersection(present))
        if batch.columns is not None and (missing := [name for name in names if name not in found]):
            raise self._missing(missing[0], present)
        self.count_fields(batch, names, found, present)
        return {name: found.get(name, name) for name in names}

    def count_fields(
        self, batch: Batch, wanted: Iterable[str], found: Collection[str], present: Sequence[str]
    ) -> None:
        """Note in the batch's stats which names it has, and what may have been meant by the others."""
        batch.stats.update(f"{_FOUND}{name}" for name in found)
        for name in (name for name in wanted if name not in found):
            alike = [each for each in present if folded(each)[:1] == folded(name)[:1]]
            batch.stats.update(f"{_OTHER}{each}" for each in (*alike[:MAX_HINTS], *present[:MAX_HINTS]))

    def summarise(self, stats: Counter[str], report: Report) -> None:
        others = [key.removeprefix(_OTHER) for key in stats if key.startswith(_OTHER)]
        for name in self._names:
            if others and f"{_FOUND}{name}" not in stats:
                raise self._missing(name, others)

    def _missing(self, name: str, others: Iterable[str]) -> RowmillError:
        return RowmillError(f"{self.label}: no record has a field {name}: {suggestion(name, others)}")


class Rename(FieldStep):
    """Gives fields new names, as old: new."""

    Options = dict[str, str]

    def __init__(self, names: Mapping[str, str]) -> None:
        super().__init__("rename", names)
        if len(set(names.values())) < len(names):
            raise UsageError("rename gives two fields one name")
        self._new = dict(names)

    @classmethod
    def from_file(cls, setting: Setting) -> "Rename":
        return cls(setting.texts(dict[str, str]))

    def definition(self) -> tuple[object, ...]:
        return "rename", self._new

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        """The old name stays marked too, as a JSON record may spell it in a way that is not renamed."""
        new = {folded(old): name for old, name in self._new.items()}
        return [*marked, *((new[folded(first)], *rest) for first, *rest in marked if folded(first) in new)]

    def process(self, batch: Batch) -> Batch:
        new = {spelling: self._new[name] for name, spelling in self.find(batch).items()}
        after = batch.columns and [new.get(name, name) for name in batch.columns]
        if after and len(set(after)) < len(after):
            taken = next(name for name in after if after.count(name) > 1)
            raise RowmillError(f"{self.label}: there is already a field {taken}")
        if batch.frame is not None and after:
            batch.replace(
                frames.frame_of(dict(zip(after, frames.columns_of(batch.frame).values(), strict=True)))
            )
        else:
            before = batch.dicts()
            records = [{new.get(name, name): value for name, value in record.items()} for record in before]
            clashes = [index for index, record in enumerate(records) if len(record) < len(before[index])]
            batch.replace(records, after)
            batch.reject(dict.fromkeys(clashes, Fault("already has a field of the name that rename gives")))
        batch.rename_missing(new)
        batch.lineage += (Renaming(new),)
        if batch.schema:
            batch.schema = batch.schema.renamed({name: new.get(name, name) for name in batch.schema.names})
        return batch


class Select(FieldStep):
    """Keeps these fields, in this order."""

    Options = list[str]

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__("select", dict.fromkeys(names))
        if not names:
            raise UsageError("select needs at least one field")

    @classmethod
    def from_file(cls, setting: Setting) -> "Select":
        return cls(setting.texts(list[str]))

    def definition(self) -> tuple[object, ...]:
        return "select", self._names

    def process(self, batch: Batch) -> Batch:
        found = self.find(batch)
        if batch.frame is not None:
            present = frames.columns_of(batch.frame)
            batch.replace(frames.frame_of({name: present[spelling] for name, spelling in found.items()}))
        else:
            pairs = found.items()
            records = [{name: each[key] for name, key in pairs if key in each} for each in batch.dicts()]
            batch.replace(records, batch.columns and list(found))
        batch.rename_missing({spelling: name for name, spelling in found.items()})
        if batch.schema:
            batch.schema = batch.schema.renamed({spelling: name for name, spelling in found.items()})
        return batch


def put_column(batch: Batch, name: str, column: pl.Series | list[object]) -> None:
    """Set one field of every record."""
    name = match_names([name], batch.columns or ()).get(name, name)
    if isinstance(column, list):
        records = [record | {name: value} for record, value in zip(batch.dicts(), column, strict=True)]
        batch.replace(records, batch.columns and list(dict.fromkeys([*batch.columns, name])))
    elif batch.frame is None:
        put_column(batch, name, frames.to_values(column))
    else:
        batch.replace(frames.frame_of(frames.columns_of(batch.frame) | {name: column}))


def rename(names: Mapping[str, str]) -> Step:
    """The step that gives fields new names: `rename({"old": "new"})`."""
    return Rename(names)


def select(*names: str | Sequence[str]) -> Step:
    """The step that keeps these fields, in this order."""
    return Select([name for each in names for name in ([each] if isinstance(each, str) else each)])
