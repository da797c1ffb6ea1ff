"""The load ledger: the inputs that a table has had appended, kept beside it and in the same transaction."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import product

from msgspec import Struct, structs

from rowmill.connectors.files import hive
from rowmill.connectors.sql.connection import Forbidden
from rowmill.connectors.sql.target import Target
from rowmill.formats.base import ALL_SHEETS
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.names import folded
from rowmill.model.protocols import Content, Context, Loaded

TABLE = "_rowmill_loads"
VERSION = 2

_FIRST_COLUMNS = ["version integer", "table_name text", "sha256 text", "source text", "loaded_at text"]
_ADDED_COLUMNS = ["path text", "bytes bigint", "part text", "options text", "steps text", "settled_by text"]
"""Null in an entry of version 1."""
_LIMITED = "limited"
"""In place of the digest, in the entry of a run with `--limit`. Such a run never sees the whole content."""
_LINE_END = re.compile(rb"(?=[\r\n])|(?<=[\r\n])")


class LoadEntry(Struct, frozen=True):
    """One row of the ledger."""

    version: int
    table_name: str
    sha256: str
    """The content's digest. In version 1, a NUL and the part follow the content, if a part was asked for."""
    source: str
    loaded_at: str
    path: str | None = None
    bytes: int | None = None
    part: str | None = None
    options: str | None = None
    steps: str | None = None
    """Digests. An entry without them matches any options and steps."""
    settled_by: str | None = None
    """`reload` or `skip-loaded`, if the run was given one."""


