"""The reject file: JSON Lines, one line for each rejected record."""

import os
from base64 import b64encode
from binascii import crc32
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from itertools import count
from typing import TYPE_CHECKING, BinaryIO, cast

import msgspec
from msgspec.structs import replace

from rowmill.engine.redaction import Redactor
from rowmill.model.errors import os_errors
from rowmill.model.reject import Reject, TypedRow
from rowmill.storage.compression import plain_name
from rowmill.support.files import DirectFile, is_special, sync_folder
from rowmill.support.location import readable

if TYPE_CHECKING:
    from rowmill.support.keys import KeyRing

VERSION = 2
"""The version of an entry whose record is encrypted or left out.

A reader of version 1 would take it for an empty record. Other entries are of version 1.
"""


class RejectEntry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One line of a reject file: where the record was, why it was rejected, and its raw text."""

    version: int
    source: str
    line: int
    message_id: str | None = None
    key: dict[str, msgspec.Raw] | None = None
    """The primary key of a table's row. A run with secrets leaves it out."""
    field: str | None
    reason: str
    detail: str | None = None
    code: int | None = None
    table: str | None = None
    output: str | None = None
    """The sink that alone refused the record; other sinks may have it."""
    parts: int = 1
    format: str
    header: str | None = None
    separator: str | None = None
    encoding: str | None = None
    spent_flags: str | None = None
    day_zero: date | None = None
    truncated: bool = False
    raw: str | None = None
    raw_base64: str | None = None
    arrow: str | None = None
    """A Parquet row's `TypedRow.arrow`, in base64."""
    raw_encrypted: str | None = None
    arrow_encrypted: str | None = None
    header_encrypted: str | None = None
    detail_encrypted: str | None = None
    raw_left_out: bool = False
    """The record may hold secrets, and the run had no key."""


class Written(msgspec.Struct):
    """What a checkpoint keeps of a reject file."""

    path: str
    real_path: str
    beginning: tuple[int, int]
    """The length and CRC-32 of the file's first line, since by now another run's file may have this name."""
    size: int = 0

    def is_intact(self) -> bool:
        """Whether the file is still this run's, and has all that the checkpoint counted."""
        with suppress(OSError), open(self.real_path, "rb") as file:
            first, size = file.read(self.beginning[0]), os.fstat(file.fileno()).st_size
            is_torn = not self.size and b"\n" not in first
            return size >= self.size and (is_torn or crc32(first) == self.beginning[1])
        return False


class RejectFile:
    """A run's reject file. It is made at the first reject, readable by its owner alone, and never over
    another file.
    """

    def __init__(self, wanted: str, redactor: Redactor | None = None) -> None:
        self._redactor = redactor
        self.path: str | None = None
        self._wanted = wanted
        self._file: BinaryIO | None = None
        self._written: Written | None = None
        self._unsynced = False
        self.before_first_write: Callable[[Written], None] | None = None

    def write(self, rejects: list[Reject], output: str | None = None) -> list[Reject]:
        """Append rejects, and return them as they may be shown.

        `output` is the one sink that refused them.
        """
        shown = list(map(self._redactor.reject, rejects)) if self._redactor else rejects
        entries = [_entry(reject, output) for reject in shown]
        if self._redactor:
            for entry, reject in zip(entries, rejects, strict=True):
                _add_encrypted(entry, reject, self._redactor.keys)
        lines = msgspec.json.Encoder().encode_lines(entries)
        with os_errors(f"write the reject file {readable(self.path or self._wanted)}"):
            if not self._file:
                self._file = self._create(lines[: lines.index(b"\n") + 1])
            self._unsynced = True
            self._append(self._file, lines)
        return shown

    def _append(self, file: BinaryIO, lines: bytes) -> None:
        """Write all the lines or none. Half a line, as a full disk leaves, would make the file unreadable."""
        size = file.tell() if self._written else 0
        try:
            file.write(lines)
            file.flush()
        except OSError:
            if self._written:
                self.close()  # or its buffer would be written later
                self._file = open(self._written.real_path, "r+b")  # noqa: SIM115
                self._file.truncate(self._file.seek(size))
            raise

    def sync(self) -> None:
        if self._unsynced and self._file and self.path and not is_special(self.path):
            with os_errors(f"write the reject file {readable(self.path)}"):
                os.fsync(self._file.fileno())
            sync_folder(self.path)
            self._unsynced = False

    def written(self) -> Written | None:
        """Sync the file, and return what a checkpoint keeps of it. None if there is no file."""
        self.sync()
        return self._written and replace(self._written, size=self._file.tell() if self._file else 0)

    def carry_on(self, written: Written) -> None:
        """Reopen a checkpoint's reject file, and cut off the later rejects, which will come again."""
        with os_errors(f"write the reject file {readable(written.path)}"):
            if written.size:
                self._file = open(written.real_path, "r+b")  # noqa: SIM115
                self._file.truncate(self._file.seek(written.size))
                self.path, self._written = written.path, written
            elif written.is_intact():
                os.unlink(written.real_path)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # every write was flushed, or has already failed the run
                self._file.close()

    def _create(self, line: bytes) -> BinaryIO:
        if is_special(self._wanted):
            self.path = self._wanted
            return cast(BinaryIO, DirectFile(self._wanted))
        stem, ending = os.path.splitext(self._wanted)
        for number in count(1):
            path = f"{stem}.{number}{ending}" if number > 1 else self._wanted
            written = Written(path, os.path.realpath(path), (len(line), crc32(line)))
            if self.before_first_write and not os.path.lexists(path):
                self.before_first_write(written)
            with suppress(FileExistsError):
                file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
                break
        self.path, self._written = path, written
        return file


