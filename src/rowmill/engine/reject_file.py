"""The reject file: JSON Lines, one line for each rejected record."""

import os
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import BinaryIO, cast

import msgspec

from rowmill.core.errors import os_errors
from rowmill.core.files import DirectFile, is_special, sync_folder
from rowmill.core.location import readable
from rowmill.core.reject import Reject

VERSION = 1


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    version: int
    source: str
    line: int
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
    truncated: bool = False
    raw: str | None = None
    raw_base64: str | None = None


class RejectFile:
    """Made at the first reject, readable by its owner alone, and never over another file."""

    def __init__(self, wanted: str) -> None:
        self.path: str | None = None
        self._wanted = wanted
        self._file: BinaryIO | None = None

    def write(self, rejects: Iterable[Reject], output: str | None = None) -> None:
        lines = msgspec.json.Encoder().encode_lines([_entry(reject, output) for reject in rejects])
        with os_errors(f"write the reject file {readable(self.path or self._wanted)}"):
            self._file = self._file or self._create()
            self._file.write(lines)
            self._file.flush()

    def sync(self) -> None:
        if self._file and self.path and not is_special(self.path):
            with os_errors(f"write the reject file {readable(self.path)}"):
                os.fsync(self._file.fileno())
            sync_folder(self.path)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # every write was flushed, or has already failed the run
                self._file.close()

    def _create(self) -> BinaryIO:
        if is_special(self._wanted):
            self.path = self._wanted
            return cast(BinaryIO, DirectFile(self._wanted))
        stem, ending = os.path.splitext(self._wanted)
        for number in count(1):
            path = f"{stem}.{number}{ending}" if number > 1 else self._wanted
            with suppress(FileExistsError):
                file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
                break
        self.path = path
        return file


def default_path(output_path: str | None, source_name: str) -> str:
    """Beside a file output, else in the working folder and named after the input."""
    folder, name = os.path.split(output_path) if output_path else ("", os.path.basename(source_name))
    stem = os.path.splitext(name.removesuffix(".gz"))[0]
    if (
        not output_path
        and not stem.replace("-", "").replace("_", "").replace(".", "").replace(" ", "").isalnum()
    ):
        stem = "rowmill"
    return os.path.join(folder, f"{stem[:50]}.rejects.jsonl")


def _entry(reject: Reject, output: str | None) -> Entry:
    fault = reject.fault
    entry = Entry(
        version=VERSION,
        source=reject.source,
        line=reject.line,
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
        truncated=reject.truncated,
    )
    try:
        entry.raw = reject.raw.decode()
    except UnicodeDecodeError:
        entry.raw_base64 = b64encode(reject.raw).decode()
    return entry
