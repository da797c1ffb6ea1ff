"""Changing the fields that dotted paths name, in records and in frames.

A path leads through objects, lists, and text that holds JSON. It takes every key that spells it, in any
letter case or spacing, and a key may itself have dots.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
_DEEP = "> "  # likewise. The keys that it does not enter follow it
LISTS = (list, tuple, set, frozenset)


class Exact(str):
    """A name in a marked path that takes only the key which is spelt just so."""


class Deep(str):
    """The last name of a marked path, which also takes its key at any depth inside the keys beside it."""

    name: str
    spared: Iterable[str]
    """The keys beside it that are not entered."""

    @classmethod
    def of(cls, name: str, spared: Iterable[str]) -> "Deep":
        deep = cls(name)
        deep.name, deep.spared = name, spared
        return deep


class Unchangeable(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.keys: list[str] = []
        """Those that led to the value."""


def path_of(names: Iterable[str]) -> str:
    return ".".join(folded(part) for name in names for part in name.split("."))


def of_marks(marked: Iterable[Sequence[str]]) -> Paths:
    found = []
    for *outer, last in marked:
        start = "".join(f"{_spelt(name)}." for name in outer)
        if isinstance(last, Deep):
            spared, last = "".join(f"{_unfolded(key)};" for key in last.spared), last.name
            found.append(f"{start}{_DEEP}{spared}.{_spelt(last)}")
        found.append(start + _spelt(last))
    return tuple(found)


def _spelt(name: str) -> str:
    return _unfolded(name) if isinstance(name, Exact) else path_of([name])


def _unfolded(name: str) -> str:
    """It has no dot, and folding leaves no name like it."""
    return "= " + name.encode(errors="surrogatepass").hex()


@lru_cache(maxsize=1 << 14)
def below(paths: Paths, key: object) -> Paths:
    """What is left of the paths that go through this key."""
    if "" in paths or paths == EVERY_FIELD:
        return WHOLE
    starts = f"{path_of([str(key)])}.", f"{_unfolded(str(key))}."
    left = []
    for path in paths:
        if path.startswith(_DEEP):
            spared, _, path = path.partition(".")
            if f"{_unfolded(str(key))};" not in spared:
                left.append(f"{_DEEP}.{path}")
        left += [path[len(start) :] for start in starts if f"{path}.".startswith(start)]
    return tuple(left)


def _only_search(paths: Paths) -> bool:
    """They lead to nothing in a single value, and that is no fault."""
    return all(path.startswith(_DEEP) for path in paths)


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
    if isinstance(plain := values.plain(value), LISTS):
        return [changed(item, paths, change) for item in plain]
    if _only_search(paths):
        return value
    if (value := plain) is None or value == "":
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
    if _only_search(paths):
        return dtype
    return (
        frames.JSON if dtype == pl.Object or (dtype.is_nested() and dtype != frames.MOMENT) else pl.String()
    )