def default_path(output_path: str | None, source_name: str) -> str:
    """Return the reject file's path: beside a file output, or else here and named after the input."""
    folder, name = os.path.split(output_path) if output_path else ("", os.path.basename(source_name))
    stem = os.path.splitext(plain_name(name))[0]
    is_plain = name.replace("-", "").replace("_", "").replace(".", "").replace(" ", "").isalnum()
    if not (output_path or is_plain):
        stem = "rowmill"
    return os.path.join(folder, f"{stem[:50]}.rejects.jsonl")


def key_of(reject: Reject) -> dict[str, msgspec.Raw] | None:
    """Return the JSON of each column of a rejected row's primary key, if it has one."""
    if not (reject.layout.key and reject.raw):
        return None
    row = msgspec.json.decode(reject.raw, type=dict[str, msgspec.Raw])
    return {name: row[name] for name in reject.layout.key}


def _entry(reject: Reject, output: str | None) -> RejectEntry:
    fault = reject.fault
    entry = RejectEntry(
        version=1,
        source=reject.source,
        line=reject.line,
        message_id=reject.message_id,
        key=key_of(reject),
        field=fault.field,
        reason=fault.reason,
        detail=fault.detail,
        code=fault.code,
        table=reject.table,
        output=output,
        parts=reject.parts,
        format=reject.layout.format,
        header=reject.layout.header,
        separator=reject.layout.separator,
        encoding=reject.layout.encoding,
        spent_flags=reject.layout.spent_flags,
        day_zero=reject.layout.day_zero,
        truncated=reject.truncated,
    )
    try:
        entry.raw = reject.raw.decode()
    except UnicodeDecodeError:
        entry.raw_base64 = b64encode(reject.raw).decode()
    if isinstance(reject.raw, TypedRow):
        entry.arrow = b64encode(reject.raw.arrow).decode()
    return entry


def _add_encrypted(entry: RejectEntry, reject: Reject, keys: "KeyRing | None") -> None:
    entry.version, entry.raw, entry.raw_left_out = VERSION, None, keys is None
    entry.arrow = None
    if keys:
        header, is_reason_hidden = reject.layout.header, entry.reason != reject.fault.reason
        detail = str(reject.fault) if is_reason_hidden else reject.fault.detail
        entry.raw_encrypted = keys.encrypt_bytes(bytes(reject.raw))
        if isinstance(reject.raw, TypedRow):
            entry.arrow_encrypted = keys.encrypt_bytes(reject.raw.arrow)
        entry.header_encrypted = header and keys.encrypt(header)
        entry.detail_encrypted = detail and keys.encrypt(detail)
