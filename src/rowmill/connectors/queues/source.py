"""What queue sources share: each message is one record, or one reject that has all of its body."""

import re
from abc import abstractmethod
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from rowmill.config.options import parse_options
from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import encoding_fault, size_faults
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.json_check import syntax_fault
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Source, Split
from rowmill.model.reject import Fault, Layout

PAUSE = 0.2
"""Seconds without a message after which what came before is delivered."""

_LINE_BREAK = re.compile(rb"[\r\n]\s*")


class QueueSource(Source):
    """A subclass calls `super().open`, and makes its splits with `split`."""

    needs_ack = False
    address: str | None = None

    def __init__(self, name: str, reading: ReadOptions) -> None:
        if reading.format not in (None, "json", "jsonl", "logs"):
            raise UsageError(f"a message of {name} is one JSON object or one log, not {reading.format}")
        self.name = name
        self.reading = reading
        self.count = 0
        """Messages handed out. A record's line is its message's number in the run."""

    @abstractmethod
    def ack(self, position: object) -> None: ...

    def open(self, context: Context) -> None:
        self.context = context

    def split(self, bodies: list[bytes], ids: list[str], position: object) -> Split:
        """Return the split of some messages. A message's id must be the same when it comes again."""
        first, self.count = self.count + 1, self.count + len(bodies)
        self.consumed += sum(map(len, bodies))
        are_logs = "logs" in (self.context.text_format, self.reading.format)
        return Bodies(self.name, bodies, ids, first, position, self.reading, are_logs)

    def cannot_hold_more(self, held: int, waiting: int) -> None:
        """Raise because a drained queue has more, and will not give it. A dry run only logs this."""
        problem = f"{self.name} gave {held:,} messages, and keeps back about {waiting:,}"
        if self.context.dry_run:
            self.context.log(Public(f"{problem}, which were not read"))
        elif self.context.acks_as_it_goes or not held:
            raise RowmillError.public(f"{problem}. Check whether another consumer has it to itself")
        else:
            raise RowmillError.public(
                f"{problem} until those are acknowledged, which this output allows only at its end. "
                "Pass --follow, which commits as it goes; or deliver to a queue, or to stdout"
            )


def split_options(given: Mapping[str, Any], owner: str) -> tuple[ReadOptions, dict[str, Any]]:
    """Return the options of reading, and those that are left for the queue itself."""
    names = [name for name in given if name.replace("-", "_") in ReadOptions.__struct_fields__]
    reading = parse_options(ReadOptions, {name: given[name] for name in names}, owner)
    if reading.format in ("fixed", "lines"):
        raise UsageError(
            f"--format {reading.format} does not apply to a queue, whose messages are JSON", "format"
        )
    return reading, {name: value for name, value in given.items() if name not in names}


class Bodies(Struct, frozen=True):
    source: str
    bodies: list[bytes]
    ids: list[str]
    first_line: int
    position: object
    options: ReadOptions
    are_logs: bool
    continues: bool = False

    def decode(self) -> Batch:
        # A TSV line may begin with empty cells.
        trim = bytes.rstrip if self.are_logs else bytes.strip
        encoding = self.options.encoding
        texts, faults = list(map(trim, self.bodies)), {}
        for row, text in enumerate(texts):
            if encoding or not (text and text.isascii()) or b"\n" in text or b"\r" in text:
                line = _as_utf8(self.bodies[row], encoding)
                line = line if isinstance(line, Fault) else _as_line(trim(line))
                if isinstance(line, Fault):
                    texts[row], faults[row] = self.bodies[row], line
                else:
                    texts[row] = line
        layout = Layout("logs" if self.are_logs else "jsonl")
        layout = structs.replace(layout, spent_flags="--encoding") if encoding else layout
        origin = Origin(self.source, layout, texts, len(texts), self.first_line, ids=self.ids)
        batch = Batch(origin, first_rows(len(texts)), lines=texts)
        batch.reject(dict(sorted((faults | size_faults(texts, self.options)).items())))
        return batch


def _as_utf8(body: bytes, encoding: str | None) -> bytes | Fault:
    if not encoding:
        return encoding_fault(body) or body.removeprefix(BOM_UTF8)
    try:
        return body.decode(encoding).encode()
    except UnicodeError:
        return Fault(f"not {encoding}")


def _as_line(text: bytes) -> bytes | Fault:
    """Return a message as one line, or its fault. Only in valid JSON is a line break sure to mean nothing."""
    if not text:
        return Fault("the message is empty")
    line, breaks = _LINE_BREAK.subn(b"", text)
    if breaks and (fault := syntax_fault(text)):
        return Fault("the message has several lines, and is not one JSON value", detail=str(fault))
    return line
