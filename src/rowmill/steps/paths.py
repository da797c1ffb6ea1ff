"""Changing the values that marked names and dotted paths lead to, in a record.

A path leads through objects, lists, and text that holds JSON. It takes every key that spells it, in any
letter case or spacing, and a key may itself have dots. A search is a path that takes one name at any depth.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from rowmill.model import values
from rowmill.model.names import folded
from rowmill.steps import json_text

Paths = tuple[str, ...]
"""Each is folded, and leads on from the value at hand. An empty one has arrived."""
Change = Callable[[Any], Any]

WHOLE: Paths = ("",)
LISTS = (list, tuple, set, frozenset)
_SEARCH = "> "  # folding leaves no such name. The keys that it spares follow it, then a dot and its name
_SINGLE_TYPES = frozenset({type(None), bool, int, float, values.RawNumber, Decimal, date, datetime})


class Exact(str):
    """A name in a marked path that takes only the key which is spelt just so."""


class Deep(str):
    """The last name of a marked path, which takes its key at any depth of the whole record."""

    name: str
    spared: Iterable[str]
    """Keys, as they are spelt, that it does not take although they are other spellings of its name."""

    @classmethod
    def of(cls, name: str, spared: Iterable[str] = ()) -> "Deep":
        deep = cls(name)
        deep.name, deep.spared = name, spared
        return deep


class Unchangeable(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.keys: list[str] = []
        """The keys that led to the value."""


def path_of(names: Iterable[str]) -> str:
    return ".".join(folded(part) for name in names for part in name.split("."))


def of_marks(marked: Iterable[Sequence[str]]) -> Paths:
    found = []
    for mark in marked:
        if isinstance(last := mark[-1], Deep):
            spared = "".join(f"{_unfolded(key)};" for key in last.spared)
            found.append(f"{_SEARCH}{spared}.{_spelt(last.name)}")
        else:
            found.append(".".join(map(_spelt, mark)))
    return tuple(dict.fromkeys(found))


def _spelt(name: str) -> str:
    return _unfolded(name) if isinstance(name, Exact) else path_of([name])


def _unfolded(name: str) -> str:
    """Return a stand-in for a name, which has no dot, and to which no other name folds."""
    return "= " + name.encode(errors="surrogatepass").hex()


@lru_cache(maxsize=1 << 14)
def below(paths: Paths, key: object) -> Paths:
    """Return what is left of the paths that go through this key. It is `WHOLE` if any has arrived."""
    loose, exact = path_of([str(key)]), _unfolded(str(key))
    left = []
    for path in paths:
        if path.startswith(_SEARCH):
            spared, _, name = path.partition(".")
            # A flattened column, such as contact.email, ends in the name.
            arrives = name in (loose.rpartition(".")[2], exact) and f"{exact};" not in spared
            left.append("" if arrives else path)
        else:
            left += [path[len(start) + 1 :] for start in (loose, exact) if f"{path}.".startswith(f"{start}.")]
    return WHOLE if "" in paths or "" in left else tuple(left)


@lru_cache(maxsize=1 << 10)
def only_search(paths: Paths) -> bool:
    """Whether all the paths are searches. These find nothing in a single value, and that is no fault."""
    return all(path.startswith(_SEARCH) for path in paths)


@lru_cache(maxsize=1 << 14)
def _entered(paths: Paths, key: object) -> tuple[Paths, bool]:
    """Return `below` and `only_search` in one look-up, for the loop over every key of every record."""
    rest = below(paths, key)
    return rest, only_search(rest)


def may_hold_fields(value: Any) -> bool:
    """Whether a search could find a field inside a value. For most values it cannot."""
    return "{" in value if type(value) is str else type(value) not in _SINGLE_TYPES


def changed(value: Any, paths: Paths, change: Change) -> Any:
    """A copy, with `change` made to whatever the paths name; or the value itself, if they name nothing.

    Raises Unchangeable.
    """
    if "" in paths:
        return change(value)
    if isinstance(value, dict | Mapping):
        return _changed_object(value, paths, change)
    if only_search(paths) and not may_hold_fields(value):
        return value
    if isinstance(plain := values.plain(value), LISTS):
        items = [changed(item, paths, change) for item in plain]
        return items if any(new is not old for new, old in zip(items, plain, strict=True)) else value
    if plain is None or plain == "":
        return value
    if isinstance(plain, str):
        new = changed_text(plain, paths, change)
    elif isinstance(plain, bytes):  # as Polars reads Parquet's JSON type
        plain = plain.decode(errors="surrogateescape")
        if (new := changed_text(plain, paths, change)) is not plain:
            return new.encode(errors="surrogateescape")
    elif isinstance(plain := _as_json(plain), dict):
        new = _changed_object(plain, paths, change)
    elif only_search(paths):
        return value
    else:
        raise _not_an_object()
    return value if new is plain else new


def each_changed(items: list[Any], change: Change) -> tuple[list[Any], dict[int, Unchangeable]]:
    """Return the changed items, with None for each that failed; and the errors of those."""
    results, errors = [], {}
    for index, item in enumerate(items):
        try:
            results.append(change(item))
            continue
        except Unchangeable as error:
            errors[index] = error
        except values.UNWRITABLE:
            errors[index] = Unchangeable("holds a value that has no text")
        results.append(None)
    return results, errors


def _changed_object(value: Mapping[Any, Any], paths: Paths, change: Change) -> Any:
    copy = None
    for key, item in value.items():
        rest, searches = _entered(paths, key)
        if searches and not (rest and may_hold_fields(item)):
            continue
        try:
            new = changed(item, rest, change)
        except Unchangeable as error:
            error.keys.insert(0, str(key))
            raise
        if new is not item:
            copy = copy or dict(value)
            copy[key] = new
    return copy or value


def changed_text(text: str, paths: Paths, change: Change) -> str:
    """Return a text with `changed` applied to the values of the JSON that it holds."""
    if "" not in paths and not only_search(paths) and not json_text.is_json(text):
        raise _not_an_object()
    result = []
    for piece, is_json in json_text.pieces(text):
        if is_json:
            piece = json_text.rewrite(piece, paths, below, lambda item, rest: changed(item, rest, change))
        elif "" not in paths and any("" in below(paths, key) for key in json_text.quoted_keys(piece)):
            raise Unchangeable("has a marked name in text that is not well-formed JSON: mark the whole field")
        result.append(piece)
    return text if (joined := "".join(result)) == text else joined


def _as_json(value: Any) -> Any:
    """An object such as a dataclass, as it would be written. None if it cannot be."""
    try:
        return values.decode(values.encode(value))
    except values.UNWRITABLE:
        return None


def _not_an_object() -> Unchangeable:
    return Unchangeable("is not an object, so the fields in it cannot be found")


def found_in(value: Any, paths: Paths) -> list[Any]:
    """Return the values that the paths lead to, up to the first that stands in their way."""
    found: list[Any] = []

    def keep(item: Any) -> Any:
        found.append(item)
        return item

    with suppress(Unchangeable, *values.UNWRITABLE):
        changed(value, paths, keep)
    return found