class LoadLedger:
    """Decides what is new in an input, and records the input."""

    def __init__(self, target: Target, context: Context) -> None:
        self._target, self._options, self._context = target, target.options, context
        self._execute = target.connection.execute
        self._table = target.qualified(TABLE)
        described = target.describe(TABLE)
        self._exists = described is not None
        self._outdated: Forbidden | None = None
        self._may_have_limited = True
        self.last_added: tuple[str, str] | None = None
        """The digest and time of the entry that this run added last."""
        # Before this transaction touches the ledger, as PostgreSQL would otherwise wait for it.
        is_needed = (context.has_input or context.limit) and self._options.mode == "append"
        if described and "path" not in described.columns and is_needed:
            try:
                target.extend_shared(self._table, _ADDED_COLUMNS)
            except Forbidden as error:
                added = ", ".join(f"ADD {column}" for column in _ADDED_COLUMNS)
                self._outdated = Forbidden(
                    Message(
                        "{}. Its owner must run ALTER TABLE {} {}",
                        text_of(error),
                        Public(self._table),
                        Public(added),
                    )
                )

    def admit(self, content: Content, steps: str) -> Loaded | None:
        """What the table has of the input already. Raises if loading might duplicate, and skipping lose."""
        choice = "reload" if self._options.reload else "skip-loaded" if self._options.skip_loaded else None
        new = LoadEntry(
            VERSION,
            self._target.table,
            content.sha256,
            content.name,
            _now(),
            content.path,
            content.size,
            content.part,
            content.options,
            content.options and steps,
            choice,
        )
        try:
            if self._outdated:
                raise self._outdated
            self._settle_limited_loads()
            earlier = None if self._options.reload else self._earlier_load(new, content)
            if earlier and earlier.bytes == content.size:
                topic = "skipped, as already loaded (--reload appends again)"
                self._context.warn(Public(topic), [f"{content.name} at {earlier.loaded_at}"])
            elif earlier:
                topic = "has grown, so only its new records are appended"
                self._context.warn(Public(topic), [f"{content.name} since {earlier.loaded_at}"])
            if not (earlier and earlier.bytes == content.size and _is_same_load(earlier, new)):
                self._add(new)
        except Forbidden as error:
            self._do_without(error)
            return None
        return Loaded(earlier.bytes or 0, rejects_cut_record=self._options.skip_loaded) if earlier else None

    def admit_limited(self, inputs: str) -> None:
        """Record a run with `--limit`. It cannot tell what is new, so the table must have had no input."""
        try:
            if self._outdated:
                raise self._outdated
            if self._exists and self._entries("sha256 <> ?", _LIMITED):
                raise RowmillError.public(
                    f"{self._target.name} has had whole inputs, and with --limit there is no telling which "
                    "records it has. Try it on another table, or use mode=upsert"
                )
            self._settle_limited_loads()
            source = f"{inputs} with --limit {self._context.limit}"
            self._add(LoadEntry(VERSION, self._target.table, _LIMITED, source, _now()))
        except Forbidden as error:
            self._do_without(error)

    def _settle_limited_loads(self) -> None:
        """Raise if the table has the rows of a limited run, unless `--reload` says to append all the same."""
        if self._may_have_limited and self._exists and (entries := self._entries("sha256 = ?", _LIMITED)):
            if not self._options.reload:
                raise RowmillError.public(
                    f"{self._target.name} has rows from {entries[-1].source}, which this load may repeat. "
                    "Add mode=replace to the URL to replace the table's rows, or pass --reload to append"
                )
            if not self._context.limit:
                query = f"DELETE FROM {self._table} WHERE table_name = ? AND sha256 = ?"
                self._execute(query, (self._target.table, _LIMITED))
        self._may_have_limited = False

    def _do_without(self, error: Forbidden) -> None:
        """Raise for a ledger that this user may not use, unless `--reload` was given."""
        if not self._options.reload:
            raise RowmillError(
                Message("{}. rowmill keeps a list of loaded inputs; --reload does without", text_of(error))
            ) from error

    def count(self, digest: str, when: str) -> int:
        query = f"SELECT count(*) FROM {self._table} WHERE table_name = ? AND sha256 = ? AND loaded_at = ?"
        return self._execute(query, (self._target.table, digest, when))[0][0] if self._exists else 0

    def forget(self) -> None:
        if self._exists:
            self._execute(f"DELETE FROM {self._table} WHERE table_name = ?", (self._target.table,))

    def _earlier_load(self, new: LoadEntry, content: Content) -> LoadEntry | None:
        """The entry that covers the most of the input, with its `bytes`."""
        covering = list(self._covering(new, content))
        if content.size and all(entry.bytes != content.size for entry in covering):
            covering += self._beginnings_elsewhere(new, content)
        if not covering:
            return None
        covering.sort(key=lambda entry: (entry.bytes, entry.loaded_at))
        longest = covering[-1]
        if own := next((each for each in reversed(covering) if _is_same_load(each, new)), None):
            # Other settings that were told to skip what this load had have since loaded in its place.
            heirs = {_settings(each) for each in covering if each.settled_by == "skip-loaded"}
            further = [each for each in covering if (each.bytes or 0) > (own.bytes or 0)]
            rivals = [each for each in further if _settings(each) in heirs or not _is_same_path(each, new)]
            if not rivals:
                return own
            longest = rivals[-1]
        if self._options.skip_loaded:
            return longest
        if not any(_has_records(content, longest.bytes or 0)):  # as each day's export may be only a header
            return own
        raise RowmillError.public(self._question(longest, new))

    def _covering(self, new: LoadEntry, content: Content) -> Iterator[LoadEntry]:
        """The entries of equal content, and those of the same path whose content the input begins with."""
        if not self._exists:
            return
        whole_digest = _first_version_digest(content) if content.part else content.sha256
        condition = "sha256 IN (?, ?) OR path = ? OR (version = 1 AND source = ?)"
        entries = self._entries(condition, content.sha256, whole_digest, content.path, content.name)
        others = []
        for entry in entries:
            if _has_other_records(entry, new):
                continue
            if entry.sha256 == (whole_digest if entry.version == 1 else content.sha256):
                yield structs.replace(entry, bytes=content.size)
            elif _is_same_path(entry, new):
                others.append(entry)
        # Version 1 has no lengths, so every line end is tried, until the path has an entry that has one.
        if others and all(entry.version == 1 for entry in entries if _is_same_path(entry, new)):
            sizes: Iterable[int] = _line_ends(content.blocks())
        else:
            sizes = sorted({entry.bytes for entry in others if entry.bytes and entry.bytes < content.size})
        by_digest: dict[str, list[LoadEntry]] = {}
        for entry in others:
            by_digest.setdefault(entry.sha256, []).append(entry)
        for size, digest in _digests_at(content.blocks(), sizes):
            yield from (structs.replace(entry, bytes=size) for entry in by_digest.get(digest, ()))

    def _beginnings_elsewhere(self, new: LoadEntry, content: Content) -> Iterator[LoadEntry]:
        """The entries of other paths with whose records the input begins, as a rotated log does."""
        sizes = sorted(size for size in self._digests_before_run if size < content.size)
        for size, digest in _digests_at(content.blocks(), sizes):
            if digest not in self._digests_before_run[size] or not any(_has_records(content, size)):
                continue
            for entry in self._entries("sha256 = ?", digest):
                if not (_is_same_path(entry, new) or _has_other_records(entry, new)):
                    yield entry

    @cached_property
    def _digests_before_run(self) -> dict[int, set[str]]:
        """The digests of the table's inputs, by their length. It is read once, however many inputs follow."""
        digests: dict[int, set[str]] = {}
        query = f"SELECT bytes, sha256 FROM {self._table} WHERE table_name = ? AND bytes > 0"
        for size, digest in self._execute(query, (self._target.table,)) if self._exists else ():
            digests.setdefault(size, set()).add(digest)
        return digests

    def _entries(self, condition: str, *parameters: str) -> list[LoadEntry]:
        """The table's entries that meet an SQL condition."""
        rows = self._execute(
            f"SELECT {', '.join(LoadEntry.__struct_fields__)} FROM {self._table} "
            f"WHERE table_name = ? AND ({condition})",
            (self._target.table, *parameters),
        )
        entries = [LoadEntry(*row) for row in rows]
        if any(entry.version > VERSION for entry in entries):
            raise RowmillError.public(f"{self._target.name}: {TABLE} was written by a newer rowmill: upgrade")
        return entries

    def _question(self, earlier: LoadEntry, new: LoadEntry) -> str:
        if not _is_same_path(earlier, new):
            how = f"as {earlier.path or earlier.source}"
        else:
            has_other_steps = (earlier.part, earlier.options) == (new.part, new.options)
            how = f"with other {'steps or another schema' if has_other_steps else 'reading options'}"
        is_whole = earlier.bytes == new.bytes
        return (
            f"{self._target.name} has had {'the content' if is_whole else 'the beginning'} of {new.source} "
            f"before, {how}, at {earlier.loaded_at}. Loading it may duplicate rows, and skipping it may lose "
            f"some. Pass --reload to load {'it' if is_whole else 'all of it'}, or --skip-loaded to "
            f"{'skip it' if is_whole else 'load only what is new'}"
        )

    def _add(self, entry: LoadEntry) -> None:
        if not self._exists:
            columns = [*(f"{column} NOT NULL" for column in _FIRST_COLUMNS), *_ADDED_COLUMNS]
            self._target.create_shared(f"CREATE TABLE IF NOT EXISTS {self._table} ({', '.join(columns)})")
            self._exists = True
        names = LoadEntry.__struct_fields__
        self._execute(
            f"INSERT INTO {self._table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
            structs.astuple(entry),
        )
        self.last_added = entry.sha256, entry.loaded_at


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _settings(entry: LoadEntry) -> tuple[str | None, ...]:
    return entry.part and folded(entry.part), entry.options, entry.steps


