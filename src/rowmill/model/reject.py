"""A record that was set aside, and why."""

from datetime import date

from msgspec import Struct

LINE_FORMATS = ("fixed", "lines", "access-log")
"""The layouts of plain text with a record on each line."""

TYPED_FORMATS = ("parquet", "arrow", "arrows", "avro")
"""The formats that store each column's type. Their readers give frames, and their writers take them."""


class Fault(Struct, frozen=True):
    """What is wrong with a record.

    `reason` is the same for every record with this kind of fault, so that rejects can be grouped by
    it; whatever is particular to one record (a value, a position) goes in `detail`.
    """

    reason: str
    field: str | None = None
    detail: str | None = None
    code: int | None = None
    has_secret_reason: bool = False
    """The reason may hold a value, so a run with secrets keeps it only with the encrypted detail."""

    @property
    def kind(self) -> str:
        """The text by which rejects are grouped: the reason, after the field unless the reason names it."""
        if self.field is None or (len(self.field) > 3 and self.field in self.reason.split()):
            return self.reason
        return f"{self.field}: {self.reason}"

    def __str__(self) -> str:
        return f"{self.kind} ({self.detail})" if self.detail else self.kind


class Layout(Struct, frozen=True):
    """The format and header of an input, which are needed to write its raw records back."""

    format: str
    header: str | None = None
    """A CSV file's header line as it was read, a sheet's as a JSON array, or XML's start tags."""
    separator: str | None = None
    encoding: str | None = None
    spent_flags: str | None = None
    """Flags that the input was read with, and that do not suit its records once they are written back."""
    day_zero: date | None = None
    """The date whose day number is 0 in a workbook that does not have the usual 1900 system."""
    key: tuple[str, ...] = ()
    """The columns of a table's primary key."""

    @property
    def is_json(self) -> bool:
        return self.format in ("jsonl", "json")

    @property
    def is_typed(self) -> bool:
        """Whether the format stores each column's type, so that a record's raw text is a `TypedRow`."""
        return self.format in (*TYPED_FORMATS, "sql")

    @property
    def is_untyped(self) -> bool:
        """Whether a number and its text are the same to the format, so that "12" need not be a string."""
        return self.format in ("csv", "xlsx", "fixed", "lines", "xml")

    @property
    def needs_widening(self) -> bool:
        """Whether a field's form depends on its record, as `model/widening.py` describes."""
        return self.format == "xml"


class TypedRow(bytes):
    """The raw text of a typed row, which is JSON, with the row itself, since JSON loses its types."""

    arrow: bytes
    """The row with its exact types, as `frames.pack_row` gives it."""

    @classmethod
    def of(cls, text: bytes, arrow: bytes) -> "TypedRow":
        row = cls(text)
        row.arrow = arrow
        return row


class Reject(Struct):
    """A record that was set aside, with its source, line, raw text and fault."""

    source: str
    line: int
    fault: Fault
    raw: bytes
    layout: Layout
    table: str | None = None
    parts: int = 1
    """How many records steps had made of the one that `raw` holds."""
    truncated: bool = False
    """The record was past the size limit, and `raw` is only its beginning."""
    message_id: str | None = None
    """The id of a queue's message, whose `line` is only a count from the start of the run."""
