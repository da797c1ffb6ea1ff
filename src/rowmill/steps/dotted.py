"""Dotted paths, such as `who.name`, which lead into objects. A key that itself has the dots comes first."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from rowmill.model import frames, json_objects, nested, values
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.names import match_names

_ABSENT: Any = object()

Members = dict[str, Any]
"""An object's values by key; or the columns of a struct by name."""
Edit = Callable[[Members, str, Any], Members]
"""Gives an object's new members from its members, the key that a path ends in, and the value given for it."""


class KeyTaken(Exception):
    """An object has a member of the name that another was to get."""


def read_path(batch: Batch, path: str) -> Column | None:
    """Return the values that a path leads to. None if it leads into no field that may hold objects.

    The batch is no longer `fixed` if their type may be another in the next batch.
    """
    heads = heads_of(batch, path)
    columns = batch.fields([*heads, path])
    found = list(filter(None, (_inside(columns[head], path[len(head) + 1 :]) for head in heads)))
    if not found:
        return None
    batch.fixed &= all(column.type is None for column in found)
    having = [column for column in [columns[path], *found] if column.indexes != []]
    if len(having) < 2:
        return having[0] if having else found[0]
    first = {index: value for column in reversed(having) for index, value in _pairs(column)}
    return _sparse([first.get(index, _ABSENT) for index in range(len(batch))])


def heads_of(batch: Batch, path: str) -> list[str]:
    """Return the beginnings of a path that name fields of the batch, the shortest first."""
    return [head for head, _ in _splits(path, batch.names())]


def remove_member(batch: Batch, path: str) -> None:
    """Take the member that a path leads to out of its object."""
    _edit(batch, path, _without_key)


def rename_member(batch: Batch, path: str, new_key: str) -> list[int]:
    """Give the member that a path leads to another key. Return the records in which that key is taken."""
    return _edit(batch, path, partial(_with_key, new_key))


def replace_at(batch: Batch, path: str, given: pl.Series) -> None:
    """Replace what a path leads to. `given` has a value for each record, even one without the path."""
    _edit(batch, path, _with_value, given)
    if indexes := _indexes(batch.fields([path])[path]):
        batch.put({path: Column(given.gather(indexes), indexes)})


def _edit(batch: Batch, path: str, edit: Edit, given: pl.Series | None = None) -> list[int]:
    """Edit, in each record, only the member that `read_path` reads. Return those with a key that is taken."""
    heads, taken = heads_of(batch, path), []
    columns = batch.fields([*heads, path])
    settled = set(_indexes(columns[path]))
    for head in heads:
        column, rest = columns[head], path[len(head) + 1 :]
        indexes = _indexes(column)
        if settled:
            kept = [at for at, index in enumerate(indexes) if index not in settled]
            indexes = [indexes[at] for at in kept]
            column = Column(column.values.gather(pl.Series(kept, dtype=pl.UInt32)), indexes)
        if not indexes:
            continue
        own = pl.Series().clear(len(indexes)) if given is None else given.gather(indexes)
        edited, clashes = _edited(column.values, rest, edit, own)
        taken += [indexes[at] for at in clashes]
        if edited is not column.values:
            batch.put({head: Column(edited, column.indexes)})
        if head != heads[-1] and (inside := _inside(column, rest)):
            settled.update(_indexes(inside))
    return taken


def _indexes(column: Column) -> list[int]:
    """Return the indexes of the records that have a field."""
    return list(range(len(column.values)) if column.indexes is None else column.indexes)


