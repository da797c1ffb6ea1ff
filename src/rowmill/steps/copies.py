"""Noticing that a step put one field's value into another, where its settings cannot tell, as in Python."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.lineage import Copy, Lineage
from rowmill.model.protocols import FieldPath
from rowmill.model.values import Record
from rowmill.steps.paths import LISTS
from rowmill.steps.secrets import WatchesSecrets

MIN_TEXT_LENGTH = 4
MIN_NUMBER_LENGTH = 7
"""Shorter values are too often equal by chance. A date counts as a number."""
MAX_COMPARISONS = 100_000
"""The most comparisons for one record. Past it, only whole values are compared."""

Leaves = set[tuple[FieldPath, str]]
"""A record's single values, each as lower-case text with the keys that lead to it."""
AnyStep = TypeVar("AnyStep", bound=WatchesSecrets)

_MUTABLE = frozenset({dict, list, set})
_NUMBER = re.compile(r"[-+\d.]+")


def noticing_copies(process: Callable[[AnyStep, Batch], Batch]) -> Callable[[AnyStep, Batch], Batch]:
    """Wrap a step's `process`, so that in a run with secrets the copies that it makes join the lineage."""

    @wraps(process)
    def noticing(step: AnyStep, batch: Batch) -> Batch:
        if not step.among_secrets:
            return process(step, batch)
        before: dict[int, list[Record]] = {}
        records = batch.dicts()
        for row, record in zip(batch.rows, records, strict=True):
            before.setdefault(row, []).append(_snapshot(record))
        batch = process(step, batch)
        records = batch.dicts()
        after = zip(batch.rows, records, strict=True)
        batch.lineage += copies_in((row, *_leaves_that_matter(before[row], record)) for row, record in after)
        return batch

    return noticing


def _snapshot(record: Record) -> Record:
    """A copy that the step cannot change in place."""
    if _MUTABLE.isdisjoint(map(type, record.values())):
        return record.copy()
    try:
        return _deep_copy(record)  # type: ignore[no-any-return]
    except RecursionError:  # such a record cannot be encrypted either
        return record.copy()


def _deep_copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _deep_copy(item) for key, item in value.items()}
    return list(map(_deep_copy, value)) if type(value) in _MUTABLE else value


def _leaves_that_matter(earlier: list[Record], new: Record) -> tuple[Leaves, Leaves]:
    """The leaves before and after, without those of untouched text that no changed field can contain.

    `earlier` has several records if a step before this one had made several of the row.
    """
    if len(earlier) > 1:
        return set().union(*map(leaves, earlier)), leaves(new)
    (old,) = earlier
    changed = leaves({name: value for name, value in new.items() if value is not old.get(name)})
    if not changed:
        return changed, changed
    texts = "\n".join([text for _, text in changed])
    sources = {
        name: value
        for name, value in old.items()
        if type(value) is not str
        or value.strip().casefold() in texts
        or "{" in value
        or value is not new.get(name)
    }
    untouched = {name: value for name, value in sources.items() if value is new.get(name)}
    return leaves(sources), changed | leaves(untouched)


def copies_in(changes: Iterable[tuple[int, Leaves, Leaves]]) -> Lineage:
    """Return the copies that were made, given each row with its leaves before and after."""
    rows: dict[tuple[FieldPath, FieldPath], set[int]] = {}
    for row, before, after in changes:
        for pair in _copied(before, after):
            rows.setdefault(pair, set()).add(row)
    return tuple(Copy(target, (source,), frozenset(some)) for (target, source), some in rows.items())


def leaves(record: Mapping[str, Any]) -> Leaves:
    found: Leaves = set()
    try:
        for name, value in record.items():
            _collect(value, (str(name),), found)
    except RecursionError:  # such a record cannot be encrypted either
        return set()
    return found


def _collect(value: Any, path: FieldPath, found: Leaves) -> None:
    if isinstance(value, str):
        if "{" in value and isinstance(inside := _decoded(value), dict | list):
            _collect(inside, path, found)
        elif len(text := value.strip().casefold()) >= MIN_NUMBER_LENGTH or (
            len(text) >= MIN_TEXT_LENGTH and not _NUMBER.fullmatch(text)
        ):
            found.add((path, text))
    elif isinstance(value, dict | Mapping):
        for key, item in value.items():
            _collect(item, (*path, str(key)), found)
    elif isinstance(value, LISTS):
        for item in value:
            _collect(item, path, found)
    elif isinstance(value, bytes):
        _collect(value.decode(errors="replace"), path, found)
    elif value is not None:
        with suppress(*values.UNWRITABLE):
            text = str(value if type(value) is int else values.text_of(value))
            if len(text) >= MIN_NUMBER_LENGTH:
                _collect(text, path, found)


def _decoded(text: str) -> Any:
    try:
        return values.decode(text)
    except ValueError:
        return None


def _copied(before: Leaves, after: Leaves) -> Iterator[tuple[FieldPath, FieldPath]]:
    """Yield each target and source, where the target has come to hold the whole of the source's value."""
    if not (new := after - before):
        return
    holders: dict[str, list[FieldPath]] = {}
    for path, text in before:
        holders.setdefault(text, []).append(path)
    gone = before - after
    for target, text in new:
        if len(new) * len(before) > MAX_COMPARISONS:
            parts = [text] if text in holders else []
        else:
            held = [old for path, old in gone if path == target]
            parts = [old for old in holders if _has(text, old) and not any(old in each for each in held)]
        for part in parts:
            # A value that left one field was moved from there, whichever other fields are equal to it.
            moved = [path for path in holders[part] if (path, part) in gone]
            yield from ((target, source) for source in moved or holders[part])


def _has(text: str, part: str) -> bool:
    """Whether `part` is in `text`, and not only as a piece of a longer word: Mark is not in Marketing."""
    if part not in text:
        return False
    if not part.isalpha() or not part.isascii():
        return True
    return part in re.findall("[a-z]+", text)
