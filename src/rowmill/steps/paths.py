"""Changing the fields that dotted paths name, in records and in frames.

A path leads through objects, lists, and text that holds JSON. It takes every key that spells it, in any
letter case or spacing, and a key may itself have dots.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

from rowmill.core import columns, frames, values
from rowmill.core.names import folded

Paths = tuple[str, ...]
"""Each is folded, and leads on from the value at hand. An empty one has arrived."""
Change = Callable[[Any], Any]

WHOLE: Paths = ("",)
EVERY_FIELD: Paths = ("* ",)  # folding leaves no such name
LISTS = (list, tuple, set, frozenset)


class Exact(str):
    """A name in a marked path that takes only the key which is spelt just so."""


class Unchangeable(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.keys: list[str] = []
        """Those that led to the value."""


def path_of(names: Iterable[str]) -> str:
    return ".".join(folded(part) for name in names for part in name.split("."))


def exact_path_of(names: Iterable[str]) -> str:
    return ".".join(_unfolded(name) if isinstance(name, Exact) else path_of([name]) for name in names)


def _unfolded(name: str) -> str:
    """It has no dot, and folding leaves no name like it."""
    return "= " + name.encode(errors="surrogatepass").hex()


@lru_cache(maxsize=1 << 14)
def below(paths: Paths, key: object) -> Paths:
    """What is left of the paths that go through this key."""
    if "" in paths or paths == EVERY_FIELD:
        return WHOLE
    starts = f"{path_of([str(key)])}.", f"{_unfolded(str(key))}."
    return tuple(path[len(start) :] for path in paths for start in starts if f"{path}.".startswith(start))


def changed(value: Any, paths: Paths, change: Change) -> Any:
    """A copy, with `change` made to whatever the paths name. Raises Unchangeable."""
    if "" in paths:
        return change(value)
    if isinstance(value, dict | Mapping):
        copy = dict(value)
        for key, item in value.items():
            if rest := below(paths, key):
                try:
                    copy[key] = changed(item, rest, change)
                except Unchangeable as error:
                    error.keys.insert(0, str(key))
                    raise
        return copy
    if isinstance(value := values.plain(value), LISTS):
        return [changed(item, paths, change) for item in value]
    if value is None or value == "":
        return value
    if (inside := json_in(value)) is None:
        raise Unchangeable("is not an object, so the fields in it cannot be found")
    return values.text_of(changed(inside, paths, change))


def has(value: Any, path: str) -> bool:
    found: list[Any] = []
    with suppress(Unchangeable, *values.UNWRITABLE):
        changed(value, (path,), found.append)
    return bool(found)


def json_in(value: Any) -> Any:
    """The array or object that a cell of text holds, if it holds one."""
    try:
        return values.decode(value) if isinstance(value, str) and value.lstrip()[:1] in ("[", "{") else None
    except ValueError:
        return None


def column_of(items: list[Any], dtype: Any) -> pl.Series:
    return columns.to_series(items, dtype) if dtype == frames.JSON else pl.Series(items, dtype=dtype)


def as_text_type(dtype: Any, paths: Paths) -> Any:
    """A column's type once the single values under these paths are text."""
    if not paths or dtype == frames.JSON:
        return dtype
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(as_text_type(dtype.inner, paths))
    if isinstance(dtype, pl.Struct) and dtype != frames.MOMENT:
        return pl.Struct(
            {each.name: as_text_type(each.dtype, below(paths, each.name)) for each in dtype.fields}
        )
    return (
        frames.JSON if dtype == pl.Object or (dtype.is_nested() and dtype != frames.MOMENT) else pl.String()
    )