def _is_same_load(earlier: LoadEntry, new: LoadEntry) -> bool:
    return _is_same_path(earlier, new) and (earlier.options is None or _settings(earlier) == _settings(new))


def _is_same_path(earlier: LoadEntry, new: LoadEntry) -> bool:
    if earlier.path is not None:
        return earlier.path == new.path
    # Version 1 has the name as it was typed, and not the folder that it was typed in.
    typed, path = os.path.normpath(earlier.source), new.path or ""
    return earlier.source == new.source or path == os.path.realpath(typed) or path.endswith(os.sep + typed)


def _has_other_records(one: LoadEntry, other: LoadEntry) -> bool:
    """Whether two inputs give different records even where their bytes are equal."""
    return _is_other_part(one.part, other.part) or _is_other_partition(one, other)


def _is_other_part(one: str | None, other: str | None) -> bool:
    """Whether two parts surely differ. A sheet's name, its number and no sheet at all may mean the same."""
    if not (one and other) or ALL_SHEETS in (one, other):
        return False
    pairs = product(one.split("/"), other.split("/"))
    return all(
        left.isdecimal() == right.isdecimal() and folded(left) != folded(right) for left, right in pairs
    )


def _is_other_partition(one: LoadEntry, other: LoadEntry) -> bool:
    """Whether partition folders give two files' records other values, even if their bytes are equal."""
    first, second = (hive.own_folders(entry.source) for entry in (one, other))
    return any(first[name] != second[name] for name in first.keys() & second.keys())


def _has_records(content: Content, size: int) -> Iterator[bool]:
    for split in filter(None, content.splits(size)):
        batch = split.decode()
        yield bool(len(batch) or batch.rejects)


def _first_version_digest(content: Content) -> str:
    digest = hashlib.sha256()
    for block in content.blocks():
        digest.update(block)
    digest.update(f"\0{content.part}".encode())
    return digest.hexdigest()


def _line_ends(blocks: Iterable[bytes]) -> Iterator[int]:
    """The offsets before and after each line end."""
    start = 0
    for block in blocks:
        yield from (start + found.start() for found in _LINE_END.finditer(block))
        start += len(block)


def _digests_at(blocks: Iterable[bytes], sizes: Iterable[int]) -> Iterator[tuple[int, str]]:
    """Yield each size, in rising order, with the SHA-256 of so many first bytes. This takes one pass."""
    digest, done = hashlib.sha256(), 0
    rest, block = iter(blocks), memoryview(b"")
    for size in sizes:
        while done < size:
            block = block or memoryview(next(rest))
            taken, block = block[: size - done], block[size - done :]
            digest.update(taken)
            done += len(taken)
        yield size, digest.hexdigest()