def _splits(path: str, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each beginning of a path, up to a dot, that names one of the keys; and that key."""
    parts = path.split(".")
    for count in range(1, len(parts)):
        yield from match_names([".".join(parts[:count])], keys).items()


def _pairs(column: Column) -> Iterator[tuple[int, Any]]:
    return zip(_indexes(column), frames.to_values(column.values), strict=True)


def _is_struct(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Struct) and nested.is_container(column.dtype)


def _inside(objects: Column, path: str) -> Column | None:
    if objects.values.dtype in (frames.JSON, pl.Map, pl.Null):
        return json_objects.reindexed(_values_at(objects.values, path), objects.indexes)
    if not _is_struct(objects.values):
        return None
    members = nested.members_of(objects.values)
    if (key := match_names([path], members).get(path)) is not None:
        return Column(members[key], objects.indexes)
    for head, key in _splits(path, list(members)):
        if column := _inside(Column(members[key], objects.indexes), path[len(head) + 1 :]):
            return column
    return None


def _values_at(given: pl.Series, path: str) -> Column:
    """Return what a path leads to in JSON or maps. That is done by column if only one key may lead on."""
    if (members := json_objects.members_of(given)) is not None:
        ways = [(head, key) for key in members for head, _ in _splits(f"{path}.", [key])]
        if not ways:
            return _sparse([_ABSENT])
        if len(ways) == 1:
            ((head, key),) = ways
            if head == path:
                return members[key]
            inner = _values_at(members[key].values, path[len(head) + 1 :])
            return json_objects.reindexed(inner, members[key].indexes)
    return _sparse([_value_at(each, path) for each in frames.to_values(given)])


def _sparse(given: list[Any]) -> Column:
    positions = [position for position, value in enumerate(given) if value is not _ABSENT]
    column = Column.of_parts([given[position] for position in positions])
    column.indexes = positions if len(positions) < len(given) else None
    return column


def _holder(value: Any, path: str) -> tuple[dict[Any, Any], Any] | None:
    """Return the object that a path ends in, and its key. A map's key may be a number or a date."""
    if not isinstance(value, dict):
        return None
    if path in value:
        return value, path
    keys = {str(values.text_of(key)): key for key in value}
    if (key := match_names([path], keys).get(path)) is not None:
        return value, keys[key]
    found = (_holder(value[keys[key]], path[len(head) + 1 :]) for head, key in _splits(path, list(keys)))
    return next(filter(None, found), None)


def _value_at(value: Any, path: str) -> Any:
    found = _holder(value, path)
    return found[0][found[1]] if found else _ABSENT


def _without_key(members: Members, key: str, _: Any) -> Members:
    return {name: member for name, member in members.items() if name != key}


def _with_key(last_part: str, members: Members, key: str, _: Any) -> Members:
    new_key = ".".join([*key.split(".")[:-1], last_part])
    if new_key != key and new_key in members:
        raise KeyTaken
    return {new_key if name == key else name: member for name, member in members.items()}


def _with_value(members: Members, key: str, value: Any) -> Members:
    return members | {key: value}


def _edited(objects: pl.Series, path: str, edit: Edit, given: pl.Series) -> tuple[pl.Series, list[int]]:
    if _is_struct(objects):
        return _edited_structs(objects, path, edit, given)
    if objects.dtype not in (frames.JSON, pl.Map):
        return objects, []
    decoded, taken = frames.to_values(frames.to_json(objects)), []
    for position, (value, new) in enumerate(zip(decoded, frames.to_values(given), strict=True)):
        if found := _holder(value, path):
            try:
                members = edit(*found, frames.with_nan_as_text(new))
            except KeyTaken:
                taken.append(position)
                continue
            found[0].clear()
            found[0].update(members)
    return frames.json_of(decoded), taken


def _edited_structs(
    structs: pl.Series, path: str, edit: Edit, given: pl.Series
) -> tuple[pl.Series, list[int]]:
    members, is_valid, taken = nested.members_of(structs), structs.is_not_null(), list[int]()
    if (key := match_names([path], members).get(path)) is None:
        for head, key in _splits(path, list(members)):
            if _inside(Column(members[key]), rest := path[len(head) + 1 :]):
                members[key], taken = _edited(members[key], rest, edit, given)
                break
    else:
        try:
            members = edit(members, key, given)
        except KeyTaken:
            return structs, is_valid.arg_true().to_list()
    if not members:
        return frames.json_of([{} if each else None for each in is_valid]), taken
    return nested.structs_of(members, is_valid), taken
