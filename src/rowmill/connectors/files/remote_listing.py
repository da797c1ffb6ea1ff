"""The remote files that a key or a glob names."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.globs import matches_glob
from rowmill.connectors.files.names import REJECT_FILE
from rowmill.model.errors import RowmillError
from rowmill.storage.archives.kinds import ways_in
from rowmill.storage.store import Refused, Store, Stored

_MAGIC = re.compile(r"[*?\[]")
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
        if matches_glob(parts, names, hidden=False) and not REJECT_FILE.fullmatch(stored.key):
            found.append(stored)
        elif stored.size and matches_glob(parts, names, hidden=True):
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


def earlier_file(store: Store, stored: Stored, format: str, modified: float = 0) -> EarlierFile:
    return EarlierFile(store.url(stored.key), format, stored.size, partial(store.open, stored), modified)
