"""Reading a reject file, and writing its records back in their own format, to be mended and loaded again."""

import codecs
import os
import re
import zlib
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import msgspec

from rowmill.config import registry
from rowmill.connectors.files.file_output import FileOutput
from rowmill.engine.reject_file import VERSION, RejectEntry
from rowmill.formats.base import format_of
from rowmill.formats.xml_scan import footer_of
from rowmill.model import values
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import Context
from rowmill.model.reject import LINE_FORMATS, TYPED_FORMATS, Fault, Layout, Reject, TypedRow
from rowmill.storage.compression import by_ending, plain_name
from rowmill.support.files import AtomicFile, DirectFile
from rowmill.support.keys import KeyFile, KeyRing, Undecryptable
from rowmill.support.location import readable

if TYPE_CHECKING:
    import polars as pl

ROWS_AT_ONCE = 1000
"""How many rows of a typed format are written together."""

_WRITTEN_AS = {
    "csv": ("csv", "tsv"),
    "jsonl": ("jsonl", "json"),
    "json": ("json", "jsonl"),
    "xlsx": ("xlsx",),
}
_PLAIN_TEXT = ("text", *LINE_FORMATS)
_WRITTEN_AS |= dict.fromkeys(_PLAIN_TEXT, ("txt",))
_WRITTEN_AS["logs"] = ("log",)
_WRITTEN_AS |= dict.fromkeys([*TYPED_FORMATS, "sql"], ("jsonl", "json"))
_MISFIT = re.compile(r"has [\d,]+ fields?, the header has ")


class Exported(msgspec.Struct):
    """The result of `export_rejects`: the files that it wrote, and what the user should know about them."""

    files: dict[str, int]
    """How many records each file has."""
    warnings: list[str]


