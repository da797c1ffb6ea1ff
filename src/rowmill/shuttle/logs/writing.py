"""Verified logs as lines: for a TSV file, for a queue, and by the hour."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from rowmill.formats.base import Writer
from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Fault
from rowmill.model.values import Record
from rowmill.shuttle import wire
from rowmill.shuttle.logs import forms
from rowmill.shuttle.logs.forms import BadLog
from rowmill.shuttle.model import BODY, WIRE_BODY, LogSchema
from rowmill.shuttle.rules.dates import hour_reader


class LogDialect:
    """A field that a step has added to a log has no column, so it joins the body."""

    def __init__(self, schema: LogSchema, as_lines: bool = False) -> None:
        """`as_lines` says that batches hold their TSV lines already."""
        self._schema, self._as_lines = schema, as_lines
        self._header = [field.name for field in schema.header]
        self._own = {*self._header, BODY}
        self._sentinel = schema.escaping == "sentinel"
        self._meta = schema.meta

    def __reduce__(self) -> tuple[Any, ...]:
        return LogDialect, (self._schema, self._as_lines)

    def lines(self, batch: Batch) -> list[bytes]:
        return batch.raw_lines() if self._as_lines else _each(batch, lambda record, _: self.line(record))

    def messages(self, batch: Batch) -> list[bytes]:
        """Each log keeps the form that it came in."""
        return _each(batch, self._message)

    def partitions(self, batch: Batch) -> dict[str, list[str | None]]:
        schema = self._schema
        columns = [self._texts(batch, name) for name in (schema.time_field, schema.partition) if name]
        if schema.time_field:
            columns[0] = [text and self._hour(text) for text in columns[0]]
        return dict(zip(schema.partition_columns, columns, strict=True))

    def line(self, record: Record) -> bytes:
        escape = wire.escape_as_sentinel if self._sentinel else wire.escape
        body = self._body(record)
        if self._sentinel:
            body = {name: escape(value) if isinstance(value, str) else value for name, value in body.items()}
        cells = [escape(wire.cell_text(record.get(name))) for name in self._header]
        return "\t".join([*cells, wire.body_text(body)]).encode()

    def _message(self, record: Record, raw: bytes) -> bytes:
        if forms.is_tsv(raw):
            return self.line(record)
        came: Any = {}
        with suppress(ValueError):
            came = values.decode(raw)
        said = (came if forms.is_envelope(came) else came.get(forms.META)) or {}
        meta = self._meta | {name: said[name] for name in ("_$schemaId", "_$projectId") if name in said}
        log = {name: "" if record.get(name) is None else record[name] for name in self._header}
        log[WIRE_BODY] = self._body(record)
        return values.encode(
            meta | {forms.PROPERTIES: log} if forms.is_envelope(came) else log | {forms.META: meta}
        )

    def _body(self, record: Record) -> Record:
        body = record.get(BODY) or {}
        if not isinstance(body, dict):
            raise BadLog("not a JSON object", BODY)
        if not self._own.issuperset(record):
            added = {name: value for name, value in record.items() if name not in self._own}
            if clash := added.keys() & body.keys():
                raise BadLog("a step added this field, and the body has it too", min(clash))
            body = body | added
        return {name: value for name, value in body.items() if value is not None}

    def _texts(self, batch: Batch, name: str) -> list[str | None]:
        if not self._as_lines:
            return [wire.cell_text(record.get(name)) for record in batch.dicts()]
        position = self._header.index(name)
        cells = [line.split(b"\t", position + 1)[position].decode() for line in batch.raw_lines()]
        return [wire.unescape(cell) if "\\" in cell and not self._sentinel else cell for cell in cells]

    @cached_property
    def _hour(self) -> Callable[[str], str | None]:
        return hour_reader(self._schema.fields[self._schema.time_field or ""])


class LogWriter(Writer):
    """As Hive reads it: no header row, and no quoting."""

    ending = "tsv"
    appends = True

    def encoder(self) -> Callable[[Batch], bytes]:
        return _text


def _text(batch: Batch) -> bytes:
    if not isinstance(batch.dialect, LogDialect):
        raise RowmillError(
            "only logs can be written in the logs format: add the step logs, with their schema"
        )
    return b"\n".join([*batch.dialect.lines(batch), b""])


def _each(batch: Batch, spell: Callable[[Record, bytes], bytes]) -> list[bytes]:
    lines, faults, texts = [], {}, batch.origin.texts
    for index, (record, row) in enumerate(zip(batch.dicts(), batch.rows, strict=True)):
        try:
            lines.append(spell(record, texts[row] if texts else b""))
        except BadLog as bad:
            faults[index] = bad.fault
        except values.UNWRITABLE:
            faults[index] = Fault("a step made a value that a log cannot hold")
    batch.reject(faults)
    return lines
