"""What a format's reader and writer must do, the options of reading, and which format a name means."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Annotated, Any, BinaryIO, Literal, Protocol

from msgspec import Meta, Struct, structs

from rowmill.config.options import Options
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, SinkSpec, Split
from rowmill.model.reject import Fault, Layout
from rowmill.storage.compression import plain_name

MIB = 1 << 20
BLOCK = MIB
"""Bytes of input in a split."""
BLOCKS_AS_COLUMNS = 6
"""Work on columns takes a fixed time for each batch, so their splits are larger."""

ALL_SHEETS = "*"

NO_FIELDS = Fault("has no fields, and a table needs at least one column")

_ENDINGS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "json", "csv": "csv", "tsv": "tsv", "tab": "tsv"}
_ENDINGS |= {"parquet": "parquet", "xlsx": "xlsx", "xlsm": "xlsx", "xls": "xls", "ods": "ods"}
_ENDINGS |= {"xlsb": "xlsb", "xltx": "xltx", "xltm": "xltx"}
_ENDINGS |= {"arrow": "arrow", "feather": "arrow", "ipc": "arrow", "arrows": "arrows", "avro": "avro"}
_ENDINGS |= {"vot": "votable", "votable": "votable"}
_ENDINGS |= {"xml": "xml", "rss": "xml", "atom": "xml"}
_NOT_TEXT = {
    b"PK\x03\x04": ("a workbook or a zip archive", "xlsx"),
    b"\xd0\xcf\x11\xe0": ("an xls workbook", "xls"),
    b"PAR1\x15": ("Parquet", "parquet"),
    b"ARROW1\0\0": ("Arrow", "arrow"),
    b"\xff\xff\xff\xff": ("an Arrow stream", "arrow"),
    b"Obj\x01": ("Avro", "avro"),
    b"7z\xbc\xaf\x27\x1c": ("a 7z archive", None),
    b"Rar!\x1a\x07": ("a rar archive", None),
}
"""The first bytes of some kinds of file, each with its name and the format that reads it."""
_WIDE_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe.\0|\xfe\xff\0|\xff\xfe[^\n]*\n\0|\xfe\xff[^\n]*\0\n": "utf-16",
    rb"(?:[^\0]\0){2}": "utf-16-le",
    rb"(?:\0[^\0]){2}": "utf-16-be",
}
"""How text begins in the encodings that give even ASCII more than a byte."""


class ReadOptions(Options, frozen=True):
    format: Annotated[str | None, Meta(description="The input's format, if its name does not tell.")] = None
    encoding: Annotated[str | None, Meta(description="Of a text input, such as cp1252. Default: UTF-8.")] = (
        None
    )
    separator: Annotated[str | None, Meta(description="Of CSV: a character, or tab. Default: found.")] = None
    quote: Annotated[str, Meta(description='Of CSV: a character, or none. Default: ".')] = '"'
    escape: Annotated[str | None, Meta(description="Of CSV: makes the next character plain text.")] = None
    keep_padding: Annotated[bool, Meta(description="Keep spaces around unquoted cells.")] = False
    keep_formulas: Annotated[bool, Meta(description='Keep a CSV cell such as ="0042" as written.')] = False
    multiline: Annotated[bool, Meta(description="Take a quoted cell whose lines look like rows.")] = False
    header_row: Annotated[
        Annotated[int, Meta(ge=0)] | str | None,
        Meta(description="The header's line, or lines such as 1-2; 0 for none. Default: found."),
    ] = None
    skip_footer: Annotated[
        Annotated[int, Meta(ge=0)] | None, Meta(description="Drop this many rows at the end, such as totals.")
    ] = None
    sheet: Annotated[
        str | int | tuple[str | int, ...] | None,
        Meta(description="Of a workbook: a name, a number from 1, or * for all with one table. Repeatable."),
    ] = None
    records_key: Annotated[
        str | None,
        Meta(description="The key or path of a JSON object's array of records, or their XML element."),
    ] = None
    members: Annotated[
        str | None, Meta(description="Of a zip or tar: the name or glob of those to read.")
    ] = None
    http_header: Annotated[
        tuple[str, ...] | dict[str, str] | str,
        Meta(description="Of a URL: a header to send, whose value may end in env:NAME. Repeat for more."),
    ] = ()
    pattern: Annotated[
        str | None, Meta(description="Of --format lines: a regex with named groups, or combined or common.")
    ] = None
    max_record_bytes: Annotated[
        int, Meta(ge=1, description="A longer record is rejected. Default: 16 MiB.")
    ] = 16 * MIB
    max_depth: Annotated[int, Meta(ge=1, description="A record nested deeper is rejected. Default: 200.")] = (
        200
    )
    max_columns: Annotated[int, Meta(ge=1, description="A wider table is refused. Default: 10,000.")] = 10_000

    @property
    def header_lines(self) -> range:
        """The lines that `header_row` names. The range is empty, and starts at 0, if it names none."""
        first, _, last = str(self.header_row or "").partition("-")
        return range(int(first), int(last or first) + 1) if first else range(0)

    @property
    def other_encoding(self) -> str | None:
        """The `encoding`, unless it is UTF-8, which is read as it is and checked a record at a time."""
        return self.encoding if self.encoding and codecs.lookup(self.encoding).name != "utf-8" else None

    @property
    def sheets(self) -> list[str]:
        """The names or numbers that `sheet` gives, or just `ALL_SHEETS`."""
        given = self.sheet if isinstance(self.sheet, tuple) else [self.sheet]
        return [str(each) for each in given if each is not None]

    def layout(self, format: str, header: str | None = None, separator: str | None = None) -> Layout:
        given = {"--header-row": self.header_row, "--skip-footer": self.skip_footer}
        given |= {"--sheet": bool(self.sheet), "--records-key": bool(self.records_key)}
        spent = " and ".join(flag for flag, value in given.items() if value)
        return Layout(
            format, header, separator, None if format == "xlsx" else self.other_encoding, spent or None
        )

    def __post_init__(self) -> None:
        if isinstance(self.header_row, str):
            if not (re.fullmatch(r"[0-9]{1,9}|[1-9][0-9]{0,8}-[0-9]{1,9}", self.header_row)) or (
                "-" in self.header_row and not self.header_lines
            ):
                raise ValueError("needs a line as its header-row, such as 3, or lines, such as 1-2")
            if self.header_row.isdecimal():
                structs.force_setattr(self, "header_row", int(self.header_row))
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"has no encoding called {self.encoding}; try cp1252 or utf-16") from None


class Input(Protocol):
    """The bytes of one file, download or pipe."""

    name: str
    consumed: int
    """Stored bytes that have been read. A reader that goes to `plain_file` keeps it up to date."""
    waits: bool
    """The input is a pipe or a download, whose next bytes may be long in coming."""

    @property
    def plain_file(self) -> str | None:
        """The input's path, if it is a regular local file that is not compressed."""

    def blocks(self) -> Iterator[bytes]:
        """Yield the content, inflated and cut anywhere. An empty block says that the input is waiting."""

    def as_file(self) -> AbstractContextManager[BinaryIO]:
        """Open the content for a reader that must seek: `plain_file`, or a temporary copy."""


