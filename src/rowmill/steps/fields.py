"""Renaming and selecting fields; and how any step finds the fields that it names."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from rowmill.config.document import Setting
from rowmill.model.batch import NAME_TAKEN, Batch
from rowmill.model.columns import Column
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.lineage import Copy, Renaming
from rowmill.model.message import ColumnNames, Message, Public
from rowmill.model.names import folded, match_names
from rowmill.model.protocols import FieldPath, Step
from rowmill.model.report import Report
from rowmill.steps import dotted
from rowmill.steps.secrets import with_new_names

MAX_HINTS = 30
"""Other names that are kept of a batch which lacks a field, to suggest one if no record has it."""
_FOUND, _OTHER = "found ", "other "


class FieldStep(Step):
    """A step that names fields. They must exist, in any letter case or spacing.

    JSON records need not all have a field, so there a misspelt name shows only at the end of the run.
    """

    _every_header_has_them = True
    """False if one input of several may lack a name that another has."""

    def __init__(self, label: str, names: Iterable[str]) -> None:
        self.label = label
        self._names = list(names)

    def find(self, batch: Batch, names: Sequence[str] | None = None) -> dict[str, str]:
        """Return each name's spelling in the batch, or the name as it is if no record has it."""
        names = self._names if names is None else names
        present = batch.names()
        found = match_names(names, present)
        is_final = batch.columns is not None and (batch.fixed or self._every_header_has_them)
        if is_final and (missing := [name for name in names if name not in found]):
            raise self._missing(missing[0], present)
        self.count_fields(batch, names, found, present)
        return {name: found.get(name, name) for name in names}

    def path_in(self, batch: Batch, name: str) -> Column | None:
        """Return the values that a name with dots leads to inside objects. None if it is a plain field."""
        if "." not in name or match_names([name], batch.columns or ()):
            return None
        if (column := dotted.read_path(batch, name)) is not None and len(batch):
            self.count_fields(batch, [name], [] if column.indexes == [] else [name], batch.names())
        return column

    def lift_paths(self, batch: Batch, names: Sequence[str], *, remove: bool = False) -> None:
        """Copy what dotted paths lead to into fields of those names. With `remove`, it leaves its object."""
        found = {}
        for name in sorted(names, key=len, reverse=True):  # a member leaves before its object does
            if (column := self.path_in(batch, name)) is not None:
                found[name] = column
                if remove:
                    dotted.remove_member(batch, name)
        if columns := {name: found[name] for name in names if name in found}:
            batch.put(columns)
            batch.lineage += tuple(Copy((name,), (tuple(name.split(".")),)) for name in columns)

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
        problem = Public(f"{self.label}: no record has a field {name}")
        return RowmillError(Message("{}: {}", problem, suggestion(name, others)))


class Rename(FieldStep):
    """Gives fields new names, as old: new. An old name may be a path into an object."""

    Options = dict[str, str]
    _every_header_has_them = False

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
        return with_new_names(marked, self._new)

    def process(self, batch: Batch) -> Batch:
        names, taken = dict(self._new), []
        for old, name in self._new.items():
            if _parent(old) and _parent(old) == _parent(name) and self.path_in(batch, old) is not None:
                taken += dotted.rename_member(batch, old, name.rpartition(".")[2])
                if not match_names([old], batch.names()):  # no record has a field with those very dots
                    del names[old]
                batch.lineage += (Copy(tuple(name.split(".")), (tuple(old.split(".")),)),)
        batch.reject(dict.fromkeys(taken, NAME_TAKEN))
        self.lift_paths(batch, list(names), remove=True)
        new = {spelling: names[name] for name, spelling in self.find(batch, list(names)).items()}
        after = batch.columns and [new.get(name, name) for name in batch.columns]
        if after and len(set(after)) < len(after):
            repeated = next(name for name in after if after.count(name) > 1)
            raise RowmillError(
                Message("{}: there is already a field {}", Public(self.label), ColumnNames(repeated))
            )
        batch.rename(names)
        batch.lineage += (Renaming(new),)
        return batch


class Select(FieldStep):
    """Keeps these fields, in this order. A path into an object becomes a field of that name."""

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
        self.lift_paths(batch, self._names)
        self.find(batch)
        batch.select(dict(zip(self._names, self._names, strict=True)))
        return batch


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def rename(names: Mapping[str, str]) -> Step:
    """Return the step that gives fields new names: `rename({"old": "new"})`."""
    return Rename(names)


def select(*names: str | Sequence[str]) -> Step:
    """Return the step that keeps these fields, in this order."""
    return Select([name for each in names for name in ([each] if isinstance(each, str) else each)])
