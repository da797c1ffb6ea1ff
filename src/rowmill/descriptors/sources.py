"""`<sources>`: the files and items that a data element reads."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from rowmill.descriptors.document import DescriptorError, Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Warn
from rowmill.model.errors import RowmillError, os_errors, suggestion

_PATTERNS = ("pattern", "patterns")
_IGNORES = ("ignoreSources", "ignoredSources")
_OF_SOURCES = {"id", "original", "item", "items", "recurse", *_PATTERNS, *_IGNORES}
_OF_IGNORES = {"id", "fromfile", "fromdb", "fromdbUpdating", *_PATTERNS}
_NO_TABLE = re.compile(r'(?<!of )(relation|schema) "[^"]*" does not exist|no such table')


def check_sources(node: Node) -> None:
    for element, known in [(node, _OF_SOURCES), *((each, _OF_IGNORES) for each in node.all(*_IGNORES))]:
        parts = [(name, element) for name in element.attrs] + [(each.tag, each) for each in element.children]
        for name, part in parts:
            if name not in known:
                raise part.error(f"<{element.tag}> has no {name}: {suggestion(name, known)}")
    node.flag("recurse")


def find_sources(node: Node, rd: Resource, warn: Warn) -> list[Any]:
    """Items as they are written, then files as absolute paths."""
    found = [item.text for item in node.all("item", "items")]
    unmatched = []
    for pattern in node.all(*_PATTERNS):
        paths = list(_matches(_as_glob(pattern, rd), node.flag("recurse")))
        if pattern.text.strip().endswith("/"):
            paths = list(filter(os.path.isdir, paths))
        found += paths
        if not paths:
            unmatched.append(pattern)
    if name := node.text.strip():
        found.append(os.path.normpath(os.path.join(rd.resdir, name)))
        if not os.path.exists(found[-1]):
            hint = _near_miss(glob.escape(found[-1]), False, rd)
            raise node.error(f"there is no source {rd.site.shown(found[-1])}{hint}")
    if unmatched and not found:
        raise _no_match(unmatched[0], node.flag("recurse"), rd)
    warn("patterns that match no file", [f"{each.text.strip()} ({each.place})" for each in unmatched])
    if (ignore := node.one(*_IGNORES)) is None:
        return found
    patterns, listed = [each.text.strip() for each in ignore.all(*_PATTERNS)], _listed(ignore, rd)

    def is_ignored(name: str) -> bool:
        return name in listed or any(fnmatchcase(name, pattern) for pattern in patterns)

    return _without(found, is_ignored, ignore, rd, warn)


def skips_stored(node: Node) -> bool:
    """Whether `<sources>` leaves out those that the database has."""
    ignore = node.one(*_IGNORES)
    return ignore is not None and bool(ignore.get("fromdb") or ignore.get("fromdbUpdating"))


def without_stored(paths: list[Any], node: Node, rd: Resource, warn: Warn, updating: bool) -> list[Any]:
    """Less those that the queries of `ignoreSources` give."""
    if (ignore := node.one(*_IGNORES)) is None:
        return paths
    stored: set[Any] = set()
    for name in ("fromdb", "fromdbUpdating") if updating else ("fromdb",):
        if not (statement := ignore.get(name)):
            continue
        topic = f"{name} ignored no source"
        if not rd.site.sessions:
            warn(topic, [f"there is no database to ask ({ignore.place})"])
            continue
        statement = rd.expand(statement)
        try:
            stored.update(row[0] for row in rd.site.session("fromdb").query(statement)[1])
        except RowmillError as error:
            if not _NO_TABLE.search(str(error)):
                raise ignore.error(f"{name} failed: {error}") from None
            warn(topic, [f"its table does not exist yet ({ignore.place})"])
    return _without(paths, stored.__contains__, ignore, rd, warn)


def _without(
    sources: list[Any], is_ignored: Callable[[str], bool], ignore: Node, rd: Resource, warn: Warn
) -> list[Any]:
    top = os.path.join(rd.site.inputs, "")
    kept = [source for source in sources if not is_ignored(source.removeprefix(top))]
    if len(kept) < len(sources):
        count = f"{len(sources) - len(kept):,} of {len(sources):,}" if kept else f"all {len(sources):,}"
        warn("sources left out by ignoreSources", [f"{count} ({ignore.place})"])
    return kept


def _listed(ignore: Node, rd: Resource) -> set[str]:
    if not (name := ignore.get("fromfile")):
        return set()
    path = os.path.join(rd.resdir, name)
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return {line for line in map(str.strip, file) if line and not line.startswith("#")}
    except OSError as error:
        raise ignore.error(f"cannot read {rd.site.shown(path)}: {error.strerror}") from None


def _as_glob(pattern: Node, rd: Resource) -> str:
    return os.path.normpath(os.path.join(glob.escape(rd.resdir), pattern.text.strip()))


def _matches(pattern: str, recurse: bool) -> Iterator[str]:
    yield from sorted(glob.glob(pattern))
    if recurse:
        tops, last = os.path.split(pattern)
        for folder in sorted(below for top in glob.glob(tops) for below in _folders_below(top, frozenset())):
            yield from sorted(glob.glob(os.path.join(glob.escape(folder), last)))


def _folders_below(top: str, above: frozenset[str]) -> Iterator[str]:
    if not os.path.isdir(top):
        return
    above |= {os.path.realpath(top)}
    with os_errors(f"list {top}"), os.scandir(top) as entries:
        folders = [entry.path for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    for folder in folders:
        if os.path.realpath(folder) not in above:  # a link may lead back up
            yield folder
            yield from _folders_below(folder, above)


def _no_match(pattern: Node, recurse: bool, rd: Resource) -> DescriptorError:
    hint = _near_miss(_as_glob(pattern, rd), recurse, rd)
    return pattern.error(f"no file in {rd.site.real(rd.resdir)} matches {pattern.text.strip()}{hint}")


def _near_miss(pattern: str, recurse: bool, rd: Resource) -> str:
    top = os.path.join(glob.escape(rd.resdir), "")
    rest = pattern.removeprefix(top)
    start = pattern.removesuffix(rest)
    any_case = rest if "[" in rest else "".join(f"[{c}{c.swapcase()}]" if c.isalpha() else c for c in rest)
    if other := next(_matches(start + any_case, recurse), None):
        return f": {os.path.relpath(other, rd.resdir)} differs in letter case"
    if other := next(_matches(f"{pattern}.gz", recurse), None):
        return f": there is {os.path.relpath(other, rd.resdir)}"
    return ""