class Decoded(Struct, frozen=True):
    """A split of a format in which only decoding can tell where a record ends."""

    batch: Batch
    position: object = None
    continues: bool = False

    def decode(self) -> Batch:
        return self.batch


class PythonSplit(Struct, frozen=True):
    """The base of a split whose `decode` is mostly Python's work, even where it gives columns."""


class WrappedSplit(Struct, frozen=True):
    """The base of a split that stands where another does, and adds something to its `decode`."""

    split: Split

    @property
    def position(self) -> object:
        return self.split.position

    @property
    def continues(self) -> bool:
        return self.split.continues


class Reader(ABC):
    def __init__(self, options: ReadOptions, context: Context) -> None:
        self.options = options
        self.context = context

    @abstractmethod
    def splits(self, data: Input) -> Iterator[Split | None]: ...

    @property
    def blocks_a_split(self) -> int:
        """How many blocks of JSON make a split."""
        return BLOCKS_AS_COLUMNS if self.context.as_columns else 1

    def in_splits(self, blocks: Iterable[bytes]) -> Iterable[bytes]:
        """Return blocks of JSON that are each the size of a split."""
        return _joined(blocks, BLOCK * self.blocks_a_split) if self.context.as_columns else blocks

    def text_blocks(self, data: Input) -> Iterator[bytes]:
        """Return the input as UTF-8."""
        blocks, encoding = _unless_binary(data.name, data.blocks(), self.options), self.options.other_encoding
        return transcoded(data.name, blocks, encoding) if encoding else blocks


