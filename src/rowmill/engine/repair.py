"""Reading a reject file, and writing its records back in their own format, to be mended and loaded again."""

import codecs
import os
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec

from rowmill.connectors.file_output import FileOutput
from rowmill.core import registry, values
from rowmill.core.errors import RowmillError, UsageError, os_errors
from rowmill.core.files import DirectFile, WholeFile
from rowmill.core.keys import KeyFile, KeyRing, Undecryptable
from rowmill.core.location import readable
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault, Layout, Reject
from rowmill.engine.reject_file import VERSION, Entry
from rowmill.formats.base import format_of
from rowmill.formats.compression import by_ending, plain_name

# Parquet cannot be mended by hand, so its records are JSON Lines.
_WRITTEN_AS = {
    "csv": ("csv", "tsv"),
    "jsonl": ("jsonl", "json"),
    "json": ("json", "jsonl"),
    "xlsx": ("xlsx",),
}
_WRITTEN_AS["text"] = ("txt",)
_WRITTEN_AS["logs"] = ("log",)
_WRITTEN_AS["parquet"] = _WRITTEN_AS["jsonl"]


class Exported(msgspec.Struct):
    files: dict[str, int]
    """How many records each file has."""
    warnings: list[str]


def read_rejects(path: str, key_file: KeyFile | None = None) -> Iterator[tuple[Reject, Entry]]:
    """A reject has no text where its entry has `raw_left_out`, or still has `raw_encrypted`."""
    keys = None if key_file is None else KeyRing.read(key_file)
    decode = msgspec.json.Decoder(Entry).decode
    with os_errors(f"read {readable(path)}"), open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if not (line := line.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            try:
                entry = decode(line)
                raw = b64decode(entry.raw_base64 or "") if entry.raw is None else entry.raw.encode()
            except ValueError as error:
                raise RowmillError(
                    f"{readable(path)}, line {number:,}: not a line of a reject file ({error}). "
                    "Give the file that the run's summary names, such as NAME.rejects.jsonl"
                ) from None
            if entry.version > VERSION:
                raise RowmillError(f"{readable(path)} was written by a newer rowmill: upgrade")
            if keys and entry.raw_encrypted is not None:
                try:
                    raw, entry.raw_encrypted = keys.decrypt_bytes(entry.raw_encrypted), None
                    entry.header = entry.header_encrypted and keys.decrypt(entry.header_encrypted)
                    entry.detail = entry.detail_encrypted and keys.decrypt(entry.detail_encrypted)
                except Undecryptable as error:
                    raise RowmillError(f"{readable(path)}, line {number:,}: the record {error}") from None
            fault = Fault(entry.reason, entry.field, entry.detail, entry.code)
            layout = Layout(entry.format, entry.header, entry.separator, entry.encoding, entry.spent_flags)
            reject = Reject(entry.source, entry.line, fault, raw, layout, entry.table, entry.parts)
            reject.truncated, reject.message_id = entry.truncated, entry.message_id
            yield reject, entry


def export_rejects(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    key_file: KeyFile | None = None,
) -> Exported:
    """Inputs with different headers go to OUTPUT, OUTPUT.2 and so on. A record is written once."""
    path, output = os.fspath(path), os.fspath(output)
    if os.path.realpath(path) == os.path.realpath(output):
        raise UsageError(f"{readable(path)} cannot be its own export")
    if key_file is not None and os.path.realpath(key_file) == os.path.realpath(output):
        raise UsageError(f"{readable(output)} is the key file: give the export another name")
    files: dict[Layout, _File] = {}
    repeats: Counter[tuple[str, int, bytes]] = Counter()
    whole: dict[tuple[str, int, bytes], int] = {}
    truncated, tables = [], dict[str, None]()
    with ExitStack() as cleanup, os_errors(f"write {readable(output)}"):
        for reject, entry in read_rejects(path, key_file):
            _require_text(entry, path)
            if reject.parts > 1 or entry.output or reject.table:
                key = (reject.source, reject.line, reject.raw)
                repeats[key] += 1
                if reject.table:
                    tables[reject.table] = None
                else:
                    whole[key] = 0 if entry.output else reject.parts
                if repeats[key] > 1:
                    continue
            if reject.truncated:
                truncated.append(f"line {reject.line:,} of {reject.source}")
                continue
            if reject.layout not in files:
                files[reject.layout] = _File(
                    _name(output, reject.layout, len(files)), reject.layout, overwrite
                )
                cleanup.callback(files[reject.layout].discard)
            files[reject.layout].add(reject.raw)
        for file in files.values():
            file.commit()
    warnings = [
        f"load {file.name} without {each.spent_flags}" for each, file in files.items() if each.spent_flags
    ]
    if partly := [f"line {key[1]:,} of {key[0]}" for key, count in whole.items() if count != repeats[key]]:
        warnings.append(
            f"part of {len(partly):,} of these records was already delivered, "
            "as another row or to another sink, "
            f"and loading them again repeats that part: {', '.join(partly[:10])}"
        )
    if tables:
        warnings.append(
            f"these records were rejected for {', '.join(list(tables)[:10])}: any other row that was made "
            "from one of them is already delivered, and adding the record again repeats that row"
        )
    if truncated:
        warnings.append(
            f"too long to have been kept, so take them from the input: {', '.join(truncated[:10])}"
        )
    return Exported({file.name: file.count for file in files.values()}, warnings)


def _require_text(entry: Entry, path: str) -> None:
    if entry.raw_encrypted is not None:
        raise UsageError(f"the records in {readable(path)} are encrypted: pass --key-file")
    if entry.raw_left_out:
        raise RowmillError(
            f"{readable(path)} has no records, since they may hold marked fields and the run had no key: "
            "take them from the input by their lines, or run it again with --key-file"
        )


def _name(output: str, layout: Layout, number: int) -> str:
    allowed = _WRITTEN_AS.get(layout.format, (layout.format,))
    if output == "-" and number == 0:
        return "/dev/stdout"
    fits = layout.format == "logs" or (
        (layout.format == "text" or format_of(output) in (*allowed, None)) and not by_ending(output)
    )
    if output == "-" or (number == 0 and not fits):
        raise UsageError(f"these rejects are written as {allowed[0]}: name a file that ends in .{allowed[0]}")
    stem = os.path.splitext(plain_name(output))[0]
    ending = output[len(stem) :]
    return f"{stem}.{number + 1}{ending if fits else '.' + allowed[0]}" if number else output


class _File:
    def __init__(self, name: str, layout: Layout, overwrite: bool) -> None:
        self.name, self.count = name, 0
        self._whole = None if name == "/dev/stdout" else WholeFile(name, overwrite, private=True)
        file: Any = self._whole.file if self._whole else DirectFile(name)
        if layout.encoding:
            file = codecs.EncodedFile(file, "utf-8", layout.encoding)
        is_array = layout.format not in ("csv", "text", "logs") and format_of(name) == "json"
        writer = registry.find(
            "writer", "xlsx" if layout.format == "xlsx" else "json" if is_array else "jsonl"
        )()
        self._output = FileOutput(file, writer, by_ending(name), Context(print, lambda *_: None))
        self._write: Callable[[bytes], None]
        if layout.format == "xlsx":
            self._write = lambda raw: writer.write_row(values.decode(raw))
        else:
            self._write = writer.write if is_array else lambda raw: writer.write(raw + b"\n")
        if layout.header is not None:
            self._write(layout.header.encode())

    def add(self, raw: bytes) -> None:
        self._write(raw)
        self.count += 1

    def commit(self) -> None:
        self._output.finish()
        if self._whole:
            self._whole.commit()

    def discard(self) -> None:
        self._output.abort()
        if self._whole:
            self._whole.discard()
