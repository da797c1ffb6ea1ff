"""Which values a step may have made from which, where that depends on the record, as it does in Python."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from rowmill.model import values
from rowmill.model.lineage import ANY_KEY, Copy, Lineage
from rowmill.model.protocols import FieldPath
from rowmill.steps import json_text
from rowmill.steps.paths import LISTS

MIN_PART = 4

Leaves = set[tuple[FieldPath, str]]
"""A record's single values, each as lower-case text with the keys that lead to it."""
Made = tuple[FieldPath, frozenset[FieldPath]]
"""A value's place, and the places of those that it may have been made from."""


def leaves(record: Mapping[str, Any]) -> Leaves:
    """Return the values at any depth, also those of JSON inside text. Empty ones are left out."""
    found: Leaves = set()
    with suppress(RecursionError):  # such a record cannot be encrypted either
        _collect(record, (), found)
    return found


def _collect(value: Any, path: FieldPath, found: Leaves) -> None:
    if isinstance(value, str):
        _collect_text(value, path, found)
    elif isinstance(value, dict | Mapping):
        for key, item in value.items():
            _collect(item, (*path, str(key)), found)
    elif isinstance(value, LISTS):
        for item in value:
            _collect(item, path, found)
    elif isinstance(value, bytes):
        _collect_text(value.decode(errors="replace"), path, found)
    elif value is not None:
        try:
            text = str(value if type(value) is int else values.text_of(value))
        except values.UNWRITABLE:  # a later step may still turn it into text
            text = f"object {id(value)}"
        _collect_text(text, path, found)


def _collect_text(text: str, path: FieldPath, found: Leaves) -> None:
    def collect(item: Any, place: FieldPath) -> Any:
        _collect(item, place, found)
        return item

    for piece, is_json in json_text.pieces(text) if "{" in text else [(text, False)]:
        if is_json:
            json_text.rewrite(piece, path, lambda place, key: (*place, key), collect)
        elif plain := piece.strip().casefold():
            found.add((path, plain))
            if "{" in piece:
                found.update(((*path, key), plain) for key in json_text.quoted_keys(piece))


def made_from(
    new: Leaves, read: Leaves, literals: Collection[str] = (), unseen: Iterable[FieldPath] = ()
) -> Iterator[Made]:
    """Yield the sources of each new value.

    One that equals a value which was read is a copy of that. Any other could be a part or a hash of any of
    them, or of the `unseen` sources, unless it is among the code's `literals`.
    """
    holders = defaultdict(set)
    for path, text in read:
        holders[text].add(path)
    every = frozenset(path for path, _ in read).union(unseen)
    for target, text in new:
        if text in holders:
            yield target, frozenset(holders[text])
        elif text not in literals:
            yield target, every


def keys_in(value: Any) -> set[str]:
    """Return the keys of a value's objects at any depth, as lower-case text."""
    found, left, seen = set[str](), [value], set[int]()
    while left:
        if isinstance(each := left.pop(), (dict, *LISTS)) and id(each) not in seen:
            seen.add(id(each))
            found.update(str(key).casefold() for key in (each if isinstance(each, dict) else ()))
            left += each.values() if isinstance(each, dict) else each
    return found


def made_into_keys(keys: set[str], read: Leaves) -> Iterator[Made]:
    """Yield the sources of new keys: the values that equal one, or else share a part with it."""
    for key in keys - {key.casefold() for path, _ in read for key in path}:
        equal = {path for path, text in read if text == key}
        if sources := equal or {path for path, text in read if _is_in(text, key) or _is_in(key, text)}:
            yield ANY_KEY, frozenset(sources)


def _is_in(words: str, text: str) -> bool:
    """Whether a text has these words. Short ones occur by chance, so they must stand alone."""
    if not words or words not in text:
        return False
    return len(words) >= MIN_PART or bool(re.search(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", text))


def copies_in(rows: Iterable[tuple[int, Iterable[Made]]]) -> Lineage:
    """Return the lineage of what was made in each row, with one entry for each place."""
    alike: dict[Made, list[int]] = defaultdict(list)
    for row, made in rows:
        for each in made:
            alike[each].append(row)
    by_target: dict[FieldPath, dict[FieldPath, set[int]]] = defaultdict(lambda: defaultdict(set))
    for (target, sources), some in alike.items():
        for source in sources:
            by_target[target][source].update(some)
    return tuple(
        Copy(target, tuple(found), tuple(map(frozenset, found.values())))
        for target, found in sorted(by_target.items())
    )