class Writer(ABC):
    """Writes one output in one format: `start`, any number of `write`, then `finish` or `abort`."""

    ending: str | None = None
    """The ending of the format's files, if that is not the format's name."""
    shape: Literal["records", "table", "typed"] = "records"
    """See `SinkSpec.shape`; and so for the next two."""
    nested: Literal["json", "arrays", "native"] = "json"
    refuses = False
    appends = False
    """What it has written can be added to by another, after `carry_on`."""
    holds_params = False
    """The writer writes the `params` of the one stored table in its context."""

    def sink_spec(self, spec: SinkSpec) -> SinkSpec:
        """Return a sink's spec with what this format needs."""
        return structs.replace(spec, shape=self.shape, nested=self.nested, refuses=self.refuses)

    @abstractmethod
    def encoder(self) -> Callable[[Batch], Any]:
        """See `Sink.encoder`."""

    def start(self, out: BinaryIO, context: Context) -> None:
        self.out = out
        self.context = context

    def carry_on(self) -> None:  # noqa: B027
        """Take note, after `start`, that the output has its beginning already."""

    def write(self, payload: Any) -> None:
        self.out.write(payload)

    def finish(self) -> None:  # noqa: B027
        """Write whatever ends the format."""

    def abort(self) -> None:  # noqa: B027
        """Let go of anything other than `out`."""


def format_of(name: str) -> str | None:
    """Return the format that a file's ending stands for, under that of any compression."""
    return _ENDINGS.get(plain_name(name).lower().rpartition(".")[2])


def reader_format(path: str, options: ReadOptions, text_format: str | None) -> str:
    """Return the format in which `path` is read. JSON's reader tells its layouts apart by the first bytes."""
    named = format_of(path)
    format = options.format or ("json" if named in (None, "jsonl") else named)
    return text_format if text_format and format in ("json", "jsonl", "tsv") else format


def _joined(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Yield the same bytes in blocks of at least `size`, except where the input waits or ends."""
    held, held_size = list[bytes](), 0
    for block in blocks:
        held.append(block)
        held_size += len(block)
        if held_size and (held_size >= size or not block):
            yield b"".join(held)
            held, held_size = [], 0
        if not block:
            yield block
    if held_size:
        yield b"".join(held)


def require_text(name: str, head: bytes, options: ReadOptions) -> None:
    """Raise if an input's first bytes show it to be binary, or UTF-16 or UTF-32 that is not read as such."""
    for magic, (kind, format) in _NOT_TEXT.items():
        if head.startswith(magic):
            reading = f"change --format to {format}" if options.format else f"pass --format {format}"
            raise RowmillError.public(f"{name} is not text, but {kind}: {reading if format else 'unpack it'}")
    if codecs.lookup(options.encoding or "utf-8").name.startswith(("utf-16", "utf-32")):
        return
    for start, encoding in _WIDE_TEXT.items():
        if re.match(start, head):
            advice = "change --encoding to" if options.encoding else "pass --encoding"
            raise RowmillError.public(
                f"{name} is not {options.encoding or 'UTF-8'} text: {advice} {encoding}"
            )


def _unless_binary(name: str, blocks: Iterator[bytes], options: ReadOptions) -> Iterator[bytes]:
    for block in blocks:
        require_text(name, block, options)
        yield block
        if block:
            break
    yield from blocks


def transcoded(name: str, blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decode = codecs.getincrementaldecoder(encoding)().decode
    try:
        for number, block in enumerate(blocks):
            if (
                number == 0
                and block.startswith(codecs.BOM_UTF8)
                and "utf" not in codecs.lookup(encoding).name
            ):
                raise RowmillError.public(f"{name} is marked as UTF-8: leave out --encoding")
            yield decode(block).encode()
        yield decode(b"", True).encode()
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise RowmillError.public(f"{name} is not {encoding} ({reason}): pass another --encoding") from None
