"""A reference, prepared and stored in one file that is mapped, not read.

The file is a first line, a JSON header on the second, and arrays at the offsets that the header gives. It
holds the records whole. All else is derived from them, and is worked out again if this rowmill would do it
otherwise.
"""

from __future__ import annotations

import io
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars as pl

from rowmill.matching import keys
from rowmill.matching.aspects import PLAIN
from rowmill.matching.fingerprint import Fingerprint, fingerprints
from rowmill.matching.mapping import Columns, Corrections, recognised
from rowmill.matching.people import KINDS, Items, People
from rowmill.matching.reference import Reference
from rowmill.matching.values import Array, Arrays, Values, hashed, packed, unpacked
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.frames import frame_of
from rowmill.model.names import match_names
from rowmill.support.files import AtomicFile
from rowmill.support.location import readable

FIRST_LINE = b"rowmill index\n"
VERSION = 1
DERIVATION = 3
"""Raise it with any change to how values are cleaned, or keys are made."""
_ALIGNMENT = 64


class _Version(msgspec.Struct):
    version: int


class _Header(_Version):
    size: int
    fields: list[str]
    id_column: str | None
    corrections: dict[str, str]
    arrays: dict[str, tuple[str, int, int]]
    """For each, its NumPy type, its offset after the header, and its length. A name is a path, with NULs."""
    derivation: str
    columns: msgspec.Raw
    made_from: list[Fingerprint] = []


def is_index(given: Any) -> bool:
    with suppress(OSError, TypeError, ValueError):
        if isinstance(given, str | os.PathLike) and os.path.isfile(given):
            with open(given, "rb") as file:
                return file.read(len(FIRST_LINE)) == FIRST_LINE
    return False


def write_index(reference: Reference, whole: AtomicFile) -> None:
    arrays = {"\0".join(path): np.ascontiguousarray(array) for path, array in _arrays_of(reference)}
    offsets, offset = {}, 0
    for name, array in arrays.items():
        offsets[name] = array.dtype.str, offset, len(array)
        offset += _padded(array.nbytes)
    header = _Header(
        VERSION,
        reference.size,
        reference.fields,
        reference.id_column,
        dict(reference.corrections),
        offsets,
        _derivation(),
        msgspec.Raw(msgspec.json.encode(reference.people.columns)),
        fingerprints(reference.paths),
    )
    head = FIRST_LINE + msgspec.json.encode(header) + b"\n"
    with os_errors("write the index"):
        for piece in (memoryview(head), *(array.view(np.uint8).data for array in arrays.values())):
            whole.file.write(piece)
            whole.file.write(bytes(_padded(len(piece)) - len(piece)))
    whole.commit()


def _arrays_of(reference: Reference) -> Iterator[tuple[tuple[str, ...], Array]]:
    every, people = np.arange(reference.size), reference.people
    for number, column in enumerate([reference.ids(every), *reference.records(every).values()]):
        yield from ((("records", str(number), name), array) for name, array in _stored(column).items())
    plain = [PLAIN + name for name in people.columns.of("other")]
    present = {kind: items for kind in (*KINDS, *plain) if (items := people[kind])}
    for kind, items in present.items():
        yield ("items", kind, "starts"), items.starts
        yield from ((("items", kind, "numbers", name), array) for name, array in items.numbers.items())
        for field, values in items.values.items():
            yield from (
                (("items", kind, "values", field, name), array) for name, array in values.arrays.items()
            )
    for key in keys.keys_for(present, reference.size):
        yield ("tables", key), reference.table(key)


def _stored(column: pl.Series) -> Arrays:
    if column.dtype == pl.String:
        return packed(column) | {"nulls": column.is_null().to_numpy()}
    column.to_frame("value").write_parquet(buffer := io.BytesIO())
    return {"parquet": np.frombuffer(buffer.getvalue(), np.uint8)}


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _derivation() -> str:
    return f"{DERIVATION} {hashed(pl.Series(['a', 'a text that is longer than sixteen bytes'])).tolist()}"


class StoredReference(Reference):
    def __init__(self, path: str) -> None:
        self.name = readable(path)
        header, tree = self._read(path)
        self.size, self.fields, self.id_column = header.size, header.fields, header.id_column
        self.corrections, self._stored = header.corrections, tree["records"]
        self._made_from, self.paths = header.made_from, [each.path for each in header.made_from]
        self._typed: dict[int, pl.Series] = {}
        self.is_current = header.derivation == _derivation()
        if self.is_current:
            self.people = People({}, msgspec.json.decode(header.columns, type=Columns), self.size)
            self.people.made = dict.fromkeys(
                [*KINDS, *(PLAIN + name for name in self.people.columns.of("other"))]
            )
            for kind, parts in tree.get("items", {}).items():
                values = {field: Values(arrays) for field, arrays in parts.get("values", {}).items()}
                self.people.made[kind] = Items(parts["starts"], values, parts.get("numbers", {}))
            self.tables = tree.get("tables", {})

    def _read(self, path: str) -> tuple[_Header, dict[str, Any]]:
        with os_errors(f"read {self.name}"), open(path, "rb") as file:
            head = file.readline() + (line := file.readline())
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        tree: dict[str, Any] = {}
        try:
            if (version := msgspec.json.decode(line, type=_Version).version) > VERSION:
                raise RowmillError.public(
                    f"{self.name} is an index of version {version}: it needs a newer rowmill"
                )
            header = msgspec.json.decode(line, type=_Header)
            for name, (kind, offset, length) in header.arrays.items():
                *parents, last = name.split("\0")
                branch = tree
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[last] = np.frombuffer(mapped, kind, length, _padded(len(head)) + offset)
        except (msgspec.MsgspecError, ValueError, TypeError) as error:
            raise RowmillError.public(f"{self.name} is cut short or damaged: make the index again") from error
        return header, tree

    def _column(self, number: int, rows: Array) -> pl.Series:
        arrays = self._stored[str(number)]
        if "parquet" in arrays:
            if number not in self._typed:
                self._typed[number] = pl.read_parquet(arrays["parquet"].tobytes()).to_series().alias("")
            return self._typed[number].gather(rows)
        texts = pl.Series(unpacked(arrays, rows), dtype=pl.String)
        return texts.set(pl.Series(nulls), None) if (nulls := arrays["nulls"][rows]).any() else texts

    def ids(self, rows: Array) -> pl.Series:
        return self._column(0, rows)

    def records(self, rows: Array) -> dict[str, pl.Series]:
        return {name: self._column(number, rows) for number, name in enumerate(self.fields, 1)}

    def settle(self) -> None:
        pass

    def under(self, id_column: str | None, corrections: Corrections) -> Reference:
        """Itself; or its records prepared again, if it was made by other rules. Fails if it is stale."""
        if changed := next((each.path for each in self._made_from if each.is_outdated()), None):
            raise RowmillError.public(
                f"{readable(changed)} has changed since the index {self.name} was made from it. Give the "
                "file as --reference, with --save-index and --overwrite to make the index again"
            )
        if id_column and not match_names([id_column], filter(None, [self.id_column])):
            raise UsageError.public(f"the ids of {self.name} were settled when it was made", "reference-id")
        every = {**self.corrections, **corrections}
        if self.is_current:
            names = list(self.people.columns.headings)
            if recognised(names, every).headings == recognised(names, self.corrections).headings:
                return self
        rows = np.arange(self.size)
        prepared = Reference(self.name, frame_of(self.records(rows)), self.ids(rows), self.id_column, every)
        prepared.paths = self.paths
        return prepared
