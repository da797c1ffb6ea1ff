"""The remote files that a key or a glob names."""

import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.names import REJECT_FILE
from rowmill.model.errors import RowmillError
from rowmill.storage.archives.kinds import ways_in
from rowmill.storage.store import Refused, Store, Stored

_MAGIC = re.compile(r"[*?\[]")
# As Hive and Spark have it: _SUCCESS and _temporary/ hold no records, but the partition _id=1/ does.
_BOOKKEEPING = re.compile(r"\.|_[^=]*$")
MAX_NAMED = 5
REPLACING = "_REPLACING"
"""An empty file that is in a folder while a commit replaces its parts, one by one."""


class NoMatch(RowmillError):
    """A key or a glob names nothing."""


def find_with_members(
    store: Store, pattern: str, notify: Callable[[str], None]
) -> tuple[list[Stored], str | None]:
    """Return what `find` does. Failing that, the archives that the pattern leads into, and its rest."""
    try:
        return find(store, pattern, notify), None
    except NoMatch:
        for outer, inside in ways_in(pattern):
            with suppress(NoMatch):
                return find(store, outer, notify), inside
        raise


def find(store: Store, pattern: str, notify: Callable[[str], None] = lambda _: None) -> list[Stored]:
    """Return the matching files, at least one, in the order of their keys.

    A key that exists is never taken for a glob.
    """
    name, prefix = store.url(pattern), _MAGIC.split(pattern)[0]
    try:
        if pattern[-1:] not in ("", "/") and (exact := store.head(pattern)):
            return [exact]
    except Refused:
        if prefix == pattern:
            raise
    if prefix == pattern:
        folder = f"{pattern.rstrip('/')}/".lstrip("/")
        if next(store.under(folder), None):
            raise RowmillError(
                f"{name} is a folder: name one {store.noun}, or give a glob such as {store.url(folder)}**"
            )
        raise NoMatch(f"cannot read {name}: there is no such {store.noun}")
    parts, found, passed = pattern.split("/"), [], []
    unfinished: list[str] = []
    for stored in store.under(prefix, depth=None if "**" in parts else pattern[len(prefix) :].count("/")):
        names = stored.key.split("/")
        if names[-1] == REPLACING:
            unfinished.append(stored.key.removesuffix(REPLACING))
        if _matches(parts, names, hidden=False) and not REJECT_FILE.fullmatch(stored.key):
            found.append(stored)
        elif stored.size and _matches(parts, names, hidden=True):
            passed.append(stored.key)
    for folder in unfinished:
        if any(stored.key.startswith(folder) for stored in found):
            raise RowmillError(
                f"{store.url(folder)} has old and new parts, as a run has not finished replacing it: "
                "wait for that run, or run it again"
            )
    if passed:
        more = f" and {len(passed) - MAX_NAMED:,} more" * (len(passed) > MAX_NAMED)
        notify(f"passing over hidden and reject files: {', '.join(passed[:MAX_NAMED])}{more}")
    if not found:
        raise NoMatch(f"no {store.noun} matches {name}")
    return sorted(found, key=lambda stored: stored.key)


def _matches(parts: list[str], names: list[str], *, hidden: bool) -> bool:
    """Whether a key's names match a glob's parts.

    Unless `hidden`, a bookkeeping name is matched only by a part that begins as it does.
    """
    reached = {0}
    for name in names:
        for index, part in enumerate(parts):
            if part == "**" and index in reached:
                reached.add(index + 1)
        shown = hidden or not _BOOKKEEPING.match(name)
        fitting = [
            index
            for index, part in enumerate(parts)
            if index in reached and (shown or part[:1] == name[:1]) and fnmatchcase(name, part)
        ]
        reached = {index + 1 for index in fitting} | {index for index in fitting if parts[index] == "**"}
    return len(parts) in reached


def earlier_file(store: Store, stored: Stored, format: str, modified: float = 0) -> EarlierFile:
    return EarlierFile(store.url(stored.key), format, stored.size, partial(store.open, stored), modified)
