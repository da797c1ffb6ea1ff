"""Dotted paths, such as `who.name`, which lead into objects. A key that itself has the dots comes first."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from rowmill.model import frames, nested
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.names import match_names

_ABSENT: Any = object()


class KeyTaken(Exception):
    """An object has a member of the name that another was to get."""


def read_path(batch: Batch, path: str) -> Column | None:
    """Return the values that a path leads to. None if it leads into no field that may hold objects.

    The batch is no longer `fixed` if their type may be another in the next batch.
    """
    heads = [head for head, _ in _splits(path, batch.names())]
    columns = batch.fields([*heads, path])
    found = list(filter(None, (_inside(columns[head], path[len(head) + 1 :]) for head in heads)))
    if not found:
        return None
    batch.fixed &= all(column.type is None for column in found)
    having = [column for column in [columns[path], *found] if column.indexes != []]
    if len(having) < 2:
        return having[0] if having else found[0]
    first = {index: value for column in reversed(having) for index, value in _pairs(column)}
    return _sparse([first.get(index, _ABSENT) for index in range(len(batch))], None)


def move_member(batch: Batch, path: str, new_key: str | None) -> list[int]:
    """Give the member that a path leads to another key in its object, or take it out if that is None.

    Returns the indexes of the records in which that key is taken.
    """
    taken, heads = [], [head for head, _ in _splits(path, batch.names())]
    for head, column in batch.fields(heads).items():
        moved, positions = _moved(column.values, path[len(head) + 1 :], new_key)
        taken += [position if column.indexes is None else column.indexes[position] for position in positions]
        if moved is not column.values:
            batch.put({head: Column(moved, column.indexes)})
    return taken


def _splits(path: str, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each beginning of a path, up to a dot, that names one of the keys; and that key."""
    parts = path.split(".")
    for count in range(1, len(parts)):
        yield from match_names([".".join(parts[:count])], keys).items()


def _pairs(column: Column) -> Iterator[tuple[int, Any]]:
    given = frames.to_values(column.values)
    return enumerate(given) if column.indexes is None else zip(column.indexes, given, strict=True)


def _is_struct(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Struct) and nested.is_container(column.dtype)


def _inside(objects: Column, path: str) -> Column | None:
    if objects.values.dtype in (frames.JSON, pl.Map, pl.Null):
        return _sparse([_value_at(each, path) for each in frames.to_values(objects.values)], objects.indexes)
    if not _is_struct(objects.values):
        return None
    members = nested.members_of(objects.values)
    if (key := match_names([path], members).get(path)) is not None:
        return Column(members[key], objects.indexes)
    for head, key in _splits(path, list(members)):
        if column := _inside(Column(members[key], objects.indexes), path[len(head) + 1 :]):
            return column
    return None


def _sparse(given: list[Any], indexes: Sequence[int] | None) -> Column:
    positions = [position for position, value in enumerate(given) if value is not _ABSENT]
    column = Column.of_parts([given[position] for position in positions])
    if indexes is not None or len(positions) < len(given):
        column.indexes = positions if indexes is None else [indexes[position] for position in positions]
    return column


def _holder(value: Any, path: str) -> tuple[dict[str, Any], str] | None:
    """Return the object that a path ends in, and its key."""
    if not isinstance(value, dict):
        return None
    keys = [key for key in value if isinstance(key, str)]
    if (key := path if path in value else match_names([path], keys).get(path)) is not None:
        return value, key
    found = (_holder(value[key], path[len(head) + 1 :]) for head, key in _splits(path, keys))
    return next(filter(None, found), None)


def _value_at(value: Any, path: str) -> Any:
    found = _holder(value, path)
    return found[0][found[1]] if found else _ABSENT


def _with_key(members: dict[str, Any], key: str, new_key: str | None) -> dict[str, Any]:
    if new_key is None:
        return {name: member for name, member in members.items() if name != key}
    if new_key != key and new_key in members:
        raise KeyTaken
    return {new_key if name == key else name: member for name, member in members.items()}


def _moved(objects: pl.Series, path: str, new_key: str | None) -> tuple[pl.Series, list[int]]:
    if _is_struct(objects):
        return _moved_in_struct(objects, path, new_key)
    if objects.dtype not in (frames.JSON, pl.Map):
        return objects, []
    given, taken = frames.to_values(frames.to_json(objects)), []
    for position, value in enumerate(given):
        if found := _holder(value, path):
            try:
                members = _with_key(*found, new_key)
            except KeyTaken:
                taken.append(position)
                continue
            found[0].clear()
            found[0].update(members)
    return frames.json_of(given), taken


def _moved_in_struct(structs: pl.Series, path: str, new_key: str | None) -> tuple[pl.Series, list[int]]:
    members, is_valid, taken = nested.members_of(structs), structs.is_not_null(), list[int]()
    if (key := match_names([path], members).get(path)) is None:
        for head, key in _splits(path, list(members)):
            members[key], positions = _moved(members[key], path[len(head) + 1 :], new_key)
            taken += positions
    else:
        try:
            members = _with_key(members, key, new_key)
        except KeyTaken:
            return structs, is_valid.arg_true().to_list()
    if not members:
        return frames.json_of([{} if each else None for each in is_valid]), taken
    return nested.structs_of(members, is_valid), taken