def read_rejects(path: str, key_file: KeyFile | None = None) -> Iterator[tuple[Reject, RejectEntry]]:
    """Yield each reject of a file, with its entry. `key_file` decrypts those of a run with secrets.

    A reject has no text if its entry has `raw_left_out`, or still has `raw_encrypted`.
    """
    keys = None if key_file is None else KeyRing.read(key_file)
    decode = msgspec.json.Decoder(RejectEntry).decode
    with os_errors(f"read {readable(path)}"), open(path, encoding="latin-1") as file:
        # Text mode takes LF, CRLF and CR alike, and Latin-1 gives each byte back as it was.
        for number, text in enumerate(file, 1):
            if not (line := text.encode("latin-1").removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                entry = decode(line)
                raw = b64decode(entry.raw_base64 or "") if entry.raw is None else entry.raw.encode()
                arrow = b64decode(entry.arrow or "")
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
                    arrow = keys.decrypt_bytes(entry.arrow_encrypted) if entry.arrow_encrypted else b""
                    entry.header = entry.header_encrypted and keys.decrypt(entry.header_encrypted)
                    entry.detail = entry.detail_encrypted and keys.decrypt(entry.detail_encrypted)
                except Undecryptable as error:
                    raise RowmillError(f"{readable(path)}, line {number:,}: the record {error}") from None
            raw = TypedRow.of(raw, arrow) if arrow else raw
            fault = Fault(entry.reason, entry.field, entry.detail, entry.code)
            layout = Layout(
                entry.format, entry.header, entry.separator, entry.encoding, entry.spent_flags, entry.day_zero
            )
            layout = msgspec.structs.replace(layout, key=tuple(entry.key or ()))
            reject = Reject(entry.source, entry.line, fault, raw, layout, entry.table, entry.parts)
            reject.truncated, reject.message_id = entry.truncated, entry.message_id
            yield reject, entry


def export_rejects(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    key_file: KeyFile | None = None,
    for_spreadsheet: bool = False,
) -> Exported:
    """Write the records of the reject file `path` to `output`, in their input's format, each once.

    Inputs with different headers, and a database's tables, go to OUTPUT, OUTPUT.2 and so on. `key_file`
    decrypts the rejects of a run with secrets. `for_spreadsheet` writes CSV in UTF-8 with a byte-order mark,
    and guards against formulas.
    """
    path, output = os.fspath(path), os.fspath(output)
    if os.path.realpath(path) == os.path.realpath(output):
        raise UsageError(f"{readable(path)} cannot be its own export")
    if key_file is not None and os.path.realpath(key_file) == os.path.realpath(output):
        raise UsageError(f"{readable(output)} is the key file: give the export another name")
    files: dict[tuple[Layout, str | None, str | None], _File | _TypedFile] = {}
    misfits: defaultdict[str, _Misfits] = defaultdict(_Misfits)
    as_text: dict[str, None] = {}
    unions: dict[str, None] = {}
    repeats: Counter[tuple[str, int, bytes]] = Counter()
    whole: dict[tuple[str, int, bytes], int] = {}
    truncated, tables = [], dict[str, None]()
    with ExitStack() as cleanup, os_errors(f"write {readable(output)}"):
        for reject, entry in read_rejects(path, key_file):
            _require_text(entry, path)
            copied = reject.table if reject.layout.format == "sql" else None
            if reject.parts > 1 or entry.output or reject.table != copied:
                key = (reject.source, reject.line, reject.raw)
                repeats[key] += 1
                if reject.table and not copied:
                    tables[reject.table] = None
                else:
                    whole[key] = 0 if entry.output else reject.parts
                if repeats[key] > 1:
                    continue
            if reject.truncated:
                truncated.append(f"line {reject.line:,} of {reject.source}")
                continue
            row = _typed_row(reject)
            as_typed = row is not None and format_of(output) in TYPED_FORMATS
            if row is not None and not as_typed:
                _refuse_bytes_as_text(row, reject)
                as_text |= dict.fromkeys(
                    name for name, dtype in row.schema.items() if not _is_json_type(dtype)
                )
            if row is not None and as_typed:
                unions |= dict.fromkeys(name for name, dtype in row.schema.items() if _has_json(dtype))
            kind = reject.layout, str(row.schema) if row is not None and as_typed else None, copied
            if kind not in files:
                name = _name(output, reject.layout, len(files), as_typed=as_typed)
                make = _SpreadsheetFile if for_spreadsheet else _TypedFile if as_typed else _File
                files[kind] = make(name, reject.layout, overwrite)
                cleanup.callback(files[kind].discard)
            file = files[kind]
            if isinstance(file, _File) and (blank := misfits[file.name].row_above(reject)):
                file.write(blank)
            file.add(row if as_typed else reject.raw)
        for file in files.values():
            file.commit()
    warnings = [
        f"load {file.name} without {each.spent_flags}"
        for (each, *_), file in files.items()
        if each.spent_flags
    ]
    for (layout, *_), file in files.items():
        if isinstance(file, _SpreadsheetFile) and layout.encoding:
            warnings.append(f"{file.name} is UTF-8: load it without --encoding")
        if isinstance(file, _SpreadsheetFile) and file.is_changed:
            warnings.append(
                f"in {file.name}, text like a formula begins with an apostrophe, and a stray quote is text: "
                "a load delivers them so, unless you mend them"
            )
    warnings += [f"{file.name} has rows of the table {table}" for (*_, table), file in files.items() if table]
    warnings += [
        f"keep the row of only separators in {name}: it stops a load from taking rows with too few or too "
        "many cells for the file's own form"
        for name, each in misfits.items()
        if each.is_marked
    ]
    if as_text:
        warnings.append(
            f"JSON does not have the types of {', '.join(list(as_text)[:10])}: "
            "export to a file that ends in .parquet to keep them"
        )
    if unions:
        warnings.append(
            f"the values of {', '.join(list(unions)[:10])} have no one type, so each became its JSON text: "
            "export to a file that ends in .jsonl to keep them, unless the rows also hold bytes"
        )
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


def _require_text(entry: RejectEntry, path: str) -> None:
    if entry.raw_encrypted is not None:
        raise UsageError(f"the records in {readable(path)} are encrypted: pass --key-file")
    if entry.raw_left_out:
        raise RowmillError(
            f"{readable(path)} has no records, since they may hold marked fields and the run had no key: "
            "take them from the input by their lines, or run it again with --key-file"
        )


def _typed_row(reject: Reject) -> "pl.DataFrame | None":
    if not isinstance(reject.raw, TypedRow):
        return None
    import polars as pl

    from rowmill.model.frames import unpack_row

    try:
        return unpack_row(reject.raw.arrow)
    except (zlib.error, OSError, pl.exceptions.PolarsError) as error:
        raise RowmillError(f"the reject of line {reject.line:,} of {reject.source} is damaged") from error


def _is_json_type(dtype: "pl.DataType") -> bool:
    return dtype.to_python() in (str, int, float, bool, type(None)) or _has_json(dtype)


def _has_json(dtype: "pl.DataType") -> bool:
    """Whether a type holds rowmill's JSON, as which a union is read."""
    from rowmill.model.frames import JSON

    return str(JSON) in str(dtype)


def _refuse_bytes_as_text(row: "pl.DataFrame", reject: Reject) -> None:
    """Raise if a row holds bytes. Base64 looks like any other text, so a load would store it as such."""
    import polars as pl

    from rowmill.model.frames import columns_of
    from rowmill.model.nested import leaves_of

    for name, column in columns_of(row).items():
        if any(leaf.dtype == pl.Binary and leaf.count() for leaf in leaves_of(column)):
            raise UsageError(
                f"{name} in line {reject.line:,} of {reject.source} holds bytes, which JSON would turn into "
                "text: name a file that ends in .parquet"
            )


def _name(output: str, layout: Layout, number: int, *, as_typed: bool) -> str:
    """Return the name of the export's file with this number. Raises if `output` does not suit the format."""
    if layout.format == "bytes" and number == 0:
        return "/dev/stdout" if output == "-" else output
    allowed = TYPED_FORMATS if as_typed else _WRITTEN_AS.get(layout.format, (layout.format,))
    if output == "-" and number == 0:
        return "/dev/stdout"
    fits = layout.format == "logs" or (
        (layout.format in _PLAIN_TEXT or format_of(output) in (*allowed, None)) and not by_ending(output)
    )
    if output == "-" or (number == 0 and not fits):
        raise UsageError(f"these rejects are written as {allowed[0]}: name a file that ends in .{allowed[0]}")
    stem = os.path.splitext(plain_name(output))[0]
    ending = output[len(stem) :]
    return f"{stem}.{number + 1}{ending if fits else '.' + allowed[0]}" if number else output


class _Misfits:
    """The rows of one exported CSV file that are not as wide as its header.

    Without the good rows, two of them could pass for rows that leave out their last cells, or that begin
    with row names. A blank row as wide as the header tells the reader that they do not.
    """

    def __init__(self) -> None:
        self.is_marked = self._has_misfit = False
        self._count = 0

    def row_above(self, reject: Reject) -> bytes | None:
        """Return that blank row, if it is due above this reject."""
        layout = reject.layout
        if self.is_marked or layout.format != "csv" or layout.header is None:
            return None
        separator = (layout.separator or ",").encode()
        gaps = layout.header.encode().count(separator)
        is_misfit = _MISFIT.match(reject.fault.reason) is not None
        self._has_misfit |= is_misfit
        self._count += is_misfit or reject.raw.count(separator) < gaps
        self.is_marked = self._has_misfit and self._count > 1 and gaps > 0
        return separator * gaps if self.is_marked else None


class _File:
    """One exported file, to which raw records are added."""

    def __init__(self, name: str, layout: Layout, overwrite: bool) -> None:
        self.name, self.count = name, 0
        self._atomic = None if name == "/dev/stdout" else AtomicFile(name, overwrite, private=True)
        file: Any = self._atomic.file if self._atomic else DirectFile(name)
        if layout.encoding:
            file = codecs.EncodedFile(file, "utf-8", layout.encoding)
        is_bytes = layout.format == "bytes"  # blocks of a pipe, which may be compressed already
        is_array = layout.format not in (*_PLAIN_TEXT, "csv", "logs", "bytes") and format_of(name) == "json"
        if layout.format == "xlsx":  # its day numbers must mean what they did
            writer = registry.find("writer", "xlsx")(date_1904=layout.day_zero is not None)
        else:
            writer = registry.find("writer", "json" if is_array else "jsonl")()
        self._output = FileOutput(
            file, writer, None if is_bytes else by_ending(name), Context(print, lambda *_: None)
        )
        self._write: Callable[[bytes], None]
        if layout.format == "xlsx":
            self._write = lambda raw: writer.write_row(values.decode(raw))
        else:
            self._write = writer.write if is_array or is_bytes else lambda raw: writer.write(raw + b"\n")
        if layout.header is not None:
            self._write(layout.header.encode())
        self._xml_header = layout.header if layout.format == "xml" else None

    def add(self, raw: Any) -> None:
        self.write(raw)
        self.count += 1

    def write(self, raw: bytes) -> None:
        self._write(raw)

    def commit(self) -> None:
        if self._xml_header:
            self._write(footer_of(self._xml_header))
        self._output.finish()
        if self._atomic:
            self._atomic.commit()

    def discard(self) -> None:
        self._output.abort()
        if self._atomic:
            self._atomic.discard()


class _SpreadsheetFile(_File):
    """One exported CSV file for a spreadsheet. Its rows are guarded many at a time."""

    def __init__(self, name: str, layout: Layout, overwrite: bool) -> None:
        if layout.format != "csv":
            problem = f"--for-spreadsheet applies to CSV and TSV, and these rejects are {layout.format}"
            raise UsageError(problem, "for-spreadsheet")
        super().__init__(name, Layout("csv"), overwrite)
        self._output.write(codecs.BOM_UTF8)
        self._separator, self.is_changed = layout.separator or ",", False
        self._rows = [] if layout.header is None else [layout.header.encode()]

    def write(self, raw: bytes) -> None:
        self._rows.append(raw)
        if len(self._rows) >= ROWS_AT_ONCE:
            self._write_rows()

    def commit(self) -> None:
        self._write_rows()
        super().commit()

    def _write_rows(self) -> None:
        from rowmill.engine.guarded_rejects import guarded_rows

        safe = guarded_rows(self._rows, self._separator)
        self.is_changed |= safe != self._rows
        self._rows = []
        for row in safe:
            self._write(row)


class _TypedFile:
    """One exported file of a typed format, to which rows of one schema are added, each as a frame."""

    def __init__(self, name: str, _layout: Layout, overwrite: bool) -> None:
        self.name, self.count = name, 0
        self._atomic = AtomicFile(name, overwrite, private=True)
        writer = registry.find("writer", str(format_of(name)))()
        self._output = FileOutput(self._atomic.file, writer, None, Context(print, lambda *_: None))
        self._limits = writer.limits
        self._rows: list[pl.DataFrame] = []

    def add(self, row: Any) -> None:
        if len(self._rows) == ROWS_AT_ONCE:
            self._write_rows()
        self._rows.append(row)
        self.count += 1

    def _write_rows(self) -> None:
        import polars as pl

        from rowmill.formats.frame_writer import beyond_limits

        if faults := beyond_limits(frame := pl.concat(self._rows, rechunk=True), self._limits):
            raise UsageError(
                f"{self.name} cannot hold these rejects ({faults.popitem()[1]}): name a .parquet file"
            )
        self._output.write(frame)
        self._rows = []

    def commit(self) -> None:
        self._write_rows()
        self._output.finish()
        self._atomic.commit()

    def discard(self) -> None:
        self._output.abort()
        self._atomic.discard()
