"""The steps that take nested values apart: `flatten` for objects, and `explode` for arrays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.config.document import Setting
from rowmill.model import frames, json_columns, json_objects, nested
from rowmill.model.batch import Batch
from rowmill.model.columns import Column, values_by_key
from rowmill.model.errors import UsageError
from rowmill.model.lineage import Copy
from rowmill.model.names import match_names
from rowmill.model.pieces import BatchSplitter
from rowmill.model.protocols import FieldPath, Step
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Schema
from rowmill.model.widening import Form, form_of, widened
from rowmill.schema import json_parts
from rowmill.steps import dotted
from rowmill.steps.fields import FieldStep

SEPARATOR = "_"
MAX_ADDED_RECORDS = 20_000
"""About how many more records than it was given `explode` passes on at a time."""

_ARRAY, _OBJECT = form_of(Field("", "array")), form_of(Field("", "object"))


class Flatten(FieldStep):
    """Replaces each of these objects by its members, at any depth: who gives who_name."""

    Options = str | list[str]

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__("flatten", dict.fromkeys(names))
        if not names:
            raise UsageError("flatten needs at least one field")

    @classmethod
    def from_file(cls, setting: Setting) -> "Flatten":
        return cls([setting.value] if isinstance(setting.value, str) else setting.texts(list[str]))

    def definition(self) -> tuple[object, ...]:
        return "flatten", self._names

    def process(self, batch: Batch) -> Batch:
        for name in self._names:
            self.lift_paths(batch, [name], remove=True)
            self.find(batch, [name])
            self._flatten(batch, name)
        return batch

    def _flatten(self, batch: Batch, name: str) -> None:
        objects = _in_form(batch, batch.fields([name])[name], _OBJECT)
        if unfit := _others(objects, "{", (pl.Struct, pl.Map)):
            batch.reject(dict.fromkeys(unfit, Fault("is not an object, so it cannot be flattened", name)))
            objects = _in_form(batch, batch.fields([name])[name], _OBJECT)
        members = dict(_members((name,), objects))
        if taken := _clashes(batch, members):
            batch.reject(taken)
            members = dict(_members((name,), _in_form(batch, batch.fields([name])[name], _OBJECT)))
        batch.fixed &= (
            all(column.type is None for column in members.values()) and objects.values.dtype != frames.JSON
        )
        batch.unnest(name, [(_flat_name(path), column) for path, column in members.items()])
        batch.lineage += tuple(Copy((_flat_name(path),), (path,)) for path in members)


class Explode(FieldStep):
    """Gives a record for each item of this array, and one with null for an empty array."""

    Options = str

    def __init__(self, name: str) -> None:
        super().__init__("explode", [name])
        self._name = name

    @classmethod
    def from_file(cls, setting: Setting) -> "Explode":
        return cls(setting.texts(str))

    def definition(self) -> tuple[object, ...]:
        return "explode", self._name

    def process(self, batch: Batch) -> Batch:
        (whole,) = self._pieces(batch, 2**62)
        return whole

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        return self._pieces(batch, len(batch) + MAX_ADDED_RECORDS)

    def _pieces(self, batch: Batch, size: int) -> Iterator[Batch]:
        name = self._name
        column, is_path = self._arrays(batch)
        if unfit := _others(column, "[", (pl.List, pl.Array)):
            batch.reject(dict.fromkeys(unfit, Fault("is not an array, so it cannot be exploded", name)))
            column, is_path = self._arrays(batch)
        arrays, absent = column.spread(len(batch)).values, column.absent(len(batch))
        items, counts = _items(arrays)
        batch.fixed &= arrays.dtype != frames.JSON
        if batch.schema:
            changed = match_names(dotted.heads_of(batch, name) if is_path else [name], batch.schema.names)
            batch.schema = _without_keys(batch.schema.unchecked(list(changed.values())))
        if is_path:  # or each new record would first get a copy of the whole array
            dotted.replace_at(batch, name, pl.Series().clear(len(batch)))
        fill = partial(self._filled, is_path=is_path)
        sources = nested.owners_of(counts)
        splitter, done = BatchSplitter(batch), 0
        for start in range(0, max(len(sources), 1), size):
            own = sources[start : start + size].to_list()
            if own and own[0] < done:  # the last piece ended inside this record's array
                count = own.count(own[0])
                yield fill(splitter.last_again(), [0] * count, items.slice(start, count), None, again=True)
                start, own = start + count, own[count:]
                if not own:
                    continue
            piece = batch if len(sources) <= size else splitter.up_to(own[-1] + 1)
            lacking = None if absent is None else absent.gather(own)
            yield fill(piece, [index - done for index in own], items.slice(start, len(own)), lacking)
            done = own[-1] + 1 if own else 0

    def _arrays(self, batch: Batch) -> tuple[Column, bool]:
        """Return the values to explode, and whether they are inside objects."""
        if (column := self.path_in(batch, self._name)) is not None:
            return _in_form(batch, column, _ARRAY), True
        self.find(batch)
        return _in_form(batch, batch.fields([self._name])[self._name], _ARRAY), False

    def _filled(
        self,
        piece: Batch,
        sources: list[int],
        items: pl.Series,
        absent: pl.Series | None,
        *,
        is_path: bool,
        again: bool = False,
    ) -> Batch:
        """Return the piece with its records repeated, and each with its item."""
        if again:
            piece.origin.parts[piece.rows[0]] = piece.origin.parts.get(piece.rows[0], 1) + 1
        piece.expand(sources, {})
        if is_path:
            dotted.replace_at(piece, self._name, items)
        elif absent is None:
            piece.put({self._name: items})
        else:
            piece.put({self._name: Column(items.filter(~absent), (~absent).arg_true().to_list())})
        return piece


def _in_form(batch: Batch, column: Column, form: Form) -> Column:
    """In XML, an element that occurs once is an array of one, and one with only text is an object too."""
    return widened(column, form) if batch.origin.layout.needs_widening else column


def _flat_name(path: FieldPath) -> str:
    return SEPARATOR.join([*path[0].split("."), *path[1:]])


def _others(column: Column, opening: str, dtypes: tuple[Any, ...]) -> list[int]:
    """Return the records whose value is neither null nor of the wanted kind."""
    given = column.values
    if given.dtype == frames.JSON:
        is_other = ~frames.comparable(given).str.strip_chars_start().str.starts_with(opening)
    elif nested.is_container(given.dtype) and given.dtype in dtypes:
        return []
    else:
        is_other = given.is_not_null()
    positions = is_other.arg_true().to_list()
    return positions if column.indexes is None else [column.indexes[position] for position in positions]


def _members(path: FieldPath, objects: Column) -> Iterator[tuple[FieldPath, Column]]:
    """Yield the values inside a column of objects that are not objects themselves, with their paths."""
    if isinstance(objects.values.dtype, pl.Struct) and nested.is_container(objects.values.dtype):
        for key, member in nested.members_of(objects.values).items():
            column = Column(member, objects.indexes)
            if member.dtype == pl.Map or (member.dtype == pl.Struct and member.dtype != frames.MOMENT):
                yield from _members((*path, key), column)
            else:
                yield (*path, key), column
        return
    for leaf, column in _leaf_columns(path, objects.values).items():
        yield leaf, json_objects.reindexed(column, objects.indexes)


def _leaf_columns(path: FieldPath, given: pl.Series) -> dict[FieldPath, Column]:
    """Return the leaves of the objects among some values, in the order in which they first come."""
    found = {}
    if (members := json_objects.members_of(given)) is None:
        rows = _leaves_by_row(path, given)
        for leaf, (positions, cells) in values_by_key(rows, _keys_of(rows)).items():
            found[leaf] = structs.replace(Column.of_parts(cells), indexes=positions)
        return found
    for key, member in members.items():
        if (others := json_objects.without_objects(member.values)) is None:
            found[*path, key] = member
            continue
        inner = _leaf_columns((*path, key), member.values) | (
            {(*path, key): others} if others.indexes else {}
        )
        found |= {leaf: json_objects.reindexed(column, member.indexes) for leaf, column in inner.items()}
    firsts = sorted({column.indexes[0] if column.indexes else 0 for column in found.values()})
    return {leaf: found[leaf] for leaf in _keys_of(_leaves_by_row(path, given.gather(firsts)))}


def _leaves_by_row(path: FieldPath, given: pl.Series) -> list[dict[FieldPath, Any]]:
    return [dict(_leaves(path, each)) if isinstance(each, dict) else {} for each in frames.to_values(given)]


def _keys_of(rows: list[dict[FieldPath, Any]]) -> list[FieldPath]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _leaves(path: FieldPath, value: Any) -> Iterator[tuple[FieldPath, Any]]:
    if not isinstance(value, dict):
        yield path, value
        return
    for key, member in value.items():
        yield from _leaves((*path, str(key)), member)


def _clashes(batch: Batch, members: dict[FieldPath, Column]) -> dict[int, Fault]:
    """Return the faults of the records that would have two fields of one name."""
    every, faults = range(len(batch)), dict[int, Fault]()
    present, holders = set(batch.names()), dict[str, list[Sequence[int]]]()
    for path, column in members.items():
        holders.setdefault(_flat_name(path), []).append(every if column.indexes is None else column.indexes)
    for name, groups in holders.items():
        if name in present:
            groups.append([index for index, record in enumerate(batch.dicts()) if name in record])
        counts = Counter(chain.from_iterable(groups)) if len(groups) > 1 else Counter()
        fault = Fault("is the name of two fields once the object is flattened: rename one first", name)
        faults |= {index: fault for index, count in counts.items() if count > 1}
    return faults


def _items(arrays: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the items of all the arrays, with a null for each that has none; and how many each gives."""
    if nested.is_container(arrays.dtype) and arrays.dtype in (pl.List, pl.Array):
        lists = arrays.arr.to_list() if arrays.dtype == pl.Array else arrays
        return lists.explode(empty_as_null=True, keep_nulls=True), lists.list.len().fill_null(1).clip(1)
    texts = frames.comparable(frames.to_json(arrays)).fill_null("[]").replace("[]", "[null]")
    items, lengths = json_parts.items_of(texts)
    return json_columns.column_of(items)[0].values, lengths


def _without_keys(schema: Schema) -> Schema:
    """The records that one has become have its key, so a new table must not demand that it is unique."""
    fields = (
        structs.replace(each, constraints=structs.replace(each.constraints, unique=False))
        for each in schema.fields
    )
    return Schema(tuple(fields))


def flatten(*names: str) -> Step:
    """Return the step that replaces objects by their members: `flatten("who")` gives `who_name`."""
    return Flatten(names)


def explode(name: str) -> Step:
    """Return the step that gives a record for each item of an array: `explode("tags")`."""
    return Explode(name)
